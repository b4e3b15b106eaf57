/* The speed at which input files arrive, from the fetches themselves. Fetches overlap, so it times spans in
 * which any is under way. It reads no clock. */
#pragma once

#include "base/bytes.h"

/* Zero it to start. */
struct agent_gauge {
    uint64_t bytes_per_s; /* 0 until known */
    uint64_t coming_bytes;
    bool is_paced;
    struct agent_gauge_span {
        int64_t start_mono_ns;
        uint64_t arrived_bytes, n_files;
        bool is_spoiled;
    } span;
};

void agent_gauge_begin(struct agent_gauge *gauge, int64_t now_mono_ns, uint64_t size_bytes);
void agent_gauge_end(struct agent_gauge *gauge, int64_t now_mono_ns, uint64_t size_bytes, bool arrived);

/* Whether fetches are held back for the owner from now on, and so say nothing about the link. */
void agent_gauge_pace(struct agent_gauge *gauge, bool is_paced);
