#include "sched-core/yield.h"

#define MS INT64_C(1000000)

/* An owner that uses this much beyond the leak is in a burst: two frames of a 60 Hz program. */
#define BURST_NS (4 * MS)
#define LEAK_PERMILLE 50
/* A burst is over after a gap longer than that between two such frames. */
#define GAP_NS (18 * MS)
/* Someone is there if SC_YIELD_REPEATS bursts begin within this time, or one lasts for it. */
#define VISIT_NS (600 * MS)
#define HOLD_NS (4000 * MS)
#define HOLD_LOOK_NS (100 * MS)
/* After a hold, the guests' cores double at this interval. */
#define RAMP_NS (1000 * MS)
#define IDLE_LOOK_NS (1000 * MS)
#define LONG_AGO_NS (3600000 * MS)

void sc_yield_init(struct sc_yield *yield, uint32_t cores, int64_t grain_ns, struct sc_yield_sample first)
{
    *yield = (struct sc_yield){
        .cores = cores,
        .grain_ns = grain_ns,
        .last_mono_ns = first.now_mono_ns,
        .last_owner_ns = first.owner_ns,
        .active_mono_ns = first.now_mono_ns - LONG_AGO_NS,
    };
    for (int i = 0; i < SC_YIELD_REPEATS; i++)
        yield->burst_mono_ns[i] = yield->active_mono_ns;
}

/* Returns whether bursts are repeating. */
static bool note_burst(struct sc_yield *yield, int64_t now_mono_ns)
{
    for (int i = SC_YIELD_REPEATS - 1; i > 0; i--)
        yield->burst_mono_ns[i] = yield->burst_mono_ns[i - 1];
    yield->burst_mono_ns[0] = now_mono_ns;
    return now_mono_ns - yield->burst_mono_ns[SC_YIELD_REPEATS - 1] <= VISIT_NS;
}

static uint32_t ramp(const struct sc_yield *yield, int64_t now_mono_ns)
{
    int64_t steps = (now_mono_ns - yield->active_mono_ns - HOLD_NS) / RAMP_NS;
    return steps >= 16 || (1u << steps) > yield->cores ? yield->cores : 1u << steps;
}

static void judge(struct sc_yield *yield, struct sc_yield_sample sample)
{
    int64_t now_mono_ns = sample.now_mono_ns;
    int64_t span_ns = now_mono_ns - yield->last_mono_ns;
    int64_t excess_ns =
        sample.owner_ns - yield->last_owner_ns - span_ns * LEAK_PERMILLE / 1000 - yield->grain_ns;
    bool busy = sample.alarm || excess_ns > (yield->state == SC_YIELD_BURST ? 0 : BURST_NS);
    bool visit = false;

    if (span_ns > VISIT_NS && !sample.alarm) {
        /* Too coarse to show bursts: only a load that lasts counts. */
        busy = excess_ns > span_ns / 10;
        visit = busy && yield->was_busy;
    } else if (yield->state == SC_YIELD_BURST) {
        visit = busy && now_mono_ns - yield->burst_mono_ns[0] > VISIT_NS;
    } else if (busy) {
        visit = note_burst(yield, now_mono_ns);
    }
    yield->was_busy = busy;

    if (visit)
        yield->active_mono_ns = now_mono_ns;
    if (now_mono_ns - yield->active_mono_ns < HOLD_NS)
        yield->state = SC_YIELD_HOLD;
    else
        yield->state = busy && sample.has_guests && span_ns <= VISIT_NS ? SC_YIELD_BURST : SC_YIELD_OPEN;
    if (sample.alarm && yield->state == SC_YIELD_OPEN)
        yield->state = SC_YIELD_BURST;
}

struct sc_yield_action sc_yield_step(struct sc_yield *yield, struct sc_yield_sample sample)
{
    struct sc_yield_action action = {.next_look_ns = IDLE_LOOK_NS};

    judge(yield, sample);
    yield->last_mono_ns = sample.now_mono_ns;
    yield->last_owner_ns = sample.owner_ns;

    if (yield->state != SC_YIELD_HOLD)
        action.offered_cores = ramp(yield, sample.now_mono_ns);
    if (yield->state == SC_YIELD_OPEN)
        action.thawed_cores = action.offered_cores;
    if (!sample.has_guests)
        return action;

    if (yield->state == SC_YIELD_HOLD) {
        action.next_look_ns = HOLD_LOOK_NS;
    } else if (yield->state == SC_YIELD_BURST || yield->grain_ns) {
        action.next_look_ns = GAP_NS + 3 * yield->grain_ns;
    } else {
        action.alarm_ns = BURST_NS;
        action.alarm_leak_permille = LEAK_PERMILLE;
    }
    return action;
}
