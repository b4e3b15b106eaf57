/* `fallow load`: who uses each of this machine's CPUs, as its agent measures it. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/show.h"
#include "wire/net/socket.h"

#define INTERVAL_US 1000000
#define ANSWER_TIMEOUT_S 10

struct shares {
    double owner, guest, system, idle;
};

static int connect_to_agent(void)
{
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, BASE_RUN_DIR);
    int fd = -1;

    for (const char *name; fd < 0 && dir && (name = base_dir_next(dir));) {
        g_autofree char *path = g_build_filename(BASE_RUN_DIR, name, NULL), *why = NULL;
        fd = wire_connect(path, &why);
    }
    return fd;
}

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

    if (wire_frame_write(fd, WIRE_MESSAGE(load, .has_agent = false)) < 0 ||
        wire_frame_read(fd, storage, &reply) < 0 || reply.which_body != msg_Message_load_tag)
        base_die(BASE_EXIT_UNREACHABLE, "this machine's agent does not answer.\nSee its log, or restart it.");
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

static json_t *rounded(double share)
{
    return json_real((double)(long)(share * 10000 + 0.5) / 10000);
}

static void print_load(msg_Load before, msg_Load after, bool json)
{
    json_t *cpus = json_array();
    g_autoptr(GString) table = g_string_new("CPU\t OWNER\tGUESTS\tSYSTEM\t  IDLE\n");
    msg_CpuTime first, second;

    while (WIRE_LIST_NEXT(&before.cpus, CpuTime, &first) && WIRE_LIST_NEXT(&after.cpus, CpuTime, &second)) {
        struct shares is = shares_between(&first, &second);
        g_string_append_printf(table, "%u\t%5.1f%%\t%5.1f%%\t%5.1f%%\t%5.1f%%\n", second.cpu, 100 * is.owner,
                               100 * is.guest, 100 * is.system, 100 * is.idle);
        json_array_append_new(cpus, json_pack("{si so so so so}", "cpu", (int)second.cpu, "owner",
                                              rounded(is.owner), "guest", rounded(is.guest), "system",
                                              rounded(is.system), "idle", rounded(is.idle)));
    }
    if (json) {
        disp_json_print(json_pack("{ss sb sb so}", "source", after.by_probe ? "bpf" : "procstat", "agent",
                                  after.has_agent, "frozen", after.frozen, "cpus", cpus));
        return;
    }
    json_decref(cpus);
    disp_table_print(table);
    printf("\nOver one second, by %s. %s\n", after.by_probe ? "the BPF probe" : "/proc/stat",
           !after.has_agent ? "No shared agent runs here."
           : after.frozen   ? "The owner is busy: guests are frozen."
                            : "Guests may run.");
}

static int run_load(const struct disp_command *command, int argc, char **argv)
{
    g_autoptr(GString) first = g_string_new(NULL), second = g_string_new(NULL);
    bool json = false;

    disp_command_parse(command, argc, argv, NULL, &json);
    AUTO_CLOSE int fd = connect_to_agent();
    if (fd < 0)
        fd = start_meter();
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ANSWER_TIMEOUT_S}, sizeof(struct timeval));

    msg_Load before = read_load(fd, first);
    g_usleep(INTERVAL_US);
    print_load(before, read_load(fd, second), json);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_load = {
    "load",
    "show who uses this machine's CPUs",
    "Usage: fallow load [--json]\n"
    "Measure for a second how each CPU's time divides between the owner, guests,\n"
    "the system (kernel threads and fallow's own programs) and idleness.\n"
    "\n"
    "Example:\n"
    "  fallow load --json | jq '[.cpus[].owner] | add'\n",
    run_load,
};
