/* When guests give way to the owner. Samples of the owner's CPU time go in; out comes how many cores guests
 * may use, and when to look again.
 *
 * Guests are frozen at the first sign of a burst and judged afterwards: a lone burst costs them only its own
 * length, while repeated or lasting ones mean that someone is there, and hold the freeze. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SC_YIELD_REPEATS 3

enum sc_yield_state {
    SC_YIELD_OPEN,  /* guests run */
    SC_YIELD_BURST, /* frozen until this burst ends */
    SC_YIELD_HOLD,  /* frozen until the owner has been quiet for a while */
};

struct sc_yield_sample {
    int64_t now_mono_ns;
    int64_t owner_ns; /* the owner's CPU time so far, over all CPUs */
    bool alarm;       /* the probe has seen a burst begin */
    bool has_guests;
};

struct sc_yield_action {
    uint32_t thawed_cores;  /* what guests may use at this instant */
    uint32_t offered_cores; /* what the pool may plan with: a burst does not change it */
    int64_t next_look_ns;   /* from now */
    /* If not 0, raise the alarm once the owner has used this much more than `alarm_leak_permille` of a core.
     */
    int64_t alarm_ns;
    uint32_t alarm_leak_permille;
};

struct sc_yield {
    uint32_t cores;
    int64_t grain_ns;
    enum sc_yield_state state;
    int64_t last_mono_ns, last_owner_ns;
    int64_t burst_mono_ns[SC_YIELD_REPEATS]; /* when the latest bursts began, newest first */
    int64_t active_mono_ns;                  /* when someone was last there */
    bool was_busy;
};

/* `grain_ns` is the step in which the owner's time is measured; 0 means exactly, and with an alarm. */
void sc_yield_init(struct sc_yield *yield, uint32_t cores, int64_t grain_ns, struct sc_yield_sample first);

struct sc_yield_action sc_yield_step(struct sc_yield *yield, struct sc_yield_sample sample);
