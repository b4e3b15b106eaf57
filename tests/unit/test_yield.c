/* The policy on virtual time, with the probe's alarm modelled, against owners of known shapes. */
#include "sched-core/yield.h"
#include "tests/unit/suite.h"

#define MS INT64_C(1000000)
#define CORES 8

struct desktop {
    struct sc_yield yield;
    struct sc_yield_action action;
    int64_t now_ns, owner_ns, next_look_ns, level_ns;
};

static void look(struct desktop *desktop, bool alarm)
{
    desktop->action = sc_yield_step(
        &desktop->yield, (struct sc_yield_sample){desktop->now_ns, desktop->owner_ns, alarm, true});
    desktop->next_look_ns = desktop->now_ns + desktop->action.next_look_ns;
    desktop->level_ns = 0;
}

static struct desktop new_desktop(void)
{
    struct desktop desktop = {0};

    sc_yield_init(&desktop.yield, CORES, 0, (struct sc_yield_sample){0});
    look(&desktop, false);
    return desktop;
}

/* The owner is busy for `busy_ms` of every `period_ms`. Returns the guests' share of the cores. */
static double pass(struct desktop *desktop, int length_ms, int busy_ms, int period_ms)
{
    double thawed = 0;

    for (int ms = 0; ms < length_ms; ms++) {
        int64_t used_ns = ms % period_ms < busy_ms ? MS : 0;
        desktop->now_ns += MS;
        desktop->owner_ns += used_ns;
        desktop->level_ns =
            MAX(0, desktop->level_ns + used_ns - MS * desktop->action.alarm_leak_permille / 1000);

        bool alarm = desktop->action.alarm_ns && desktop->level_ns >= desktop->action.alarm_ns;
        if (alarm || desktop->now_ns >= desktop->next_look_ns)
            look(desktop, alarm);
        thawed += desktop->action.thawed_cores;
    }
    return thawed / CORES / length_ms;
}

static void a_burst_freezes_guests_within_milliseconds(void **state)
{
    struct desktop desktop = new_desktop();

    assert_true(pass(&desktop, 1500, 0, 1) == 1);
    pass(&desktop, 6, 1, 1);
    assert_int_equal(desktop.action.thawed_cores, 0);
    assert_int_equal(desktop.action.offered_cores, CORES);
}

static void lone_bursts_cost_little_more_than_their_length(void **state)
{
    struct desktop desktop = new_desktop();
    assert_true(pass(&desktop, 30000, 30, 1000) > 0.93);
}

static void an_interactive_owner_holds_the_freeze(void **state)
{
    struct desktop desktop = new_desktop();

    pass(&desktop, 1000, 3, 17);
    assert_true(pass(&desktop, 60000, 3, 17) == 0);
    assert_int_equal(desktop.action.offered_cores, 0);
}

static void cores_come_back_gradually_after_a_visit(void **state)
{
    struct desktop desktop = new_desktop();

    pass(&desktop, 3000, 3, 17);
    assert_true(pass(&desktop, 3000, 0, 1) == 0);
    pass(&desktop, 1500, 0, 1);
    assert_in_range(desktop.action.thawed_cores, 1, CORES - 1);
    pass(&desktop, 5000, 0, 1);
    assert_int_equal(desktop.action.thawed_cores, CORES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_freezes_guests_within_milliseconds),
        cmocka_unit_test(lone_bursts_cost_little_more_than_their_length),
        cmocka_unit_test(an_interactive_owner_holds_the_freeze),
        cmocka_unit_test(cores_come_back_gradually_after_a_visit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
