/* The clocks that fallow reads. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)

static inline int64_t base_ns_of(struct timespec time)
{
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static inline struct timespec base_timespec_of(int64_t ns)
{
    int64_t rest = (ns % NS_PER_S + NS_PER_S) % NS_PER_S;
    return (struct timespec){.tv_sec = ns / NS_PER_S - (ns < 0 && rest), .tv_nsec = rest};
}

static inline int64_t base_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return base_ns_of(now);
}

/* Stands still during suspend and ignores steps of the wall clock. */
static inline int64_t base_mono_ns(void)
{
    return base_clock_ns(CLOCK_MONOTONIC);
}

static inline double base_seconds_since(int64_t start_mono_ns)
{
    return (double)(base_mono_ns() - start_mono_ns) / NS_PER_S;
}

static inline double base_unix_s(void)
{
    return (double)base_clock_ns(CLOCK_REALTIME) / NS_PER_S;
}
