/* This runs as root, so it leaves the network to the service, and watches for the token to be spent. */
#include "agentd/enrol.h"

#include <getopt.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "agentd/state.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "wire/format/ticket.h"

#define PATIENCE_S 30
#define LOOK_PAUSE_US 250000

/* These return whether the command succeeded. */
#define RUN(...) run((const char *[]){__VA_ARGS__, NULL}, NULL)
#define SYSTEMCTL(verb) RUN("systemctl", "--quiet", verb, AGENT_SERVICE)

static const char help[] =
    "Usage: fallow-agentd enrol TOKEN [--no-start]\n"
    "Put this machine in a pool, as a service that starts now and at every boot.\n"
    "TOKEN comes from `fallow-coordinator invite agent`; @FILE or - reads it from there, which\n"
    "keeps it out of sudo's log. It prints \"enrolled\", or \"already enrolled\" if it changed nothing.\n"
    "\n"
    "  --no-start  join at the next boot, as for a disk image; implied where systemd is not running\n"
    "\n"
    "Exit status: 0 enrolled, 2 the token or this machine is unfit, 3 no answer from the pool in 30 s;\n"
    "the service then keeps trying.\n"
    "\n"
    "Example:\n"
    "  sudo fallow-agentd enrol - < lab.token\n";

static bool run(const char **argv, char **out_stdout)
{
    g_autoptr(GError) error = NULL;
    int status;

    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, out_stdout, NULL, &status,
                      &error))
        base_die(BASE_EXIT_USAGE,
                 "%s.\nWithout systemd, run `fallow-agentd --join TOKEN` from your init system.",
                 error->message);
    return status == 0;
}

/* The service's last lines since `start_unix_s`, as a new string. */
static char *service_log(double start_unix_s)
{
    g_autofree char *since = g_strdup_printf("--since=@%.6f", start_unix_s);
    char *text = NULL;

    RUN("journalctl", "--sync");
    run((const char *[]){"journalctl", "--quiet", "--output=cat", "--lines=8", "--identifier=fallow-agentd",
                         since, NULL},
        &text);
    return g_strchomp(text);
}

/* Returns the exit status. */
static enum base_exit start_and_wait(const char *token_path)
{
    bool runs = SYSTEMCTL("restart");

    for (int64_t start_mono_ns = base_mono_ns(); access(token_path, F_OK) == 0;
         runs = SYSTEMCTL("is-active")) {
        if (!runs)
            return BASE_EXIT_USAGE;
        if (base_seconds_since(start_mono_ns) > PATIENCE_S)
            return BASE_EXIT_UNREACHABLE;
        g_usleep(LOOK_PAUSE_US);
    }
    return BASE_EXIT_DONE;
}

static void join_now(const char *token_path, bool was_enabled)
{
    double start_unix_s = base_unix_s();
    enum base_exit status = start_and_wait(token_path);

    if (status == BASE_EXIT_DONE)
        return;
    g_autofree char *log = service_log(start_unix_s);
    if (status == BASE_EXIT_UNREACHABLE)
        base_die(status, "the pool has not answered in %d s; the service keeps trying.\n%s", PATIENCE_S, log);

    /* Back to how things were, which may be in another pool. */
    unlink(token_path);
    RUN("systemctl", "--quiet", was_enabled ? "restart" : "disable", was_enabled ? "--no-block" : "--now",
        AGENT_SERVICE);
    base_die(status, "this machine has not been enrolled.\n%s", log);
}

static msg_Ticket read_token(char *argument)
{
    g_autofree char *why = NULL;
    msg_Ticket token;

    if (wire_ticket_from_argument(argument, &token, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    base_config_wipe_secret(argument);
    agent_state_check_role(&token);
    if (token.personal)
        base_die(BASE_EXIT_USAGE, "that token is for a personal agent, whose tasks would run as root here.\n"
                                  "Its user runs `fallow-agentd --join TOKEN`.");
    return token;
}

static void enrol(const msg_Ticket *token, bool starts)
{
    g_autofree char *state = base_config_daemon_state("agent"), *why = NULL;
    g_autofree char *token_path = g_build_filename(state, AGENT_TOKEN_FILE, NULL);
    bool was_enabled = SYSTEMCTL("is-enabled");

    if (was_enabled && agent_state_holds(state, token, !starts) && (!starts || SYSTEMCTL("is-active"))) {
        printf("already enrolled in the pool at %s\n", token->address);
        return;
    }
    if (!was_enabled && !SYSTEMCTL("enable"))
        base_die(BASE_EXIT_USAGE,
                 "cannot enable " AGENT_SERVICE ".\nInstall the package fallow-agent, or fallow in "
                 "/usr/local; or run `fallow-agentd --join TOKEN` in the foreground.");
    if (wire_ticket_save(token_path, token, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    if (starts)
        join_now(token_path, was_enabled);
    printf("enrolled in the pool at %s%s\n", token->address, starts ? "" : ", from the next boot");
}

int agent_enrol_main(int argc, char **argv)
{
    static const struct option options[] = {
        {"no-start", no_argument, NULL, 'n'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool starts = true;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(help, stdout);
            return BASE_EXIT_DONE;
        }
        if (option != 'n')
            base_die_of_option(option, argv, "fallow-agentd enrol");
        starts = false;
    }
    if (optind != argc - 1)
        base_die(BASE_EXIT_USAGE,
                 "`fallow-agentd enrol` takes one token.\nSee `fallow-agentd enrol --help`.");

    msg_Ticket token = read_token(argv[optind]);
    if (geteuid() != 0)
        base_die(BASE_EXIT_USAGE, "enrolling a machine needs root.\nRun it with sudo.");
    /* It would name another folder than the service's. */
    g_unsetenv("FALLOW_HOME");
    enrol(&token, starts && sd_booted() > 0 && !RUN("systemd-detect-virt", "--quiet", "--chroot"));
    return BASE_EXIT_DONE;
}
