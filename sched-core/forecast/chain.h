/* Markov chains over what a machine is doing, whose chances depend on the time: one from the last few days,
 * one from the last weeks, and one from this weekday. Each leans on a broader one where it has seen little.
 */
#pragma once

#include "sched-core/forecast/outlook.h"

enum {
    SC_QUIET,
    SC_LULL,
    SC_BUSY,
    SC_DARK,
    SC_N_STATES
}; /* a lull is idleness within an hour of being busy */
enum {
    SC_CHAIN_SLOW,
    SC_CHAIN_FAST,
    SC_CHAIN_WEEKDAY,
    SC_N_CHAINS
};

#define SC_WEEKDAY_BIN_SLOTS 3

/* Decayed counts of the steps from each state to each, and the load that came with arriving in each. */
struct sc_counts {
    float steps[SC_N_STATES][SC_N_STATES];
    float load[SC_N_STATES];
};

/* Zero it to start. */
struct sc_chains {
    struct sc_counts overall, slow[SC_DAY_SLOTS], fast[SC_DAY_SLOTS];
    struct sc_counts weekday[SC_WEEK_SLOTS / SC_WEEKDAY_BIN_SLOTS];
    int32_t state, lull_slots;
};

/* Learns from the history's last slot. */
void sc_chains_learn(struct sc_chains *chains, const struct sc_history *history);

/* A walk into the future, one slot at a time. */
struct sc_walk {
    int32_t phase;
    float all[SC_N_CHAINS][SC_N_STATES], up[SC_N_CHAINS][SC_N_STATES];
    struct sc_counts overall; /* as chances and mean loads */
};
void sc_walk_start(struct sc_walk *walk, const struct sc_chains *chains, const struct sc_history *history);
void sc_walk_step(struct sc_walk *walk, const struct sc_chains *chains, struct sc_shares out[SC_N_CHAINS]);
