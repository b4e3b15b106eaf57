/* fallow-agentd: lends this machine's idle cores to a pool. It splits into the keeper and the worker. */
#include <getopt.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agentd/keeper/keeper.h"
#include "agentd/state.h"
#include "agentd/worker/worker.h"
#include "base/log.h"
#include "base/paths.h"

static const char help[] =
    "Usage: fallow-agentd [--state DIR] [--join TOKEN] [--name NAME] [--cores N] [OPTION...]\n"
    "Lend this machine's idle cores to a pool. Guests run in sandboxes at idle priority,\n"
    "and are frozen while the machine's owner is busy.\n"
    "\n"
    "  --join TOKEN  from `fallow-coordinator invite agent`; @FILE or - reads it from there.\n"
    "                It is needed once, and does no harm afterwards\n"
    "  --state DIR   where the credential, the cache and scratch space are kept\n"
    "                (default: /var/lib/fallow/agent for root, ~/.local/state/fallow/agent for others)\n"
    "  --name NAME   the name to join under (default: the host name)\n"
    "  --cores N     lend at most N cores (default: all)\n"
    "  --policy NAME gentle (default): work once the owner has left, and beside an unattended job\n"
    "                strict: never while a session is in use or the owner has anything running\n"
    "                eager: in every lull, whoever is there\n"
    "  --hours WHEN  work only then, as in \"mon-fri 19:00-07:00, sat-sun\"\n"
    "  --folder DIR  a folder that the pool's users share, such as /data on NFS: guests can read it,\n"
    "                and jobs do not send what lies in it; may be repeated\n"
    "  --keep-awake  hold off idle sleep while on mains power\n"
    "  --dedicated   the machine has no owner: never freeze\n"
    "  --version\n"
    "\n"
    "Example:\n"
    "  sudo fallow-agentd --join @lab.token\n";

struct arguments {
    struct agent_options options;
    char *state, *token;
};

static const struct sc_yield_policy *policy_named(const char *name)
{
    for (int i = 0; i < SC_N_POLICIES; i++)
        if (g_ascii_strcasecmp(name, sc_yield_policies[i].name) == 0)
            return &sc_yield_policies[i];
    base_die(BASE_EXIT_USAGE, "--policy takes gentle, strict or eager, not \"%s\".", name);
}

static void add_folder(struct agent_options *options, const char *path)
{
    static const char *const cells_own[] = {"/", "/etc", "/tmp", "/dev", "/dev/shm", "/proc", NULL};
    guint count = g_strv_length(options->folders);
    char *folder = g_canonicalize_filename(path, NULL);

    if (!g_file_test(folder, G_FILE_TEST_IS_DIR) || g_strv_contains(cells_own, folder) ||
        count == AGENT_MAX_FOLDERS)
        base_die(BASE_EXIT_USAGE,
                 "--folder cannot be %s.\nName up to %d folders that exist, other than /, /etc, /tmp, /dev "
                 "and /proc.",
                 folder, AGENT_MAX_FOLDERS);
    options->folders[count] = folder;
    wire_list_add(options->folder_list, bytes_of_text(folder));
    if (!wire_folders_are_valid(bytes_of(options->folder_list)))
        base_die(BASE_EXIT_USAGE, "the paths of --folder take more than %zu KiB.\nName folders above them.",
                 WIRE_FOLDERS_MAX_BYTES / KIB);
}

/* The token outlives the working folder, and leaves the command line: any user can read that. */
static char *take_token(char *argument)
{
    g_autofree char *path = argument[0] == '@' ? g_canonicalize_filename(argument + 1, NULL) : NULL;
    char *token = path ? g_strconcat("@", path, NULL) : g_strdup(argument);

    if (!path && strlen(argument) > 1)
        memset(argument, 'x', strlen(argument));
    return token;
}

static void parse_options(int argc, char **argv, struct arguments *out)
{
    static const struct option known[] = {
        {"state", required_argument, NULL, 's'},  {"join", required_argument, NULL, 'j'},
        {"name", required_argument, NULL, 'n'},   {"cores", required_argument, NULL, 'c'},
        {"dedicated", no_argument, NULL, 'd'},    {"embedded", required_argument, NULL, 'e'},
        {"policy", required_argument, NULL, 'p'}, {"hours", required_argument, NULL, 'w'},
        {"folder", required_argument, NULL, 'f'}, {"keep-awake", no_argument, NULL, 'k'},
        {"meter", no_argument, NULL, 'm'},        {"version", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},         {0},
    };

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            out->state = g_canonicalize_filename(optarg, NULL);
            break;
        case 'j':
            out->token = take_token(optarg);
            break;
        case 'n':
            out->options.name = optarg;
            break;
        case 'c':
            out->options.cores = (uint32_t)base_number_or_die("--cores", optarg, 1, WIRE_MAX_CORES);
            break;
        case 'd':
            out->options.dedicated = true;
            break;
        case 'p':
            out->options.policy = policy_named(optarg);
            break;
        case 'w':
            out->options.hours = base_hours_or_die("--hours", optarg);
            out->options.hours_text = optarg;
            break;
        case 'f':
            add_folder(&out->options, optarg);
            break;
        case 'k':
            out->options.keeps_awake = true;
            break;
        case 'e':
            out->options.trust = AGENT_EMBEDDED;
            out->options.address = optarg;
            break;
        case 'm':
            exit(agent_meter_serve(STDIN_FILENO, agent_cgroup_slice_id()));
        case 'h':
        case 'v':
            fputs(option == 'h' ? help : "fallow-agentd " FALLOW_VERSION "\n", stdout);
            exit(BASE_EXIT_DONE);
        default:
            base_die_of_option(option, argv, "fallow-agentd");
        }
    }
    if (optind < argc)
        base_die(BASE_EXIT_USAGE, "a token goes after --join.\nSee `fallow-agentd --help`.");
}

/* Leaves the child with its socket to the keeper, the owner's socket, and no privilege. */
static void become_worker(const struct agent_options *options, int keeper_fd, int owner_fd)
{
    pid_t keeper = getppid();
    uid_t uid = AGENT_WORKER_UID;
    int kept[] = {MIN(keeper_fd, owner_fd), MAX(keeper_fd, owner_fd)};
    unsigned next = STDERR_FILENO + 1;

    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (kept[i] < 0)
            continue;
        if ((unsigned)kept[i] > next)
            close_range(next, (unsigned)kept[i] - 1, 0);
        next = (unsigned)kept[i] + 1;
    }
    close_range(next, ~0U, 0);

    if (chdir(AGENT_WORKER_DIR) < 0 ||
        (options->trust == AGENT_SHARED &&
         (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0 ||
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)))
        base_die(BASE_EXIT_FAILED, "cannot drop privileges: %s.", g_strerror(errno));
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper)
        _exit(BASE_EXIT_FAILED);
}

int main(int argc, char **argv)
{
    static struct arguments arguments;
    static struct agent_keeper keeper;
    struct agent_options *options = &arguments.options;
    int sockets[2];

    options->name = g_get_host_name();
    options->folder_list = g_string_new(NULL);
    options->policy = &sc_yield_policies[SC_POLICY_GENTLE];
    options->cores = MIN(g_get_num_processors(), WIRE_MAX_CORES);
    parse_options(argc, argv, &arguments);
    if (!arguments.state)
        arguments.state = base_path_daemon_state("agent");

    umask(0022);
    agent_state_enter(arguments.state);
    if (options->trust != AGENT_EMBEDDED)
        agent_state_identify(options, arguments.token);
    agent_state_prepare(options);
    agent_keeper_init(&keeper, options);

    int owner_fd = agent_keeper_open_owner_socket(&keeper);
    pid_t worker = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0 ? -1 : fork();
    if (worker < 0)
        base_die(BASE_EXIT_FAILED, "cannot start the worker: %s.", g_strerror(errno));
    if (worker == 0) {
        become_worker(options, sockets[1], owner_fd);
        return agent_worker_run(options, sockets[1], owner_fd, keeper.meter);
    }
    close(sockets[1]);
    if (owner_fd >= 0)
        close(owner_fd);
    return agent_keeper_run(&keeper, worker, sockets[0]);
}
