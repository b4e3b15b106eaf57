/* Turns what guests could have had, moment by moment, into slots. It reads no clock, so that suspend and
 * clock steps can be tested. */
#pragma once

#include "sched-core/forecast/filter.h"

struct agent_clocks {
    int64_t unix_s;
    int64_t awake_s; /* stands still during suspend */
    int64_t boot_s;  /* does not; and neither follows a step of the wall clock */
};

/* Slots here are numbered by Unix time. */
typedef void agent_slot_sink(void *context, int64_t slot, uint8_t value);

struct agent_recorder {
    agent_slot_sink *sink;
    void *context;
    struct agent_clocks last;
    float load; /* since then */
    struct sc_filter filter;
    int64_t slot;
    int32_t on_s, off_s;
    float load_s;
};

/* `off_since_slot` is the slot after the last that was recorded, or 0: the machine was off from then. */
void agent_recorder_start(struct agent_recorder *recorder, struct agent_clocks now, int64_t off_since_slot,
                          agent_slot_sink *sink, void *context);

/* Accounts for the time since the last call, and takes `load` from now on. */
void agent_recorder_advance(struct agent_recorder *recorder, struct agent_clocks now, float load);
