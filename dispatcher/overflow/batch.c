/* The batch system, through the three commands that the user names. No shell reads those. */
#include <math.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/overflow/overflow.h"
#include "wire/format/ticket.h"

#define COMMAND_LIMIT_S 120
/* Of the wall time, for what the batch system does before the script starts. */
#define PROLOGUE_S 30.0
#define PROLOGUE_MAX_SHARE 0.1

/* The options have been checked, so this cannot fail. */
static GPtrArray *add_words(GPtrArray *argv, const char *text)
{
    g_auto(GStrv) words = NULL;

    if (!argv)
        argv = g_ptr_array_new_null_terminated(0, g_free, TRUE);
    if (text && g_shell_parse_argv(text, NULL, &words, NULL))
        for (char **word = words; *word; word++)
            g_ptr_array_add(argv, g_strdup(*word));
    return argv;
}

static void prepare_child(void *stdin_fd)
{
    sigset_t none;

    /* Ctrl-C must not come between a job's submission and the printing of its id. */
    setpgid(0, 0);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(GPOINTER_TO_INT(stdin_fd), STDIN_FILENO);
    alarm(COMMAND_LIMIT_S);
}

static int run(const GPtrArray *argv, const char *input, GString *out_stdout, char **out_why)
{
    const char *program = argv->pdata[0];
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    g_autoptr(GError) failure = NULL;
    g_autofree char *out = NULL, *err = NULL;
    int status;

    if (fd < 0 || base_write_all(fd, bytes_of_text(input)) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return base_fail(out_why, -EIO, "cannot prepare the input of %s: %s", program, g_strerror(errno));
    if (!g_spawn_sync(NULL, (char **)argv->pdata, NULL, G_SPAWN_SEARCH_PATH, prepare_child,
                      GINT_TO_POINTER(fd), &out, &err, &status, &failure))
        return base_fail(out_why, -ENOENT, "%s.\nRun this where %s works, or name another command",
                         failure->message, program);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return base_fail(out_why, -ETIMEDOUT, "%s did not end in %d s", program, COMMAND_LIMIT_S);
    if (status != 0) {
        const char *said = *g_strstrip(err) ? err : g_strstrip(out);
        return base_fail(out_why, -EIO, "%s ended with status %d%s%.2000s", program,
                         WIFEXITED(status) ? WEXITSTATUS(status) : BASE_EXIT_BY_SIGNAL + WTERMSIG(status),
                         *said ? ":\n" : "", said);
    }
    g_string_assign(out_stdout, out);
    return 0;
}

/* ---- Submitting */

/* A batch system reads directives from a script's first lines, and shows a script only to its owner. The
 * token is in no command line, and in no file that outlasts the job. */
static char *script_of(const struct disp_overflow_options *options, const msg_Ticket *token)
{
    g_autofree char *beside = base_path_program("fallow-agentd"), *spelled = wire_ticket_format(token);
    g_autofree char *agent = g_shell_quote(options->agent ? options->agent : beside);
    g_autofree char *scratch =
        options->scratch ? g_shell_quote(options->scratch) : g_strdup("\"${TMPDIR:-/tmp}\"");
    double stay_s = options->time_s - MIN(PROLOGUE_S, options->time_s * PROLOGUE_MAX_SHARE);

    return g_strdup_printf("#!/bin/sh\n"
                           "exec %s --join - --cores %u --leave-idle %.3f --leave-within %.3f --temporary "
                           "--state %s <<'TOKEN'\n%s\nTOKEN\n",
                           agent, options->cores, options->idle_s, stay_s, scratch, spelled);
}

static void fill_in(GPtrArray *argv, const struct disp_overflow_options *options, const char *log_path)
{
    unsigned time_s = (unsigned)ceil(options->time_s);
    g_autofree char *cores = g_strdup_printf("%u", options->cores);
    g_autofree char *minutes = g_strdup_printf("%u", (time_s + 59) / 60);
    g_autofree char *time = g_strdup_printf("%02u:%02u:%02u", time_s / 3600, time_s / 60 % 60, time_s % 60);

    for (guint i = 0; i < argv->len; i++) {
        GString *word = g_string_new(argv->pdata[i]);
        g_string_replace(word, "{cores}", cores, 0);
        g_string_replace(word, "{minutes}", minutes, 0);
        g_string_replace(word, "{time}", time, 0);
        g_string_replace(word, "{log}", log_path, 0);
        g_free(argv->pdata[i]);
        argv->pdata[i] = g_string_free(word, FALSE);
    }
}

/* From the last line: "12", "12;cluster", "12.server" or "Submitted batch job 12". NULL if it has none. */
static char *job_in(char *output)
{
    const char *newline = strrchr(g_strstrip(output), '\n');
    const char *line = newline ? newline : output;
    const char *id = strpbrk(line, G_CSET_DIGITS);

    return id ? g_strndup(id, strspn(id, G_CSET_DIGITS G_CSET_a_2_z G_CSET_A_2_Z ".-_")) : NULL;
}

int disp_batch_submit(const struct disp_overflow_options *options, const msg_Ticket *token,
                      const char *log_path, char **out_job, char **out_why)
{
    g_autoptr(GPtrArray) argv = add_words(add_words(NULL, options->submit), options->extra);
    g_autofree char *script = script_of(options, token);
    g_autoptr(GString) output = g_string_new(NULL);

    fill_in(argv, options, log_path);
    int error = run(argv, script, output, out_why);
    if (error < 0)
        return error;
    *out_job = job_in(output->str);
    return *out_job ? 0
                    : base_fail(out_why, -EBADMSG, "%s printed no job's id, but \"%.200s\"",
                                (const char *)argv->pdata[0], output->str);
}

/* ---- Cancelling and looking */

int disp_batch_cancel(const struct disp_overflow_options *options, const char *job, char **out_why)
{
    g_autoptr(GPtrArray) argv = add_words(NULL, options->cancel);
    g_autoptr(GString) output = g_string_new(NULL);

    g_ptr_array_add(argv, g_strdup(job));
    return run(argv, "", output, out_why);
}

/* Listings shorten the server's name that follows it. */
static void *number_of(const char *job)
{
    return GSIZE_TO_POINTER(g_ascii_strtoull(job, NULL, 10));
}

int disp_batch_look(const struct disp_overflow_options *options, const GPtrArray *pilots, char **out_why)
{
    g_autoptr(GPtrArray) argv = add_words(NULL, options->status);
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) output = g_string_new(NULL);
    int error = run(argv, "", output, out_why);

    if (error < 0)
        return error;

    g_auto(GStrv) lines = g_strsplit(output->str, "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_ascii_isdigit(*g_strchug(*line)))
            g_hash_table_add(listed, number_of(*line));
    for (guint i = 0; i < pilots->len; i++) {
        struct disp_pilot *pilot = pilots->pdata[i];
        pilot->has_ended = !g_hash_table_contains(listed, number_of(pilot->job));
    }
    return 0;
}
