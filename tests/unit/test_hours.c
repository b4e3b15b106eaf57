#include "base/hours.h"
#include "tests/unit/suite.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"

/* The 22nd is a Monday, and the clocks go forward on the 28th. */
static bool holds(const char *text, int day_of_march, int hour, int minute)
{
    struct tm local = {.tm_year = 127,
                       .tm_mon = 2,
                       .tm_mday = day_of_march,
                       .tm_hour = hour,
                       .tm_min = minute,
                       .tm_isdst = -1};
    struct base_hours hours;

    g_setenv("TZ", BERLIN, TRUE);
    assert_true(base_hours_parse(text, &hours));
    return base_hours_hold(&hours, mktime(&local));
}

static void a_range_holds_its_start_and_not_its_end(void **state)
{
    const char *spellings[] = {"9-17", "09:00-17:00", " 9.00 - 17.00 ", "Mon-Sun 9-17",
                               "sat-FRIDAY 9-12,12-17"};

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        for (int day = 22; day <= 29; day++)
            assert_true(!holds(spellings[i], day, 8, 59) && holds(spellings[i], day, 9, 0) &&
                        holds(spellings[i], day, 16, 59) && !holds(spellings[i], day, 17, 0));
}

static void a_night_belongs_to_the_day_on_which_it_starts(void **state)
{
    assert_true(holds("mon-fri 19:00-07:00", 27, 6, 59));
    assert_false(holds("mon-fri 19:00-07:00", 22, 6, 59));
    assert_true(holds("sat 22-2", 28, 1, 0));
}

static void a_day_alone_is_all_of_it(void **state)
{
    assert_true(holds("sat-sun", 27, 0, 0) && holds("sat-sun", 28, 23, 59) && !holds("sat-sun", 29, 0, 0));
}

static void anything_else_is_refused(void **state)
{
    const char *wrong[] = {"",        " ",       "9",      "9-",   "9-9",     "25-3", "9-24:01",
                           "9:60-10", "9am-5pm", "s 9-17", "mon,", "mon-xyz", "\xff"};

    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(base_hours_parse(wrong[i], &(struct base_hours){{0}}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_holds_its_start_and_not_its_end),
        cmocka_unit_test(a_night_belongs_to_the_day_on_which_it_starts),
        cmocka_unit_test(a_day_alone_is_all_of_it),
        cmocka_unit_test(anything_else_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
