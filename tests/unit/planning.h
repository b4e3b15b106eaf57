/* A planner with a pool that does as it is told, for the suites that test it. */
#pragma once

#include "sched-core/plan/planner.h"
#include "tests/unit/suite.h"

#define N_AGENTS 8
#define N_JOBS 3
#define N_TASKS 3000
#define HOUR 3600

struct fixture {
    struct sc_planner *planner;
    double now_s;
    uint32_t n_tasks, n_cancelled;
    struct {
        uint32_t job, holders; /* a bit for each agent */
        uint32_t recalled, evicted;
        double start_s;
        bool is_gone;
    } tasks[N_TASKS];
    float fetch_s[N_AGENTS];
};

static inline void tell(const struct fixture *fixture, struct sc_event event)
{
    sc_planner_apply(fixture->planner, &event);
}

static inline void set_job(const struct fixture *fixture, uint32_t job, struct sc_job is)
{
    tell(fixture, (struct sc_event){SC_JOB_OPEN, .job = job, .job_is = is});
}

static inline struct sc_agent machine(uint32_t cores, uint32_t free_cores, float index)
{
    return (struct sc_agent){{cores, 8000, 8000}, {free_cores, 8000, 8000}, 0, index, SC_NONE};
}

static inline void set_agent(const struct fixture *fixture, uint32_t agent, struct sc_agent is)
{
    tell(fixture, (struct sc_event){SC_AGENT_SET, agent, .agent_is = is});
}

static inline struct sc_fit fit_of(void *context, uint32_t job, uint32_t task, uint32_t agent)
{
    return (struct sc_fit){1, ((const struct fixture *)context)->fetch_s[agent]};
}

/* Picky tasks shun the first agent. */
static inline bool shuns(void *context, uint32_t task, uint32_t agent)
{
    return agent == 0;
}

/* Each job has a user of its own. */
static inline struct fixture *new_fixture(enum sc_policy policy, bool with_fit)
{
    struct fixture *fixture = g_new0(struct fixture, 1);
    struct sc_planner_setup setup = {N_AGENTS,
                                     N_JOBS,
                                     N_JOBS,
                                     N_TASKS,
                                     policy,
                                     .is_remote = policy == SC_POLICY_DEFAULT,
                                     .fit = with_fit ? fit_of : NULL,
                                     fixture,
                                     shuns};

    fixture->planner = sc_planner_init(g_malloc(sc_planner_bytes(&setup)), &setup);
    for (uint32_t job = 0; job < N_JOBS; job++)
        set_job(fixture, job, (struct sc_job){.user = job});
    return fixture;
}

static inline int set_up(void **state)
{
    *state = new_fixture(SC_POLICY_DEFAULT, false);
    return 0;
}

static inline int tear_down(void **state)
{
    g_autofree struct fixture *fixture = *state;
    g_free(fixture->planner);
    return 0;
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

/* Returns its number. */
static inline uint32_t add_task(struct fixture *fixture, uint32_t job, struct sc_task is)
{
    is.number = fixture->n_tasks;
    fixture->tasks[is.number].job = job;
    tell(fixture, (struct sc_event){SC_TASK_READY, .job = job, .task = fixture->n_tasks, .task_is = is});
    return fixture->n_tasks++;
}

static inline void add_tasks(struct fixture *fixture, uint32_t job, uint32_t count, float cost_s)
{
    while (count--)
        add_task(fixture, job, (struct sc_task){.cost_s = cost_s, .shape = {1}, .preferred_agent = SC_NONE});
}

static inline void plan(struct fixture *fixture)
{
    for (struct sc_action action; sc_planner_next(fixture->planner, &action);) {
        uint32_t bit = 1U << action.agent, *holders = &fixture->tasks[action.task].holders;
        assert_false(fixture->tasks[action.task].is_gone);
        assert_int_equal(*holders & bit, action.kind == SC_ASSIGN ? 0 : bit);
        if (action.kind == SC_ASSIGN)
            fixture->tasks[action.task].start_s = fixture->now_s;
        if (action.kind == SC_ASSIGN || action.kind == SC_CANCEL)
            *holders ^= bit;
        else
            *(action.kind == SC_RECALL ? &fixture->tasks[action.task].recalled
                                       : &fixture->tasks[action.task].evicted) |= bit;
        fixture->n_cancelled += action.kind == SC_CANCEL;
    }
    assert_true(sc_planner_wake_s(fixture->planner) > fixture->now_s);
}

/* Lets time pass, asking the planner whenever it wants to be. */
static inline void pass(struct fixture *fixture, double span_s)
{
    for (double end_s = fixture->now_s + span_s; fixture->now_s < end_s;) {
        plan(fixture);
        fixture->now_s = MIN(end_s, sc_planner_wake_s(fixture->planner));
        tell(fixture, (struct sc_event){SC_TIME, .now_s = fixture->now_s});
    }
    plan(fixture);
}

static inline uint32_t first_holder(const struct fixture *fixture, uint32_t task)
{
    return fixture->tasks[task].holders ? (uint32_t)__builtin_ctz(fixture->tasks[task].holders) : SC_NONE;
}

static inline void finish(struct fixture *fixture, uint32_t task, float run_s)
{
    tell(fixture, (struct sc_event){SC_TASK_GONE, first_holder(fixture, task), .task = task, .run_s = run_s});
    fixture->tasks[task].holders = 0;
    fixture->tasks[task].is_gone = true;
}

static inline void hand_back(struct fixture *fixture, uint32_t task, uint32_t agent)
{
    tell(fixture, (struct sc_event){SC_TASK_BACK, agent, .task = task});
    fixture->tasks[task].holders &= ~(1U << agent);
    fixture->tasks[task].recalled = fixture->tasks[task].evicted = 0;
}

/* SC_NONE stands for any. */
static inline uint32_t count_held(const struct fixture *fixture, uint32_t job, uint32_t agent)
{
    uint32_t count = 0;

    for (uint32_t task = 0; task < fixture->n_tasks; task++)
        count += (job == SC_NONE || fixture->tasks[task].job == job) &&
                 (fixture->tasks[task].holders & (agent == SC_NONE ? ~0U : 1U << agent));
    return count;
}

/* It is free, but for `load` and being off between those hours from now. */
static inline void forecast(const struct fixture *fixture, uint32_t agent, float load, int from_h, int to_h,
                            bool is_off)
{
    struct sc_step steps[SC_WEEK_SLOTS];

    for (int i = 0; i < SC_WEEK_SLOTS; i++) {
        bool is_then = i >= from_h * SC_HOUR_SLOTS && i < to_h * SC_HOUR_SLOTS;
        steps[i] =
            (struct sc_step){is_then ? load : 0, is_then && is_off, !is_off || i < from_h * SC_HOUR_SLOTS};
    }
    tell(fixture, (struct sc_event){SC_FORECAST, agent, .outlook = {fixture->now_s, SC_WEEK_SLOTS, steps}});
}
