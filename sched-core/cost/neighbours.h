/* The samples that are most like a task. Private to this folder. */
#pragma once

#include "sched-core/cost/cost.h"

#define SC_NEIGHBOURS 32

struct sc_neighbour {
    const struct sc_cost_sample *sample;
    float distance;
    float share;      /* of the vote; all add up to 1 */
    float law_weight; /* in fitting the law; at most 1 */
    float shift;      /* what the law adds to its log cost, on the way to the task */
    float vote;       /* for the task's log cost */
};

struct sc_neighbours {
    uint32_t count;
    struct sc_neighbour of[SC_NEIGHBOURS];
};

static inline bool sc_value_has_size(const struct sc_cost_task *task, size_t place)
{
    return task->kinds[place] >= SC_VALUE_POSITIVE;
}

/* Whether the two values are numbers of one sign, and so have a ratio. */
static inline bool sc_values_have_ratio(const struct sc_cost_task *a, const struct sc_cost_task *b,
                                        size_t place)
{
    return a->kinds[place] == b->kinds[place] && sc_value_has_size(a, place);
}

static inline bool sc_values_differ(const struct sc_cost_task *a, const struct sc_cost_task *b, size_t place)
{
    return a->kinds[place] != b->kinds[place] || a->values[place].hash != b->values[place].hash;
}

/* ---- neighbours.c */

/* Both set shares and plain votes, and give at least one neighbour if the model has a sample. */
void sc_neighbours_find(const struct sc_cost_model *model, const struct sc_cost_task *task,
                        struct sc_neighbours *out);
void sc_neighbours_find_knn(const struct sc_cost_model *model, const struct sc_cost_task *task,
                            struct sc_neighbours *out);

/* Changes the distance so that votes close to `log_cost` would have had larger shares. */
void sc_neighbours_learn(struct sc_cost_model *model, const struct sc_cost_task *task,
                         const struct sc_neighbours *neighbours, float log_cost);

/* ---- law.c */

struct sc_law {
    float fit;   /* the share of the neighbours' variance that it explains */
    float doubt; /* the standard deviation of its log cost at the task */
};

/* Fits cost = start-up + a product of powers to the neighbours, and sets their shifts. */
struct sc_law sc_law_fit(const struct sc_cost_task *task, size_t n_values, struct sc_neighbours *neighbours);
