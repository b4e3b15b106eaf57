#include "sched-core/forecast/outlook.h"

#include <math.h>

/* No machine is taken to be busy for ever. */
#define LEAST_FREE 0.01F
/* Below this, the chance of having stayed up is too coarse to show how it falls. */
#define LEAST_UP 0.1F
#define LEAST_SURVIVAL 0.001F

/* The chance that a machine which is on at the end of one step stays on through the next. */
static float survival_of(struct sc_step before, struct sc_step step)
{
    float by_off = before.p_off < 1 - LEAST_UP ? (1 - step.p_off) / (1 - before.p_off) : 1;
    float survival = before.p_up > LEAST_UP ? step.p_up / before.p_up : by_off;

    return survival < LEAST_SURVIVAL ? LEAST_SURVIVAL : survival > 1 ? 1 : survival;
}

void sc_curve_init(struct sc_curve *curve, struct sc_outlook outlook)
{
    const struct sc_step idle = {.p_up = 1}, *steps = outlook.n_steps ? outlook.steps : &idle;
    struct sc_step before = {.p_up = 1};

    curve->start_s = outlook.start_s;
    curve->n_steps = outlook.n_steps < 1               ? 1
                     : outlook.n_steps < SC_WEEK_SLOTS ? outlook.n_steps
                                                       : SC_WEEK_SLOTS;
    curve->sums[SC_SUM_FREE][0] = curve->sums[SC_SUM_SUPPLY][0] = curve->sums[SC_SUM_HAZARD][0] = 0;
    for (int32_t i = 0; i < curve->n_steps; before = steps[i++]) {
        float free_s = SC_SLOT_S * (steps[i].load < 1 - LEAST_FREE ? 1 - steps[i].load : LEAST_FREE);
        curve->sums[SC_SUM_FREE][i + 1] = curve->sums[SC_SUM_FREE][i] + free_s;
        curve->sums[SC_SUM_SUPPLY][i + 1] = curve->sums[SC_SUM_SUPPLY][i] + free_s * (1 - steps[i].p_off);
        curve->sums[SC_SUM_HAZARD][i + 1] =
            curve->sums[SC_SUM_HAZARD][i] - logf(survival_of(before, steps[i]));
        curve->p_off[i] = sc_value_of(steps[i].p_off);
    }
}

static int32_t step_at(const struct sc_curve *curve, float time_s)
{
    return time_s <= 0                                    ? 0
           : time_s < (float)(curve->n_steps * SC_SLOT_S) ? (int32_t)time_s / SC_SLOT_S
                                                          : curve->n_steps;
}

float sc_curve_reach(const struct sc_curve *curve, enum sc_sum sum, float from_s, float amount)
{
    const float *sums = curve->sums[sum];
    float goal = sc_curve_at(curve, sum, from_s) + amount, total = sums[curve->n_steps];
    int32_t first = step_at(curve, from_s), low = first, high = low + 1;

    if (first == curve->n_steps || goal > total) {
        float end_s = (float)(curve->n_steps * SC_SLOT_S);
        return total > 0 ? (first < curve->n_steps ? goal * end_s / total : from_s + amount * end_s / total)
                         : INFINITY;
    }
    for (int32_t stride = 2; sums[high] < goal; stride *= 2) {
        low = high;
        high = high + stride < curve->n_steps ? high + stride : curve->n_steps;
    }
    while (high - low > 1)
        *(sums[(low + high) / 2] < goal ? &low : &high) = (low + high) / 2;

    /* Within the first step, a short span would drown in the rounding of the sums. */
    float s_per_unit = SC_SLOT_S / fmaxf(sums[high] - sums[low], 1e-9F);
    return low == first ? from_s + amount * s_per_unit
                        : (float)(low * SC_SLOT_S) + (goal - sums[low]) * s_per_unit;
}

float sc_curve_load(const struct sc_curve *curve, float time_s)
{
    const float *sums = curve->sums[SC_SUM_FREE];
    int32_t step = step_at(curve, time_s);

    return 1 - (step < curve->n_steps ? sums[step + 1] - sums[step] : sums[step] / (float)step) / SC_SLOT_S;
}

float sc_curve_next_on(const struct sc_curve *curve, float from_s)
{
    int32_t first = step_at(curve, from_s), step = first;

    while (step < curve->n_steps && curve->p_off[step] > SC_FULL / 2)
        step++;
    return step == first ? from_s : (float)(step * SC_SLOT_S);
}

struct sc_run sc_curve_run(const struct sc_curve *curve, float from_s, float free_s)
{
    float end_s = sc_curve_reach(curve, SC_SUM_FREE, from_s, free_s);
    float hazard = sc_curve_at(curve, SC_SUM_HAZARD, end_s) - sc_curve_at(curve, SC_SUM_HAZARD, from_s);

    return (struct sc_run){fmaxf(end_s - from_s, free_s), 1 - expf(-hazard)};
}
