#include "dispatcher/commands/run_options.h"

#include <getopt.h>
#include <signal.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/commands/parallel.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/plugin/plugin.h"

static const struct option options[] = {
    {"keep-order", no_argument, NULL, 'k'},
    {"jobs", required_argument, NULL, 'j'},
    {"max-procs", required_argument, NULL, 'j'},
    {"maxprocs", required_argument, NULL, 'j'},
    {"keeporder", no_argument, NULL, 'k'},
    {"null", no_argument, NULL, '0'},
    {"params", required_argument, NULL, OPTION_PARAMS},
    {"colsep", required_argument, NULL, 'C'},
    {"col-sep", required_argument, NULL, 'C'},
    {"link", no_argument, NULL, OPTION_LINK},
    {"xapply", no_argument, NULL, OPTION_LINK},
    {"no-ranges", no_argument, NULL, OPTION_NO_RANGES},
    {"once", no_argument, NULL, OPTION_ONCE},
    {"resume", no_argument, NULL, OPTION_RESUME},
    {"dryrun", no_argument, NULL, OPTION_DRY_RUN},
    {"will-cite", no_argument, NULL, OPTION_HARMLESS},
    {"willcite", no_argument, NULL, OPTION_HARMLESS},
    {"no-notice", no_argument, NULL, OPTION_HARMLESS},
    {"nonotice", no_argument, NULL, OPTION_HARMLESS},
    {"nn", no_argument, NULL, OPTION_HARMLESS},
    {"gnu", no_argument, NULL, OPTION_HARMLESS},
    {"plain", no_argument, NULL, OPTION_HARMLESS},
    {"group", no_argument, NULL, OPTION_HARMLESS},
    {"plugin", required_argument, NULL, OPTION_PLUGIN},
    {"jsdl", required_argument, NULL, OPTION_JSDL},
    DISP_TASK_OPTIONS,
    {"halt", required_argument, NULL, OPTION_HALT},
    {"halt-on-error", required_argument, NULL, OPTION_HALT},
    {"cost", required_argument, NULL, OPTION_COST},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"checkpoint-signal", required_argument, NULL, OPTION_CHECKPOINT_SIGNAL},
    {"results", required_argument, NULL, OPTION_RESULTS},
    {"joblog", required_argument, NULL, OPTION_JOBLOG},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"neighbours", no_argument, NULL, OPTION_NEIGHBOURS},
    {"neighbors", no_argument, NULL, OPTION_NEIGHBOURS},
    {"copies", no_argument, NULL, OPTION_COPIES},
    {"no-copies", no_argument, NULL, OPTION_NO_COPIES},
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* Less would not hold the smallest program, and is a number whose unit was forgotten. */
#define SIZE_MIN_BYTES (8 * MIB)

static uint64_t size_or_die(const char *option, const char *text)
{
    uint64_t size_bytes = base_text_parse_size(text);

    if (size_bytes < SIZE_MIN_BYTES)
        base_die(BASE_EXIT_USAGE, "%s takes a size of 8M or more, such as 500M or 4G, not \"%s\".", option,
                 text);
    return size_bytes;
}

static float duration_or_die(const char *option, const char *text)
{
    float duration_s = (float)base_text_parse_duration(text);

    if (duration_s <= 0)
        base_die(BASE_EXIT_USAGE, "%s takes a time, such as 90s, 15m or 8h, not \"%s\".", option, text);
    return duration_s;
}

static void add_output(struct disp_request *request, const char *given)
{
    struct bytes glob = bytes_of_text(g_str_has_prefix(given, "./") ? given + strlen("./") : given);

    glob.size -= glob.size && glob.data[glob.size - 1] == '/';
    if (!request->outputs)
        request->outputs = g_string_new(NULL);
    wire_list_add(request->outputs, glob);
    if (!base_path_is_beneath(glob))
        base_die(BASE_EXIT_USAGE,
                 "--out takes a path or a glob below the working folder, such as 'out/*.csv', not \"%s\".",
                 given);
    if (request->outputs->len > WIRE_OUTPUTS_MAX_BYTES)
        base_die(BASE_EXIT_USAGE, "the globs of --out take more than %zu KiB.\nUse wider ones.",
                 WIRE_OUTPUTS_MAX_BYTES / KIB);
}

static uint32_t signal_or_die(const char *text)
{
    static const int signals[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGALRM, SIGXCPU};
    const char *name = g_ascii_strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        if (g_ascii_strcasecmp(name, sigabbrev_np(signals[i])) == 0)
            return (uint32_t)signals[i];
    base_die(BASE_EXIT_USAGE,
             "--checkpoint-signal takes USR1, USR2, TERM, INT, HUP, QUIT, ALRM or XCPU, not \"%s\".", text);
}

static int32_t priority_or_die(const char *text)
{
    gint64 priority;

    if (!g_ascii_string_to_signed(text, 10, -1000, 1000, &priority, NULL))
        base_die(BASE_EXIT_USAGE, "--priority takes a whole number from -1000 to 1000, not \"%s\".", text);
    return (int32_t)priority;
}

/* ---- Each of these takes the options of one kind, and returns false for any other. */

static bool take_task_option(struct disp_request *request, int option)
{
    switch (option) {
    case OPTION_PARAMS:
        if (request->params)
            base_die(BASE_EXIT_USAGE, "a job takes one --params table.\nAdd other values with :::.");
        request->params = optarg;
        return true;
    case '0':
        request->separator = '\0';
        return true;
    case OPTION_SEED:
        request->has_seed = true;
        request->seed = (uint32_t)base_number_or_die("--seed", optarg, 0, WIRE_SEED_MAX - 1);
        return true;
    case 'C':
        request->colsep = optarg;
        return true;
    case OPTION_PLUGIN:
        request->plugin = optarg;
        return true;
    case OPTION_JSDL:
        if (request->jsdl)
            base_die(BASE_EXIT_USAGE, "a job takes one --jsdl document.\nRun each by itself.");
        request->jsdl = optarg;
        return true;
    case OPTION_LINK:
        request->link = true;
        return true;
    case OPTION_NO_RANGES:
        request->no_ranges = true;
        return true;
    case OPTION_RESUME:
        request->resume = true;
        return true;
    case OPTION_ONCE:
        request->once = true;
        return true;
    case 'c':
        /* Make gives it to its SHELL. */
        if (!request->once)
            base_die(BASE_EXIT_USAGE,
                     "-c goes only after --once.\nOne quoted string is a bash line without it.");
        return true;
    default:
        return option == OPTION_HARMLESS;
    }
}

static bool take_file_option(struct disp_request *request, int option)
{
    switch (option) {
    case OPTION_IN:
        g_ptr_array_add(request->inputs, optarg);
        return true;
    case OPTION_OUT:
        add_output(request, optarg);
        return true;
    case OPTION_HIDE_REST:
        request->hides_rest = true;
        return true;
    case OPTION_ENV:
        g_ptr_array_add(request->variables, optarg);
        return true;
    case OPTION_ANY_VERSION:
        request->any_version = true;
        return true;
    case OPTION_CHECKPOINT:
        request->saves.folder = bytes_of_text(optarg);
        return true;
    case OPTION_CHECKPOINT_SIGNAL:
        request->saves.signal = signal_or_die(optarg);
        return true;
    case OPTION_CHECKPOINT_EVERY:
        request->saves.every_s = duration_or_die("--checkpoint-every", optarg);
        return true;
    default:
        return false;
    }
}

static bool take_planning_option(struct disp_request *request, int option)
{
    switch (option) {
    case 'P':
    case 'j':
        request->max_running = (uint32_t)base_number_or_die("-j", optarg, 0, UINT32_MAX);
        return true;
    case OPTION_CORES:
        request->shape.cores = (uint32_t)base_number_or_die("--cores", optarg, 1, WIRE_MAX_CORES);
        return true;
    case OPTION_CPU:
        request->features |= disp_needs_parse(optarg);
        return true;
    case OPTION_MEM:
        request->shape.memory_bytes = size_or_die("--mem", optarg);
        return true;
    case OPTION_DISK:
        request->shape.disk_bytes = size_or_die("--disk", optarg);
        return true;
    case OPTION_TIME_LIMIT:
        request->shape.time_s = duration_or_die("--time-limit", optarg);
        return true;
    case OPTION_COST:
        request->cost = optarg;
        return true;
    case OPTION_PRIORITY:
        request->priority = priority_or_die(optarg);
        return true;
    case OPTION_AFTER:
        request->waits = true;
        request->after = disp_command_job(optarg);
        return true;
    case OPTION_NEIGHBOURS:
        request->may_travel = true;
        return true;
    case OPTION_COPIES:
    case OPTION_NO_COPIES:
        request->copying = option == OPTION_COPIES ? msg_COPYING_ANYWHERE : msg_COPYING_NEVER;
        return true;
    default:
        return false;
    }
}

static bool take_result_option(struct disp_request *request, int option)
{
    switch (option) {
    case 'k':
        request->keep_order = true;
        return true;
    case OPTION_RETRIES:
        request->tolerance.retries = (uint32_t)base_number_or_die("--retries", optarg, 0, 1000);
        return true;
    case OPTION_HALT:
        disp_halt_parse(optarg, &request->tolerance);
        return true;
    case OPTION_DETACH:
        request->detach = true;
        return true;
    case OPTION_RESULTS:
        request->results_folder = disp_logbook_check_folder(optarg);
        return true;
    case OPTION_JOBLOG:
        request->joblog = disp_logbook_check_log(optarg);
        return true;
    case OPTION_DRY_RUN:
        request->dry_run = true;
        return true;
    default:
        return false;
    }
}

struct disp_request disp_run_request_new(char **argv)
{
    return (struct disp_request){.typed = argv,
                                 .separator = '\n',
                                 .inputs = g_ptr_array_new(),
                                 .variables = g_ptr_array_new(),
                                 .seed = (uint32_t)g_random_int_range(0, WIRE_SEED_MAX)};
}

bool disp_run_option_take(struct disp_request *request, int option)
{
    return take_task_option(request, option) || take_file_option(request, option) ||
           take_planning_option(request, option) || take_result_option(request, option);
}

void disp_run_options_parse(const struct disp_command *command, int argc, char **argv,
                            struct disp_request *out_request)
{
    struct disp_request request = disp_run_request_new(argv);

    for (int option; (option = getopt_long(argc, argv, "+:kj:P:C:c0h", options, NULL)) != -1;) {
        if (disp_run_option_take(&request, option))
            continue;
        if (option == 'h' && request.plugin)
            exit(disp_plugin_describe(request.plugin));
        if (option == '?')
            disp_parallel_refuse_option(argv);
        disp_command_other_option(command, option, argv);
    }
    /* The lines of the tasks that are skipped stay. */
    if (request.resume && request.joblog && *request.joblog != '+' && strcmp(request.joblog, "-") != 0)
        request.joblog = g_strconcat("+", request.joblog, NULL);
    request.arguments = argv + optind;
    *out_request = request;
}
