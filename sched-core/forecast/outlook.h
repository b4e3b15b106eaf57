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

/* A task started now ends where index × ∫(1 − load) reaches its cost. False if that is past the outlook. */
bool sc_outlook_run(const struct sc_step *steps, int32_t n_steps, float index, float cost_s,
                    struct sc_run *out_run);
