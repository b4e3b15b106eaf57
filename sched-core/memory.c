#include "sched-core/memory.h"

#define SECOND INT64_C(1000000000)
#define MIB (UINT64_C(1) << 20)

#define RESERVE_DIVISOR 10
#define RESERVE_MIN_BYTES (128 * MIB)
/* systemd-oomd acts at 50% and more; an owner feels a tenth of that. */
#define STALL_PERCENT 5
#define STALL_WINDOW_NS (SECOND / 2)
/* What reclaiming gets to show that it helps. */
#define RECLAIM_NS (2 * SECOND)
/* Asked for at each step: little enough that the next step is not late. */
#define RECLAIM_STEP_BYTES (64 * MIB)
/* Guests with less than this part of the machine are not the cause, and evicting them cures nothing. */
#define CULPRIT_DIVISOR 50

static void follow_stalls(struct sc_memory *memory, struct sc_memory_sample sample)
{
    int64_t span_ns = sample.now_mono_ns - memory->window_mono_ns;

    if (span_ns < STALL_WINDOW_NS)
        return;
    memory->stalling =
        memory->window_mono_ns && sample.stall_ns - memory->window_stall_ns > span_ns / 100 * STALL_PERCENT;
    memory->window_mono_ns = sample.now_mono_ns;
    memory->window_stall_ns = sample.stall_ns;
}

static uint64_t reserve_of(uint64_t total_bytes)
{
    uint64_t tenth_bytes = total_bytes / RESERVE_DIVISOR;
    return tenth_bytes > RESERVE_MIN_BYTES ? tenth_bytes : RESERVE_MIN_BYTES;
}

uint64_t sc_memory_most(uint64_t total_bytes)
{
    return total_bytes > reserve_of(total_bytes) ? total_bytes - reserve_of(total_bytes) : 0;
}

struct sc_memory_action sc_memory_step(struct sc_memory *memory, struct sc_memory_sample sample)
{
    uint64_t reserve_bytes = reserve_of(sample.total_bytes);
    uint64_t unowned_bytes = sample.available_bytes + sample.guest_bytes;
    struct sc_memory_action action = {unowned_bytes > reserve_bytes ? unowned_bytes - reserve_bytes : 0};

    follow_stalls(memory, sample);
    bool is_culprit = sample.guest_bytes > sample.total_bytes / CULPRIT_DIVISOR;
    if (sample.available_bytes >= reserve_bytes && !(memory->stalling && is_culprit)) {
        memory->short_mono_ns = 0;
        return action;
    }

    if (!memory->short_mono_ns)
        memory->short_mono_ns = sample.now_mono_ns;
    action.reclaim_bytes = RECLAIM_STEP_BYTES;
    action.evict = sample.available_bytes < reserve_bytes / 2 ||
                   sample.now_mono_ns - memory->short_mono_ns >= RECLAIM_NS;
    if (action.evict)
        memory->short_mono_ns = 0;
    return action;
}
