#include "sched-core/cost/neighbours.h"

#include <math.h>

#define AGE_TERM (SC_COST_TERMS - 1)
#define KNN_K 5

/* Before anything is learned: a category sets tasks far apart, a seed hardly, and age a little. */
#define CATEGORY_DISTANCE 5.0F
#define NUMBER_DISTANCE 0.3F
#define AGE_DISTANCE 0.3F
/* Numbers with no ratio, such as 0 and 5, count as this far apart in logarithms. */
#define NO_RATIO_GAP 2.0F
/* A slope needs a wider view than a level, so the law feels only this much of ratios and of age. */
#define LAW_REACH 0.25F

/* AdaGrad, with a long memory rather than an endless one, so that it can follow a change. */
#define LEARNING_RATE 0.3F
#define GRADIENT_MEMORY 0.999F
#define GRADIENT_FLOOR 0.01F
#define LOG_WEIGHT_LIMIT 5.0F

static void offer(struct sc_neighbours *neighbours, uint32_t most, const struct sc_cost_sample *sample,
                  float distance)
{
    uint32_t place = neighbours->count;

    for (; place > 0; place--) {
        const struct sc_neighbour *before = &neighbours->of[place - 1];
        if (before->distance < distance ||
            (before->distance == distance && before->sample->serial > sample->serial))
            break;
        if (place < most)
            neighbours->of[place] = *before;
    }
    if (place < most)
        neighbours->of[place] = (struct sc_neighbour){sample, distance, .vote = sample->log_cost};
    neighbours->count += neighbours->count < most;
}

static void normalise_shares(struct sc_neighbours *neighbours)
{
    float sum = 0;

    for (uint32_t i = 0; i < neighbours->count; i++)
        sum += neighbours->of[i].share;
    for (uint32_t i = 0; i < neighbours->count; i++)
        neighbours->of[i].share /= sum;
}

/* ---- The learned distance: a weighted sum of terms */

static float mismatch_term(const struct sc_cost_task *a, const struct sc_cost_task *b, size_t place)
{
    if (!sc_values_differ(a, b, place))
        return 0;
    return sc_values_have_ratio(a, b, place) ? NUMBER_DISTANCE : CATEGORY_DISTANCE;
}

static float gap_term(const struct sc_cost_task *a, const struct sc_cost_task *b, size_t place)
{
    if (sc_values_have_ratio(a, b, place))
        return sqrtf(fabsf(a->values[place].log_size - b->values[place].log_size));
    return sc_value_has_size(a, place) || sc_value_has_size(b, place) ? NO_RATIO_GAP : 0;
}

static float age_term(const struct sc_cost_model *model, const struct sc_cost_sample *sample)
{
    return AGE_DISTANCE * logf((float)(model->n_learned - sample->serial));
}

static void weigh_for_law(const struct sc_cost_task *task, size_t n_values, const float *weights,
                          struct sc_neighbours *neighbours)
{
    float least = INFINITY;

    for (struct sc_neighbour *each = neighbours->of; each < neighbours->of + neighbours->count; each++) {
        float apart = 0;
        for (size_t place = 0; place < n_values; place++)
            if (!sc_values_have_ratio(task, &each->sample->task, place))
                apart += weights[2 * place] * mismatch_term(task, &each->sample->task, place);
        each->law_weight = apart + LAW_REACH * (each->distance - apart);
        least = fminf(least, each->law_weight);
    }
    for (uint32_t i = 0; i < neighbours->count; i++)
        neighbours->of[i].law_weight = expf(least - neighbours->of[i].law_weight);
}

void sc_neighbours_find(const struct sc_cost_model *model, const struct sc_cost_task *task,
                        struct sc_neighbours *out)
{
    float weights[SC_COST_TERMS], farthest = INFINITY;

    for (size_t term = 0; term < SC_COST_TERMS; term++)
        weights[term] = expf(model->log_weights[term]);
    out->count = 0;
    for (uint32_t i = model->n_samples; i-- > 0;) {
        const struct sc_cost_sample *sample = &model->samples[i];
        float distance = 0;
        for (size_t place = 0; place < model->n_values && distance <= farthest; place++)
            distance += weights[2 * place] * mismatch_term(task, &sample->task, place) +
                        weights[2 * place + 1] * gap_term(task, &sample->task, place);
        if (distance > farthest)
            continue;
        offer(out, SC_NEIGHBOURS, sample, distance + weights[AGE_TERM] * age_term(model, sample));
        if (out->count == SC_NEIGHBOURS)
            farthest = out->of[SC_NEIGHBOURS - 1].distance;
    }
    for (uint32_t i = 0; i < out->count; i++)
        out->of[i].share = expf(out->of[0].distance - out->of[i].distance);
    normalise_shares(out);
    weigh_for_law(task, model->n_values, weights, out);
}

/* The loss is the continuous ranked probability score of the votes, which rewards a true spread as well as a
 * true middle. A neighbour's blame is the loss's derivative by its share. */
void sc_neighbours_learn(struct sc_cost_model *model, const struct sc_cost_task *task,
                         const struct sc_neighbours *neighbours, float log_cost)
{
    const struct sc_neighbour *of = neighbours->of;
    float blames[SC_NEIGHBOURS], mean_blame = 0, slopes[SC_COST_TERMS] = {0};

    for (uint32_t i = 0; i < neighbours->count; i++) {
        blames[i] = fabsf(of[i].vote - log_cost);
        for (uint32_t j = 0; j < neighbours->count; j++)
            blames[i] -= of[j].share * fabsf(of[i].vote - of[j].vote);
        mean_blame += of[i].share * blames[i];
    }
    for (uint32_t i = 0; i < neighbours->count; i++) {
        float by_distance = of[i].share * (mean_blame - blames[i]);
        for (size_t place = 0; place < model->n_values; place++) {
            slopes[2 * place] += by_distance * mismatch_term(task, &of[i].sample->task, place);
            slopes[2 * place + 1] += by_distance * gap_term(task, &of[i].sample->task, place);
        }
        slopes[AGE_TERM] += by_distance * age_term(model, of[i].sample);
    }
    for (size_t term = 0; term < SC_COST_TERMS; term++) {
        float *log_weight = &model->log_weights[term], *squares = &model->gradient_squares[term];
        float gradient = slopes[term] * expf(*log_weight);
        *squares = GRADIENT_MEMORY * *squares + gradient * gradient;
        *log_weight -= LEARNING_RATE * gradient / (sqrtf(*squares) + GRADIENT_FLOOR);
        *log_weight = fminf(fmaxf(*log_weight, -LOG_WEIGHT_LIMIT), LOG_WEIGHT_LIMIT);
    }
}

/* ---- Liang's k-NN. The paper leaves k, the distance and the weights open. */

static float variance_of(const struct sc_cost_model *model, size_t place)
{
    float count = 0, mean = 0, squares = 0;

    for (const struct sc_cost_sample *each = model->samples; each < model->samples + model->n_samples;
         each++) {
        if (!sc_value_has_size(&each->task, place))
            continue;
        float step = each->task.values[place].log_size - mean;
        mean += step / ++count;
        squares += step * (each->task.values[place].log_size - mean);
    }
    return squares > 0 ? squares / count : 1;
}

/* Euclidean over standardised logarithms, with 1 for any other difference; the latest wins a tie. */
void sc_neighbours_find_knn(const struct sc_cost_model *model, const struct sc_cost_task *task,
                            struct sc_neighbours *out)
{
    float variances[SC_COST_VALUES];

    for (size_t place = 0; place < model->n_values; place++)
        variances[place] = variance_of(model, place);
    out->count = 0;
    for (const struct sc_cost_sample *each = model->samples; each < model->samples + model->n_samples;
         each++) {
        float square = 0;
        for (size_t place = 0; place < model->n_values; place++) {
            if (sc_values_have_ratio(task, &each->task, place)) {
                float gap = task->values[place].log_size - each->task.values[place].log_size;
                square += gap * gap / variances[place];
            } else {
                square += (float)sc_values_differ(task, &each->task, place);
            }
        }
        offer(out, KNN_K, each, sqrtf(square));
    }
    for (uint32_t i = 0; i < out->count; i++)
        out->of[i].share = 1 / (out->of[i].distance + 0.01F);
    normalise_shares(out);
}
