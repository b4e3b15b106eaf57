#include "agentd/outlook/gauge.h"

#include "base/clock.h"

/* With less, or with files under a chunk, round trips take the time rather than the link. */
#define SPAN_MIN_BYTES (4 * MIB)
#define MEAN_FILE_MIN_BYTES (256 * KIB)
/* What has come of unfinished files is not counted, so a span ends only when they are a small part of it. */
#define UNFINISHED_DIVISOR 8

static void start_span(struct agent_gauge *gauge, int64_t now_mono_ns)
{
    gauge->span = (struct agent_gauge_span){now_mono_ns, .is_spoiled = gauge->is_paced};
}

void agent_gauge_begin(struct agent_gauge *gauge, int64_t now_mono_ns, uint64_t size_bytes)
{
    if (gauge->coming_bytes == 0)
        start_span(gauge, now_mono_ns);
    gauge->coming_bytes += size_bytes;
}

void agent_gauge_end(struct agent_gauge *gauge, int64_t now_mono_ns, uint64_t size_bytes, bool arrived)
{
    struct agent_gauge_span *span = &gauge->span;

    gauge->coming_bytes -= size_bytes;
    span->arrived_bytes += size_bytes;
    span->n_files++;
    span->is_spoiled |= !arrived;
    if (span->arrived_bytes < SPAN_MIN_BYTES ||
        gauge->coming_bytes > span->arrived_bytes / UNFINISHED_DIVISOR)
        return;

    if (!span->is_spoiled && span->arrived_bytes / span->n_files >= MEAN_FILE_MIN_BYTES) {
        uint64_t bytes_per_s = (uint64_t)((double)span->arrived_bytes * NS_PER_S /
                                          (double)MAX(now_mono_ns - span->start_mono_ns, 1));
        gauge->bytes_per_s = gauge->bytes_per_s ? (gauge->bytes_per_s + bytes_per_s) / 2 : bytes_per_s;
    }
    start_span(gauge, now_mono_ns);
}

void agent_gauge_pace(struct agent_gauge *gauge, bool is_paced)
{
    gauge->is_paced = is_paced;
    gauge->span.is_spoiled |= is_paced;
}
