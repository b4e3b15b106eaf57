#include "agentd/outlook/gauge.h"
#include "agentd/outlook/refresh.h"
#include "agentd/outlook/unowned.h"
#include "base/clock.h"
#include "tests/unit/suite.h"

static void fetch(struct agent_gauge *gauge, int64_t start_s, int64_t end_s, uint64_t size_bytes)
{
    agent_gauge_begin(gauge, start_s * NS_PER_S, size_bytes);
    agent_gauge_end(gauge, end_s * NS_PER_S, size_bytes, true);
}

static void overlapping_fetches_add_up_and_idle_time_does_not_count(void **state)
{
    struct agent_gauge gauge = {0};

    fetch(&gauge, 0, 1, MIB);
    agent_gauge_begin(&gauge, 100 * NS_PER_S, 30 * MIB);
    fetch(&gauge, 100, 102, 10 * MIB);
    assert_int_equal(gauge.bytes_per_s, 0);
    agent_gauge_end(&gauge, 104 * NS_PER_S, 30 * MIB, true);
    assert_int_equal(gauge.bytes_per_s, 10 * MIB);
    fetch(&gauge, 200, 201, 20 * MIB);
    assert_int_equal(gauge.bytes_per_s, 15 * MIB);
}

static void paced_failed_and_small_fetches_say_nothing(void **state)
{
    struct agent_gauge gauge = {0};

    agent_gauge_begin(&gauge, 0, 8 * MIB);
    agent_gauge_pace(&gauge, true);
    agent_gauge_pace(&gauge, false);
    agent_gauge_end(&gauge, NS_PER_S, 8 * MIB, true);

    agent_gauge_begin(&gauge, 2 * NS_PER_S, 8 * MIB);
    agent_gauge_end(&gauge, 3 * NS_PER_S, 8 * MIB, false);

    for (int i = 0; i < 1000; i++)
        agent_gauge_begin(&gauge, 4 * NS_PER_S, 8 * KIB);
    for (int i = 0; i < 1000; i++)
        agent_gauge_end(&gauge, 5 * NS_PER_S, 8 * KIB, true);

    agent_gauge_pace(&gauge, true);
    fetch(&gauge, 6, 7, 8 * MIB);
    assert_int_equal(gauge.bytes_per_s, 0);
    agent_gauge_pace(&gauge, false);
    fetch(&gauge, 8, 9, 8 * MIB);
    assert_int_equal(gauge.bytes_per_s, 8 * MIB);
}

static void a_lasting_change_of_load_is_told_within_a_minute_and_no_oftener(void **state)
{
    struct agent_refresh refresh = agent_refresh_told(0, 0);

    assert_int_equal(agent_refresh_wait_s(&refresh, 100, 0.1F), AGENT_REFRESH_NEVER);
    assert_int_equal(agent_refresh_wait_s(&refresh, 200, 1), 30);
    assert_int_equal(agent_refresh_wait_s(&refresh, 210, 0), AGENT_REFRESH_NEVER);
    assert_int_equal(agent_refresh_wait_s(&refresh, 220, 1), 30);
    assert_int_equal(agent_refresh_wait_s(&refresh, 250, 1), 0);
    refresh = agent_refresh_told(250, 1);
    assert_int_equal(agent_refresh_wait_s(&refresh, 251, 0), 59);
}

/* The last step of a day's outlook, in place of a forecaster's that says a half. */
static struct sc_step after_history(int32_t n_days, int32_t n_days_with_outage)
{
    static struct sc_history history;
    struct sc_step steps[SC_DAY_SLOTS];

    history.count = 0;
    for (int32_t slot = 0; slot < n_days * SC_DAY_SLOTS; slot++)
        sc_history_add(&history,
                       slot / SC_DAY_SLOTS < n_days_with_outage && slot % SC_DAY_SLOTS < 3 ? SC_OFF : 0);
    steps[SC_DAY_SLOTS - 1] = (struct sc_step){0, 0.5F, 0.5F};
    agent_unowned_outages(&history, SC_DAY_SLOTS, steps);
    return steps[SC_DAY_SLOTS - 1];
}

static void a_machine_with_no_owner_expects_only_the_outages_that_it_has_had(void **state)
{
    assert_true(after_history(0, 0).p_up == 1 && after_history(0, 0).p_off == 0);
    assert_true(after_history(30, 0).p_up == 1);
    assert_float_equal(after_history(1, 1).p_up, 0.88, 0.01);
    assert_float_equal(after_history(1, 1).p_off, 0.003, 0.001);
    assert_true(after_history(14, 14).p_up == 0.5F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overlapping_fetches_add_up_and_idle_time_does_not_count),
        cmocka_unit_test(paced_failed_and_small_fetches_say_nothing),
        cmocka_unit_test(a_lasting_change_of_load_is_told_within_a_minute_and_no_oftener),
        cmocka_unit_test(a_machine_with_no_owner_expects_only_the_outages_that_it_has_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
