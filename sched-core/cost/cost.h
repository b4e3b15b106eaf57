/* What a task will cost, learned online from finished tasks of the same program. docs/estimates.md explains
 * the methods.
 *
 * A model holds no pointers, so its bytes can be stored. Predicting and learning each take one pass over its
 * samples. When it is full, a new sample replaces the oldest of many equal tasks, or else the oldest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SC_COST_VALUES 16
#define SC_COST_SAMPLES 4096
#define SC_COST_AGENTS 256
/* Integer, floating point and memory. */
#define SC_WORK_KINDS 3
/* Two ways for each value to differ, and a sample's age. */
#define SC_COST_TERMS (2 * SC_COST_VALUES + 1)

/* Costs are held to this span; 0 seconds count as the least. */
#define SC_COST_MIN_S 1e-6F
#define SC_COST_MAX_S 1e12F

enum sc_cost_method {
    SC_COST_LAW,  /* similar tasks, carried to this one along a local power law */
    SC_COST_KNN,  /* Liang et al., 2005 */
    SC_COST_MEAN, /* the geometric mean, whatever the values */
    SC_COST_METHODS,
};

enum sc_value_kind {
    SC_VALUE_MISSING,
    SC_VALUE_CATEGORY,
    SC_VALUE_ZERO,
    SC_VALUE_POSITIVE,
    SC_VALUE_NEGATIVE,
};

/* A task's values. Cleared, all are missing. */
struct sc_cost_task {
    uint8_t kinds[SC_COST_VALUES];
    union {
        float log_size;
        uint32_t hash;
    } values[SC_COST_VALUES];
};

/* The real cost lies between low_s and high_s four times in five. All are 0 if nothing is known. */
struct sc_estimate {
    float cost_s, low_s, high_s;
};

struct sc_cost_sample {
    struct sc_cost_task task;
    float log_cost;
    float error; /* of the prediction made for it, as |log(predicted / real)| */
    uint32_t serial;
};

/* What an agent's benchmark says. The index is positive; a speed that is not counts as the index. */
struct sc_cost_agent {
    uint32_t id;
    float index, speeds[SC_WORK_KINDS];
};

/* How one agent's tasks have compared with their predictions. */
struct sc_cost_pace {
    uint32_t agent;
    float log_speed, weight;                    /* by its tasks */
    float log_index, log_speeds[SC_WORK_KINDS]; /* by its benchmark */
};

/* How an agent's lead, log(speed / index), follows its speed at each kind of work. */
struct sc_cost_mix {
    float slopes[SC_WORK_KINDS];
    float mean_lead, mean_log_speeds[SC_WORK_KINDS]; /* of the paces */
};

struct sc_cost_model {
    uint32_t format, method;
    uint32_t n_learned, n_samples, n_values;
    float log_weights[SC_COST_TERMS], gradient_squares[SC_COST_TERMS];
    float trust;     /* in a law that fits badly, from 0 to 1 */
    float pull;      /* of the nearest task on a prediction, from 0 to 1 */
    float log_width; /* of ranges, over what the neighbours suggest */
    struct sc_cost_mix mix;
    struct sc_cost_pace paces[SC_COST_AGENTS];
    struct sc_cost_sample samples[SC_COST_SAMPLES];
};

/* `place` is below SC_COST_VALUES. A number that is not finite is missing. */
void sc_cost_task_set_number(struct sc_cost_task *task, size_t place, double number);
void sc_cost_task_set_category(struct sc_cost_task *task, size_t place, const void *name, size_t size);

void sc_cost_init(struct sc_cost_model *model, enum sc_cost_method method);
struct sc_estimate sc_cost_predict(const struct sc_cost_model *model, const struct sc_cost_task *task);

/* Returns what was predicted for the task just before. */
struct sc_estimate sc_cost_learn(struct sc_cost_model *model, const struct sc_cost_task *task, float cost_s);

/* Learns from a task that took run_s on that agent, and corrects every agent's speed. Agents whose ids differ
 * by a multiple of SC_COST_AGENTS share a place, which the latest takes. */
void sc_cost_learn_run(struct sc_cost_model *model, const struct sc_cost_task *task,
                       const struct sc_cost_agent *agent, float run_s);

/* The agent's index, corrected for this program, even if it has never run it. Takes constant time. */
float sc_cost_speed(const struct sc_cost_model *model, const struct sc_cost_agent *agent);

/* How many of the model's first bytes are in use, and so worth storing. */
size_t sc_cost_bytes(const struct sc_cost_model *model);

/* False, with the model untouched, unless those are the bytes of a model in today's format. */
bool sc_cost_restore(struct sc_cost_model *model, const void *stored, size_t size);
