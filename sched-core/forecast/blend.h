/* The default method: a blend of chains, similar days and recent levels. For each span of the future and each
 * measure, a ridge regression moves the blend's weights from their defaults as its own forecasts come due. */
#pragma once

#include "sched-core/forecast/analog.h"
#include "sched-core/forecast/chain.h"

/* The experts: the chains, the analogs, and then these. */
enum {
    SC_EXPERT_WEEKLY = SC_N_CHAINS + SC_N_ANALOGS,
    SC_EXPERT_LAST_SLOT,
    SC_EXPERT_LAST_HOUR,
    SC_EXPERT_LAST_HOURS,
    SC_EXPERT_LAST_DAY,
    SC_N_EXPERTS,
};

/* Spans end 1, 4 and 12 hours ahead. */
#define SC_N_SPANS 3
extern const int32_t sc_span_ends[SC_N_SPANS];

#define SC_BLEND_PENDING 4

struct sc_regression {
    float gram[SC_N_EXPERTS][SC_N_EXPERTS], moments[SC_N_EXPERTS];
    float squares, count;
};

/* A forecast that has not come due: each expert's mean over each span, or for SC_UP its value at the end. */
struct sc_pending {
    int64_t slot; /* its first; 0 if there is none */
    float said[SC_N_SPANS][SC_N_MEASURES][SC_N_EXPERTS];
    float blended[SC_N_SPANS][SC_N_MEASURES];
};

/* Squared errors summed over 1, 4 and 12 hours ahead, and over `count` forecasts. */
struct sc_errors {
    float free, up, count;
};

/* Zero it to start. */
struct sc_blend {
    struct sc_chains chains;
    struct sc_regression regressions[SC_N_SPANS][SC_N_MEASURES];
    struct sc_pending pending[SC_BLEND_PENDING];
    struct sc_errors own, unchanged; /* of recent weeks: the blend's, and those of expecting no change */
    struct sc_analogs analogs;       /* working space */
};

/* Learns from the history's last slot. */
void sc_blend_learn(struct sc_blend *blend, const struct sc_history *history);
void sc_blend_forecast(struct sc_blend *blend, const struct sc_history *history, int32_t n_steps,
                       struct sc_step *out);
