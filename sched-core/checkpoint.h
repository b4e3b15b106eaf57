/* When an agent sends its guests' checkpoints to the pool, besides on eviction. */
#pragma once

#include <stdbool.h>

/* `p_up` is the chance of staying up through the next slot, which is past the next forecast. */
static inline bool sc_checkpoint_expects_off(float p_up)
{
    return p_up < 0.8F;
}

/* A shutdown comes at some time within its slot, so one checkpoint before the slot is not enough. */
static inline float sc_checkpoint_period_s(float every_s, bool expects_off)
{
    return expects_off && every_s > 120 ? 120 : every_s;
}
