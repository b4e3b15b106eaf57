#include "sched-core/cost/cost.h"

#include <math.h>
#include <string.h>

#include "sched-core/cost/neighbours.h"

/* Raise it when the model's layout or meaning changes. */
#define FORMAT 2

#define MISS_RATE 0.2F
/* Taken for the first task's error, since nothing was predicted for it. */
#define FIRST_ERROR 0.7F
#define LEAST_WIDTH 0.002F
#define LOG_WIDTH_LIMIT 3.0F
#define TRUST_RATE 0.02F
#define PULL_RATE 0.01F
/* With this many equal tasks kept, the oldest of them is the least loss. */
#define MANY_EQUALS 12

/* A prediction, in logarithms. */
struct guess {
    float middle, below, above;
    float by_trust, by_pull; /* the derivatives of `middle` */
    struct sc_neighbours neighbours;
};

static float clamp(float value, float low, float high)
{
    return fminf(fmaxf(value, low), high);
}

void sc_cost_task_set_number(struct sc_cost_task *task, size_t place, double number)
{
    task->values[place].hash = 0;
    if (!isfinite(number)) {
        task->kinds[place] = SC_VALUE_MISSING;
    } else if (number == 0) {
        task->kinds[place] = SC_VALUE_ZERO;
    } else {
        task->kinds[place] = number > 0 ? SC_VALUE_POSITIVE : SC_VALUE_NEGATIVE;
        task->values[place].log_size = (float)log(fabs(number));
    }
}

/* FNV-1a. */
void sc_cost_task_set_category(struct sc_cost_task *task, size_t place, const void *name, size_t size)
{
    uint32_t hash = 2166136261U;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)name)[i]) * 16777619U;
    task->kinds[place] = SC_VALUE_CATEGORY;
    task->values[place].hash = hash;
}

void sc_cost_init(struct sc_cost_model *model, enum sc_cost_method method)
{
    memset(model, 0, offsetof(struct sc_cost_model, samples));
    model->format = FORMAT;
    model->method = method;
    model->trust = 0.5F;
}

/* ---- Predicting */

static void sort_by_vote(struct sc_neighbours *neighbours)
{
    for (uint32_t i = 1; i < neighbours->count; i++) {
        struct sc_neighbour moving = neighbours->of[i];
        uint32_t place = i;
        for (; place > 0 && neighbours->of[place - 1].vote > moving.vote; place--)
            neighbours->of[place] = neighbours->of[place - 1];
        neighbours->of[place] = moving;
    }
}

/* The mean of the sorted votes between two quantiles. */
static float mean_vote(const struct sc_neighbours *neighbours, float from, float to)
{
    float passed = 0, sum = 0;

    for (const struct sc_neighbour *each = neighbours->of; each < neighbours->of + neighbours->count;
         each++) {
        sum += each->vote * (clamp(passed + each->share, from, to) - clamp(passed, from, to));
        passed += each->share;
    }
    return sum / (to - from);
}

/* A mean of square roots, which one wild miss does not swamp. */
static float past_error(const struct sc_neighbours *neighbours)
{
    float root = 0;

    for (uint32_t i = 0; i < neighbours->count; i++)
        root += neighbours->of[i].share * sqrtf(neighbours->of[i].sample->error);
    return root * root;
}

static void guess_by_law(const struct sc_cost_model *model, const struct sc_cost_task *task,
                         struct guess *out)
{
    struct sc_neighbours *neighbours = &out->neighbours;

    sc_neighbours_find(model, task, neighbours);
    struct sc_law law = sc_law_fit(task, model->n_values, neighbours);
    float sure = law.fit * law.fit, followed = sure + (1 - sure) * model->trust;
    for (struct sc_neighbour *each = neighbours->of; each < neighbours->of + neighbours->count; each++) {
        each->vote += followed * each->shift;
        out->by_trust += each->share * (1 - sure) * each->shift;
    }
    float nearest_vote = neighbours->of[0].vote;
    sort_by_vote(neighbours);
    out->middle = mean_vote(neighbours, 0.35F, 0.65F);

    float unseen = 0.7F * past_error(neighbours) + 0.3F * law.doubt;
    out->below = unseen + 0.6F * (out->middle - mean_vote(neighbours, 0.05F, 0.15F));
    out->above = unseen + 0.6F * (mean_vote(neighbours, 0.85F, 0.95F) - out->middle);

    /* Where run times drift, the latest equal task knows more than its share of a median can say. */
    out->by_pull = nearest_vote - out->middle;
    out->middle += model->pull * out->by_pull;
}

static void guess_by_knn(const struct sc_cost_model *model, const struct sc_cost_task *task,
                         struct guess *out)
{
    sc_neighbours_find_knn(model, task, &out->neighbours);
    out->middle = mean_vote(&out->neighbours, 0, 1);
    out->below = out->above = 2 * past_error(&out->neighbours);
}

static void guess_by_mean(const struct sc_cost_model *model, struct guess *out)
{
    for (uint32_t i = 0; i < model->n_samples; i++) {
        out->middle += model->samples[i].log_cost / (float)model->n_samples;
        out->below += 1.6F * model->samples[i].error / (float)model->n_samples;
    }
    out->above = out->below;
}

static float seconds_of(float log_cost)
{
    return clamp(expf(log_cost), SC_COST_MIN_S, SC_COST_MAX_S);
}

static struct sc_estimate predict(const struct sc_cost_model *model, const struct sc_cost_task *task,
                                  struct guess *out)
{
    *out = (struct guess){0};
    if (model->n_samples == 0)
        return (struct sc_estimate){0};
    if (model->method == SC_COST_LAW)
        guess_by_law(model, task, out);
    else if (model->method == SC_COST_KNN)
        guess_by_knn(model, task, out);
    else
        guess_by_mean(model, out);

    float width = expf(model->log_width);
    return (struct sc_estimate){seconds_of(out->middle),
                                seconds_of(out->middle - width * fmaxf(out->below, LEAST_WIDTH)),
                                seconds_of(out->middle + width * fmaxf(out->above, LEAST_WIDTH))};
}

struct sc_estimate sc_cost_predict(const struct sc_cost_model *model, const struct sc_cost_task *task)
{
    struct guess guess;
    return predict(model, task, &guess);
}

/* ---- Learning */

static struct sc_cost_sample *make_room(struct sc_cost_model *model, const struct sc_cost_task *task)
{
    uint32_t oldest = 0, oldest_equal = 0, n_equals = 0;
    struct sc_cost_sample *samples = model->samples;

    if (model->n_samples < SC_COST_SAMPLES)
        return &samples[model->n_samples++];
    for (uint32_t i = 0; i < SC_COST_SAMPLES; i++) {
        size_t place = 0;
        while (place < model->n_values && !sc_values_differ(task, &samples[i].task, place))
            place++;
        if (samples[i].serial < samples[oldest].serial)
            oldest = i;
        if (place == model->n_values && (n_equals++ == 0 || samples[i].serial < samples[oldest_equal].serial))
            oldest_equal = i;
    }
    return &samples[n_equals >= MANY_EQUALS ? oldest_equal : oldest];
}

/* Adaptive conformal inference: the width settles where one real cost in five falls outside. */
static void learn_width(struct sc_cost_model *model, bool missed)
{
    float rate = 0.05F + 0.5F / sqrtf((float)model->n_learned);

    model->log_width =
        clamp(model->log_width + rate * ((float)missed - MISS_RATE), -LOG_WIDTH_LIMIT, LOG_WIDTH_LIMIT);
}

/* One step down the gradient of |error|, for a setting from 0 to 1. */
static void learn_share(float *share, float rate, float derivative, float error)
{
    *share = clamp(*share - rate * clamp(error > 0 ? derivative : -derivative, -1, 1), 0, 1);
}

struct sc_estimate sc_cost_learn(struct sc_cost_model *model, const struct sc_cost_task *task, float cost_s)
{
    struct guess guess;
    struct sc_estimate estimate = predict(model, task, &guess);
    float held_s = clamp(cost_s, SC_COST_MIN_S, SC_COST_MAX_S), log_cost = logf(held_s);
    float error = model->n_samples ? logf(estimate.cost_s) - log_cost : FIRST_ERROR;

    if (model->n_samples)
        learn_width(model, held_s < estimate.low_s || held_s > estimate.high_s);
    if (model->n_samples && model->method == SC_COST_LAW) {
        sc_neighbours_learn(model, task, &guess.neighbours, log_cost);
        learn_share(&model->trust, TRUST_RATE, guess.by_trust, error);
        learn_share(&model->pull, PULL_RATE, guess.by_pull, error);
    }
    for (uint32_t place = model->n_values; place < SC_COST_VALUES; place++)
        if (task->kinds[place] != SC_VALUE_MISSING)
            model->n_values = place + 1;
    *make_room(model, task) = (struct sc_cost_sample){*task, log_cost, fabsf(error), model->n_learned};
    model->n_learned++;
    return estimate;
}

/* ---- Storing */

size_t sc_cost_bytes(const struct sc_cost_model *model)
{
    return offsetof(struct sc_cost_model, samples) + model->n_samples * sizeof(struct sc_cost_sample);
}

static uint32_t stored_field(const void *stored, size_t offset)
{
    uint32_t value;
    memcpy(&value, (const uint8_t *)stored + offset, sizeof value);
    return value;
}

bool sc_cost_restore(struct sc_cost_model *model, const void *stored, size_t size)
{
    size_t head = offsetof(struct sc_cost_model, samples);

    if (size < head || size > sizeof *model || (size - head) % sizeof(struct sc_cost_sample) ||
        stored_field(stored, offsetof(struct sc_cost_model, format)) != FORMAT ||
        stored_field(stored, offsetof(struct sc_cost_model, n_values)) > SC_COST_VALUES ||
        stored_field(stored, offsetof(struct sc_cost_model, n_samples)) !=
            (size - head) / sizeof(struct sc_cost_sample))
        return false;
    memcpy(model, stored, size);
    return true;
}
