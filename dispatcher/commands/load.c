/* `fallow load`: who uses each of this machine's CPUs, as its agent measures it. */
#include <getopt.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/desk.h"
#include "dispatcher/show.h"

#define INTERVAL_US 1000000
#define BAR_COLUMNS 40

struct shares {
    double owner, guest, system, idle;
};

/* With no agent here, the agent's program measures for as long as this command runs. */
static int start_meter(void)
{
    g_autofree char *program = base_path_program("fallow-agentd");
    const char *argv[] = {program, "--meter", NULL};
    g_autoptr(GError) error = NULL;
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ||
        !g_spawn_async_with_fds(NULL, (char **)argv, NULL, 0, NULL, NULL, NULL, sockets[1], -1, -1, &error))
        base_die(BASE_EXIT_USAGE, "cannot measure this machine: %s.\nInstall fallow-agentd beside fallow.",
                 error ? error->message : g_strerror(errno));
    close(sockets[1]);
    return sockets[0];
}

static msg_Load read_load(int fd, GString *storage)
{
    msg_Message reply;

    if (!disp_desk_ask(fd, WIRE_MESSAGE(load, .has_agent = false), storage, &reply))
        _exit(BASE_EXIT_UNREACHABLE);
    return reply.load;
}

static struct shares shares_between(const msg_CpuTime *before, const msg_CpuTime *after)
{
    /* The slice in flight can turn out to be another class's, so a total may step back a little. */
    struct shares spent = {
        MAX(0, (double)after->owner_ns - (double)before->owner_ns),
        MAX(0, (double)after->guest_ns - (double)before->guest_ns),
        MAX(0, (double)after->system_ns - (double)before->system_ns),
        MAX(0, (double)after->idle_ns - (double)before->idle_ns),
    };
    double total = MAX(1, spent.owner + spent.guest + spent.system + spent.idle);

    return (struct shares){spent.owner / total, spent.guest / total, spent.system / total,
                           spent.idle / total};
}

static void append_bar(GString *table, struct shares is)
{
    const double ends[] = {is.owner, is.owner + is.guest, is.owner + is.guest + is.system};

    for (int column = 0; column < BAR_COLUMNS; column++) {
        double middle = (column + 0.5) / BAR_COLUMNS;
        g_string_append_c(table, middle < ends[0]   ? '#'
                                 : middle < ends[1] ? '='
                                 : middle < ends[2] ? '+'
                                                    : '.');
    }
}

static void print_table(msg_Load before, msg_Load after)
{
    g_autoptr(GString) table =
        g_string_new("CPU\t OWNER\tGUESTS\tSYSTEM\t  IDLE\t# owner  = guests  + system\n");
    msg_CpuTime first, second;

    while (WIRE_LIST_NEXT(&before.cpus, CpuTime, &first) && WIRE_LIST_NEXT(&after.cpus, CpuTime, &second)) {
        struct shares is = shares_between(&first, &second);
        g_string_append_printf(table, "%u\t%5.1f%%\t%5.1f%%\t%5.1f%%\t%5.1f%%\t", second.cpu, 100 * is.owner,
                               100 * is.guest, 100 * is.system, 100 * is.idle);
        append_bar(table, is);
        g_string_append_c(table, '\n');
    }
    disp_table_print(table);
    printf("\nOver one second, by %s. %s\n", after.by_probe ? "the BPF probe" : "/proc/stat",
           !after.has_agent ? "No shared agent runs here."
           : after.frozen   ? "Guests are frozen; `fallow here` says why."
                            : "Guests may run.");
}

static void print_json(msg_Load before, msg_Load after)
{
    json_t *cpus = json_array();
    msg_CpuTime first, second;

    while (WIRE_LIST_NEXT(&before.cpus, CpuTime, &first) && WIRE_LIST_NEXT(&after.cpus, CpuTime, &second)) {
        struct shares is = shares_between(&first, &second);
        json_array_append_new(cpus, json_pack("{si so so so so}", "cpu", (int)second.cpu, "owner",
                                              view_json_share(is.owner), "guest", view_json_share(is.guest),
                                              "system", view_json_share(is.system), "idle",
                                              view_json_share(is.idle)));
    }
    disp_json_print(json_pack("{ss sb sb so}", "source", after.by_probe ? "bpf" : "procstat", "agent",
                              after.has_agent, "frozen", after.frozen, "cpus", cpus));
}

static int run_load(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"watch", no_argument, NULL, 'w'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    g_autoptr(GString) even = g_string_new(NULL), odd = g_string_new(NULL);
    bool json = false, watch = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option != 'j' && option != 'w')
            disp_command_other_option(command, option, argv);
        *(option == 'j' ? &json : &watch) = true;
    }
    disp_command_operand(command, argc, argv, NULL);

    g_autoptr(GArray) agents = disp_desk_connect();
    int fd = agents->len ? g_array_index(agents, int, 0) : start_meter();
    msg_Load before = read_load(fd, even);
    for (unsigned round = 1; round == 1 || (watch && fflush(stdout) == 0); round++) {
        g_usleep(INTERVAL_US);
        msg_Load after = read_load(fd, round % 2 ? odd : even);
        if (watch && !json)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : round > 1 ? "\n" : "", stdout);
        (json ? print_json : print_table)(before, after);
        before = after;
    }
    return BASE_EXIT_DONE;
}

const struct disp_command disp_load = {
    "load",
    "show who uses this machine's CPUs",
    "Usage: fallow load [--watch] [--json]\n"
    "Measure for a second how each CPU's time divides between the owner, guests,\n"
    "the system (kernel threads and fallow's own programs) and idleness.\n"
    "With --watch, do so again every second until Ctrl-C.\n"
    "\n"
    "Example:\n"
    "  fallow load --json | jq '[.cpus[].owner] | add'\n",
    run_load,
};
