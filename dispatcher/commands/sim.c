/* `fallow sim`: a job on a pool of traces, under one policy or all. */
#include <getopt.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/simulate/simulate.h"

#define OFFICE_MACHINES 20
#define TASKS_PER_MACHINE 4
#define ERROR_MAX 100
#define FAILURES_MIN_S 60

struct wishes {
    const char *pool, *job, *events, *svg;
    struct disp_moment start;
    struct disp_sim_program program;
    enum sc_policy policy;
    uint32_t seed;
    double error, failures_s; /* or 0 */
    bool has_start, has_policy, json, no_copies, is_paper;
};

/* Each has its own random numbers, so that an option changes nothing but its own part. */
enum stream {
    STREAM_OFFICE,
    STREAM_JOB,
    STREAM_ERROR,
    STREAM_FAILURES /* and one more for each machine */
};

static enum sc_policy policy_named(const char *name)
{
    for (enum sc_policy policy = 0; policy < SC_N_POLICIES; policy++)
        if (g_ascii_strcasecmp(name, sc_policy_names[policy]) == 0)
            return policy;
    base_die(BASE_EXIT_USAGE, "--policy takes default, paper, replicate, index or random, not \"%s\".", name);
}

/* False if the option is none of these. */
static bool take_value(struct wishes *wishes, int option, const char *text)
{
    char *end;

    switch (option) {
    case 's':
        wishes->has_start = disp_moment_parse(text, 0, &wishes->start);
        if (!wishes->has_start)
            base_die(BASE_EXIT_USAGE,
                     "--start takes Unix seconds, or a time such as 2027-01-31T18:00, not \"%s\".", text);
        return true;
    case 'P':
        wishes->policy = policy_named(text);
        wishes->has_policy = true;
        return true;
    case 'S':
        wishes->seed = (uint32_t)base_number_or_die("--seed", text, 0, UINT32_MAX);
        return true;
    case 'E':
        wishes->error = g_ascii_strtod(text, &end);
        if (*end || !(wishes->error >= 1 && wishes->error <= ERROR_MAX))
            base_die(BASE_EXIT_USAGE, "--error takes a factor from 1 to %d, such as 2, not \"%s\".",
                     ERROR_MAX, text);
        return true;
    case 'F':
        wishes->failures_s = base_text_parse_duration(text);
        if (wishes->failures_s < FAILURES_MIN_S)
            base_die(BASE_EXIT_USAGE, "--failures takes a time of 1m or more, such as 12h, not \"%s\".",
                     text);
        return true;
    case 'x':
        wishes->is_paper = strcmp(text, "paper") == 0;
        if (!wishes->is_paper)
            base_die(BASE_EXIT_USAGE, "--example takes paper, not \"%s\".", text);
        return true;
    default:
        return disp_sim_take_program_option(&wishes->program, option, text);
    }
}

static struct wishes parse_options(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"pool", required_argument, NULL, 'p'},
        {"job", required_argument, NULL, 'J'},
        {"start", required_argument, NULL, 's'},
        {"policy", required_argument, NULL, 'P'},
        {"seed", required_argument, NULL, 'S'},
        {"events", required_argument, NULL, 'e'},
        {"svg", required_argument, NULL, 'v'},
        {"error", required_argument, NULL, 'E'},
        {"failures", required_argument, NULL, 'F'},
        {"example", required_argument, NULL, 'x'},
        {"no-copies", no_argument, NULL, 'n'},
        {"json", no_argument, NULL, 'j'},
        {"ranks", required_argument, NULL, DISP_SIM_RANKS},
        {"pattern", required_argument, NULL, DISP_SIM_PATTERN},
        {"iterations", required_argument, NULL, DISP_SIM_ITERATIONS},
        {"compute", required_argument, NULL, DISP_SIM_COMPUTE},
        {"message", required_argument, NULL, DISP_SIM_MESSAGE},
        {"state", required_argument, NULL, DISP_SIM_STATE},
        {"site", required_argument, NULL, DISP_SIM_SITE},
        {"link", required_argument, NULL, DISP_SIM_LINK},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static const char path_letters[] = "pJev";
    struct wishes wishes = {.program = disp_sim_usual_program, .seed = 1};
    const char **paths[] = {&wishes.pool, &wishes.job, &wishes.events, &wishes.svg};

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option < DISP_SIM_RANKS && strchr(path_letters, option))
            *paths[strchr(path_letters, option) - path_letters] = optarg;
        else if (option == 'j')
            wishes.json = true;
        else if (option == 'n')
            wishes.no_copies = true;
        else if (!take_value(&wishes, option, optarg))
            disp_command_other_option(command, option, argv);
    }
    disp_command_operand(command, argc, argv, NULL);
    if (wishes.pool && !wishes.has_start)
        base_die(BASE_EXIT_USAGE, "--pool needs --start TIME, a moment within its traces.\n"
                                  "Leave two weeks or more before it, for forecasts to learn from.");
    if (wishes.is_paper && (wishes.pool || wishes.job))
        base_die(BASE_EXIT_USAGE, "--example brings its own pool and job.\nLeave out --pool and --job.");
    if (wishes.program.is_asked && !wishes.program.is.n_ranks)
        base_die(BASE_EXIT_USAGE, "a parallel program needs --ranks N.\nSee `fallow sim --help`.");
    if (wishes.program.is_asked && (wishes.job || wishes.events || wishes.svg || wishes.has_policy ||
                                    wishes.error > 0 || wishes.no_copies || wishes.is_paper))
        base_die(BASE_EXIT_USAGE,
                 "--ranks simulates a program, and not a job of tasks.\n"
                 "Of the other options, keep only --pool, --start, --seed, --failures and --json.");
    return wishes;
}

static GRand *use_stream(GRand *random, const struct wishes *wishes, uint32_t stream)
{
    g_rand_set_seed_array(random, (guint32[]){wishes->seed, stream}, 2);
    return random;
}

static struct disp_scenario scenario_of(const struct wishes *wishes)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(0);
    struct sim_world world = {g_array_new(FALSE, FALSE, sizeof(struct sim_machine)),
                              g_array_new(FALSE, FALSE, sizeof(struct sim_task)),
                              (double)(wishes->start.wall_s - wishes->start.offset_s), wishes->seed,
                              !wishes->no_copies};

    if (wishes->pool)
        disp_sim_read_pool(&world, wishes->pool, wishes->start);
    else
        world.start_s = sim_office_add(
            &world,
            wishes->is_paper ? 5
                             : CLAMP(2 * wishes->program.is.n_ranks, OFFICE_MACHINES, DISP_SIM_MAX_MACHINES),
            use_stream(random, wishes, STREAM_OFFICE));

    use_stream(random, wishes, STREAM_JOB);
    if (wishes->job)
        disp_sim_read_job(&world, wishes->job);
    else if (wishes->is_paper)
        disp_sim_make_paper_job(&world);
    else if (!wishes->program.is_asked)
        disp_sim_make_job(&world, TASKS_PER_MACHINE * world.machines->len, 7200, 0.8, random);

    if (wishes->error > 0)
        disp_sim_misjudge(&world, wishes->error, use_stream(random, wishes, STREAM_ERROR));
    for (guint i = 0; wishes->failures_s > 0 && i < world.machines->len; i++)
        sim_machine_add_failures(&g_array_index(world.machines, struct sim_machine, i), world.start_s,
                                 wishes->failures_s, use_stream(random, wishes, STREAM_FAILURES + i));
    return (struct disp_scenario){world, !wishes->pool, !wishes->job,
                                  wishes->program.is_asked ? 0 : sim_lower_bound_s(&world)};
}

static int run_sim(const struct disp_command *command, int argc, char **argv)
{
    struct wishes wishes = parse_options(command, argc, argv);
    struct disp_scenario scenario = scenario_of(&wishes);
    struct sim_result results[SC_N_POLICIES];
    const struct sim_result *chosen = &results[wishes.policy];
    bool compares = !wishes.has_policy && !wishes.json, has_finished = false;
    enum sc_policy end = compares ? SC_N_POLICIES : wishes.policy + 1;

    if (wishes.program.is_asked) {
        disp_sim_report_program(&scenario, &wishes.program, wishes.json);
        sim_world_fini(&scenario.world);
        return BASE_EXIT_DONE;
    }
    for (enum sc_policy policy = wishes.policy; policy < end; policy++) {
        results[policy] = sim_run(&scenario.world, policy);
        has_finished |= results[policy].is_complete;
    }
    if (wishes.events)
        disp_sim_write_events(&scenario.world, chosen, wishes.events);
    if (wishes.svg)
        disp_sim_write_svg(&scenario, wishes.policy, chosen, wishes.svg);

    if (!has_finished)
        disp_sim_die_unfinished(&scenario.world, chosen);
    if (wishes.json)
        disp_sim_print_json(&scenario, wishes.policy, chosen);
    else if (!compares)
        disp_sim_print_one(&scenario, wishes.policy, chosen);
    else if (wishes.is_paper)
        disp_sim_print_rounds(&scenario, results);
    else
        disp_sim_print_policies(&scenario, results);

    for (enum sc_policy policy = wishes.policy; policy < end; policy++)
        sim_result_fini(&results[policy]);
    sim_world_fini(&scenario.world);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_sim = {
    "sim",
    "try the planner's policies on traces of desktops",
    "Usage: fallow sim [--pool FILE --start TIME] [--job FILE] [OPTION...]\n"
    "Run the pool's own planner over traces, on virtual time, and compare its policies.\n"
    "For a file that is left out, a synthetic office or job stands in.\n"
    "\n"
    "  --pool FILE      CSV of machine,trace,index; a trace's path counts from this file's folder\n"
    "  --job FILE       CSV of cost, in seconds on the reference core. With a column `estimate`,\n"
    "                   policies see only that; with `round`, each round waits for the one before\n"
    "  --start TIME     Unix seconds, or 2027-01-31T18:00; forecasts learn from the rows before it\n"
    "  --policy NAME    draw one schedule: default, paper, replicate, index or random\n"
    "  --seed N         one seed gives one schedule (default 1)\n"
    "  --error FACTOR   replace the estimates with costs that are typically off by this factor\n"
    "  --failures T     also switch each machine off for 10 minutes, once in T on average\n"
    "  --no-copies      never run a task on two machines at once\n"
    "  --example paper  eleven rounds on five synthetic machines, beside Smirnov's figures\n"
    "\n"
    "These show one policy, by default the pool's own:\n"
    "  --json           print makespan, wasted, lower_bound and more; times are seconds\n"
    "  --events FILE    write task,machine,start,end,outcome for each attempt\n"
    "  --svg FILE       draw the attempts over the owners' load\n"
    "\n"
    "Instead of a job, a parallel program, with its machines reserved once or at each iteration:\n"
    "  --ranks N        each takes a machine\n"
    "  --pattern NAME   random, pairs, ring, one-to-all or all-to-all (default: each)\n"
    "  --iterations N   of computing and then sending messages (default 200)\n"
    "  --compute T      a rank's work in one, on the reference core (default 1m)\n"
    "  --message SIZE   of each message (default 1M)\n"
    "  --state SIZE     what a rank takes along to another machine (default 100M)\n"
    "  --site N         machines around each switch, at 1 Gbit/s (default 10)\n"
    "  --link MBITS     a second between two switches (default 100)\n"
    "\n"
    "The limits are 10,000 machines and 1,000,000 tasks.\n"
    "\n"
    "Examples:\n"
    "  fallow sim --error 2 --svg office.svg\n"
    "  fallow sim --ranks 8 --message 20M\n"
    "  fallow sim --pool lab.csv --job sweep.csv --start 2027-02-01T09:00 --policy paper --json\n",
    run_sim,
};
