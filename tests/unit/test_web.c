/* What the dashboard keeps, over more time than a running pool can be tested for. */
#include <math.h>

#include "coordinator/peers/week.h"
#include "coordinator/store/harvest.h"
#include "coordinator/store/passes.h"
#include "coordinator/store/supply.h"
#include "sched-core/forecast/history.h"
#include "tests/unit/suite.h"

#define NOW_S (20000.0 * COORD_DAY_S)

/* A store is never closed, so these stay within reach of the leak checker. */
static struct coord_store stores[3];
static struct coord_member user;

static struct coord_store *open_store(int number, const char *folder)
{
    char *why = NULL;

    assert_int_equal(coord_store_open(&stores[number], folder, &why), 0);
    coord_store_begin(&stores[number]);
    coord_store_admit_local(&stores[number], &(msg_Hello){.role = msg_ROLE_USER}, &user);
    return &stores[number];
}

static bool admits(struct coord_store *store, const char *secret, msg_PassKind kind, double after_s)
{
    return coord_store_find_pass(store, secret, kind, NOW_S + after_s, &(struct coord_member){0});
}

static void passes_expire_and_the_oldest_makes_room(void **state)
{
    struct coord_store *store = open_store(0, *state);
    char link[COORD_PASS_BYTES], session[COORD_PASS_BYTES], token[COORD_PASS_BYTES], later[COORD_PASS_BYTES];

    coord_store_add_pass(store, user.id, msg_PASS_LINK, NOW_S, link);
    coord_store_add_pass(store, user.id, msg_PASS_SESSION, NOW_S, session);
    coord_store_add_pass(store, user.id, msg_PASS_METRICS, NOW_S, token);
    assert_true(admits(store, link, msg_PASS_LINK, 299));
    assert_false(admits(store, link, msg_PASS_LINK, 301));
    assert_true(admits(store, session, msg_PASS_SESSION, 6 * COORD_DAY_S));
    assert_false(admits(store, session, msg_PASS_SESSION, 8 * COORD_DAY_S));
    assert_true(admits(store, token, msg_PASS_METRICS, 1000 * COORD_DAY_S));

    for (int i = 0; i < COORD_MAX_PASSES; i++) {
        assert_true(admits(store, link, msg_PASS_LINK, 0));
        coord_store_add_pass(store, user.id, msg_PASS_LINK, NOW_S, later);
    }
    assert_false(admits(store, link, msg_PASS_LINK, 0));
    assert_true(admits(store, session, msg_PASS_SESSION, 0));
}

static void old_days_of_a_harvest_go_and_its_total_stays(void **state)
{
    struct coord_store *store = open_store(1, *state);
    g_autoptr(GArray) harvests = g_array_new(FALSE, FALSE, sizeof(struct coord_user_harvest));

    coord_store_add_job(store, 1, user.user, &(msg_JobSpec){.words = bytes_of_text("\4true")});
    for (int day = 1; day <= 100; day++)
        coord_store_add_harvest(store, 1, NOW_S + day * COORD_DAY_S, (struct coord_harvest){day, 2});
    while (coord_store_remove_job(store, 1))
        ;
    coord_store_list_harvests(store, &user, NOW_S + 101 * COORD_DAY_S, harvests);

    const struct coord_user_harvest *harvest = (struct coord_user_harvest *)harvests->data;
    assert_int_equal(harvests->len, 1);
    assert_float_equal(harvest->total.core_s, 5050, 0.01);
    assert_int_equal(harvest->total.tasks, 200);
    assert_float_equal(harvest->days_core_s[COORD_HARVEST_DAYS - 2], 100, 0.01);
    assert_float_equal(harvest->days_core_s[COORD_HARVEST_DAYS - 1], 0, 0.01);
    assert_int_equal(SQL_NUMBER(store->sql, "SELECT count(*) FROM harvest"), COORD_HARVEST_DAYS + 1);
}

static void forecasts_stand_beside_the_hour_that_they_were_for(void **state)
{
    struct coord_store *store = open_store(2, *state);
    struct coord_supply hours[COORD_SUPPLY_HOURS];
    const struct coord_supply *last = &hours[COORD_SUPPLY_HOURS - 1];

    for (int hour = 1; hour < 1000; hour++)
        for (int swing = -1; swing <= 1; swing++)
            coord_store_note_supply(
                store, hour,
                (struct coord_supply){hour + swing, hour + COORD_HOUR_AHEAD, hour + COORD_DAY_AHEAD});
    coord_store_get_supply(store, 1000, hours);
    assert_float_equal(last[-1].free_cores, 999, 0.01);
    assert_true(isnan(last->free_cores));
    assert_float_equal(last->hour_ahead_cores, 1000, 0.01);
    assert_float_equal(last->day_ahead_cores, 1000, 0.01);
    assert_int_equal(SQL_NUMBER(store->sql, "SELECT count(*) FROM supply"),
                     COORD_SUPPLY_HOURS + COORD_DAY_AHEAD);
}

static void a_forecast_falls_into_the_hours_of_every_week(void **state)
{
    uint8_t steps[SC_WEEK_SLOTS][3] = {0};
    int64_t hour = coord_hour_of(NOW_S);
    struct coord_week week;

    /* Sent at 00:25, so step 3 starts at 01:00: half loaded and half likely off for that hour. */
    for (int i = 3; i < 3 + SC_HOUR_SLOTS; i++)
        steps[i][0] = steps[i][1] = SC_FULL / 2;
    coord_week_take(&week, &(msg_Forecast){0, bytes_at(steps, sizeof steps), .free_error = NAN},
                    NOW_S + 1500);
    assert_float_equal(coord_week_free_share(&week, hour), 1, 0.001);
    assert_float_equal(coord_week_free_share(&week, hour + 1), 0.25, 0.001);
    assert_float_equal(coord_week_free_share(&week, hour + 2), 1, 0.001);
    assert_float_equal(coord_week_free_share(&week, hour + 1 + COORD_WEEK_HOURS), 0.25, 0.001);
    assert_true(week.free_error == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(passes_expire_and_the_oldest_makes_room),
        TEST_IN_FOLDER(old_days_of_a_harvest_go_and_its_total_stays),
        TEST_IN_FOLDER(forecasts_stand_beside_the_hour_that_they_were_for),
        cmocka_unit_test(a_forecast_falls_into_the_hours_of_every_week),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
