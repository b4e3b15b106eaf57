#include <math.h>

#include "tests/unit/suite.h"
#include "view/attempts.h"

#define NOW_S 1000

static void add_result(GString *list, uint64_t task, const char *agent, double start_unix_s, float run_s)
{
    msg_Result result = {true, {1, task}, .run_s = run_s, .start_unix_s = start_unix_s};

    g_strlcpy(result.agent, agent, sizeof result.agent);
    WIRE_LIST_ADD(list, Result, &result);
}

static const char *lane_of(const struct view_gantt *gantt, uint64_t task)
{
    for (guint i = 0; i < gantt->bars->len; i++)
        if (g_array_index(gantt->bars, struct view_bar, i).task == task + 1)
            return gantt->lanes->pdata[g_array_index(gantt->bars, struct view_bar, i).lane];
    return "none";
}

static void ended_attempts_take_the_lanes_that_were_free(void **state)
{
    g_autoptr(GString) bars = g_string_new(NULL);
    g_autoptr(GString) results = g_string_new(NULL);

    WIRE_LIST_ADD(bars, Bar, (&(msg_Bar){0, "lab", 0, -30, 20}));
    add_result(results, 1, "lab", NOW_S - 40, 30);
    add_result(results, 2, "lab", NOW_S - 80, 50);
    add_result(results, 3, "other", NOW_S - 40, 30);
    add_result(results, 4, "", NOW_S - 500, 1);

    g_autoptr(GArray) attempts = view_attempts_of(&(msg_Plan){.bars = bytes_of(bars)});
    struct view_gantt *gantt = view_attempts_gantt(attempts, NOW_S, true);
    assert_float_equal(gantt->wall_s, NOW_S - 30, 0.01);
    view_gantt_free(gantt);

    view_attempts_add_results(attempts, bytes_of(results), NOW_S);
    gantt = view_attempts_gantt(attempts, NOW_S, true);
    assert_string_equal(lane_of(gantt, 0), "lab:1");
    assert_string_equal(lane_of(gantt, 1), "lab:2");
    assert_string_equal(lane_of(gantt, 2), "lab:1");
    assert_string_equal(lane_of(gantt, 3), "other:1");
    assert_string_equal(lane_of(gantt, 4), "none");
    assert_float_equal(gantt->wall_s, NOW_S - 80, 0.01);
    assert_float_equal(gantt->span_s, 100, 0.01);
    view_gantt_free(gantt);
}

static void times_that_are_no_numbers_leave_the_chart_finite(void **state)
{
    g_autoptr(GString) results = g_string_new(NULL);
    g_autoptr(GArray) attempts = view_attempts_of(&(msg_Plan){0});
    struct view_tick ticks[8];

    add_result(results, 0, "lab", NAN, 1);
    add_result(results, 1, "lab", INFINITY, INFINITY);
    add_result(results, 2, "lab", -1e300, NAN);
    add_result(results, 3, "lab", NOW_S - 5, -1);
    view_attempts_add_results(attempts, bytes_of(results), NOW_S);
    struct view_gantt *gantt = view_attempts_gantt(attempts, NOW_S, true);

    assert_true(isfinite(gantt->span_s) && isfinite(gantt->wall_s));
    assert_in_range(view_gantt_ticks(gantt, ticks, 8), 1, 8);
    view_gantt_free(gantt);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ended_attempts_take_the_lanes_that_were_free),
        cmocka_unit_test(times_that_are_no_numbers_leave_the_chart_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
