/* A machine's past, in slots of ten minutes of its wall clock, numbered from 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SC_SLOT_S 600
#define SC_HOUR_SLOTS 6
#define SC_DAY_SLOTS 144
#define SC_WEEK_SLOTS 1008
#define SC_HISTORY_SLOTS (84 * SC_DAY_SLOTS)

/* A slot's value is its load, from 0 to SC_FULL, or one of the other two. */
enum {
    SC_FULL = 250,
    SC_OFF = 254,
    SC_UNKNOWN = 255
};

/* When it is full, the oldest day goes. Zero it to start. */
struct sc_history {
    int64_t end; /* the slot after the last */
    int32_t count;
    uint8_t values[SC_HISTORY_SLOTS];
};

static inline uint8_t sc_value_of(float load)
{
    return (uint8_t)(load * SC_FULL + 0.5F);
}

/* The share of a known slot that guests could have had. */
static inline float sc_free_of(uint8_t value)
{
    return value > SC_FULL ? 0 : 1 - (float)value * (1.0F / SC_FULL);
}

/* `back` is 1 for the last slot. */
static inline uint8_t sc_history_back(const struct sc_history *history, int32_t back)
{
    return back >= 1 && back <= history->count ? history->values[history->count - back] : SC_UNKNOWN;
}

/* Where the next slot lies in its week, from Thursday 00:00. */
static inline int32_t sc_history_phase(const struct sc_history *history)
{
    return (int32_t)((history->end % SC_WEEK_SLOTS + SC_WEEK_SLOTS) % SC_WEEK_SLOTS);
}

void sc_history_add(struct sc_history *history, uint8_t value);

/* The latest known value. If that is over an hour old: the one at this time of an earlier week, or else day.
 * With none at all, an idle machine's. */
uint8_t sc_history_latest(const struct sc_history *history);

/* What came of `length` slots, from `back`: each is a mean over those that are known. */
struct sc_outcome {
    float free, off;
    int32_t n_known;
};
struct sc_outcome sc_history_outcome(const struct sc_history *history, int32_t back, int32_t length);
