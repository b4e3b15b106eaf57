/* The policy on virtual time, with the probe's alarm modelled, against owners of known shapes. */
#include "sched-core/yield.h"
#include "tests/unit/suite.h"

#define MS INT64_C(1000000)
#define CPUS 8
#define JOB_CPU 5

/* CPU n and CPU n + 4 are siblings. */
static const uint16_t core_of[CPUS] = {0, 1, 2, 3, 0, 1, 2, 3};

struct desktop {
    struct sc_yield yield;
    struct sc_yield_action action;
    int64_t now_ns, next_look_ns, level_ns;
    int64_t owner_ns[CPUS], ticked_ns[CPUS];
    bool present, has_job, no_guests;
    int n_looks;
};

/* Busy for `busy_ms` of every `period_ms`; with `random`, that often on average. */
struct habit {
    int busy_ms, period_ms;
    GRand *random;
};

static const struct habit away = {0, 1}, frames = {3, 17}, spinning = {1, 1};

static void look(struct desktop *desktop, bool alarm)
{
    int64_t grain_ns = MAX(desktop->yield.machine.grain_ns, 1);

    for (int cpu = 0; cpu < CPUS; cpu++)
        desktop->ticked_ns[cpu] = desktop->owner_ns[cpu] / grain_ns * grain_ns;
    desktop->action =
        sc_yield_step(&desktop->yield, (struct sc_yield_sample){desktop->now_ns, desktop->ticked_ns, alarm,
                                                                !desktop->no_guests, desktop->present});
    desktop->next_look_ns = desktop->now_ns + desktop->action.next_look_ns;
    desktop->level_ns = 0;
    desktop->n_looks++;
}

static struct desktop new_desktop(int policy, int64_t grain_ns)
{
    struct desktop desktop = {0};

    sc_yield_init(&desktop.yield, &sc_yield_policies[policy],
                  (struct sc_yield_machine){CPUS, CPUS, core_of, grain_ns},
                  (struct sc_yield_sample){0, desktop.owner_ns});
    look(&desktop, false);
    return desktop;
}

/* Returns the guests' share of all cores. */
static double pass(struct desktop *desktop, int length_ms, struct habit habit)
{
    double thawed = 0;

    for (int ms = 0, busy_until_ms = 0; ms < length_ms; ms++) {
        if (habit.random ? g_rand_int_range(habit.random, 0, habit.period_ms) == 0
                         : ms % habit.period_ms == 0)
            busy_until_ms = ms + habit.busy_ms;
        int64_t used_ns = ms < busy_until_ms ? MS : 0, job_ns = desktop->has_job ? MS : 0;

        desktop->now_ns += MS;
        desktop->owner_ns[0] += used_ns;
        desktop->owner_ns[JOB_CPU] += job_ns;
        desktop->level_ns =
            MAX(0, desktop->level_ns + used_ns + job_ns - MS * desktop->action.alarm_leak_permille / 1000);

        bool alarm = desktop->action.alarm_ns && desktop->level_ns >= desktop->action.alarm_ns;
        if (alarm || desktop->now_ns >= desktop->next_look_ns)
            look(desktop, alarm);
        thawed += desktop->action.thawed_cores;
    }
    return thawed / CPUS / length_ms;
}

static void a_burst_freezes_guests_within_milliseconds(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    assert_true(pass(&desktop, 1200, away) == 1);
    pass(&desktop, 6, spinning);
    assert_int_equal(desktop.action.thawed_cores, 0);
    assert_int_equal(desktop.action.offered_cores, CPUS);
}

static void lone_bursts_cost_little_more_than_their_length(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    assert_true(pass(&desktop, 30000, (struct habit){30, 1000}) > 0.96);
    assert_true(pass(&desktop, 600000, (struct habit){400, 60000}) > 0.99);
}

static void an_interactive_owner_holds_the_freeze_and_is_never_learned(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    assert_true(pass(&desktop, 1000, frames) < 0.06);
    assert_true(pass(&desktop, 3600000, frames) == 0);
    assert_int_equal(desktop.action.offered_cores, 0);
}

static void cores_come_back_by_doubling_after_a_visit(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    pass(&desktop, 5000, frames);
    assert_true(pass(&desktop, 4500, away) == 0);
    pass(&desktop, 1200, away);
    assert_in_range(desktop.action.thawed_cores, 1, CPUS / 2);
    pass(&desktop, 2000, away);
    assert_int_equal(desktop.action.thawed_cores, CPUS);
}

static void background_noise_is_learned_and_a_visit_is_still_seen_through_it(void **state)
{
    const struct habit noises[] = {{8, 200}, {12, 150}, {5, 140}, {20, 400}};

    for (guint32 i = 0; i < 4 * G_N_ELEMENTS(noises); i++) {
        struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);
        g_autoptr(GRand) random = g_rand_new_with_seed(i);
        struct habit noise = noises[i % G_N_ELEMENTS(noises)];

        noise.random = i < G_N_ELEMENTS(noises) ? NULL : random;
        pass(&desktop, 30000, noise);
        double share = pass(&desktop, 300000, noise);
        assert_true(share > 0.9);
        pass(&desktop, 1000, frames);
        assert_true(pass(&desktop, 60000, frames) == 0);
    }
}

static void presence_lengthens_the_wait_until_the_session_is_locked(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    desktop.present = true;
    assert_true(pass(&desktop, 1000, away) == 1);
    pass(&desktop, 1000, frames);
    assert_true(pass(&desktop, 200000, away) == 0);
    desktop.present = false;
    pass(&desktop, 2500, away);
    assert_int_equal(desktop.action.thawed_cores, CPUS);
}

static void guests_join_a_steady_job_away_from_its_siblings(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    desktop.has_job = true;
    assert_true(pass(&desktop, 15000, away) < 0.001);
    pass(&desktop, 20000, away);
    assert_true(pass(&desktop, 60000, away) == (CPUS - 2.0) / CPUS);
    assert_int_equal(desktop.action.avoided.words[0], 1 << JOB_CPU | 1 << (JOB_CPU - 4));

    assert_true(pass(&desktop, 30000, frames) < 0.005);
    pass(&desktop, 8000, away);
    assert_int_equal(desktop.action.thawed_cores, CPUS - 2);

    desktop.has_job = false;
    pass(&desktop, 2500, away);
    assert_true(desktop.action.thawed_cores == CPUS && !desktop.action.beside_job);
}

static void a_job_with_someone_watching_is_not_joined(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    desktop.has_job = desktop.present = true;
    assert_true(pass(&desktop, 600000, away) < 0.001);
}

static void the_strict_policy_waits_for_absence_and_joins_no_job(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_STRICT, 0);

    desktop.present = true;
    pass(&desktop, 600, away);
    assert_true(pass(&desktop, 600000, away) == 0);
    desktop.present = false;
    desktop.has_job = true;
    assert_true(pass(&desktop, 600000, away) < 0.001);
}

static void without_guests_it_looks_rarely_and_still_sees_a_visit(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 0);

    desktop.no_guests = true;
    assert_true(pass(&desktop, 100000, (struct habit){30, 1000}) == 1);
    assert_in_range(desktop.n_looks, 10, 25);
    pass(&desktop, 12000, frames);
    assert_int_equal(desktop.action.offered_cores, 0);
    pass(&desktop, 10000, away);
    assert_int_equal(desktop.action.offered_cores, CPUS);
}

static void ticks_alone_tell_an_owner_from_an_empty_desk(void **state)
{
    struct desktop desktop = new_desktop(SC_POLICY_GENTLE, 10 * MS);

    assert_true(pass(&desktop, 30000, (struct habit){30, 1000}) > 0.9);
    pass(&desktop, 1500, frames);
    assert_true(pass(&desktop, 60000, frames) == 0);
}

static void only_a_large_working_set_sweeps_the_cache(void **state)
{
    assert_false(sc_yield_sweeps_cache(4 * MIB, 1, 8 * MIB, 8));
    assert_false(sc_yield_sweeps_cache(12 * MIB, 2, 64 * MIB, 4));
    assert_true(sc_yield_sweeps_cache(12 * MIB, 1, 64 * MIB, 4));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_freezes_guests_within_milliseconds),
        cmocka_unit_test(lone_bursts_cost_little_more_than_their_length),
        cmocka_unit_test(an_interactive_owner_holds_the_freeze_and_is_never_learned),
        cmocka_unit_test(cores_come_back_by_doubling_after_a_visit),
        cmocka_unit_test(background_noise_is_learned_and_a_visit_is_still_seen_through_it),
        cmocka_unit_test(presence_lengthens_the_wait_until_the_session_is_locked),
        cmocka_unit_test(guests_join_a_steady_job_away_from_its_siblings),
        cmocka_unit_test(a_job_with_someone_watching_is_not_joined),
        cmocka_unit_test(the_strict_policy_waits_for_absence_and_joins_no_job),
        cmocka_unit_test(without_guests_it_looks_rarely_and_still_sees_a_visit),
        cmocka_unit_test(ticks_alone_tell_an_owner_from_an_empty_desk),
        cmocka_unit_test(only_a_large_working_set_sweeps_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
