/* Times the planner alone, on 1,000 agents of four cores with a week's forecast each. Prints the milliseconds
 * that a first plan takes, with its finish time and chart, and the microseconds of each later decision. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "sched-core/plan/planner.h"

#define N_AGENTS 1000
#define CORES 4
#define WINDOW 2048
#define N_SLOTS (N_AGENTS * CORES * SC_MAX_ATTEMPTS + WINDOW)
#define N_DECISIONS 100000
#define N_BARS 2048

struct bench {
    struct sc_planner *planner;
    GRand *random;
    GQueue running; /* of tasks, the oldest first */
    float costs_s[N_SLOTS];
    uint64_t n_tasks, n_shown;
};

static void tell(const struct bench *bench, struct sc_event event)
{
    sc_planner_apply(bench->planner, &event);
}

static void add_agent(const struct bench *bench, uint32_t slot)
{
    struct sc_agent is = {
        {CORES}, {slot % 5 ? CORES : 0}, 0, (float)g_rand_double_range(bench->random, 1, 3), SC_NONE};
    struct sc_step steps[SC_WEEK_SLOTS];
    float p_up = 1;

    for (uint32_t i = 0; i < SC_WEEK_SLOTS; i++) {
        bool is_day = (i + slot % 12) % SC_DAY_SLOTS < 60, is_off = !is_day && slot % 3 == 0;
        steps[i] = (struct sc_step){is_day ? 0.4F : 0.02F, is_off ? 0.9F : 0, p_up *= is_off ? 0.5F : 0.999F};
    }
    tell(bench, (struct sc_event){SC_AGENT_SET, slot, .agent_is = is});
    tell(bench, (struct sc_event){SC_FORECAST, slot, .outlook = {0, SC_WEEK_SLOTS, steps}});
}

static void show_task(struct bench *bench, uint32_t slot)
{
    bench->costs_s[slot] = 600 * expf((float)g_rand_double_range(bench->random, -1, 1));
    tell(bench, (struct sc_event){SC_TASK_READY, .task = slot,
                                  .task_is = {bench->n_shown++, bench->costs_s[slot], .shape = {1},
                                              .preferred_agent = SC_NONE}});
    tell(bench, (struct sc_event){SC_JOB_SET, .job_is = {.n_unshown = bench->n_tasks - bench->n_shown}});
}

static uint32_t decide(struct bench *bench)
{
    uint32_t count = 0;

    for (struct sc_action action; sc_planner_next(bench->planner, &action); count++)
        if (action.kind == SC_ASSIGN)
            g_queue_push_tail(&bench->running, GUINT_TO_POINTER(action.task));
    return count;
}

static void time_decisions(struct bench *bench)
{
    int64_t start_mono_ns = base_mono_ns();
    uint32_t count = 0, holders[SC_MAX_ATTEMPTS];

    for (int step = 1; count < N_DECISIONS; step++, count += decide(bench)) {
        uint32_t task = GPOINTER_TO_UINT(g_queue_pop_head(&bench->running));
        sc_planner_holders(bench->planner, task, holders);
        tell(bench, (struct sc_event){SC_TIME, .now_s = step * 0.1});
        tell(bench,
             (struct sc_event){SC_TASK_GONE, holders[0], .task = task, .run_s = bench->costs_s[task] / 2});
        show_task(bench, task);
    }
    printf("%f\n", 1e6 * base_seconds_since(start_mono_ns) / count);
}

int main(int argc, char **argv)
{
    static struct bench bench;
    static struct sc_bar bars[N_BARS];
    struct sc_planner_setup setup = {N_AGENTS, 1, 1, N_SLOTS, .is_remote = true};

    bench.n_tasks = base_number_or_die("the number of tasks", argc > 1 ? argv[1] : "", 1, UINT32_MAX);
    bench.planner = sc_planner_init(g_malloc(sc_planner_bytes(&setup)), &setup);
    bench.random = g_rand_new_with_seed(1);
    tell(&bench, (struct sc_event){SC_JOB_OPEN});
    for (uint32_t slot = 0; slot < N_AGENTS; slot++)
        add_agent(&bench, slot);

    int64_t start_mono_ns = base_mono_ns();
    for (uint32_t slot = 0; slot < bench.n_tasks && slot < WINDOW + bench.running.length; decide(&bench))
        while (slot < MIN(bench.n_tasks, WINDOW + bench.running.length))
            show_task(&bench, slot++);
    if (sc_planner_prospect(bench.planner, 0, &(struct sc_chart){bars, .max_count = N_BARS}).left_s <= 0)
        base_die(BASE_EXIT_FAILED, "the plan has no end.");
    printf("%f\n", 1e3 * base_seconds_since(start_mono_ns));
    if (bench.n_tasks > 2 * N_DECISIONS)
        time_decisions(&bench);
    return BASE_EXIT_DONE;
}
