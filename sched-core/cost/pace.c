/* Each agent's speed for one program. A benchmark is not the program, so an agent whose tasks keep ending
 * sooner than predicted is faster than its index says.
 *
 * In logarithms, an agent's lead over its index is taken to be linear in its speeds at the three kinds of
 * work, plus a part of its own. The slopes come from ridge regression over the agents that have run the
 * program, and so serve those that have not. Only differences between agents count: what all of them share
 * belongs to the cost. */
#include <math.h>

#include "sched-core/cost/cost.h"

/* A task whose range spans this much, in logarithms, is half a witness; a vaguer one is less. */
#define SHARP_RANGE 0.5F
/* The benchmark counts for this many witnesses, and the mean follows about this many. */
#define BENCHMARK_WEIGHT 1.0F
#define MAX_WEIGHT 32.0F
/* No agent is taken to be more than about four times off its index. */
#define MAX_LEAD 1.4F
/* An agent's own part is expected to be about 0.1, and a slope about 0.5: this is their ratio, squared. */
#define RIDGE 0.04F

static float bounded(float lead)
{
    return fminf(fmaxf(lead, -MAX_LEAD), MAX_LEAD);
}

static float log_speed_at(const struct sc_cost_agent *agent, size_t kind)
{
    float speed = agent->speeds[kind];
    return logf(speed > 0 && isfinite(speed) ? speed : agent->index);
}

/* From 0, for an empty place, towards 1. */
static float belief_in(const struct sc_cost_pace *pace)
{
    return pace->weight / (pace->weight + BENCHMARK_WEIGHT);
}

float sc_cost_speed(const struct sc_cost_model *model, const struct sc_cost_agent *agent)
{
    const struct sc_cost_pace *pace = &model->paces[agent->id % SC_COST_AGENTS];
    const struct sc_cost_mix *mix = &model->mix;
    float lead = 0;

    for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
        lead += mix->slopes[kind] * (log_speed_at(agent, kind) - mix->mean_log_speeds[kind]);
    if (pace->agent == agent->id)
        lead += belief_in(pace) * (pace->log_speed - logf(agent->index) - mix->mean_lead - lead);
    return agent->index * expf(bounded(lead));
}

/* ---- Learning */

static void find_means(const struct sc_cost_pace *paces, struct sc_cost_mix *mix)
{
    float beliefs = 0;

    *mix = (struct sc_cost_mix){0};
    for (const struct sc_cost_pace *pace = paces; pace < paces + SC_COST_AGENTS; pace++) {
        if (pace->weight == 0)
            continue;
        beliefs += belief_in(pace);
        float share = belief_in(pace) / beliefs;
        mix->mean_lead += share * (pace->log_speed - pace->log_index - mix->mean_lead);
        for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
            mix->mean_log_speeds[kind] += share * (pace->log_speeds[kind] - mix->mean_log_speeds[kind]);
    }
}

/* Gauss-Jordan, on equations whose last column is their right side. The ridge keeps the pivots positive. */
static void solve(double equations[SC_WORK_KINDS][SC_WORK_KINDS + 1], float *out_slopes)
{
    for (size_t pivot = 0; pivot < SC_WORK_KINDS; pivot++) {
        for (size_t row = 0; row < SC_WORK_KINDS; row++) {
            double factor = row == pivot ? 0 : equations[row][pivot] / equations[pivot][pivot];
            for (size_t column = 0; column <= SC_WORK_KINDS; column++)
                equations[row][column] -= factor * equations[pivot][column];
        }
    }
    for (size_t row = 0; row < SC_WORK_KINDS; row++)
        out_slopes[row] = (float)(equations[row][SC_WORK_KINDS] / equations[row][row]);
}

static void fit_mix(const struct sc_cost_pace *paces, struct sc_cost_mix *mix)
{
    double equations[SC_WORK_KINDS][SC_WORK_KINDS + 1] = {{0}};

    find_means(paces, mix);
    for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
        equations[kind][kind] = RIDGE;
    for (const struct sc_cost_pace *pace = paces; pace < paces + SC_COST_AGENTS; pace++) {
        if (pace->weight == 0)
            continue;
        double gaps[SC_WORK_KINDS + 1], belief = belief_in(pace);
        for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
            gaps[kind] = pace->log_speeds[kind] - mix->mean_log_speeds[kind];
        gaps[SC_WORK_KINDS] = pace->log_speed - pace->log_index - mix->mean_lead;
        for (size_t row = 0; row < SC_WORK_KINDS; row++)
            for (size_t column = 0; column <= SC_WORK_KINDS; column++)
                equations[row][column] += belief * gaps[row] * gaps[column];
    }
    solve(equations, mix->slopes);
}

void sc_cost_learn_run(struct sc_cost_model *model, const struct sc_cost_task *task,
                       const struct sc_cost_agent *agent, float run_s)
{
    struct sc_estimate expected = sc_cost_learn(model, task, run_s * sc_cost_speed(model, agent));
    struct sc_cost_pace *pace = &model->paces[agent->id % SC_COST_AGENTS];

    if (expected.cost_s == 0)
        return;
    if (pace->agent != agent->id)
        *pace = (struct sc_cost_pace){agent->id};
    pace->log_index = logf(agent->index);
    for (size_t kind = 0; kind < SC_WORK_KINDS; kind++)
        pace->log_speeds[kind] = log_speed_at(agent, kind);

    float vagueness = logf(expected.high_s / expected.low_s) / SHARP_RANGE;
    float weight = 1 / (1 + vagueness * vagueness);
    float log_speed = pace->log_index + bounded(logf(expected.cost_s / run_s) - pace->log_index);
    pace->weight = fminf(pace->weight + weight, MAX_WEIGHT);
    pace->log_speed += (log_speed - pace->log_speed) * weight / pace->weight;
    fit_mix(model->paces, &model->mix);
}
