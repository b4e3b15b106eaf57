/* `fallow run` and `fallow wait`: their options. session.c does the rest. */
#include <getopt.h>
#include <signal.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/commands/parallel.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/dry_run.h"
#include "dispatcher/session.h"

enum {
    OPTION_IN = 256,
    OPTION_OUT,
    OPTION_HIDE_REST,
    OPTION_ENV,
    OPTION_CORES,
    OPTION_CPU,
    OPTION_ANY_VERSION,
    OPTION_MEM,
    OPTION_DISK,
    OPTION_TIME_LIMIT,
    OPTION_RETRIES,
    OPTION_HALT,
    OPTION_COST,
    OPTION_PARAMS,
    OPTION_LINK,
    OPTION_NO_RANGES,
    OPTION_ONCE,
    OPTION_RESUME,
    OPTION_HARMLESS,
    OPTION_SEED,
    OPTION_CHECKPOINT,
    OPTION_CHECKPOINT_SIGNAL,
    OPTION_CHECKPOINT_EVERY,
    OPTION_DETACH,
    OPTION_RESULTS,
    OPTION_JOBLOG,
    OPTION_AFTER,
    OPTION_DRY_RUN,
    OPTION_PRIORITY,
    OPTION_COPIES,
    OPTION_NO_COPIES,
    OPTION_INTO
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

/* The options that say which tasks there are. False for any other. */
static bool take_task_option(struct disp_request *request, int option)
{
    switch (option) {
    case OPTION_PARAMS:
        if (request->params)
            base_die(BASE_EXIT_USAGE, "a job takes one --params table.\nAdd other values with :::.");
        request->params = optarg;
        return true;
    case 'C':
        request->colsep = optarg;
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

static int run_run(const struct disp_command *command, int argc, char **argv)
{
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
        {"in", required_argument, NULL, OPTION_IN},
        {"out", required_argument, NULL, OPTION_OUT},
        {"hide-rest", no_argument, NULL, OPTION_HIDE_REST},
        {"env", required_argument, NULL, OPTION_ENV},
        {"cores", required_argument, NULL, OPTION_CORES},
        {"cpu", required_argument, NULL, OPTION_CPU},
        {"any-version", no_argument, NULL, OPTION_ANY_VERSION},
        {"mem", required_argument, NULL, OPTION_MEM},
        {"disk", required_argument, NULL, OPTION_DISK},
        {"time-limit", required_argument, NULL, OPTION_TIME_LIMIT},
        {"retries", required_argument, NULL, OPTION_RETRIES},
        {"halt", required_argument, NULL, OPTION_HALT},
        {"halt-on-error", required_argument, NULL, OPTION_HALT},
        {"cost", required_argument, NULL, OPTION_COST},
        {"seed", required_argument, NULL, OPTION_SEED},
        {"checkpoint", required_argument, NULL, OPTION_CHECKPOINT},
        {"checkpoint-signal", required_argument, NULL, OPTION_CHECKPOINT_SIGNAL},
        {"checkpoint-every", required_argument, NULL, OPTION_CHECKPOINT_EVERY},
        {"detach", no_argument, NULL, OPTION_DETACH},
        {"results", required_argument, NULL, OPTION_RESULTS},
        {"joblog", required_argument, NULL, OPTION_JOBLOG},
        {"after", required_argument, NULL, OPTION_AFTER},
        {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
        {"priority", required_argument, NULL, OPTION_PRIORITY},
        {"copies", no_argument, NULL, OPTION_COPIES},
        {"no-copies", no_argument, NULL, OPTION_NO_COPIES},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static struct disp_request request;
    int (*run)(const struct disp_request *) = disp_session_run;

    request =
        (struct disp_request){.separator = '\n', .inputs = g_ptr_array_new(), .variables = g_ptr_array_new()};
    request.seed = (uint32_t)g_random_int_range(0, WIRE_SEED_MAX);
    for (int option; (option = getopt_long(argc, argv, "+:kj:P:C:c0h", options, NULL)) != -1;) {
        if (take_task_option(&request, option))
            continue;
        switch (option) {
        case 'k':
            request.keep_order = true;
            break;
        case 'P':
        case 'j':
            request.max_running = (uint32_t)base_number_or_die("-j", optarg, 0, UINT32_MAX);
            break;
        case '0':
            request.separator = '\0';
            break;
        case OPTION_IN:
            g_ptr_array_add(request.inputs, optarg);
            break;
        case OPTION_OUT:
            add_output(&request, optarg);
            break;
        case OPTION_HIDE_REST:
            request.hides_rest = true;
            break;
        case OPTION_ENV:
            g_ptr_array_add(request.variables, optarg);
            break;
        case OPTION_CORES:
            request.shape.cores = (uint32_t)base_number_or_die("--cores", optarg, 1, WIRE_MAX_CORES);
            break;
        case OPTION_CPU:
            request.features |= disp_needs_parse(optarg);
            break;
        case OPTION_ANY_VERSION:
            request.any_version = true;
            break;
        case OPTION_MEM:
            request.shape.memory_bytes = size_or_die("--mem", optarg);
            break;
        case OPTION_DISK:
            request.shape.disk_bytes = size_or_die("--disk", optarg);
            break;
        case OPTION_TIME_LIMIT:
            request.shape.time_s = duration_or_die("--time-limit", optarg);
            break;
        case OPTION_RETRIES:
            request.tolerance.retries = (uint32_t)base_number_or_die("--retries", optarg, 0, 1000);
            break;
        case OPTION_HALT:
            disp_halt_parse(optarg, &request.tolerance);
            break;
        case OPTION_SEED:
            request.has_seed = true;
            request.seed = (uint32_t)base_number_or_die("--seed", optarg, 0, WIRE_SEED_MAX - 1);
            break;
        case OPTION_COST:
            request.cost = optarg;
            break;
        case OPTION_CHECKPOINT:
            request.saves.folder = bytes_of_text(optarg);
            break;
        case OPTION_CHECKPOINT_SIGNAL:
            request.saves.signal = signal_or_die(optarg);
            break;
        case OPTION_CHECKPOINT_EVERY:
            request.saves.every_s = duration_or_die("--checkpoint-every", optarg);
            break;
        case OPTION_DETACH:
            request.detach = true;
            break;
        case OPTION_RESULTS:
            request.results_folder = disp_logbook_check_folder(optarg);
            break;
        case OPTION_JOBLOG:
            request.joblog = disp_logbook_check_log(optarg);
            break;
        case OPTION_AFTER:
            request.waits = true;
            request.after = disp_command_job(optarg);
            break;
        case OPTION_DRY_RUN:
            run = disp_dry_run;
            break;
        case OPTION_PRIORITY:
            request.priority = priority_or_die(optarg);
            break;
        case OPTION_COPIES:
        case OPTION_NO_COPIES:
            request.copying = option == OPTION_COPIES ? msg_COPYING_ANYWHERE : msg_COPYING_NEVER;
            break;
        default:
            if (option == '?')
                disp_parallel_refuse_option(argv);
            disp_command_other_option(command, option, argv);
        }
    }
    request.arguments = argv + optind;
    return run(&request);
}

static int run_wait(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"into", required_argument, NULL, OPTION_INTO}, {"help", no_argument, NULL, 'h'}, {0}};
    const char *folder = NULL;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; folder = optarg)
        if (option != OPTION_INTO)
            disp_command_other_option(command, option, argv);
    return disp_session_wait(disp_command_job(disp_command_operand(command, argc, argv, "a job")), folder);
}

const struct disp_command disp_run = {
    "run",
    "run a command once for each value",
    "Usage: fallow run [OPTION...] COMMAND [ARG...] [::: VALUE... | :::+ VALUE... | :::: FILE]...\n"
    "Run COMMAND once for each value, or for each combination of values from several sources.\n"
    "With no source, the values are the lines of stdin. :::+ pairs its values with those before.\n"
    "A source of one word such as 1..1000, 001..100 or 0..1..0.05 is a range.\n"
    "\n"
    "Files that the command names below the working folder go with it, and files that it\n"
    "makes or changes there come back. Several words run directly; one quoted string, or a\n"
    "word such as '|' or '>', makes a bash line.\n"
    "\n"
    "  {}   the value          {.}   without its extension    {/}  without its folder\n"
    "  {2}  the second value   {/.}  without either           {//} its folder\n"
    "  {#}  the task's number  {seed}  a random seed, the same whenever the task is run again\n"
    "  With none of these, {} is added at the end.\n"
    "\n"
    "  -k, --keep-order    print output in the order of the values, not as tasks finish\n"
    "  -j, --jobs N        run at most N tasks at once\n"
    "  -0, --null          values in files and stdin end with NUL, not newline\n"
    "  --params FILE.csv   one task for each row; {name} is the column of that name\n"
    "  -C, --colsep REGEX  cut each value into {1}, {2} and so on\n"
    "  --link              pair the sources' values, starting shorter sources again\n"
    "  --no-ranges         take a word such as 1..9 as text\n"
    "  --resume            skip tasks that came home from the same command, if their files are unchanged\n"
    "  --once              run the command once, as it is written, and exit with its status\n"
    "  --in PATH           also send this file, folder or glob; it may hold {}\n"
    "  --out GLOB          bring back only the files and folders that match; it may hold {}\n"
    "  --hide-rest         tasks do not see files that are not sent, and never fail for reading one\n"
    "  --env NAME[=VALUE]  pass a variable; on a pool, only PATH, TZ and the locale go unasked\n"
    "  --cores N           cores for each task (default 1)\n"
    "  --cpu NAME,...      only on CPUs with these, such as avx2, x86-64-v4, or native for all of yours\n"
    "  --any-version       also run where the system's programs, such as python3, differ from yours\n"
    "  --mem SIZE          memory for each task (default: its cores' share, as a rule 2G or more)\n"
    "  --disk SIZE         disk for each task's files, and for what it prints (default 10G and 1G)\n"
    "  --time-limit T      stop and fail a task that has run this long, time frozen apart\n"
    "  --retries N         run a task that fails up to N more times, on another machine if possible\n"
    "  --halt N            start no more tasks once N have failed; now,fail=N also stops those running\n"
    "  --seed N            give the tasks the same {seed}s as any other job with this N\n"
    "  --cost N|NAME       that value is the task's cost in seconds (default: learned as tasks end)\n"
    "  --checkpoint DIR    tasks save their state there, and resume from it on any machine\n"
    "  --checkpoint-signal SIG  the signal that asks a task to save, such as USR1\n"
    "  --checkpoint-every T     how often a save is asked for and sent to the pool (default 10m)\n"
    "  --detach            print the job's number and return; `fallow wait` delivers it\n"
    "  --results DIR       keep each task's stdout, stderr and seq in DIR/1/VALUE/2/VALUE..., unprinted\n"
    "  --joblog FILE       log a line for each task, in GNU parallel's columns; +FILE appends\n"
    "  --after JOB         start once that job of yours has succeeded; cancel if it does not\n"
    "  --dry-run           run nothing: show the tasks, what they ship, and when they would end\n"
    "  --priority N        among your own jobs, the highest goes first (default 0)\n"
    "  --no-copies         never run a late task on a second machine too\n"
    "  --copies            allow that even where tasks have a network, as on personal agents\n"
    "\n"
    "Ctrl-C cancels the job. A closed terminal or a lost connection only detaches it.\n"
    "\n"
    "Examples:\n"
    "  fallow run gzip -k {} ::: data/*.csv\n"
    "  fallow run -k './simulate --size {1} --seed {2} > out/{1}-{2}.txt' ::: 10 20 ::: 1 2 3\n",
    run_run,
};

const struct disp_command disp_wait = {
    "wait",
    "deliver a job's results, waiting for the rest",
    "Usage: fallow wait JOB [--into DIR]\n"
    "Deliver the output and files that have not been delivered yet, as `fallow run` would have,\n"
    "until the job ends. JOB is a number, or \"last\". Ctrl-C stops waiting; the job goes on.\n"
    "\n"
    "  --into DIR  put files there, not in the folder that the job was started in\n"
    "\n"
    "Example:\n"
    "  fallow run --detach ./simulate {} ::: 1 2 3\n"
    "  fallow wait last\n",
    run_wait,
};
