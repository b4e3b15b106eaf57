/* cost = start-up + a * value1^b1 * value2^b2 ..., fitted around one task.
 *
 * For a given start-up this is ridge regression in logarithms; a golden-section search finds the start-up.
 * Values are taken relative to the task's, so the first coefficient is the task's own log work. */
#include <math.h>

#include "sched-core/cost/neighbours.h"

#define MAX_COLUMNS (SC_COST_VALUES + 1)
/* No run time repeats to better than half a percent. */
#define NOISE_FLOOR 2.5e-5
/* Powers are expected to be about 1 in size. */
#define POWER_VARIANCE 1.0
/* A start-up is sought only where a plain power already explains this much. */
#define START_UP_MIN_FIT 0.6
/* The search is over depths: the cheapest neighbour's work is exp(-depth) of its cost. */
#define MAX_DEPTH 7.0
#define SEARCH_STEPS 14
#define GOLDEN 0.6180339887

struct problem {
    const struct sc_neighbours *neighbours;
    size_t n_columns;
    float rows[SC_NEIGHBOURS][MAX_COLUMNS];
    double costs[SC_NEIGHBOURS], least_cost;
    double weight, n_effective, variance;
    double ridge;
};

struct solution {
    double start_up;
    double coefficients[MAX_COLUMNS];
    double leverage;    /* of the task */
    double mean_square; /* of the errors in log cost */
};

/* A value that has no ratio to the task's enters as "differs". Columns that do not vary are left out. */
static void add_column(struct problem *problem, const struct sc_cost_task *task, size_t place)
{
    size_t column = problem->n_columns;
    bool varies = false;

    for (uint32_t i = 0; i < problem->neighbours->count; i++) {
        const struct sc_cost_task *other = &problem->neighbours->of[i].sample->task;
        if (sc_values_have_ratio(task, other, place))
            problem->rows[i][column] = other->values[place].log_size - task->values[place].log_size;
        else
            problem->rows[i][column] = (float)sc_values_differ(task, other, place);
        varies |= problem->rows[i][column] != problem->rows[0][column];
    }
    problem->n_columns += varies;
}

static void pose(struct problem *problem, const struct sc_cost_task *task, size_t n_values,
                 const struct sc_neighbours *neighbours)
{
    double weight_squares = 0, sum = 0, squares = 0;

    *problem = (struct problem){neighbours, 1, .least_cost = INFINITY, .ridge = NOISE_FLOOR / POWER_VARIANCE};
    for (uint32_t i = 0; i < neighbours->count; i++) {
        double weight = neighbours->of[i].law_weight, log_cost = neighbours->of[i].sample->log_cost;
        problem->rows[i][0] = 1;
        problem->costs[i] = exp(log_cost);
        /* A stranger must not cap the start-up. */
        if (weight > 0.05)
            problem->least_cost = fmin(problem->least_cost, problem->costs[i]);
        problem->weight += weight;
        weight_squares += weight * weight;
        sum += weight * log_cost;
        squares += weight * log_cost * log_cost;
    }
    problem->n_effective = problem->weight * problem->weight / weight_squares;
    problem->variance = fmax(squares - sum * sum / problem->weight, 0) / problem->weight;
    for (size_t place = 0; place < n_values; place++)
        add_column(problem, task, place);
}

static double log_cost_at(const struct problem *problem, const struct solution *solution, const float *row)
{
    double log_work = 0;

    for (size_t column = 0; column < problem->n_columns; column++)
        log_work += solution->coefficients[column] * row[column];
    return solution->start_up > 0 ? log(solution->start_up + exp(fmin(log_work, 100))) : log_work;
}

/* Eliminates from the last column to the first, which leaves the task's leverage in the corner. Only the
 * lower triangle is used; the ridge keeps it positive definite. */
static void eliminate(double matrix[MAX_COLUMNS][MAX_COLUMNS], double *right, size_t size,
                      struct solution *out)
{
    for (size_t pivot = size; pivot-- > 1;) {
        for (size_t row = 0; row < pivot; row++) {
            double factor = matrix[pivot][row] / matrix[pivot][pivot];
            for (size_t column = 0; column <= row; column++)
                matrix[row][column] -= factor * matrix[pivot][column];
            right[row] -= factor * right[pivot];
        }
    }
    for (size_t row = 0; row < size; row++) {
        for (size_t column = 0; column < row; column++)
            right[row] -= matrix[row][column] * out->coefficients[column];
        out->coefficients[row] = right[row] / matrix[row][row];
    }
    out->leverage = 1 / matrix[0][0];
}

static struct solution solve(const struct problem *problem, double depth)
{
    const struct sc_neighbours *neighbours = problem->neighbours;
    struct solution solution = {problem->least_cost * (1 - exp(-depth))};
    double matrix[MAX_COLUMNS][MAX_COLUMNS] = {{1e-12}}, right[MAX_COLUMNS] = {0};

    for (size_t column = 1; column < problem->n_columns; column++)
        matrix[column][column] = problem->ridge;
    for (uint32_t i = 0; i < neighbours->count; i++) {
        double work = problem->costs[i] - solution.start_up, part = work / problem->costs[i];
        if (work <= 0)
            continue;
        /* An error in log work counts for as much as it moves log cost. */
        double weight = neighbours->of[i].law_weight * part * part, log_work = log(work);
        for (size_t row = 0; row < problem->n_columns; row++) {
            for (size_t column = 0; column <= row; column++)
                matrix[row][column] += weight * problem->rows[i][row] * problem->rows[i][column];
            right[row] += weight * problem->rows[i][row] * log_work;
        }
    }
    eliminate(matrix, right, problem->n_columns, &solution);
    for (uint32_t i = 0; i < neighbours->count; i++) {
        double error = log_cost_at(problem, &solution, problem->rows[i]) - neighbours->of[i].sample->log_cost;
        solution.mean_square += neighbours->of[i].law_weight * error * error / problem->weight;
    }
    return solution;
}

static struct solution solve_with_start_up(const struct problem *problem)
{
    double low = 0, high = MAX_DEPTH;
    struct solution left = solve(problem, high - GOLDEN * high), right = solve(problem, GOLDEN * high);

    for (int step = 0; step < SEARCH_STEPS; step++) {
        if (left.mean_square < right.mean_square) {
            high = low + GOLDEN * (high - low);
            right = left;
            left = solve(problem, high - GOLDEN * (high - low));
        } else {
            low = high - GOLDEN * (high - low);
            left = right;
            right = solve(problem, low + GOLDEN * (high - low));
        }
    }
    return left.mean_square < right.mean_square ? left : right;
}

static double noise_of(const struct problem *problem, const struct solution *solution)
{
    double freedom = fmax(problem->n_effective - (double)problem->n_columns, 1);
    return solution->mean_square * problem->n_effective / freedom;
}

struct sc_law sc_law_fit(const struct sc_cost_task *task, size_t n_values, struct sc_neighbours *neighbours)
{
    static const float at_task[MAX_COLUMNS] = {1};
    struct problem problem;

    pose(&problem, task, n_values, neighbours);
    if (problem.n_columns == 1)
        return (struct sc_law){0};

    struct solution best = solve(&problem, 0);
    double depth = 0;
    if (best.mean_square < (1 - START_UP_MIN_FIT) * problem.variance) {
        struct solution other = solve_with_start_up(&problem);
        /* Akaike's criterion, with twice the penalty: the search can bend to noise. */
        if (other.mean_square + NOISE_FLOOR <
            (best.mean_square + NOISE_FLOOR) * exp(-4 / problem.n_effective)) {
            best = other;
            depth = -log(1 - best.start_up / problem.least_cost);
        }
    }

    double noise = noise_of(&problem, &best);
    problem.ridge = (noise + NOISE_FLOOR) / POWER_VARIANCE;
    best = solve(&problem, depth);

    double log_cost = log_cost_at(&problem, &best, at_task);
    double work_part = depth > 0 ? 1 - best.start_up / exp(log_cost) : 1;
    for (uint32_t i = 0; i < neighbours->count; i++)
        neighbours->of[i].shift = (float)(log_cost - log_cost_at(&problem, &best, problem.rows[i]));
    return (struct sc_law){(float)fmax(1 - noise / (problem.variance + NOISE_FLOOR), 0),
                           (float)(sqrt((noise + NOISE_FLOOR) * best.leverage) * work_part)};
}
