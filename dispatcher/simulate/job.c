/* A job to simulate: CSV of `cost`, with `estimate` and `round` if it has them; or a made-up one. */
#include <math.h>

#include "base/table.h"
#include "base/text.h"
#include "dispatcher/simulate/simulate.h"

#define PAPER_ROUNDS 11
#define PAPER_ROUND_SLOTS 8
#define PAPER_WEEKS 4

#define COST_MAX_S 1e10

/* To the planner, an estimate of 0 is none. */
static float estimate_of(double cost_s)
{
    return (float)CLAMP(cost_s, 1e-6, COST_MAX_S);
}

static double read_seconds(const struct base_table *table, size_t row, int column)
{
    const char *text = base_table_cell(table, row, (size_t)column);
    double seconds = base_text_parse_duration(text);

    if (!(seconds > 0 || base_table_number(table, text, &seconds)) || seconds < 0 || seconds > COST_MAX_S)
        base_table_die(
            table, row,
            "the %s \"%s\" is not a time from 0 to 1e10 seconds.\n"
            "Write seconds on the reference core, such as 5400 or 90m, with no mark between thousands.",
            base_table_name(table, (size_t)column), text);
    return seconds;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A task's round is the rank of its number among the file's. */
static void read_rounds(struct sim_world *world, const struct base_table *table, size_t column)
{
    g_autofree double *numbers = g_new(double, table->n_rows);
    size_t n_rounds = 0;

    for (size_t row = 0; row < table->n_rows; row++)
        if (!base_table_number(table, base_table_cell(table, row, column), &numbers[row]))
            base_table_die(table, row,
                           "the round \"%s\" is not a number.\nNumber every task's round, in any order.",
                           base_table_cell(table, row, column));

    g_autofree double *ranked = g_memdup2(numbers, table->n_rows * sizeof *numbers);
    qsort(ranked, table->n_rows, sizeof *ranked, by_value);
    for (size_t i = 0; i < table->n_rows; i++)
        if (n_rounds == 0 || ranked[i] != ranked[n_rounds - 1])
            ranked[n_rounds++] = ranked[i];
    for (size_t row = 0; row < table->n_rows; row++)
        g_array_index(world->tasks, struct sim_task, row).round =
            (uint32_t)((double *)bsearch(&numbers[row], ranked, n_rounds, sizeof *ranked, by_value) - ranked);
}

void disp_sim_read_job(struct sim_world *world, const char *path)
{
    struct base_table *table = base_table_read(path, (const char *[]){"cost", NULL});
    int costs = base_table_column(table, "cost"), estimates = base_table_column(table, "estimate"),
        rounds = base_table_column(table, "round");

    if (table->n_rows > DISP_SIM_MAX_TASKS)
        base_table_die(table, DISP_SIM_MAX_TASKS,
                       "a job has at most 1,000,000 tasks.\nSimulate a part of it.");
    for (size_t row = 0; row < table->n_rows; row++) {
        struct sim_task task = {read_seconds(table, row, costs)};
        if (estimates < 0)
            task.estimate_s = estimate_of(task.cost_s);
        else if (*base_table_cell(table, row, (size_t)estimates))
            task.estimate_s = estimate_of(read_seconds(table, row, estimates));
        g_array_append_val(world->tasks, task);
    }
    if (rounds >= 0)
        read_rounds(world, table, (size_t)rounds);
    base_table_free(table);
}

static void add_task(struct sim_world *world, double cost_s, uint32_t round)
{
    g_array_append_vals(world->tasks, &(struct sim_task){cost_s, estimate_of(cost_s), round}, 1);
}

void disp_sim_make_job(struct sim_world *world, uint32_t count, double median_s, double sigma, GRand *random)
{
    while (count--)
        add_task(world, median_s * sim_random_factor(random, sigma), 0);
}

/* Smirnov's application cuts each round into one task for each machine, sized by the work that it is expected
 * to do. Here that is its mean at the round's hours in the four weeks before. */
void disp_sim_make_paper_job(struct sim_world *world)
{
    for (uint32_t round = 0; round < PAPER_ROUNDS; round++) {
        for (guint i = 0; i < world->machines->len; i++) {
            const struct sim_machine *machine = sim_machine_at(world, i);
            int64_t first =
                (int64_t)world->start_s / SC_SLOT_S - machine->first_slot + round * PAPER_ROUND_SLOTS;
            double free_s = 0;
            for (int64_t slot = first; slot < first + PAPER_ROUND_SLOTS; slot++)
                for (int week = 1; week <= PAPER_WEEKS; week++)
                    free_s += sc_free_of(machine->slots->data[slot - week * SC_WEEK_SLOTS]) * SC_SLOT_S /
                              PAPER_WEEKS;
            add_task(world, machine->index * free_s, round);
        }
    }
}

void disp_sim_misjudge(struct sim_world *world, double factor, GRand *random)
{
    for (guint i = 0; i < world->tasks->len; i++) {
        struct sim_task *task = &g_array_index(world->tasks, struct sim_task, i);
        task->estimate_s = estimate_of(task->cost_s * sim_random_factor(random, log(factor)));
    }
}
