/* fallow: the researcher's command. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "dispatcher/commands/commands.h"

static const struct disp_command *const commands[] = {
    &disp_run,
    &disp_wait,
    &disp_jobs,
    &disp_status,
    &disp_why,
    &disp_plan,
    &disp_results,
    &disp_logs,
    &disp_retry,
    &disp_hold,
    &disp_release,
    &disp_remove,
    &disp_cancel,
    &disp_share,
    &disp_agents,
    &disp_overflow,
    &disp_top,
    &disp_dashboard,
    &disp_doctor_command,
    &disp_login,
    &disp_logout,
    &disp_here,
    &disp_pause,
    &disp_resume,
    &disp_limit,
    &disp_load,
    &disp_forecast,
    &disp_estimate,
    &disp_sim,
    &disp_mpirun,
    &disp_map,
    &disp_plugin_command,
};

void disp_command_other_option(const struct disp_command *command, int option, char **argv)
{
    if (option != 'h')
        base_die_of_option(option, argv, g_strconcat("fallow ", command->name, NULL));
    fputs(command->help, stdout);
    exit(BASE_EXIT_DONE);
}

const char *disp_command_operand(const struct disp_command *command, int argc, char **argv, const char *noun)
{
    int wanted = noun ? 1 : 0;

    if (argc - optind < wanted)
        base_die(BASE_EXIT_USAGE, "`fallow %s` needs %s.\nSee `fallow %s --help`.", command->name, noun,
                 command->name);
    if (argc - optind > wanted)
        base_die(BASE_EXIT_USAGE, "\"%s\" is one word too many.\nSee `fallow %s --help`.",
                 argv[optind + wanted], command->name);
    return argv[optind];
}

const char *disp_command_parse(const struct disp_command *command, int argc, char **argv, const char *noun,
                               bool *out_json)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};

    for (int option;
         (option = getopt_long(argc, argv, ":h", out_json ? options : options + 1, NULL)) != -1;) {
        if (option != 'j' || !out_json)
            disp_command_other_option(command, option, argv);
        *out_json = true;
    }
    return disp_command_operand(command, argc, argv, noun);
}

uint64_t disp_command_job(const char *word)
{
    guint64 job = 0;

    if (strcmp(word, "last") != 0 && !g_ascii_string_to_unsigned(word, 10, 1, INT64_MAX, &job, NULL))
        base_die(BASE_EXIT_USAGE,
                 "a job is named by its number or by \"last\", not \"%s\".\n`fallow jobs` lists yours.",
                 word);
    return job;
}

static void print_help(FILE *out)
{
    fputs("Usage: fallow COMMAND [OPTION...]\n"
          "Run many tasks on a pool of idle desktops, or on this machine if you have joined none.\n\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-9s  %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nEach command has --help. Exit status: 0 done, 1 a task failed, 2 wrong call or input,\n"
          "3 pool unreachable.\n\n"
          "Example:\n"
          "  fallow run gzip -k {} ::: data/*.csv\n",
          out);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2 || g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1])) {
        print_help(argc < 2 ? stderr : stdout);
        return argc < 2 ? BASE_EXIT_USAGE : BASE_EXIT_DONE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("fallow " FALLOW_VERSION);
        return BASE_EXIT_DONE;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(argv[1], commands[i]->name) == 0)
            return commands[i]->run(commands[i], argc - 1, argv + 1);
    base_die(BASE_EXIT_USAGE, "\"%s\" is not one of fallow's commands.\nSee `fallow --help`.", argv[1]);
}

int main(int argc, char **argv)
{
    /* A closed standard stream would be taken by the first file or socket that is opened. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return BASE_EXIT_USAGE;

    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 && errno != EPIPE)
        base_die(BASE_EXIT_FAILED, "cannot write to stdout: %s.", g_strerror(errno));
    return status;
}
