/* Markov chains over what a machine is doing, whose chances depend on the time: one from the last few days,
 * one from the last weeks, and one from this weekday. Each leans on a broader one where it has seen little.
 * Going on and off, which timers do punctually, is counted for each slot; use, which people do not, over
 * wider times. */
#pragma once

#include "sched-core/forecast/outlook.h"

/* A lull is idleness within half an hour of being busy. */
enum {
    SC_QUIET,
    SC_LULL,
    SC_BUSY,
    SC_DARK,
    SC_N_STATES
};
enum {
    SC_CHAIN_SLOW,
    SC_CHAIN_FAST,
    SC_CHAIN_WEEKDAY,
    SC_N_CHAINS
};

/* Decayed counts of the steps from each state to each that is on, and the load that came with arriving there.
 */
struct sc_use {
    float steps[SC_N_STATES][SC_DARK];
    float load[SC_DARK];
};

/* Decayed counts of the steps from each state, and of those among them that switched the machine off or on.
 */
struct sc_power {
    float steps[SC_N_STATES], switches[SC_N_STATES];
};

/* Zero it to start. */
struct sc_chains {
    struct {
        struct sc_use overall, slow[SC_DAY_SLOTS], fast[SC_DAY_SLOTS], weekday[SC_WEEK_SLOTS / SC_HOUR_SLOTS];
    } use;
    struct {
        struct sc_power overall, slow[SC_DAY_SLOTS], fast[SC_DAY_SLOTS], weekday[SC_WEEK_SLOTS];
    } power;
    int32_t state, lull_slots;
};

/* Learns from the history's last slot. */
void sc_chains_learn(struct sc_chains *chains, const struct sc_history *history);

/* The chances of one step. */
struct sc_odds {
    struct sc_use use; /* given that the machine is on after it, with mean loads */
    float p_switch[SC_N_STATES];
};

/* A walk into the future, one slot at a time. */
struct sc_walk {
    int32_t phase;
    float all[SC_N_CHAINS][SC_N_STATES], up[SC_N_CHAINS][SC_N_STATES];
    struct sc_odds overall;
};
void sc_walk_start(struct sc_walk *walk, const struct sc_chains *chains, const struct sc_history *history);
void sc_walk_step(struct sc_walk *walk, const struct sc_chains *chains, struct sc_shares out[SC_N_CHAINS]);
