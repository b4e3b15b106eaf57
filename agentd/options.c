#include "agentd/options.h"

#include <getopt.h>

#include "agentd/keeper/keeper.h"
#include "base/config.h"
#include "base/log.h"
#include "base/paths.h"

#define TAKER(name) static int name(void *settings, const char *key, const char *value, char **out_why)
#define OPTIONS ((struct agent_options *)settings)

TAKER(take_token)
{
    /* The token outlives the working folder. */
    g_autofree char *path = value[0] == '@' ? g_canonicalize_filename(value + 1, NULL) : NULL;
    g_autofree char *token = path ? g_strconcat("@", path, NULL) : g_strdup(value);

    OPTIONS->token = g_intern_string(token);
    return 0;
}

TAKER(take_state)
{
    OPTIONS->state = value;
    return 0;
}

TAKER(take_name)
{
    OPTIONS->name = value;
    return 0;
}

TAKER(take_cores)
{
    guint64 cores = 0;
    int error = base_number_take(key, value, 1, WIRE_MAX_CORES, &cores, out_why);

    OPTIONS->cores = (uint32_t)cores;
    return error;
}

TAKER(take_policy)
{
    for (int i = 0; i < SC_N_POLICIES; i++) {
        if (g_ascii_strcasecmp(value, sc_yield_policies[i].name) == 0) {
            OPTIONS->policy = &sc_yield_policies[i];
            return 0;
        }
    }
    return base_fail(out_why, -EINVAL, "%s takes gentle, strict or eager, not \"%s\".", key, value);
}

TAKER(take_hours)
{
    OPTIONS->hours_text = value;
    return base_hours_take(key, value, &OPTIONS->hours, out_why);
}

TAKER(take_folder)
{
    static const char *const cells_own[] = {"/", "/etc", "/tmp", "/dev", "/dev/shm", "/proc", NULL};
    struct agent_options *options = settings;
    guint count = g_strv_length(options->folders);
    g_autofree char *folder = g_canonicalize_filename(value, NULL);

    if (!g_file_test(folder, G_FILE_TEST_IS_DIR) || g_strv_contains(cells_own, folder) ||
        count == AGENT_MAX_FOLDERS)
        return base_fail(out_why, -EINVAL,
                         "%s cannot be %s.\nName up to %d folders that exist, other than /, /etc, /tmp, /dev "
                         "and /proc.",
                         key, folder, AGENT_MAX_FOLDERS);
    wire_list_add(options->folder_list, bytes_of_text(folder));
    options->folders[count] = g_steal_pointer(&folder);
    if (!wire_folders_are_valid(bytes_of(options->folder_list)))
        return base_fail(out_why, -EINVAL,
                         "the paths of %s take more than %zu KiB.\nName folders above them.", key,
                         WIRE_FOLDERS_MAX_BYTES / KIB);
    return 0;
}

TAKER(take_mpi)
{
    OPTIONS->allows_mpi = true;
    return 0;
}

TAKER(take_mpi_port)
{
    guint64 port = 0;
    int error = base_number_take(key, value, 1024, UINT16_MAX, &port, out_why);

    OPTIONS->mpi_port = (uint16_t)port;
    return error;
}

TAKER(take_site)
{
    OPTIONS->site = value;
    return 0;
}

TAKER(take_keep_awake)
{
    OPTIONS->keeps_awake = true;
    return 0;
}

TAKER(take_dedicated)
{
    OPTIONS->dedicated = true;
    return 0;
}

TAKER(take_leave_idle)
{
    return base_duration_take(key, value, &OPTIONS->leave_idle_s, out_why);
}

TAKER(take_leave_within)
{
    return base_duration_take(key, value, &OPTIONS->leave_within_s, out_why);
}

TAKER(take_temporary)
{
    OPTIONS->is_temporary = true;
    return 0;
}

TAKER(take_embedded)
{
    OPTIONS->trust = AGENT_EMBEDDED;
    OPTIONS->address = value;
    return 0;
}

TAKER(serve_meter)
{
    exit(agent_meter_serve(STDIN_FILENO, agent_cgroup_slice_id()));
}

static const struct base_option table[] = {
    {"join", "TOKEN",
     "from `fallow-coordinator invite agent`; @FILE or - reads it from there.\n"
     "It is needed once, and does no harm afterwards",
     "@/root/lab.token", take_token, BASE_OPTION_SECRET},
    {"state", "DIR",
     "where the credential, the cache and scratch space are kept\n"
     "(default: /var/lib/fallow/agent for root,\n~/.local/state/fallow/agent for others)",
     "/var/lib/fallow/agent", take_state, BASE_OPTION_PATH},
    {"name", "NAME", "the name to join under (default: the host name)", "lab-7", take_name},
    {"cores", "N", "lend at most N cores (default: all)", "4", take_cores},
    {"policy", "NAME",
     "gentle (default): work once the owner has left, and beside an unattended job;\n"
     "strict: never while a session is in use or the owner has anything running;\n"
     "eager: in every lull, whoever is there",
     "strict", take_policy, BASE_OPTION_LIVE},
    {"hours", "WHEN", "work only then, as in \"mon-fri 19:00-07:00, sat-sun\"",
     "mon-fri 19:00-07:00, sat-sun", take_hours, BASE_OPTION_LIVE},
    {"folder", "DIR",
     "a folder that the pool's users share, such as /data on NFS: guests can read it,\n"
     "and jobs do not send what lies in it; may be repeated",
     "/data", take_folder, BASE_OPTION_PATH | BASE_OPTION_REPEATS},
    {"mpi", NULL, "also run MPI ranks, and listen on a port for the agents that run the others", NULL,
     take_mpi},
    {"mpi-port", "PORT", "that port, for a firewall's sake (default: any that is free)", "7413",
     take_mpi_port},
    {"site", "NAME", "machines of one site have a fast network between them (default: the subnet)",
     "north-wing", take_site},
    {"keep-awake", NULL, "hold off idle sleep while on mains power", NULL, take_keep_awake, BASE_OPTION_LIVE},
    {"dedicated", NULL, "the machine has no owner: never freeze", NULL, take_dedicated},
    {"leave-idle", "T", "leave after so long without a task, or without the pool", "10m", take_leave_idle},
    {"leave-within", "T", "be gone so long after starting, having sent the tasks' checkpoints", "8h",
     take_leave_within},
    {"temporary", NULL, "keep the state in a new folder inside --state, and remove that on leaving", NULL,
     take_temporary},
    {"embedded", "SOCKET", .take = take_embedded},
    {"meter", .take = serve_meter},
};

static struct base_config config = {
    "fallow-agentd",
    "agent",
    "Usage: fallow-agentd [--state DIR] [--join TOKEN] [--name NAME] [--cores N] [OPTION...]\n"
    "       fallow-agentd enrol TOKEN\n"
    "Lend this machine's idle cores to a pool. Guests run in sandboxes at idle priority,\n"
    "and are frozen while the machine's owner is busy.\n",
    "  sudo fallow-agentd enrol @lab.token     # as a service\n"
    "  sudo fallow-agentd --join @lab.token    # in the foreground\n",
    table,
    G_N_ELEMENTS(table),
};

static struct agent_options defaults(void)
{
    return (struct agent_options){
        .name = g_get_host_name(),
        .cores = MIN(g_get_num_processors(), WIRE_MAX_CORES),
        .policy = &sc_yield_policies[SC_POLICY_GENTLE],
        .folder_list = g_string_new(NULL),
    };
}

void agent_options_load(struct agent_options *out_options, int argc, char **argv)
{
    *out_options = defaults();
    base_config_load(&config, argc, argv, out_options);
    if (optind < argc)
        base_die(BASE_EXIT_USAGE, "a token goes after --join.\nSee `fallow-agentd --help`.");

    g_autofree char *state = out_options->state ? g_canonicalize_filename(out_options->state, NULL)
                                                : base_path_daemon_state(config.name);
    out_options->state = g_intern_string(state);
}

bool agent_options_have_file(void)
{
    return config.path;
}

bool agent_options_reload(struct agent_reload *out_reload)
{
    struct agent_options fresh = defaults();
    bool is_sound = base_config_reload(&config, &fresh);

    *out_reload = (struct agent_reload){fresh.policy, fresh.keeps_awake};
    g_strlcpy(out_reload->hours, fresh.hours_text ? fresh.hours_text : "", sizeof out_reload->hours);
    buffer_free(fresh.folder_list);
    for (char **folder = fresh.folders; *folder; folder++)
        g_free(*folder);
    return is_sound;
}

void agent_options_adopt(struct agent_options *options, const struct agent_reload *reload)
{
    options->policy = reload->policy;
    options->keeps_awake = reload->keeps_awake;
    options->hours_text = *reload->hours && base_hours_parse(reload->hours, &options->hours)
                              ? g_intern_string(reload->hours)
                              : NULL;
}
