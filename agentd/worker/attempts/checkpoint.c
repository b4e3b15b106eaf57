/* An attempt's checkpoints: keeping its launcher's latest snapshot, offering one to the coordinator when it
 * is due, and seeing the last one off before an evicted attempt goes back to the pool. */
#include "sched-core/checkpoint.h"
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"

/* An evicted task waits this long at most for its checkpoint to travel. */
#define LEAVE_MS 120000

struct snapshot {
    struct agent_spool *spool; /* NULL if there is none */
    msg_Blob blob;
    float run_s; /* of the attempt, when it was taken */
};

struct agent_saving {
    struct agent_attempt *attempt;
    struct snapshot coming, latest, offered;
    size_t backlog_bytes; /* of the one that is coming */
    bool has_come;        /* all of it, and it only has to be written */
    bool is_wanted;       /* the next to be the latest is offered */
    float asked_run_s;
    struct wire_timer deadline;
};

static void drop(struct snapshot *snapshot)
{
    g_clear_pointer(&snapshot->spool, agent_spool_free);
    *snapshot = (struct snapshot){0};
}

static void drop_coming(struct agent_saving *saving)
{
    drop(&saving->coming);
    saving->backlog_bytes = 0;
    saving->has_come = false;
}

static void hand_back(void *saving)
{
    agent_attempt_finish(((struct agent_saving *)saving)->attempt,
                         (msg_Result){.outcome = msg_OUTCOME_RETURNED});
}

struct agent_saving *agent_saving_new(struct agent_attempt *attempt)
{
    struct agent_saving *saving = g_new(struct agent_saving, 1);

    *saving = (struct agent_saving){attempt, .deadline = {hand_back, saving}};
    return saving;
}

void agent_saving_free(struct agent_saving *saving)
{
    drop(&saving->coming);
    drop(&saving->latest);
    drop(&saving->offered);
    wire_timer_stop(&saving->deadline);
    g_free(saving);
}

/* ---- To the coordinator, one at a time */

void agent_saving_offer(const struct agent_saving *saving)
{
    const struct agent_attempt *attempt = saving->attempt;
    const struct agent_worker *worker = attempt->worker;

    if (saving->offered.spool && worker->uplink.registered)
        wire_link_send(worker->uplink.link,
                       WIRE_MESSAGE(checkpoint, true, attempt->task.attempt, true, saving->offered.blob,
                                    attempt->task.saved_s + saving->offered.run_s * worker->facts.index));
}

static void offer_latest(struct agent_saving *saving)
{
    saving->offered = saving->latest;
    saving->latest = (struct snapshot){0};
    agent_saving_offer(saving);
}

static void advance(struct agent_saving *saving)
{
    bool is_leaving = saving->attempt->state == AGENT_LEAVING;

    if (saving->offered.spool || saving->has_come)
        return;
    if (saving->latest.spool && (saving->is_wanted || is_leaving)) {
        saving->is_wanted = false;
        offer_latest(saving);
    } else if (is_leaving) {
        hand_back(saving);
    }
}

void agent_saving_take_receipt(struct agent_saving *saving)
{
    drop(&saving->offered);
    advance(saving);
}

bool agent_saving_is_due(const struct agent_saving *saving, float run_s)
{
    const struct agent_attempt *attempt = saving->attempt;

    return run_s - saving->asked_run_s >=
           sc_checkpoint_period_s(attempt->job->brief.spec.saves.every_s, attempt->worker->expects_off);
}

void agent_saving_want(struct agent_saving *saving, float run_s)
{
    saving->asked_run_s = run_s;
    saving->is_wanted = true;
    advance(saving);
    saving->is_wanted |= saving->attempt->job->brief.spec.saves.signal != 0;
}

void agent_saving_leave(struct agent_saving *saving)
{
    if (!saving->has_come)
        drop_coming(saving);
    wire_timer_start(saving->attempt->worker->loop, &saving->deadline, LEAVE_MS);
    advance(saving);
}

/* ---- From the launcher */

bool agent_saving_is_behind(const struct agent_saving *saving)
{
    return saving->has_come || saving->backlog_bytes > AGENT_SPOOL_BACKLOG_MAX_BYTES;
}

static void on_spooled(void *context, size_t backlog_bytes)
{
    struct agent_saving *saving = context;
    bool is_written = saving->has_come && backlog_bytes == 0;

    saving->backlog_bytes = backlog_bytes;
    if (is_written && agent_spool_seal(saving->coming.spool, &saving->coming.blob) == 0) {
        drop(&saving->latest);
        saving->latest = saving->coming;
        saving->coming.spool = NULL;
    }
    if (is_written)
        drop_coming(saving);
    if (saving->attempt->cell)
        agent_cell_throttle(saving->attempt->cell);
    if (is_written)
        advance(saving);
}

int agent_saving_take_part(struct agent_saving *saving, const msg_Snapshot *part, float run_s,
                           uint64_t max_bytes)
{
    struct snapshot *coming = &saving->coming;

    if (!coming->spool)
        *coming =
            (struct snapshot){agent_spool_new(saving->attempt->worker, on_spooled, saving), .run_s = run_s};
    coming->blob.size += part->ends && !part->whole ? 0 : part->pieces.size;
    if (coming->blob.size > max_bytes)
        return -EFBIG;

    if (part->ends && (!part->whole || coming->blob.size == 0))
        drop_coming(saving);
    else
        saving->has_come = part->ends;
    on_spooled(saving, coming->spool ? agent_spool_add(coming->spool, part->pieces) : 0);
    return 0;
}
