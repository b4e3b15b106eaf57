/* Forecasts from the history itself: what followed this time of day on earlier days. */
#pragma once

#include "sched-core/forecast/outlook.h"

#define SC_ANALOG_SLOTS (12 * SC_HOUR_SLOTS)

enum {
    SC_ANALOG_SIMILAR, /* days count by how like today's their last 24 hours were, and by their age */
    SC_ANALOG_WEEKDAY, /* likewise, but mostly this weekday's */
    SC_N_ANALOGS,
};

/* Weighted sums for each slot to come, and the weight in them. */
struct sc_analogs {
    struct sc_shares sums[SC_N_ANALOGS][SC_ANALOG_SLOTS];
    float weights[SC_N_ANALOGS][SC_ANALOG_SLOTS];
};

void sc_analogs_gather(const struct sc_history *history, struct sc_analogs *out);

/* The forecast for one slot, which leans on `broader` where few days were alike. */
struct sc_shares sc_analogs_at(const struct sc_analogs *analogs, int kind, int32_t step,
                               struct sc_shares broader);

/* The mean of this weekday and time over all weeks, or `otherwise`. SC_UP is left as it is there. */
struct sc_shares sc_weekly_mean(const struct sc_history *history, int32_t step, struct sc_shares otherwise);
