/* When a change of load calls for a new forecast before the next slot does. It reads no clock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define AGENT_REFRESH_NEVER INT64_MAX

struct agent_refresh {
    float told_load; /* that the last forecast started from */
    int64_t told_s;
    bool differs;
    int64_t differs_since_s;
};

static inline struct agent_refresh agent_refresh_told(int64_t now_s, float load)
{
    return (struct agent_refresh){load, now_s};
}

/* Takes the present load, and returns the seconds until a forecast is due if it stays: 0 for now, at most a
 * minute, or AGENT_REFRESH_NEVER. */
int64_t agent_refresh_wait_s(struct agent_refresh *refresh, int64_t now_s, float load);
