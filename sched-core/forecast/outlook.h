/* A forecast, and what follows from it for a task. */
#pragma once

#include "sched-core/forecast/history.h"

/* One slot to come. */
struct sc_step {
    float load; /* expected, if the machine is on */
    float p_off;
    float p_up; /* of having stayed on from now to this slot's end */
};

/* The same in the form that adds up, which is how methods work and are scored. */
enum {
    SC_FREE,
    SC_DOWN,
    SC_UP,
    SC_N_MEASURES
};
struct sc_shares {
    float of[SC_N_MEASURES];
};

static inline float sc_step_free(struct sc_step step)
{
    return (1 - step.p_off) * (1 - step.load);
}

struct sc_run {
    float duration_s;
    float p_failure; /* that the machine goes off first */
};

struct sc_outlook {
    double start_s; /* of its first step */
    int32_t n_steps;
    const struct sc_step *steps;
};

/* An outlook summed over time, so that any span of it is looked up at once. Times count from start_s. Its
 * first step also stands for the time before it, and its mean for the time after its last. */
struct sc_curve {
    double start_s;
    int32_t n_steps;
    float sums[3][SC_WEEK_SLOTS + 1];
    uint8_t p_off[SC_WEEK_SLOTS]; /* as sc_value_of() */
};

enum sc_sum {
    SC_SUM_FREE,   /* seconds that a guest gets while the machine stays on: ∫(1 − load) */
    SC_SUM_SUPPLY, /* the same, outages taken off */
    SC_SUM_HAZARD, /* of going off: it stays up through a span with chance exp(−that span's hazard) */
};

/* Takes up to a week of steps. With none, the machine is free and on for good. */
void sc_curve_init(struct sc_curve *curve, struct sc_outlook outlook);

static inline float sc_curve_at(const struct sc_curve *curve, enum sc_sum sum, float time_s)
{
    const float *sums = curve->sums[sum];
    float steps = time_s * (1.0F / SC_SLOT_S);

    if (steps >= (float)curve->n_steps)
        return sums[curve->n_steps] * steps / (float)curve->n_steps;

    int32_t step = steps > 0 ? (int32_t)steps : 0;
    return sums[step] + (sums[step + 1] - sums[step]) * (steps - (float)step);
}

/* The first time from `from_s` on at which the sum has grown by `amount`. */
float sc_curve_reach(const struct sc_curve *curve, enum sc_sum sum, float from_s, float amount);
float sc_curve_load(const struct sc_curve *curve, float time_s);

/* The first time from `from_s` on at which the machine is more likely on than off. */
float sc_curve_next_on(const struct sc_curve *curve, float from_s);

/* A task ends where index × ∫(1 − load) reaches its cost: `free_s` is its cost over the index. */
struct sc_run sc_curve_run(const struct sc_curve *curve, float from_s, float free_s);
