#include <math.h>

#include "sim/sim.h"

static double pool_work_s(const struct sim_world *world, double from_s, double until_s)
{
    double work_s = 0;

    for (guint i = 0; i < world->machines->len; i++)
        work_s += sim_machine_work_s(sim_machine_at(world, i), from_s, &until_s, INFINITY, false);
    return work_s;
}

static double round_end_s(const struct sim_world *world, double from_s, double total_s, double heaviest_s)
{
    double low_s = INFINITY, high_s;

    for (guint i = 0; i < world->machines->len; i++)
        sim_machine_work_s(sim_machine_at(world, i), from_s, &low_s, heaviest_s, true);
    for (high_s = low_s; high_s < INFINITY && pool_work_s(world, from_s, high_s) < total_s;) {
        low_s = high_s;
        high_s = high_s - from_s > 1e10 ? INFINITY : from_s + 2 * (high_s - from_s) + 1;
    }
    while (high_s < INFINITY && high_s - low_s > 1e-3)
        *(pool_work_s(world, from_s, (low_s + high_s) / 2) < total_s ? &low_s : &high_s) =
            (low_s + high_s) / 2;
    return high_s < INFINITY ? low_s : INFINITY;
}

double sim_lower_bound_s(const struct sim_world *world)
{
    g_autofree double *totals_s = g_new0(double, world->tasks->len),
                      *heaviest_s = g_new0(double, world->tasks->len);
    uint32_t n_rounds = 0;
    double end_s = world->start_s;

    for (guint i = 0; i < world->tasks->len; i++) {
        const struct sim_task *task = sim_task_at(world, i);
        totals_s[task->round] += task->cost_s;
        heaviest_s[task->round] = fmax(heaviest_s[task->round], task->cost_s);
        n_rounds = MAX(n_rounds, task->round + 1);
    }
    for (uint32_t round = 0; round < n_rounds && end_s < INFINITY; round++)
        end_s = totals_s[round] > 0 ? round_end_s(world, end_s, totals_s[round], heaviest_s[round]) : end_s;
    return end_s - world->start_s;
}
