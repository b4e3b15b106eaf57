/* `fallow map`: the slot of each rank, as a table and as Open MPI's rank file. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/map/files.h"

#define MAX_THREADS 256

struct wishes {
    const char *traffic, *topology, *rank_file, *host_file;
    uint32_t host_cores, seed, n_threads;
};

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static struct wishes parse_options(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"traffic", required_argument, NULL, 't'},
        {"topology", required_argument, NULL, 'T'},
        {"rankfile", required_argument, NULL, 'r'},
        {"cores", required_argument, NULL, 'c'},
        {"hostfile", required_argument, NULL, 'H'},
        {"threads", required_argument, NULL, 'j'},
        {"seed", required_argument, NULL, 'S'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct wishes wishes = {.seed = 1, .n_threads = MIN(g_get_num_processors(), MAX_THREADS)};

    for (int option; (option = getopt_long(argc, argv, ":hj:", options, NULL)) != -1;) {
        if (option == 't')
            wishes.traffic = optarg;
        else if (option == 'T')
            wishes.topology = optarg;
        else if (option == 'r')
            wishes.rank_file = optarg;
        else if (option == 'H')
            wishes.host_file = optarg;
        else if (option == 'c')
            wishes.host_cores = (uint32_t)base_number_or_die("--cores", optarg, 1, MAP_MAX_SLOTS);
        else if (option == 'j')
            wishes.n_threads = (uint32_t)base_number_or_die("--threads", optarg, 1, MAX_THREADS);
        else if (option == 'S')
            wishes.seed = (uint32_t)base_number_or_die("--seed", optarg, 0, UINT32_MAX);
        else
            disp_command_other_option(command, option, argv);
    }
    disp_command_operand(command, argc, argv, NULL);
    if (!wishes.traffic || !wishes.topology)
        base_die(BASE_EXIT_USAGE, "`fallow map` needs %s.\nSee `fallow map --help`.",
                 wishes.traffic ? "--topology COUNT:COST,..." : "--traffic FILE");
    if (!wishes.rank_file != !wishes.host_file || (wishes.host_cores && !wishes.rank_file))
        base_die(BASE_EXIT_USAGE, "a rank file needs both --rankfile FILE and --hostfile FILE.\nThe second "
                                  "names the machines, one on each line.");
    if (wishes.rank_file &&
        (is_same_file(wishes.rank_file, wishes.host_file) || is_same_file(wishes.rank_file, wishes.traffic)))
        base_die(BASE_EXIT_USAGE, "%s is an input, and would be overwritten.\nGive --rankfile another path.",
                 wishes.rank_file);
    return wishes;
}

static int run_map(const struct disp_command *command, int argc, char **argv)
{
    struct wishes wishes = parse_options(command, argc, argv);
    struct map_topology topology = map_topology_parse(wishes.topology);
    uint32_t n_slots = topology.levels[0].count * topology.levels[0].slots;
    struct map_hosts hosts = wishes.host_file ? map_hosts_read(wishes.host_file, &topology, wishes.host_cores)
                                              : (struct map_hosts){0};
    struct map_graph graph = map_traffic_read(wishes.traffic);

    if (graph.n > n_slots)
        base_die(BASE_EXIT_USAGE,
                 "the traffic has %u ranks, and the topology only %u slot%s.\nAdd machines to it, or number "
                 "the ranks from 0.",
                 graph.n, n_slots, base_plural(n_slots));

    g_autofree uint32_t *slots = map_place(&graph, &topology, wishes.seed, wishes.n_threads);
    if (hosts.names) {
        map_rank_file_write(wishes.rank_file, &hosts, slots, graph.n);
        g_ptr_array_unref(hosts.names);
    }
    puts("rank,slot");
    for (uint32_t rank = 0; rank < graph.n; rank++)
        printf("%u,%u\n", rank, slots[rank]);
    if (fflush(stdout) != 0 || ferror(stdout))
        base_die(BASE_EXIT_FAILED, "cannot write to stdout: %s.", g_strerror(errno));
    base_log("the traffic of %u rank%s costs %.12g as placed, and %.12g in rank order.", graph.n,
             base_plural(graph.n), map_cost(&graph, &topology, slots), map_cost(&graph, &topology, NULL));
    map_graph_fini(&graph);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_map = {
    "map",
    "place an MPI program's ranks so that those that talk sit together",
    "Usage: fallow map --traffic FILE --topology COUNT:COST,... [OPTION...]\n"
    "Print rank,slot: one slot for each rank, chosen so that the traffic costs little.\n"
    "Slots are numbered depth first from 0. It needs no pool.\n"
    "\n"
    "  --traffic FILE     CSV of from,to,bytes, with ranks counted from 0; - is stdin\n"
    "  --topology LEVELS  from the outside in: 8:100,64:10,8:1 is 8 sites of 64 machines of 8 cores,\n"
    "                     where a byte costs 100 between sites, 10 between machines and 1 within one\n"
    "  --rankfile FILE    also write the placement for Open MPI's `mpirun --rankfile`\n"
    "  --hostfile FILE    for that, the topology's machines in order, one on each line\n"
    "  --cores N          of each of those machines (default: the last level's count)\n"
    "  -j, --threads N    any number gives the same placement (default: one for each CPU)\n"
    "  --seed N           one seed gives one placement (default 1)\n"
    "\n"
    "The limits are 4,194,304 ranks and 256 MiB of traffic rows.\n"
    "\n"
    "Example:\n"
    "  fallow map --traffic traffic.csv --topology 2:100,4:10,8:1 > slots.csv\n",
    run_map,
};
