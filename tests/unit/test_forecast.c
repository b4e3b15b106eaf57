#include <math.h>

#include "sched-core/forecast/filter.h"
#include "sched-core/forecast/forecaster.h"
#include "tests/unit/suite.h"

/* A Monday's first slot. */
#define MONDAY ((int64_t)2900 * SC_WEEK_SLOTS + (int64_t)4 * SC_DAY_SLOTS)
#define AT(day, hour) ((day)*SC_DAY_SLOTS + (hour)*SC_HOUR_SLOTS)

static struct sc_forecaster forecaster;
static struct sc_step steps[SC_WEEK_SLOTS];

/* On from 8 until `off_hour` on weekdays, and in use from 9 to 12. */
static uint8_t office(int slot, int off_hour)
{
    int hour = slot % SC_DAY_SLOTS / SC_HOUR_SLOTS;

    if (slot / SC_DAY_SLOTS % 7 >= 5 || hour < 8 || hour >= off_hour)
        return SC_OFF;
    return hour >= 9 && hour < 12 ? SC_FULL : 0;
}

static void live(int from, int to, int off_hour)
{
    for (int slot = from; slot < to; slot++)
        sc_forecaster_observe(&forecaster, MONDAY + slot, office(slot, off_hour));
    sc_forecaster_outlook(&forecaster, SC_WEEK_SLOTS, steps);
}

static void the_papers_table_for_an_office_pc(void **state)
{
    /* Days off are 1 and working days 2. The paper gives only the table, from eight weeks that it does not
     * print; these eight have its frequencies. */
    static const char days[] = "22212222221112222222222211122211122211222112222122211122";
    static const struct {
        int8_t context[3];
        float p_first;
    } rows[] = {{{0, 0, 0}, 0},     {{0, 0, 1}, 0}, {{0, 1, 0}, 0.5F},  {{0, 1, 1}, 0},
                {{1, 0, 0}, 0.67F}, {{1, 0, 1}, 0}, {{1, 1, 0}, 0.75F}, {{1, 1, 1}, 0.4F}};
    static struct sc_history history = {.end = MONDAY};
    static struct sc_patterns patterns;

    for (int slot = 0; slot < SC_PATTERN_DAYS * SC_DAY_SLOTS; slot++)
        sc_history_add(&history, days[slot / SC_DAY_SLOTS] == '1' ? 0 : office(slot % SC_DAY_SLOTS, 19));
    sc_patterns_learn(&patterns, &history);

    /* Patterns are numbered as they first occur, so the working day is 0. */
    assert_int_equal(patterns.patterns[2].n_days, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        const int8_t context[] = {!rows[i].context[0], !rows[i].context[1], !rows[i].context[2]};
        assert_float_equal(sc_markov_chance(&patterns.markov, context, 1, 2), rows[i].p_first, 0.005);
        assert_float_equal(sc_markov_chance(&patterns.markov, context, 0, 2), 1 - rows[i].p_first, 0.005);
    }

    /* By the table, 221 most likely goes on with 1, 1, 2, 2. Here the first 1 is today, against the
     * table's 2. */
    for (int slot = 0; slot < AT(1, 11); slot++)
        sc_history_add(&history, slot < SC_DAY_SLOTS ? office(slot, 19) : 0);
    assert_true(sc_patterns_forecast(&patterns, &history, SC_WEEK_SLOTS, steps));
    for (int day = 0; day < 5; day++)
        assert_float_equal(steps[AT(day, 0)].load, day >= 3, 0.001);
}

static void methods_that_learn_know_an_office(void **state)
{
    static const enum sc_method methods[] = {SC_METHOD_BLEND, SC_METHOD_PATTERNS, SC_METHOD_WEEKLY};

    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        sc_forecaster_init(&forecaster, methods[i]);
        live(0, AT(29, 13), 19);
        assert_true(steps[AT(0, 5)].p_up > 0.9 && steps[AT(0, 5)].load < 0.1);
        assert_true(steps[AT(0, 7)].p_up < 0.1 && steps[AT(0, 7)].p_off > 0.9);
        assert_true(steps[AT(0, 21)].load > 0.8);
        assert_true(sc_step_free(steps[AT(1, 2)]) > 0.8);
        /* Three days cannot tell Thursday from Friday, so the paper's method misses the weekend. */
        assert_true(methods[i] == SC_METHOD_PATTERNS || sc_step_free(steps[AT(4, 2)]) < 0.35);
    }
}

static void a_punctual_office_is_known_at_every_lead(void **state)
{
    sc_forecaster_init(&forecaster, SC_METHOD_BLEND);
    live(0, AT(35, 8), 19);
    for (int hour = 9; hour < 19; hour++) {
        live(AT(35, hour - 1), AT(35, hour), 19);
        for (int step = 0; step < SC_ANALOG_SLOTS; step++)
            assert_float_equal(steps[step].p_up, step < AT(0, 19 - hour), 0.05);
    }
}

static void the_first_day_is_sensible(void **state)
{
    sc_forecaster_init(&forecaster, SC_METHOD_BLEND);
    live(AT(0, 13), AT(0, 14), 19);
    assert_true(sc_step_free(steps[0]) > 0.9 && steps[SC_HOUR_SLOTS].p_up > 0.95);
    assert_true(steps[SC_WEEK_SLOTS - 1].p_up < 0.6);
}

static void a_new_habit_is_followed_within_days(void **state)
{
    sc_forecaster_init(&forecaster, SC_METHOD_BLEND);
    live(0, AT(56, 0), 19);
    live(AT(56, 0), AT(64, 13), 16);
    assert_true(steps[AT(0, 2)].p_up > 0.9 && steps[AT(0, 4)].p_up < 0.3);
}

static void a_slot_that_is_partly_used_tells_whether_the_owner_came_or_left(void **state)
{
    /* Visits of two hours, at a time of day that drifts. Their first and last slots have the same load. */
    const int period = 53, last = 11;
    struct sc_shares says[SC_N_CHAINS];
    struct sc_walk walk;

    sc_forecaster_init(&forecaster, SC_METHOD_BLEND);
    for (int slot = 0; slot < AT(21, 0); slot++) {
        int at = slot % period;
        sc_forecaster_observe(&forecaster, MONDAY + slot,
                              at == 0 || at == last ? sc_value_of(0.4F)
                              : at < last           ? SC_FULL
                                                    : 0);
        if (slot > AT(18, 0) && (at == 0 || at == last)) {
            sc_walk_start(&walk, &forecaster.blend.chains, &forecaster.history);
            sc_walk_step(&walk, &forecaster.blend.chains, says);
            assert_float_equal(says[SC_CHAIN_SLOW].of[SC_FREE], at == last, 0.3);
        }
    }
}

static void forecasts_are_scored_as_they_come_due(void **state)
{
    sc_forecaster_init(&forecaster, SC_METHOD_BLEND);
    live(0, AT(56, 0), 19);
    assert_true(forecaster.blend.own.count > 20);
    assert_true(forecaster.blend.own.up > 0 && forecaster.blend.own.up < forecaster.blend.unchanged.up / 4);
}

static void any_history_gives_coherent_chances(void **state)
{
    for (guint32 seed = 0; seed < 40; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        int64_t slot = g_rand_int_range(random, 0, 3000000);
        uint8_t value = 0;

        sc_forecaster_init(&forecaster, seed % SC_N_METHODS);
        for (int left = g_rand_int_range(random, 0, seed < 8 ? 14000 : 1500); left > 0; left--) {
            int kind = g_rand_int_range(random, 0, 60);
            value = kind == 0   ? SC_OFF
                    : kind == 1 ? SC_UNKNOWN
                    : kind < 6  ? (uint8_t)g_rand_int_range(random, 0, SC_FULL + 1)
                                : value;
            slot += g_rand_int_range(random, 0, 1000) ? 1 : g_rand_int_range(random, -200, 600);
            sc_forecaster_observe(&forecaster, slot, value);
        }
        sc_forecaster_outlook(&forecaster, SC_WEEK_SLOTS, steps);
        for (int i = 0; i < SC_WEEK_SLOTS; i++) {
            assert_true(steps[i].load >= 0 && steps[i].load <= 1 && steps[i].p_off >= 0 &&
                        steps[i].p_off <= 1);
            assert_true(steps[i].p_up >= 0 && steps[i].p_up <= (i ? steps[i - 1].p_up : 1));
        }
    }
}

static void a_task_ends_where_the_free_time_reaches_its_cost(void **state)
{
    const struct sc_step outlook[] = {{0.5F, 0, 1}, {1, 0, 0.8F}, {0, 0, 0.6F}};
    g_autofree struct sc_curve *curve = g_new(struct sc_curve, 1);

    sc_curve_init(curve, (struct sc_outlook){0, 3, outlook});
    /* A fully busy step is taken to leave a hundredth. */
    assert_float_equal(sc_curve_run(curve, 0, 300 + 6 + 300).duration_s, 1500, 0.1);
    assert_float_equal(sc_curve_run(curve, 0, 300 + 6 + 300).p_failure, 0.3, 0.01);
    assert_float_equal(sc_curve_run(curve, 300, 0.001F).duration_s, 0.002, 0.0001);
    /* Past its end, it goes on at its mean. */
    assert_float_equal(sc_curve_run(curve, 0, 2 * 906).duration_s, 3600, 1);
}

static void the_filter_flattens_a_spike_and_follows_a_step(void **state)
{
    struct sc_filter filter = {0};
    float peak = 0, load = 0;

    for (int second = 0; second < 900; second++)
        peak = fmaxf(peak, sc_filter_step(&filter, second >= 300 && second < 309));
    assert_float_equal(peak, 9.0 / 180, 0.002);
    for (int second = 0; second < 300; second++)
        load = sc_filter_step(&filter, 0.6F);
    assert_float_equal(load, 0.6, 0.005);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_papers_table_for_an_office_pc),
        cmocka_unit_test(methods_that_learn_know_an_office),
        cmocka_unit_test(a_punctual_office_is_known_at_every_lead),
        cmocka_unit_test(the_first_day_is_sensible),
        cmocka_unit_test(a_new_habit_is_followed_within_days),
        cmocka_unit_test(a_slot_that_is_partly_used_tells_whether_the_owner_came_or_left),
        cmocka_unit_test(forecasts_are_scored_as_they_come_due),
        cmocka_unit_test(any_history_gives_coherent_chances),
        cmocka_unit_test(a_task_ends_where_the_free_time_reaches_its_cost),
        cmocka_unit_test(the_filter_flattens_a_spike_and_follows_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
