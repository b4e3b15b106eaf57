/* Smirnov's filter for a load sampled each second: a mean over three minutes, then exponential smoothing. */
#pragma once

#include "sched-core/forecast/history.h"

#define SC_FILTER_WINDOW_S 180

/* Zero it to start. */
struct sc_filter {
    uint8_t window[SC_FILTER_WINDOW_S];
    int32_t next, count, sum;
    float smoothed;
};

/* Takes a second's load, and returns the filtered one. */
float sc_filter_step(struct sc_filter *filter, float load);
