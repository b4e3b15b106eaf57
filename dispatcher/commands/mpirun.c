/* `fallow mpirun`: one command as a job of one task, which the pool runs as a gang of ranks. */
#include "dispatcher/commands/mpirun.h"

#include <getopt.h>

#include "base/log.h"
#include "dispatcher/commands/run_options.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/map/files.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/session/session.h"
#include "wire/format/software.h"

static void check_open_mpi(void)
{
    g_autofree char *path = g_find_program_in_path("mpirun"), *version = NULL;

    if (!path)
        base_die(BASE_EXIT_USAGE, "Open MPI is missing: there is no mpirun in your PATH.\n"
                                  "On Debian, install openmpi-bin.");
    g_spawn_sync(NULL, (char *[]){path, "--version", NULL}, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                 &version, NULL, NULL, NULL);
    if (!version || !g_regex_match_simple("\\(Open ?(MPI|RTE)\\) 4\\.", version, G_REGEX_RAW, 0))
        base_die(BASE_EXIT_USAGE,
                 "%s is not Open MPI 4, the only MPI that fallow can start.\n"
                 "On Debian 12, install openmpi-bin, and build the program with it.",
                 path);
    if (!wire_path_is_system(path) && !disp_client_new()->embedded)
        base_die(BASE_EXIT_USAGE,
                 "%s is not the system's Open MPI, which the pool's machines run.\n"
                 "Leave that environment, and build the program with the system's.",
                 path);
}

static int heaviest_first(const void *a, const void *b)
{
    const msg_Flow *first = a, *second = b;
    return (first->size < second->size) - (first->size > second->size);
}

/* The heaviest pairs of a table, as many as a job can carry. */
static struct bytes read_traffic(const char *path, uint32_t n_ranks)
{
    static GString *list;
    struct map_graph graph = map_traffic_read(path);
    g_autoptr(GArray) flows = g_array_new(FALSE, FALSE, sizeof(msg_Flow));
    uint64_t scale = 1;

    if (graph.n > n_ranks)
        base_die(BASE_EXIT_USAGE,
                 "%s names rank %u, and -n %u ends with rank %u.\nGive the traffic of such a run.", path,
                 graph.n - 1, n_ranks, n_ranks - 1);
    for (uint32_t rank = 0; rank < graph.n; rank++) {
        MAP_EACH_ARC (arc, &graph, rank) {
            scale = MAX(scale, (uint64_t)graph.bytes[arc] / WIRE_FLOW_MAX_BYTES + 1);
            if (graph.to[arc] > rank)
                g_array_append_vals(flows, &(msg_Flow){rank, graph.to[arc], (uint64_t)graph.bytes[arc]}, 1);
        }
    }
    map_graph_fini(&graph);
    g_array_sort(flows, heaviest_first);
    list = g_string_new(NULL);
    for (guint i = 0; i < flows->len && list->len + msg_Flow_size < WIRE_TRAFFIC_MAX_BYTES; i++) {
        g_array_index(flows, msg_Flow, i).size /= scale;
        WIRE_LIST_ADD(list, Flow, &g_array_index(flows, msg_Flow, i));
    }
    return bytes_of(list);
}

static struct bytes recall_traffic(const struct disp_request *request)
{
    g_autoptr(GString) words = g_string_new(NULL);
    g_autofree char *here = g_get_current_dir(), *folder = g_canonicalize_filename(here, NULL);

    for (char **word = request->arguments; *word; word++) {
        g_autofree char *escaped = request->jsdl ? g_strdup(*word) : wire_template_escape(*word);
        wire_list_add(words, bytes_of_text(escaped));
    }

    g_autofree char *path = disp_traffic_path(
        &(msg_JobSpec){.words = bytes_of(words), .folder = bytes_of_text(folder), .mpi = request->mpi});
    return g_file_test(path, G_FILE_TEST_EXISTS) ? read_traffic(path, request->mpi.ranks) : (struct bytes){0};
}

void disp_mpirun_prepare(struct disp_request *request, bool is_in_order, const char *traffic)
{
    check_open_mpi();
    if (!is_in_order)
        request->mpi.traffic = traffic ? read_traffic(traffic, request->mpi.ranks) : recall_traffic(request);
}

static int run_mpirun(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"np", required_argument, NULL, 'n'},
        {"traffic", required_argument, NULL, 't'},
        {"mca", required_argument, NULL, 'm'},
        {"in-order", no_argument, NULL, 'o'},
        DISP_TASK_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static struct disp_request request;
    const char *traffic = NULL;
    bool is_in_order = false;

    request = disp_run_request_new(argv);
    request.once = true;
    for (int option; (option = getopt_long_only(argc, argv, "+:n:x:h", options, NULL)) != -1;) {
        if (option == 'n')
            request.mpi.ranks = (uint32_t)base_number_or_die("-n", optarg, 1, WIRE_MAX_RANKS);
        else if (option == 't')
            traffic = optarg;
        else if (option == 'm' && optind < argc)
            g_ptr_array_add(request.variables, g_strdup_printf("OMPI_MCA_%s=%s", optarg, argv[optind++]));
        else if (option == 'o')
            is_in_order = true;
        else if (!disp_run_option_take(&request, option == 'x' ? OPTION_ENV : option))
            disp_command_other_option(command, option, argv);
    }
    request.arguments = argv + optind;
    if (!request.mpi.ranks || !request.arguments[0])
        base_die(BASE_EXIT_USAGE, "`fallow mpirun` needs a number of ranks and a program.\n"
                                  "Write `fallow mpirun -n 8 ./program`.");
    for (char **word = request.arguments; *word; word++)
        if (strcmp(*word, ":") == 0 || disp_is_source_marker(*word))
            base_die(BASE_EXIT_USAGE,
                     "`fallow mpirun` runs one program, once, so it takes no \"%s\".\n"
                     "Start a script that chooses by $OMPI_COMM_WORLD_RANK.",
                     *word);
    disp_mpirun_prepare(&request, is_in_order, traffic);
    return disp_session_run(&request);
}

const struct disp_command disp_mpirun = {
    "mpirun",
    "run an Open MPI program on several machines at once",
    "Usage: fallow mpirun -n N [OPTION...] PROGRAM [ARG...]\n"
    "Run N ranks of an unmodified Open MPI program, all at once, on machines that should stay free,\n"
    "and exit with its status. Files go and come back as with `fallow run`, but each machine has its\n"
    "own copy of the folder. The run reports its traffic, and the next one is placed by it.\n"
    "\n"
    "  -n, -np N           the number of ranks\n"
    "  --traffic FILE      place the ranks by this CSV of from,to,bytes, not by the last run\n"
    "  --in-order          fill the machines in rank order, as Open MPI would\n"
    "  -x, --env NAME[=VALUE]  pass a variable\n"
    "  --mca NAME VALUE    set a parameter of Open MPI\n"
    "  --cores N           cores for each rank (default 1)\n"
    "  --mem SIZE          memory for each rank\n"
    "  --disk SIZE         disk for each rank\n"
    "  --checkpoint DIR    the program saves its state there, and resumes from it if a rank is lost\n"
    "  --checkpoint-every T  how often a save is sent to the pool (default 10m)\n"
    "  --detach            print the job's number and return; `fallow wait` delivers it\n"
    "\n"
    "It also takes --in, --out, --hide-rest, --cpu, --any-version, --time-limit, --retries, --after\n"
    "and --priority; see `fallow run --help`.\n"
    "\n"
    "Example:\n"
    "  fallow mpirun -n 8 lmp -in in.melt\n",
    run_mpirun,
};
