#include <float.h>
#include <math.h>

#include "tests/unit/planning.h"

static void heaviest_task_goes_to_fastest_free_core(void **state)
{
    struct fixture *fixture = *state;
    const float indices[] = {1, 3, 2}, costs_s[] = {20, 10, 30};

    for (uint32_t i = 0; i < 3; i++) {
        set_agent(fixture, i, machine(1, 1, indices[i]));
        add_tasks(fixture, 0, 1, costs_s[i]);
    }
    plan(fixture);
    assert_true(first_holder(fixture, 0) == 2 && first_holder(fixture, 1) == 0 &&
                first_holder(fixture, 2) == 1);
}

static void a_preferred_agent_beats_a_faster_one(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(2, 2, 9));
    set_agent(fixture, 1, machine(2, 2, 1));
    add_task(fixture, 0, (struct sc_task){.shape = {1}, .preferred_agent = 1});
    add_task(fixture, 1, (struct sc_task){.cost_s = 100, .shape = {1}, .preferred_agent = 1});
    plan(fixture);
    assert_true(first_holder(fixture, 0) == 1 && (fixture->tasks[1].holders & 2));
}

static void a_picky_task_waits_for_another_agent_and_lets_others_pass(void **state)
{
    struct fixture *fixture = *state;

    /* Without costs a job is started in bulk, and with them it is laid out. */
    for (uint32_t job = 0; job < 2; job++) {
        add_task(fixture, job,
                 (struct sc_task){.cost_s = 200.0F * (float)job, .shape = {1}, SC_NONE, .is_picky = true});
        add_tasks(fixture, job, 1, 100.0F * (float)job);
    }
    set_agent(fixture, 0, machine(4, 4, 9));
    plan(fixture);
    assert_true(!fixture->tasks[0].holders && first_holder(fixture, 1) == 0);
    assert_true(!fixture->tasks[2].holders && first_holder(fixture, 3) == 0);

    set_agent(fixture, 1, machine(2, 2, 1));
    plan(fixture);
    assert_true(first_holder(fixture, 0) == 1 && first_holder(fixture, 2) == 1);
}

static void agents_that_do_not_suit_get_nothing(void **state)
{
    struct fixture *fixture = *state;
    struct sc_agent agents[] = {machine(4, 0, 1), machine(4, 4, 1), machine(4, 4, 1), machine(4, 4, 1),
                                machine(4, 4, 1)};
    const struct sc_platform needs = {6, 2036};

    agents[0].platform = agents[1].platform = agents[4].platform = (struct sc_platform){7, 2036};
    agents[1].only_user = 1;
    agents[2].platform = (struct sc_platform){5, 2040};
    agents[3].platform = (struct sc_platform){7, 2035};
    set_job(fixture, 0, (struct sc_job){.needs = needs});
    add_tasks(fixture, 0, 5, 0);
    for (uint32_t i = 1; i < 5; i++) {
        plan(fixture);
        assert_int_equal(count_held(fixture, 0, SC_NONE), 0);
        assert_int_equal(sc_planner_standing(fixture->planner, 0).wait,
                         i < 3 ? SC_WAIT_AGENT : SC_WAIT_MATCH);
        set_agent(fixture, i, agents[i]);
    }
    set_agent(fixture, 0, agents[0]);
    plan(fixture);
    assert_true(count_held(fixture, 0, 4) == 4 && count_held(fixture, 0, SC_NONE) == 4);
}

static void tasks_are_queued_only_once_they_prove_short(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    add_tasks(fixture, 0, 500, 0);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 0), 1);

    finish(fixture, 0, 0.001F);
    plan(fixture);
    assert_in_range(count_held(fixture, 0, 0), 50, 100);
}

static void a_queued_task_is_recalled_for_a_core_that_runs_dry(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    add_tasks(fixture, 0, 3, 0);
    plan(fixture);
    finish(fixture, 0, 1);
    plan(fixture);
    set_agent(fixture, 1, machine(1, 1, 1));
    plan(fixture);
    assert_true(!fixture->tasks[1].recalled && fixture->tasks[2].recalled);

    hand_back(fixture, 2, 0);
    plan(fixture);
    assert_int_equal(first_holder(fixture, 2), 1);
}

static void a_jobs_limit_holds_and_time_left_follows_it(void **state)
{
    struct fixture *fixture = *state;

    set_job(fixture, 0, (struct sc_job){.max_running = 2});
    set_agent(fixture, 0, machine(8, 8, 1));
    add_tasks(fixture, 0, 102, 0);
    plan(fixture);
    finish(fixture, 0, 10);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 0), 2);
    assert_int_equal(sc_planner_standing(fixture->planner, 0).wait, SC_WAIT_LIMIT);

    struct sc_prospect prospect = sc_planner_prospect(fixture->planner, 0, NULL);
    assert_float_equal(prospect.left_s, 510, 10);
    assert_true(prospect.low_s < prospect.left_s && prospect.left_s < prospect.high_s);
}

static void a_chart_keeps_to_the_jobs_limit(void **state)
{
    struct fixture *fixture = *state;
    struct sc_bar bars[8];
    struct sc_chart chart = {bars, .max_count = 8};

    set_job(fixture, 0, (struct sc_job){.max_running = 2});
    set_agent(fixture, 0, machine(4, 4, 1));
    set_agent(fixture, 1, machine(4, 4, 1));
    add_tasks(fixture, 0, 5, 100);
    plan(fixture);
    assert_float_equal(sc_planner_prospect(fixture->planner, 0, &chart).left_s, 300, 15);
    assert_int_equal(chart.count, 5);

    int n_starting[3] = {0};
    for (uint32_t i = 0; i < chart.count; i++)
        n_starting[(int)(bars[i].start_s + 50) / 100 % 3]++;
    assert_memory_equal(n_starting, ((int[]){2, 2, 1}), sizeof n_starting);
}

static void jobs_that_start_together_fill_the_cores_evenly(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t i = 0; i < N_AGENTS; i++)
        set_agent(fixture, i, machine(2, 2, 1));
    add_tasks(fixture, 0, 20, HOUR);
    add_tasks(fixture, 1, 20, HOUR);
    add_tasks(fixture, 2, 2, HOUR);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, SC_NONE), 7);
    assert_int_equal(count_held(fixture, 1, SC_NONE), 7);
    assert_int_equal(count_held(fixture, 2, SC_NONE), 2);
}

static void room_is_not_kept_for_a_job_with_no_task_waiting(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(2, 2, 1));
    add_tasks(fixture, 0, 1, 0);
    plan(fixture);
    uint32_t wide = add_task(fixture, 1, (struct sc_task){.shape = {2}, .preferred_agent = SC_NONE});
    plan(fixture);
    finish(fixture, wide, 0);
    add_tasks(fixture, 0, 1, 0);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 0), 2);
}

/* ---- Forecasts */

static void a_task_waits_for_a_fast_machine_that_will_be_free_soon(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 4));
    add_tasks(fixture, 0, 1, HOUR);
    pass(fixture, 600);
    set_agent(fixture, 1, machine(1, 1, 1));
    add_tasks(fixture, 0, 1, HOUR);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 1), 0);
    assert_int_equal(sc_planner_standing(fixture->planner, 0).wait, SC_WAIT_BETTER);

    struct sc_bar bars[4];
    struct sc_chart chart = {bars, .max_count = 4};
    assert_float_equal(sc_planner_prospect(fixture->planner, 0, &chart).left_s, 300 + 900, 40);
    assert_true(chart.count == 2 && bars[1].kind == SC_BAR_PLANNED && bars[1].agent == 0);
    assert_float_equal(bars[1].start_s, 300, 20);
}

static void a_task_stops_waiting_for_a_machine_that_stays_paused_against_its_forecast(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 0, 1.5F));
    set_agent(fixture, 1, machine(1, 1, 1));
    add_tasks(fixture, 0, 1, 600);
    for (int slot = 0; slot < 2; slot++) {
        forecast(fixture, 0, 0, 0, 0, false);
        pass(fixture, SC_SLOT_S);
    }
    assert_int_equal(first_holder(fixture, 0), 1);
}

static void a_long_task_avoids_a_machine_that_will_go_off_or_be_used(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t i = 0; i < 3; i++)
        set_agent(fixture, i, machine(1, 1, i < 2 ? 1.5F : 1));
    forecast(fixture, 0, 0, 2, 12, true);
    forecast(fixture, 1, 0.9F, 2, 12, false);
    add_tasks(fixture, 0, 1, 6 * HOUR);
    add_tasks(fixture, 0, 2, 2 * HOUR);
    plan(fixture);
    assert_int_equal(fixture->tasks[0].holders, 1 << 2);
    assert_int_equal(count_held(fixture, 0, SC_NONE), 3);
}

static void among_many_tasks_the_heaviest_that_fits_the_window_goes_first(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    forecast(fixture, 0, 0, 2, 12, true);
    add_tasks(fixture, 0, 50, 5 * HOUR);
    add_tasks(fixture, 0, 1, 1.5F * HOUR);
    add_tasks(fixture, 0, 50, HOUR);
    plan(fixture);
    assert_int_equal(first_holder(fixture, 50), 0);

    pass(fixture, 1.5 * HOUR);
    finish(fixture, 50, 1.5F * HOUR);
    plan(fixture);
    assert_int_equal(count_held(fixture, 0, 0), 0);
}

static void a_task_that_fits_no_window_is_still_tried(void **state)
{
    struct fixture *fixture = *state;
    struct sc_step steps[SC_WEEK_SLOTS];

    for (int i = 0; i < SC_WEEK_SLOTS; i++)
        steps[i] = (struct sc_step){0, i % SC_DAY_SLOTS >= 72, i < 72};
    set_agent(fixture, 0, machine(1, 1, 1));
    tell(fixture, (struct sc_event){SC_FORECAST, 0, .outlook = {0, SC_WEEK_SLOTS, steps}});
    add_tasks(fixture, 0, 1, 20 * HOUR);
    plan(fixture);
    assert_int_equal(first_holder(fixture, 0), 0);
}

static void a_short_task_starts_at_once_although_owners_may_come_later(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t i = 0; i < 2; i++) {
        set_agent(fixture, i, machine(1, 1, 1));
        forecast(fixture, i, 0.3F, 0, 24, false);
    }
    for (uint32_t i = 0; i < 2; i++) {
        add_tasks(fixture, 0, 1, 6);
        pass(fixture, 2);
    }
    assert_true(count_held(fixture, 0, 0) == 1 && count_held(fixture, 0, 1) == 1 &&
                count_held(fixture, 0, SC_NONE) == 2);
    assert_float_equal(sc_planner_prospect(fixture->planner, 0, NULL).left_s, 6, 3);
}

static void inputs_draw_a_task_to_the_agent_that_has_them(void **state)
{
    tear_down(state);
    struct fixture *fixture = *state = new_fixture(SC_POLICY_DEFAULT, true);

    for (uint32_t i = 0; i < 3; i++) {
        fixture->fetch_s[i] = i == 1 ? 0 : 50;
        set_agent(fixture, i, machine(2, 2, 1));
    }
    add_tasks(fixture, 0, 1, 0);
    add_tasks(fixture, 1, 1, 100);
    plan(fixture);
    assert_int_equal(count_held(fixture, SC_NONE, 1), 2);
}

/* ---- Copies */

/* One task runs on agent 0 for ten minutes of its hour, and then the owner comes. */
static void freeze_a_task(struct fixture *fixture, enum sc_copying copying, bool is_open)
{
    struct sc_agent spare = machine(1, 1, 0.9F);

    spare.is_open = is_open;
    set_job(fixture, 0, (struct sc_job){.copying = copying});
    set_agent(fixture, 0, machine(1, 1, 1));
    set_agent(fixture, 1, spare);
    add_tasks(fixture, 0, 1, HOUR);
    pass(fixture, 600);
    set_agent(fixture, 0, machine(1, 0, 1));
    pass(fixture, 60);
    assert_true(fixture->tasks[0].holders == 1 && !fixture->tasks[0].evicted);
    pass(fixture, 1800);
}

static void a_frozen_task_is_copied_and_the_loser_cancelled(void **state)
{
    struct fixture *fixture = *state;

    freeze_a_task(fixture, SC_COPY_SEALED, false);
    assert_true(fixture->tasks[0].holders & 2);
    pass(fixture, 1200);
    set_agent(fixture, 0, machine(1, 1, 1));
    plan(fixture);
    assert_true(fixture->tasks[0].holders == 2 && fixture->n_cancelled == 1);
}

static void a_freeze_counts_even_if_a_later_forecast_shows_none(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    add_tasks(fixture, 0, 1, 10);
    pass(fixture, 5);
    set_agent(fixture, 0, machine(1, 0, 1));
    pass(fixture, 1);
    forecast(fixture, 0, 0, 0, 0, false);
    set_agent(fixture, 1, machine(1, 1, 1));
    pass(fixture, 60);
    assert_true(fixture->tasks[0].holders & 2);
}

static void a_task_that_may_not_be_copied_is_moved(void **state)
{
    for (int is_open = 0; is_open < 2; is_open++) {
        tear_down(state);
        set_up(state);
        struct fixture *fixture = *state;
        freeze_a_task(fixture, is_open ? SC_COPY_SEALED : SC_COPY_NEVER, is_open);
        pass(fixture, 1800);
        assert_true(fixture->tasks[0].holders == 1 && fixture->tasks[0].evicted == 1);
        hand_back(fixture, 0, 0);
        plan(fixture);
        assert_int_equal(fixture->tasks[0].holders, 2);
    }
}

static void a_lost_attempt_that_comes_back_replaces_its_stand_in(void **state)
{
    struct fixture *fixture = *state;

    set_job(fixture, 1, (struct sc_job){.copying = SC_COPY_NEVER});
    set_agent(fixture, 0, machine(2, 2, 1));
    add_tasks(fixture, 0, 1, 0);
    add_tasks(fixture, 1, 1, 0);
    pass(fixture, 0.1);
    set_agent(fixture, 1, machine(2, 2, 1));
    for (uint32_t task = 0; task < 2; task++) {
        fixture->tasks[task].holders |= 2;
        tell(fixture, (struct sc_event){SC_TASK_HELD, 1, .task = task, .run_s = 50});
    }
    plan(fixture);
    assert_true((fixture->tasks[0].holders & 2) && fixture->tasks[1].holders == 2);
}

static void an_attempt_found_nearly_done_after_a_restart_is_left_alone(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    set_agent(fixture, 1, machine(1, 1, 3));
    add_tasks(fixture, 0, 1, 8 * HOUR);
    fixture->tasks[0].holders = 1;
    tell(fixture, (struct sc_event){SC_TASK_HELD, 0, .run_s = 7 * HOUR});
    plan(fixture);
    assert_int_equal(fixture->tasks[0].holders, 1);
    assert_float_equal(sc_planner_prospect(fixture->planner, 0, NULL).left_s, HOUR, 200);
}

static void a_task_that_runs_in_place_stays(void **state)
{
    struct fixture *fixture = *state;

    freeze_a_task(fixture, SC_RUN_ONCE, false);
    pass(fixture, 24 * HOUR);
    assert_true(fixture->tasks[0].holders == 1 && !fixture->tasks[0].evicted);
}

static void equal_machines_make_no_copies_whatever_the_costs_turn_out_to_be(void **state)
{
    struct fixture *fixture = *state;

    for (uint32_t i = 0; i < 6; i++)
        set_agent(fixture, i, machine(1, 1, 1 + (float)i / 50));
    add_tasks(fixture, 0, 1, 0);
    add_tasks(fixture, 1, 1, 60);
    pass(fixture, HOUR);
    assert_true(__builtin_popcount(fixture->tasks[0].holders) == 1 &&
                __builtin_popcount(fixture->tasks[1].holders) == 1);
    assert_int_equal(fixture->n_cancelled, 0);
}

static void a_guest_frozen_for_hours_is_given_up_on(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 1));
    add_tasks(fixture, 0, 100, HOUR);
    pass(fixture, 600);
    set_agent(fixture, 0, machine(1, 0, 1));
    pass(fixture, 5 * HOUR);
    assert_false(fixture->tasks[0].evicted);
    pass(fixture, 2 * HOUR);
    assert_true(fixture->tasks[0].evicted);
}

/* ---- Anything at all */

static void disturb(struct fixture *fixture, GRand *random, struct sc_agent *agents)
{
    uint32_t agent = g_rand_int(random) % N_AGENTS, task = g_rand_int(random) % MAX(fixture->n_tasks, 1);
    uint32_t choice = g_rand_int(random) % 40;

    if (choice == 0) {
        agents[agent] = machine(3, g_rand_int(random) % 4, (float)agent / 3 + 1);
        agents[agent].is_off = g_rand_int(random) % 8 == 0;
        set_agent(fixture, agent, agents[agent]);
        forecast(fixture, agent, (float)g_rand_double(random), (int)task % 3, 3, task % 2);
    } else if (choice < 8 && fixture->n_tasks < 200) {
        uint32_t job = task % N_JOBS;
        add_task(fixture, job,
                 (struct sc_task){.cost_s = (float)(task % 5 * 300 * job),
                                  .shape = {job == 2 ? 2 : 1, job == 1 ? 3000 : 0},
                                  .preferred_agent = choice == 1 ? agent : SC_NONE});
    } else if (fixture->tasks[task].holders) {
        if (fixture->tasks[task].recalled || fixture->tasks[task].evicted || choice % 5 == 0)
            hand_back(fixture, task, first_holder(fixture, task));
        else
            finish(fixture, task, fixture->tasks[task].job ? 500 : 0.01F);
    }
}

static void whatever_happens_nothing_is_overbooked_and_all_ends(void **state)
{
    for (uint32_t seed = 0; seed < 4; seed++) {
        tear_down(state);
        set_up(state);
        struct fixture *fixture = *state;
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct sc_agent agents[N_AGENTS] = {0};

        for (uint32_t step = 0, n_gone = 0; n_gone < 200; step++) {
            assert_true(step < 200000);
            disturb(fixture, random, agents);
            pass(fixture, g_rand_double(random) * 5);
            for (uint32_t agent = 0; agent < N_AGENTS; agent++)
                assert_true(count_held(fixture, 1, agent) <= 8000 / 3000);
            n_gone = 0;
            for (uint32_t task = 0; task < fixture->n_tasks; task++) {
                uint32_t holders[SC_MAX_ATTEMPTS];
                n_gone += fixture->tasks[task].is_gone;
                assert_int_equal(sc_planner_holders(fixture->planner, task, holders),
                                 __builtin_popcount(fixture->tasks[task].holders));
            }
            if (step % 100 == 0) {
                struct sc_prospect prospect =
                    sc_planner_prospect(fixture->planner, step / 100 % N_JOBS, NULL);
                assert_true(prospect.low_s >= 0 && prospect.low_s <= prospect.left_s &&
                            prospect.left_s <= prospect.high_s);
            }
        }
    }
}

static float pick_extreme(GRand *random)
{
    static const float values[] = {1e-44F, 1e-30F, 1e-6F, 1, 600, 600, 9e8F, 1e12F, FLT_MAX};
    return values[g_rand_int(random) % G_N_ELEMENTS(values)];
}

static void absurd_costs_speeds_and_checkpoints_leave_times_finite(void **state)
{
    for (uint32_t seed = 0; seed < 200; seed++) {
        tear_down(state);
        set_up(state);
        struct fixture *fixture = *state;
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);

        for (uint32_t i = 0; i < 3; i++) {
            set_agent(fixture, i, machine(1, 1, fminf(pick_extreme(random), 999)));
            forecast(fixture, i, (float)i / 2, 1, 12, seed % 2);
            add_tasks(fixture, 0, 2, pick_extreme(random));
        }
        for (uint32_t task = 0; task < fixture->n_tasks; task++) {
            struct sc_task is = {task, pick_extreme(random), pick_extreme(random), 0, {1}, SC_NONE};
            if (seed % 3 == 0)
                tell(fixture, (struct sc_event){SC_TASK_SET, .task = task, .task_is = is});
            pass(fixture, 5);
            struct sc_prospect prospect = sc_planner_prospect(fixture->planner, 0, NULL);
            assert_true(prospect.low_s >= 0 && isfinite(prospect.left_s) && isfinite(prospect.high_s));
            finish(fixture, task, pick_extreme(random));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(heaviest_task_goes_to_fastest_free_core),
        CASE(a_preferred_agent_beats_a_faster_one),
        CASE(a_picky_task_waits_for_another_agent_and_lets_others_pass),
        CASE(agents_that_do_not_suit_get_nothing),
        CASE(tasks_are_queued_only_once_they_prove_short),
        CASE(a_queued_task_is_recalled_for_a_core_that_runs_dry),
        CASE(a_jobs_limit_holds_and_time_left_follows_it),
        CASE(a_chart_keeps_to_the_jobs_limit),
        CASE(jobs_that_start_together_fill_the_cores_evenly),
        CASE(room_is_not_kept_for_a_job_with_no_task_waiting),
        CASE(a_task_waits_for_a_fast_machine_that_will_be_free_soon),
        CASE(a_task_stops_waiting_for_a_machine_that_stays_paused_against_its_forecast),
        CASE(a_long_task_avoids_a_machine_that_will_go_off_or_be_used),
        CASE(among_many_tasks_the_heaviest_that_fits_the_window_goes_first),
        CASE(a_task_that_fits_no_window_is_still_tried),
        CASE(a_short_task_starts_at_once_although_owners_may_come_later),
        CASE(inputs_draw_a_task_to_the_agent_that_has_them),
        CASE(a_frozen_task_is_copied_and_the_loser_cancelled),
        CASE(a_freeze_counts_even_if_a_later_forecast_shows_none),
        CASE(a_task_that_may_not_be_copied_is_moved),
        CASE(a_lost_attempt_that_comes_back_replaces_its_stand_in),
        CASE(an_attempt_found_nearly_done_after_a_restart_is_left_alone),
        CASE(a_task_that_runs_in_place_stays),
        CASE(equal_machines_make_no_copies_whatever_the_costs_turn_out_to_be),
        CASE(a_guest_frozen_for_hours_is_given_up_on),
        CASE(whatever_happens_nothing_is_overbooked_and_all_ends),
        CASE(absurd_costs_speeds_and_checkpoints_leave_times_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
