#include "agentd/worker/machine/recorder.h"
#include "tests/unit/suite.h"

#define FIRST_SLOT INT64_C(3000000)
#define N_SLOTS 16

static struct agent_recorder recorder;
static struct agent_clocks now;
static char seen[N_SLOTS + 1]; /* x for off, ? for nothing, else the load in tenths, with # for all */

static void take(void *unused, int64_t slot, uint8_t value)
{
    assert_in_range(slot, FIRST_SLOT, FIRST_SLOT + N_SLOTS - 1);
    seen[slot - FIRST_SLOT] = "0123456789#x"[value == SC_OFF ? 11 : (value + 12) / 25];
}

static void start(int64_t slot, int64_t off_since_slot)
{
    memset(seen, '?', N_SLOTS);
    now = (struct agent_clocks){slot * SC_SLOT_S, 100, 100};
    agent_recorder_start(&recorder, now, off_since_slot, take, NULL);
}

static void pass(int minutes, float load)
{
    agent_recorder_advance(&recorder, now, load);
    for (; minutes > 0; minutes--) {
        now = (struct agent_clocks){now.unix_s + 60, now.awake_s + 60, now.boot_s + 60};
        agent_recorder_advance(&recorder, now, load);
    }
}

static void a_change_of_load_is_filtered_into_slots(void **state)
{
    start(FIRST_SLOT, 0);
    pass(20, 0);
    pass(20, 1);
    assert_string_equal(seen, "008#????????????");
}

static void a_suspend_is_an_outage(void **state)
{
    start(FIRST_SLOT, 0);
    pass(25, 0);
    now.unix_s += 1800;
    now.boot_s += 1800;
    pass(25, 0);
    assert_string_equal(seen, "00xxxx00????????");
}

static void a_step_of_the_clock_is_no_outage(void **state)
{
    start(FIRST_SLOT, 0);
    pass(20, 0);
    now.unix_s += 3600;
    pass(20, 0);
    assert_string_equal(seen, "00??????00??????");
    now.unix_s -= 3600;
    pass(10, 0);
    assert_string_equal(seen, "00??0???00??????");
}

static void a_long_absence_is_an_outage_and_a_restart_is_not(void **state)
{
    start(FIRST_SLOT + 4, FIRST_SLOT + 1);
    pass(10, 0);
    assert_string_equal(seen, "?xxx0???????????");
    start(FIRST_SLOT + 2, FIRST_SLOT + 1);
    pass(10, 0);
    assert_string_equal(seen, "??0?????????????");
}

static void a_clock_that_is_months_ahead_invents_no_outage(void **state)
{
    start(FIRST_SLOT, FIRST_SLOT - SC_HISTORY_SLOTS);
    pass(10, 0);
    assert_string_equal(seen, "0???????????????");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_of_load_is_filtered_into_slots),
        cmocka_unit_test(a_clock_that_is_months_ahead_invents_no_outage),
        cmocka_unit_test(a_suspend_is_an_outage),
        cmocka_unit_test(a_step_of_the_clock_is_no_outage),
        cmocka_unit_test(a_long_absence_is_an_outage_and_a_restart_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
