#include "agentd/worker/machine/recorder.h"

#include <glib.h>

/* The clocks are read one after another, and in whole seconds. */
#define SLACK_S 2
/* Less of a slot than this says nothing about it. */
#define KNOWN_MIN_S 60
/* A longer absence is unknown: it may be a wrong clock, and must not push the real past out. */
#define ABSENCE_MAX_SLOTS (2 * SC_WEEK_SLOTS)

static void enter(struct agent_recorder *recorder, int64_t slot)
{
    if (slot == recorder->slot)
        return;
    /* Any outage ends the tasks that are running, so it counts for its whole slot. */
    if (recorder->off_s || recorder->on_s >= KNOWN_MIN_S)
        recorder->sink(recorder->context, recorder->slot,
                       recorder->off_s ? SC_OFF : sc_value_of(recorder->load_s / (float)recorder->on_s));
    recorder->slot = slot;
    recorder->on_s = recorder->off_s = 0;
    recorder->load_s = 0;
}

static void pass_off(struct agent_recorder *recorder, int64_t from_unix_s, int64_t to_unix_s)
{
    if ((to_unix_s - from_unix_s) / SC_SLOT_S > (int64_t)ABSENCE_MAX_SLOTS)
        return;
    for (int64_t slot = from_unix_s / SC_SLOT_S; slot * SC_SLOT_S < to_unix_s; slot++) {
        enter(recorder, slot);
        recorder->off_s++;
    }
}

void agent_recorder_start(struct agent_recorder *recorder, struct agent_clocks now, int64_t off_since_slot,
                          agent_slot_sink *sink, void *context)
{
    *recorder = (struct agent_recorder){sink, context, now, .load = 1};
    /* Only slots that were missed whole: after a quick restart, nothing says that the machine was off. */
    if (off_since_slot && now.unix_s / SC_SLOT_S > off_since_slot + 1)
        pass_off(recorder, off_since_slot * SC_SLOT_S, now.unix_s / SC_SLOT_S * SC_SLOT_S);
    enter(recorder, now.unix_s / SC_SLOT_S);
}

void agent_recorder_advance(struct agent_recorder *recorder, struct agent_clocks now, float load)
{
    int64_t awake_s = now.awake_s - recorder->last.awake_s,
            slept_s = now.boot_s - recorder->last.boot_s - awake_s;

    /* Time is laid out from the last reading on. If the wall clock has stepped, what it skipped stays
     * unknown. */
    for (int64_t second = 0; second < awake_s; second++) {
        enter(recorder, (recorder->last.unix_s + second) / SC_SLOT_S);
        recorder->load_s += sc_filter_step(&recorder->filter, recorder->load);
        recorder->on_s++;
    }
    if (slept_s > SLACK_S)
        pass_off(recorder, recorder->last.unix_s + awake_s, recorder->last.unix_s + awake_s + slept_s);
    enter(recorder, now.unix_s / SC_SLOT_S);
    recorder->last = now;
    recorder->load = load;
}
