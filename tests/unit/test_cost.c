#include <math.h>

#include "sched-core/cost/cost.h"
#include "tests/unit/suite.h"

struct fixture {
    struct sc_cost_model model;
    GRand *random;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new(struct fixture, 1);

    sc_cost_init(&fixture->model, SC_COST_LAW);
    fixture->random = g_rand_new_with_seed(1);
    return 0;
}

static int tear_down(void **state)
{
    g_rand_free(((struct fixture *)*state)->random);
    g_free(*state);
    return 0;
}

/* NAN and NULL are missing. */
static struct sc_cost_task task_of(double first, double second, const char *category)
{
    struct sc_cost_task task = {0};

    sc_cost_task_set_number(&task, 0, first);
    sc_cost_task_set_number(&task, 1, second);
    if (category)
        sc_cost_task_set_category(&task, 2, category, strlen(category));
    return task;
}

static struct sc_estimate learn(struct fixture *fixture, struct sc_cost_task task, double cost_s)
{
    return sc_cost_learn(&fixture->model, &task, (float)cost_s);
}

static void assert_predicts(const struct fixture *fixture, struct sc_cost_task task, double cost_s,
                            double within)
{
    assert_float_equal(sc_cost_predict(&fixture->model, &task).cost_s, cost_s, (within * cost_s));
}

/* A factor whose logarithm is uniform within the spread. */
static double noise(struct fixture *fixture, double spread)
{
    return exp(g_rand_double_range(fixture->random, -spread, spread));
}

static void nothing_is_predicted_from_nothing(void **state)
{
    assert_true(learn(*state, task_of(1, NAN, NULL), 5).cost_s == 0);
    assert_predicts(*state, task_of(1, NAN, NULL), 5, 0.001);
}

static void three_small_tasks_tell_a_large_one(void **state)
{
    static const double powers[] = {-1, 0.5, 1, 2, 3};
    struct fixture *fixture = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(powers); i++) {
        sc_cost_init(&fixture->model, SC_COST_LAW);
        for (int n = 10; n <= 40; n *= 2)
            learn(fixture, task_of(n, NAN, NULL), pow(n, powers[i]));
        assert_predicts(fixture, task_of(400, NAN, NULL), pow(400, powers[i]), 0.01);
    }
}

static void a_start_up_cost_does_not_bend_the_power(void **state)
{
    struct fixture *fixture = *state;

    for (int start_up_s = 1; start_up_s <= 16; start_up_s *= 4) {
        sc_cost_init(&fixture->model, SC_COST_LAW);
        for (int n = 10; n <= 40; n *= 2)
            learn(fixture, task_of(n, NAN, NULL), start_up_s + 0.01 * n * n);
        assert_predicts(fixture, task_of(400, NAN, NULL), start_up_s + 1600, 0.05);
    }
}

static void a_noisy_sweep_is_within_five_percent_after_five_tasks(void **state)
{
    struct fixture *fixture = *state;

    for (int start_up_s = 0; start_up_s <= 3; start_up_s += 3) {
        double errors = 0;
        for (int sweep = 0; sweep < 20; sweep++) {
            sc_cost_init(&fixture->model, SC_COST_LAW);
            for (int i = 0; i < 25; i++) {
                double n = 60 * noise(fixture, 2),
                       cost_s = (start_up_s + 0.01 * n * n) * noise(fixture, 0.03);
                double predicted_s = learn(fixture, task_of(n, i + 1, NULL), cost_s).cost_s;
                errors += i < 5 ? 0 : fabs(predicted_s / cost_s - 1);
            }
        }
        print_message("start-up %d s: mean error %.3f\n", start_up_s, errors / 400);
        assert_true(errors / 400 < 0.05);
    }
}

static void each_category_has_its_own_law(void **state)
{
    for (int i = 0; i < 30; i++) {
        double n = 30 * noise(*state, 1), m = 5 * noise(*state, 1);
        learn(*state, task_of(n, m, "fast"), n * m);
        learn(*state, task_of(n, m, "slow"), 3 * n * n);
    }
    assert_predicts(*state, task_of(200, 10, "fast"), 2000, 0.15);
    assert_predicts(*state, task_of(200, 10, "slow"), 120000, 0.15);
}

static void the_range_holds_four_runs_in_five(void **state)
{
    struct fixture *fixture = *state;

    for (enum sc_cost_method method = 0; method < SC_COST_METHODS; method++) {
        unsigned n_held = 0;
        sc_cost_init(&fixture->model, method);
        for (int i = 0; i < 1500; i++) {
            double n = 30 * noise(fixture, 2), cost_s = n * noise(fixture, i % 2 ? 0.1 : 1.5);
            struct sc_estimate estimate = learn(fixture, task_of(n, NAN, i % 2 ? "calm" : "wild"), cost_s);
            n_held += estimate.low_s <= cost_s && cost_s <= estimate.high_s;
        }
        assert_in_range(n_held, 1155, 1245);
    }
}

static void a_faster_build_is_followed(void **state)
{
    for (int i = 0; i < 230; i++)
        learn(*state, task_of(1 + i % 5, NAN, NULL), (i < 200 ? 10 : 2) * (1 + i % 5) * noise(*state, 0.02));
    assert_predicts(*state, task_of(3, NAN, NULL), 6, 0.1);
}

/* Each run keeps 60% of the last one's luck. Knowing that, one would be off by a quarter on average. */
static void drifting_run_times_are_followed(void **state)
{
    double cost_s = 1, errors = 0;

    for (int i = 0; i < 3000; i++) {
        cost_s = pow(cost_s, 0.6) * noise(*state, 0.5);
        double predicted_s = learn(*state, task_of(1, NAN, NULL), cost_s).cost_s;
        errors += i < 1000 ? 0 : fabs(log(predicted_s / cost_s));
    }
    print_message("mean error %.3f\n", errors / 2000);
    assert_true(errors / 2000 < 0.26);
}

static void repeats_do_not_push_out_a_rare_task(void **state)
{
    learn(*state, task_of(NAN, NAN, "rare"), 500);
    for (int i = 0; i < SC_COST_SAMPLES + 100; i++)
        learn(*state, task_of(NAN, NAN, "common"), 1);
    assert_predicts(*state, task_of(NAN, NAN, "rare"), 500, 0.05);
}

static void knn_stays_among_what_it_has_seen(void **state)
{
    sc_cost_init(&((struct fixture *)*state)->model, SC_COST_KNN);
    for (int n = 10; n <= 40; n *= 2)
        learn(*state, task_of(n, NAN, NULL), n);
    assert_predicts(*state, task_of(20, NAN, NULL), 20, 0.01);
    assert_predicts(*state, task_of(400, NAN, NULL), 25, 0.2);
}

static void extreme_values_give_finite_ordered_estimates(void **state)
{
    static const double numbers[] = {0, -1, 1, 1.000001, 1e-300, 1e300, -1e300, NAN, INFINITY, 1e-6, 1e12};
    struct fixture *fixture = *state;

    for (int i = 0; i < 3000; i++) {
        double picks[3];
        if (i % 50 == 0)
            sc_cost_init(&fixture->model, i / 50 % SC_COST_METHODS);
        for (size_t j = 0; j < 3; j++)
            picks[j] = numbers[g_rand_int_range(fixture->random, 0, G_N_ELEMENTS(numbers))];
        struct sc_estimate got = learn(fixture, task_of(picks[0], picks[1], NULL), fmin(picks[2], 1e30));
        assert_true(got.low_s <= got.cost_s && got.cost_s <= got.high_s && isfinite(got.high_s));
        assert_true(isfinite(fixture->model.log_weights[1]) && isfinite(fixture->model.gradient_squares[1]));
    }
}

static void run_on(struct fixture *fixture, const struct sc_cost_agent *agent, double speed)
{
    double n = 30 * noise(fixture, 1);
    struct sc_cost_task task = task_of(n, NAN, NULL);

    sc_cost_learn_run(&fixture->model, &task, agent, (float)(n / speed * noise(fixture, 0.03)));
}

static void real_tasks_correct_an_agents_index(void **state)
{
    const struct sc_cost_agent slow = {1, 1}, fast = {2, 1}, stranger = {2 + SC_COST_AGENTS, 1.5F, {NAN, -1}};
    struct fixture *fixture = *state;

    for (int i = 0; i < 150; i++) {
        run_on(fixture, &slow, 1);
        run_on(fixture, &fast, 2);
    }
    assert_float_equal((sc_cost_speed(&fixture->model, &fast) / sc_cost_speed(&fixture->model, &slow)), 2,
                       0.15);
    assert_float_equal(sc_cost_speed(&fixture->model, &stranger), 1.5, 0);
}

static struct sc_cost_agent random_agent(struct fixture *fixture, uint32_t id)
{
    struct sc_cost_agent agent = {id, 1};
    double age = noise(fixture, 0.4);

    for (size_t kind = 0; kind < SC_WORK_KINDS; kind++) {
        agent.speeds[kind] = (float)(age * noise(fixture, 0.5));
        agent.index *= cbrtf(agent.speeds[kind]);
    }
    return agent;
}

/* `shares` are of the time on the reference core. What they leave is spent asleep. */
static double true_speed(const struct sc_cost_agent *agent, const double *shares)
{
    double time = 1;

    for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
        time += shares[kind] * (1 / agent->speeds[kind] - 1);
    return 1 / time;
}

static void a_programs_mix_tells_the_speed_of_an_agent_that_never_ran_it(void **state)
{
    static const double mixes[][SC_WORK_KINDS] = {{1, 0, 0}, {0, 0, 1}, {0, 0.7, 0.3}, {0, 0, 0}};
    struct fixture *fixture = *state;

    for (size_t mix = 0; mix < G_N_ELEMENTS(mixes); mix++) {
        struct sc_cost_agent known[8];
        double by_index = 0, by_mix = 0;

        sc_cost_init(&fixture->model, SC_COST_LAW);
        for (uint32_t id = 0; id < 8; id++)
            known[id] = random_agent(fixture, id);
        for (int i = 0; i < 160; i++)
            run_on(fixture, &known[i % 8], true_speed(&known[i % 8], mixes[mix]));
        for (int i = 0; i < 100; i++) {
            struct sc_cost_agent a = random_agent(fixture, 8), b = random_agent(fixture, 9);
            double ratio = true_speed(&a, mixes[mix]) / true_speed(&b, mixes[mix]);
            by_index += fabs(log(a.index / b.index / ratio)) / 100;
            by_mix +=
                fabs(log(sc_cost_speed(&fixture->model, &a) / sc_cost_speed(&fixture->model, &b) / ratio)) /
                100;
        }
        print_message("mix %zu: error %.3f, and %.3f by index\n", mix, by_mix, by_index);
        assert_true(by_mix < by_index / 2);
    }
}

static void a_stored_model_comes_back_and_a_cut_one_does_not(void **state)
{
    struct fixture *fixture = *state;

    for (int n = 10; n <= 40; n *= 2)
        learn(fixture, task_of(n, NAN, NULL), n);
    size_t size = sc_cost_bytes(&fixture->model);
    g_autofree void *stored = g_memdup2(&fixture->model, size);
    sc_cost_init(&fixture->model, SC_COST_LAW);
    for (size_t cut = 0; cut < size; cut++)
        assert_false(sc_cost_restore(&fixture->model, stored, cut));
    assert_true(sc_cost_restore(&fixture->model, stored, size));
    assert_predicts(fixture, task_of(400, NAN, NULL), 400, 0.01);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_is_predicted_from_nothing),
        TEST(three_small_tasks_tell_a_large_one),
        TEST(a_start_up_cost_does_not_bend_the_power),
        TEST(a_noisy_sweep_is_within_five_percent_after_five_tasks),
        TEST(each_category_has_its_own_law),
        TEST(the_range_holds_four_runs_in_five),
        TEST(a_faster_build_is_followed),
        TEST(drifting_run_times_are_followed),
        TEST(repeats_do_not_push_out_a_rare_task),
        TEST(knn_stays_among_what_it_has_seen),
        TEST(extreme_values_give_finite_ordered_estimates),
        TEST(real_tasks_correct_an_agents_index),
        TEST(a_programs_mix_tells_the_speed_of_an_agent_that_never_ran_it),
        TEST(a_stored_model_comes_back_and_a_cut_one_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
