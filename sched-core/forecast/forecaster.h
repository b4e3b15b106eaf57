/* A machine's slots go in, one after another, and an outlook comes out. The state has a fixed size. */
#pragma once

#include "sched-core/forecast/blend.h"
#include "sched-core/forecast/patterns.h"

enum sc_method {
    SC_METHOD_BLEND,
    SC_METHOD_PATTERNS,
    SC_METHOD_LAST,   /* things stay as they are */
    SC_METHOD_WEEKLY, /* the mean of this weekday and time */
    SC_N_METHODS,
};

extern const char sc_method_names[SC_N_METHODS][9];

struct sc_forecaster {
    enum sc_method method;
    struct sc_history history;
    union {
        struct sc_blend blend;
        struct sc_patterns patterns;
    };
};

_Static_assert(sizeof(struct sc_forecaster) <= 131072, "the forecaster's state fits 128 KiB");

void sc_forecaster_init(struct sc_forecaster *forecaster, enum sc_method method);

/* Slots that were skipped are unknown. One that is not later than the last, as when the clocks go back, is
 * ignored. */
void sc_forecaster_observe(struct sc_forecaster *forecaster, int64_t slot, uint8_t value);

/* For the `n_steps` slots from history.end on. */
void sc_forecaster_outlook(struct sc_forecaster *forecaster, int32_t n_steps, struct sc_step *out);
