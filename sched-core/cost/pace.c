/* Each agent's speed for one program. A benchmark is not the program, so an agent whose tasks keep ending
 * sooner than predicted is faster than its index says. Only differences between agents count: what all of
 * them share belongs to the cost. */
#include <math.h>

#include "sched-core/cost/cost.h"

/* A task whose range spans this much, in logarithms, is half a witness; a vaguer one is less. */
#define SHARP_RANGE 0.5F
/* The index counts for this many witnesses, and the mean follows about this many. */
#define INDEX_WEIGHT 1.0F
#define MAX_WEIGHT 32.0F
/* No agent is taken to be more than about four times off its index. */
#define MAX_LOG_RATIO 1.4F

float sc_cost_speed(const struct sc_cost_model *model, uint32_t agent, float index)
{
    const struct sc_cost_pace *own = NULL;
    float sum = 0, weight = 0;

    for (const struct sc_cost_pace *pace = model->paces; pace < model->paces + SC_COST_AGENTS; pace++) {
        sum += pace->weight * pace->log_ratio;
        weight += pace->weight;
        if (pace->agent == agent && pace->weight > 0)
            own = pace;
    }
    if (!own)
        return index;
    return index * expf((own->log_ratio - sum / weight) * own->weight / (own->weight + INDEX_WEIGHT));
}

static struct sc_cost_pace *pace_of(struct sc_cost_model *model, uint32_t agent)
{
    struct sc_cost_pace *oldest = model->paces;

    for (struct sc_cost_pace *pace = model->paces; pace < model->paces + SC_COST_AGENTS; pace++) {
        if (pace->agent == agent && pace->weight > 0)
            return pace;
        if (pace->serial < oldest->serial)
            oldest = pace;
    }
    *oldest = (struct sc_cost_pace){agent};
    return oldest;
}

void sc_cost_learn_run(struct sc_cost_model *model, const struct sc_cost_task *task, uint32_t agent,
                       float index, float run_s)
{
    struct sc_estimate expected = sc_cost_learn(model, task, run_s * sc_cost_speed(model, agent, index));

    if (expected.cost_s == 0)
        return;

    struct sc_cost_pace *pace = pace_of(model, agent);
    float vagueness = logf(expected.high_s / expected.low_s) / SHARP_RANGE;
    float weight = 1 / (1 + vagueness * vagueness);
    float log_ratio = fminf(fmaxf(logf(expected.cost_s / (run_s * index)), -MAX_LOG_RATIO), MAX_LOG_RATIO);
    pace->serial = model->n_learned;
    pace->weight = fminf(pace->weight + weight, MAX_WEIGHT);
    pace->log_ratio += (log_ratio - pace->log_ratio) * weight / pace->weight;
}
