#include "sched-core/planner.h"
#include "tests/unit/suite.h"

#define N_AGENTS 4
#define N_JOBS 3
#define N_TASKS 600
#define GONE (SC_NONE - 1)

struct fixture {
    struct sc_planner *planner;
    uint32_t holder[N_TASKS]; /* an agent, SC_NONE or GONE */
    bool recalled[N_TASKS];
    uint32_t n_tasks;
};

static int set_up(void **state)
{
    struct sc_planner_limits limits = {N_AGENTS, N_JOBS, N_TASKS};
    struct fixture *fixture = *state = g_new0(struct fixture, 1);

    fixture->planner = sc_planner_init(g_malloc(sc_planner_bytes(limits)), limits);
    for (uint32_t job = 0; job < N_JOBS; job++)
        sc_planner_apply(fixture->planner,
                         &(struct sc_event){SC_JOB_OPEN, .job = job, .job_is = {.user = job}});
    return 0;
}

static int tear_down(void **state)
{
    g_autofree struct fixture *fixture = *state;
    g_free(fixture->planner);
    return 0;
}

static void set_agent(const struct fixture *fixture, uint32_t agent, struct sc_agent is)
{
    sc_planner_apply(fixture->planner, &(struct sc_event){SC_AGENT_SET, .agent = agent, .agent_is = is});
}

static void add_tasks(struct fixture *fixture, uint32_t job, uint32_t count, float cost_s, uint32_t preferred)
{
    for (; count; count--, fixture->n_tasks++) {
        struct sc_task is = {fixture->n_tasks, cost_s, 1, preferred};
        fixture->holder[is.number] = SC_NONE;
        sc_planner_apply(fixture->planner, &(struct sc_event){SC_TASK_READY, .job = job,
                                                              .task = fixture->n_tasks, .task_is = is});
    }
}

static void plan(struct fixture *fixture)
{
    for (struct sc_action action; sc_planner_next(fixture->planner, &action);) {
        assert_int_equal(fixture->holder[action.task], action.kind == SC_ASSIGN ? SC_NONE : action.agent);
        fixture->holder[action.task] = action.agent;
        fixture->recalled[action.task] = action.kind == SC_RECALL;
    }
}

static void finish(struct fixture *fixture, uint32_t task, float run_s)
{
    fixture->holder[task] = GONE;
    sc_planner_apply(fixture->planner, &(struct sc_event){SC_TASK_GONE, .task = task, .run_s = run_s});
}

static void hand_back(struct fixture *fixture, uint32_t task)
{
    fixture->holder[task] = SC_NONE;
    sc_planner_apply(fixture->planner, &(struct sc_event){SC_TASK_BACK, .task = task});
}

static uint32_t count_held(const struct fixture *fixture, uint32_t holder)
{
    uint32_t count = 0;

    for (uint32_t task = 0; task < fixture->n_tasks; task++)
        count += fixture->holder[task] == holder;
    return count;
}

static void heaviest_task_goes_to_fastest_free_core(void **state)
{
    struct fixture *fixture = *state;
    const float indices[] = {1, 3, 2}, costs_s[] = {20, 10, 30};

    for (uint32_t i = 0; i < 3; i++) {
        set_agent(fixture, i, (struct sc_agent){1, 1, indices[i], SC_NONE});
        add_tasks(fixture, 0, 1, costs_s[i], SC_NONE);
    }
    plan(fixture);
    assert_memory_equal(fixture->holder, ((uint32_t[]){2, 0, 1}), 3 * sizeof(uint32_t));
}

static void a_preferred_agent_beats_a_faster_one(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, (struct sc_agent){1, 1, 9, SC_NONE});
    set_agent(fixture, 1, (struct sc_agent){1, 1, 1, SC_NONE});
    add_tasks(fixture, 0, 1, 0, 1);
    plan(fixture);
    assert_int_equal(fixture->holder[0], 1);
}

static void busy_owners_and_other_users_agents_get_nothing(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, (struct sc_agent){4, 0, 1, SC_NONE});
    set_agent(fixture, 1, (struct sc_agent){4, 4, 1, .only_user = 1});
    add_tasks(fixture, 0, 5, 0, SC_NONE);
    plan(fixture);
    assert_int_equal(count_held(fixture, SC_NONE), 5);
}

static void the_queue_is_one_task_until_tasks_prove_short(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, (struct sc_agent){1, 1, 1, SC_NONE});
    add_tasks(fixture, 0, 500, 0, SC_NONE);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0), 2);

    finish(fixture, 0, 0.001F);
    finish(fixture, 1, 0.001F);
    plan(fixture);
    assert_in_range(count_held(fixture, 0), 50, 100);
}

static void a_queued_task_is_recalled_for_a_core_that_runs_dry(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, (struct sc_agent){1, 1, 1, SC_NONE});
    add_tasks(fixture, 0, 2, 0, SC_NONE);
    plan(fixture);
    set_agent(fixture, 1, (struct sc_agent){1, 1, 1, SC_NONE});
    plan(fixture);
    assert_true(!fixture->recalled[0] && fixture->recalled[1]);

    hand_back(fixture, 1);
    plan(fixture);
    assert_int_equal(fixture->holder[1], 1);
}

static void jobs_share_the_pool_evenly(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, (struct sc_agent){2, 2, 1, SC_NONE});
    add_tasks(fixture, 0, 100, 0, SC_NONE);
    add_tasks(fixture, 1, 100, 0, SC_NONE);
    plan(fixture);
    assert_int_equal(sc_planner_prospect(fixture->planner, 0, 100).running, 1);
    assert_int_equal(sc_planner_prospect(fixture->planner, 1, 100).running, 1);
}

static void a_jobs_limit_holds_and_time_left_follows_it(void **state)
{
    struct fixture *fixture = *state;

    sc_planner_apply(fixture->planner, &(struct sc_event){SC_JOB_OPEN, .job_is = {.max_running = 2}});
    set_agent(fixture, 0, (struct sc_agent){8, 8, 1, SC_NONE});
    add_tasks(fixture, 0, 102, 0, SC_NONE);
    plan(fixture);
    finish(fixture, 0, 10);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0), 2);
    assert_float_equal(sc_planner_prospect(fixture->planner, 0, 101).left_s, 500, 1);
}

static void whatever_happens_no_core_idles_while_a_task_waits(void **state)
{
    struct fixture *fixture = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    uint32_t free_cores[N_AGENTS] = {0};

    for (int step = 0; count_held(fixture, GONE) < N_TASKS; step++) {
        uint32_t agent = g_rand_int(random) % N_AGENTS, task = g_rand_int(random) % N_TASKS;

        assert_true(step < 1000000);
        if (step % 50 == 0) {
            free_cores[agent] = g_rand_int(random) % 4;
            set_agent(fixture, agent, (struct sc_agent){3, free_cores[agent], (float)agent + 1, SC_NONE});
        } else if (step % 7 == 0 && fixture->n_tasks < N_TASKS) {
            add_tasks(fixture, task % N_JOBS, 1, (float)(task % 5), agent);
        } else if (task < fixture->n_tasks && fixture->holder[task] < N_AGENTS) {
            if (fixture->recalled[task] || step % 5 == 0)
                hand_back(fixture, task);
            else
                finish(fixture, task, 0.01F);
        }
        plan(fixture);
        for (agent = 0; agent < N_AGENTS && count_held(fixture, SC_NONE); agent++)
            assert_true(count_held(fixture, agent) >= free_cores[agent]);
    }
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(heaviest_task_goes_to_fastest_free_core),
        CASE(a_preferred_agent_beats_a_faster_one),
        CASE(busy_owners_and_other_users_agents_get_nothing),
        CASE(the_queue_is_one_task_until_tasks_prove_short),
        CASE(a_queued_task_is_recalled_for_a_core_that_runs_dry),
        CASE(jobs_share_the_pool_evenly),
        CASE(a_jobs_limit_holds_and_time_left_follows_it),
        CASE(whatever_happens_no_core_idles_while_a_task_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
