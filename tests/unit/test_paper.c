#include <math.h>

#include "sched-core/plan/paper.h"
#include "tests/unit/planning.h"

#define MAX_SIZE 7

/* Tries every way to give the rows from `row` on a column each. */
/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_SIZE deep */
static float best_by_trying(const float (*times_s)[SC_PAPER_MAX], int row, int n_rows, int n_columns,
                            unsigned taken)
{
    float best_s = row == n_rows ? 0 : INFINITY;

    for (int column = 0; row < n_rows && column < n_columns; column++)
        if (!(taken >> column & 1))
            best_s = fminf(best_s,
                           fmaxf(times_s[row][column],
                                 best_by_trying(times_s, row + 1, n_rows, n_columns, taken | 1U << column)));
    return best_s;
}

static void the_assignment_is_as_good_as_the_best_permutation(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    static float storage[MAX_SIZE][SC_PAPER_MAX];
    const float(*times_s)[SC_PAPER_MAX] = (const float(*)[SC_PAPER_MAX])storage;

    for (int round = 0; round < 2000; round++) {
        int n_columns = g_rand_int_range(random, 1, MAX_SIZE + 1),
            n_rows = g_rand_int_range(random, 1, n_columns + 1);
        int16_t rows[MAX_SIZE];
        unsigned placed = 0;
        float latest_s = 0;

        /* Ties and forbidden pairs are common. */
        for (int i = 0; i < MAX_SIZE * MAX_SIZE; i++)
            storage[i / MAX_SIZE][i % MAX_SIZE] =
                g_rand_int(random) % 4 ? (float)g_rand_int_range(random, 1, round % 2 ? 9 : 999) : INFINITY;
        sc_bottleneck_assign(times_s, n_rows, n_columns, rows);
        for (int column = 0; column < n_columns; column++) {
            if (rows[column] < 0)
                continue;
            assert_true(!(placed >> rows[column] & 1) && times_s[rows[column]][column] < INFINITY);
            placed |= 1U << rows[column];
            latest_s = fmaxf(latest_s, times_s[rows[column]][column]);
        }
        assert_true((placed + 1 == 1U << n_rows ? latest_s : INFINITY) ==
                    best_by_trying(times_s, 0, n_rows, n_columns, 0));
    }
}

static int set_up_paper(void **state)
{
    *state = new_fixture(SC_POLICY_PAPER, false);
    return 0;
}

static void several_free_agents_get_the_heaviest_tasks_that_they_are_reliable_for(void **state)
{
    struct fixture *fixture = *state;

    set_agent(fixture, 0, machine(1, 1, 2));
    set_agent(fixture, 1, machine(1, 1, 1));
    forecast(fixture, 0, 0, 2, 12, true);
    for (int hours = 1; hours <= 5; hours += 2)
        add_tasks(fixture, 0, 1, (float)(hours * HOUR));
    plan(fixture);
    assert_true(first_holder(fixture, 0) == SC_NONE && first_holder(fixture, 1) == 0 &&
                first_holder(fixture, 2) == 1);
}

static void one_freed_agent_takes_the_task_closest_to_its_mean_time(void **state)
{
    struct fixture *fixture = *state;
    const float costs_s[] = {900, 350, 430, 100};

    set_agent(fixture, 0, machine(1, 1, 2));
    add_tasks(fixture, 0, 1, 400);
    plan(fixture);
    for (size_t i = 0; i < G_N_ELEMENTS(costs_s); i++)
        add_tasks(fixture, 0, 1, costs_s[i]);
    finish(fixture, 0, 200);
    plan(fixture);
    assert_int_equal(first_holder(fixture, 3), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_assignment_is_as_good_as_the_best_permutation),
        cmocka_unit_test_setup_teardown(several_free_agents_get_the_heaviest_tasks_that_they_are_reliable_for,
                                        set_up_paper, tear_down),
        cmocka_unit_test_setup_teardown(one_freed_agent_takes_the_task_closest_to_its_mean_time, set_up_paper,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
