/* How much memory guests may have: only what the owner is not using, less a reserve for the owner's next
 * move. When that runs short, guests' memory is reclaimed first, and guests are evicted if that does not
 * help. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sc_memory_sample {
    int64_t now_mono_ns;
    uint64_t total_bytes, available_bytes;
    uint64_t guest_bytes; /* that guests hold and the kernel cannot simply drop */
    int64_t stall_ns; /* so far, in which the owner's programs have waited for memory (PSI); 0 if unknown */
};

struct sc_memory_action {
    uint64_t ceiling_bytes; /* for all guests together */
    uint64_t reclaim_bytes;
    bool evict; /* the largest guest */
};

/* Zero it to start. */
struct sc_memory {
    int64_t window_mono_ns, window_stall_ns;
    bool stalling;
    int64_t short_mono_ns; /* since when memory has been short, or 0 */
};

struct sc_memory_action sc_memory_step(struct sc_memory *memory, struct sc_memory_sample sample);

/* What guests could have of a machine whose owner used nothing. */
uint64_t sc_memory_most(uint64_t total_bytes);
