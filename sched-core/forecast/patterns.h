/* Smirnov's method: days are cut at the quietest time, clustered into a few patterns, and spelled as a chain
 * of symbols, whose order-m Markov table continues it. The paper leaves its settings open; these are Ward's
 * clustering into 3 patterns, order 3, and the last 56 days. */
#pragma once

#include "sched-core/forecast/outlook.h"

#define SC_N_PATTERNS 3
#define SC_MARKOV_ORDER 3
#define SC_MARKOV_CONTEXTS (SC_N_PATTERNS * SC_N_PATTERNS * SC_N_PATTERNS)
#define SC_PATTERN_DAYS 56

/* A day that is too little known to have a pattern. */
#define SC_NO_SYMBOL (-1)

struct sc_markov {
    uint16_t counts[SC_MARKOV_CONTEXTS][SC_N_PATTERNS];
};

struct sc_pattern {
    int32_t n_days;           /* 0 if there is no such pattern */
    float load[SC_DAY_SLOTS]; /* the mean while on, from the day's boundary */
    float off[SC_DAY_SLOTS];  /* the share of its days with an outage in that slot */
};

/* Zero it to start. */
struct sc_patterns {
    int32_t boundary; /* the slot of the day at which days are cut */
    struct sc_pattern patterns[SC_N_PATTERNS];
    struct sc_markov markov;

    int8_t expected;   /* today's symbol, as forecast at its start */
    float usual_error; /* of such forecasts */
    int32_t n_days_trained_ago, n_trainings;
    float distances[SC_PATTERN_DAYS][SC_PATTERN_DAYS]; /* working space */
};

/* That `next` follows `context`, oldest first. After a context never seen, all `n_symbols` are as likely. */
float sc_markov_chance(const struct sc_markov *markov, const int8_t context[SC_MARKOV_ORDER], int32_t next,
                       int32_t n_symbols);

/* Takes note of the history's last slot, and trains again if the error has grown or a week has passed. */
void sc_patterns_learn(struct sc_patterns *patterns, const struct sc_history *history);

/* False if no whole day is known yet. */
bool sc_patterns_forecast(const struct sc_patterns *patterns, const struct sc_history *history,
                          int32_t n_steps, struct sc_step *out);
