/* Between jobs: fair share, priorities, and room for large tasks. */
#include "tests/unit/planning.h"

/* Time passes by the second, and every task ends `run_s` after it was given out. */
static void run(struct fixture *fixture, int span_s, float run_s, uint32_t out_done[N_JOBS])
{
    for (plan(fixture); span_s-- > 0; plan(fixture)) {
        pass(fixture, 1);
        for (uint32_t task = 0; task < fixture->n_tasks; task++) {
            if (fixture->tasks[task].holders && fixture->now_s >= fixture->tasks[task].start_s + run_s) {
                finish(fixture, task, run_s);
                out_done[fixture->tasks[task].job]++;
            }
        }
    }
}

static void set_user(const struct fixture *fixture, uint32_t user, struct sc_user is)
{
    tell(fixture, (struct sc_event){SC_USER_SET, .user = user, .user_is = is});
}

static void users_share_by_weight_however_many_jobs_they_have(void **state)
{
    struct fixture *fixture = *state;
    uint32_t done[N_JOBS] = {0};

    set_agent(fixture, 0, machine(16, 16, 1));
    set_job(fixture, 2, (struct sc_job){.user = 1});
    set_user(fixture, 0, (struct sc_user){3});
    for (uint32_t job = 0; job < N_JOBS; job++)
        add_tasks(fixture, job, 1000, 0);
    run(fixture, 600, 10, done);
    assert_float_equal((float)done[0] / (float)(done[1] + done[2]), 3, 0.3);
    assert_float_equal((float)done[1] / (float)done[2], 1, 0.15);
}

static void past_usage_shrinks_a_share_and_halves_each_day(void **state)
{
    struct fixture *fixture = *state;
    uint32_t done[N_JOBS] = {0};

    set_agent(fixture, 0, machine(16, 16, 1));
    set_user(fixture, 0, (struct sc_user){1, 16, 24 * HOUR});
    set_user(fixture, 1, (struct sc_user){1, 2});
    assert_float_equal(sc_planner_usage_cores(fixture->planner, 0), 8, 0.05);
    add_tasks(fixture, 0, 1000, 0);
    add_tasks(fixture, 1, 1000, 0);
    run(fixture, 600, 10, done);
    assert_float_equal((float)done[1] / (float)done[0], 4, 0.5);
}

static void ten_tasks_do_not_wait_behind_a_million_even_for_a_heavy_user_on_one_core(void **state)
{
    struct fixture *fixture = *state;
    uint32_t done[N_JOBS] = {0};

    set_agent(fixture, 0, machine(1, 1, 1));
    set_job(fixture, 0, (struct sc_job){.n_unshown = 1000000});
    set_user(fixture, 1, (struct sc_user){1, 1});
    add_tasks(fixture, 0, 2000, 0);
    run(fixture, 95, 10, done);
    add_tasks(fixture, 1, 10, 0);
    plan(fixture);
    assert_int_equal(sc_planner_standing(fixture->planner, 1).wait, SC_WAIT_OTHER_USERS);
    run(fixture, 5, 10, done);
    assert_int_equal(count_held(fixture, 1, 0), 1);
    run(fixture, 300, 10, done);
    assert_int_equal(done[1], 10);
}

static void a_users_urgent_job_goes_first_and_takes_nothing_from_others(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(4, 4, 1));
    set_job(fixture, 2, (struct sc_job){.user = 1, .priority = 5});
    for (uint32_t job = 0; job < N_JOBS; job++)
        add_tasks(fixture, job, 100, 0);
    plan(fixture);
    assert_true(count_held(fixture, 0, 0) == 2 && count_held(fixture, 1, 0) == 0 &&
                count_held(fixture, 2, 0) == 2);
}

static void memory_and_disk_are_reserved(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t i = 0; i < 2; i++) {
        struct sc_agent agent = machine(8, 8, 1);
        agent.only_user = i;
        set_agent(fixture, i, agent);
        for (int n = 0; n < 8; n++)
            add_task(
                fixture, i,
                (struct sc_task){.shape = {1, i ? 100 : 3000, i ? 2500 : 100}, .preferred_agent = SC_NONE});
    }
    plan(fixture);
    assert_true(count_held(fixture, 0, 0) == 2 && count_held(fixture, 1, 1) == 3);
}

static void a_large_task_is_not_starved_by_small_ones(void **state)
{
    const struct sc_shape shapes[] = {{4}, {1, 8000}};

    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        tear_down(state);
        set_up(state);
        struct fixture *fixture = *state;
        uint32_t done[N_JOBS] = {0};

        /* The small ones end at different times, so no gap is ever large enough by chance. */
        for (uint32_t n = 0; n < 1000; n++) {
            add_task(fixture, 0, (struct sc_task){.shape = {1, 1000}, .preferred_agent = SC_NONE});
            if (n < 4) {
                set_agent(fixture, 0, machine(4, n + 1, 1));
                run(fixture, 3, 12, done);
            }
        }
        add_task(fixture, 1, (struct sc_task){.shape = shapes[i], .preferred_agent = SC_NONE});
        run(fixture, 3 * 12, 12, done);
        assert_int_equal(done[1], 1);
    }
}

static void what_ends_in_time_may_use_a_reserved_machine(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(2, 2, 1));
    add_tasks(fixture, 0, 1, HOUR);
    plan(fixture);
    add_task(fixture, 1, (struct sc_task){.shape = {2}, .preferred_agent = SC_NONE});
    pass(fixture, 10);
    assert_int_equal(sc_planner_standing(fixture->planner, 1).wait, SC_WAIT_ROOM);

    add_tasks(fixture, 0, 1, 0);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 0), 1);
    set_job(fixture, 2, (struct sc_job){.user = 0, .limit_s = 600});
    add_tasks(fixture, 2, 1, 0);
    plan(fixture);
    assert_int_equal(count_held(fixture, 2, 0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(users_share_by_weight_however_many_jobs_they_have),
        CASE(past_usage_shrinks_a_share_and_halves_each_day),
        CASE(ten_tasks_do_not_wait_behind_a_million_even_for_a_heavy_user_on_one_core),
        CASE(a_users_urgent_job_goes_first_and_takes_nothing_from_others),
        CASE(memory_and_disk_are_reserved),
        CASE(a_large_task_is_not_starved_by_small_ones),
        CASE(what_ends_in_time_may_use_a_reserved_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
