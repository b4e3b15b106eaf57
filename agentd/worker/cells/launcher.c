/* What a cell's launcher sends: output, snapshots and each task's end. It shares a uid with the guests, and
 * is trusted no further than they are. */
#include "agentd/worker/cells/cell.h"

static void conclude(struct agent_cell *cell, msg_Result result, bool is_spent)
{
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    int error = attempt->spool ? agent_spool_seal(attempt->spool, &result.stored) : 0;
    g_autofree char *detail = bytes_to_text(result.detail);

    /* Time frozen is not run time. The worker's clock knows freezes, but is too coarse for a batch. */
    if (result.run_s > AGENT_BATCH_S)
        result.run_s = MIN(result.run_s, MAX(agent_cell_run_s(cell), AGENT_BATCH_S));
    attempt->job->last_run_s = result.run_s;
    result.frozen_s = agent_cell_frozen_s(cell);
    result.resumed_s = agent_attempt_resumed_s(attempt);
    result.alone_s += result.alone_s > 0 ? result.resumed_s : 0;
    result.run_s += result.resumed_s;
    agent_cell_start_clock(cell);
    result.has_stored = attempt->spool != NULL;
    if (result.has_stored)
        result.output.size = 0;
    if (result.outcome == msg_OUTCOME_HOST_FAULT)
        agent_cache_doubt(attempt);
    if (error < 0)
        agent_attempt_fault(attempt, "cannot keep its output: %s", g_strerror(-error));
    else if ((uint32_t)result.outcome >= msg_OUTCOME_RETURNED)
        agent_attempt_fault(attempt, "%s", detail);
    else
        agent_attempt_finish(attempt, result);
    agent_cell_shorten_batch(cell, cell->batch.length);
    if (is_spent || cell->is_single || !cell->link || cell->grace_mono_ns)
        agent_cell_close(cell);
}

void agent_cell_throttle(struct agent_cell *cell)
{
    /* The next task's messages wait until this one has ended. */
    bool is_behind = cell->backlog_bytes > (cell->end ? 0 : AGENT_SPOOL_BACKLOG_MAX_BYTES);

    if (cell->link)
        wire_link_pause(cell->link, is_behind || (agent_cell_saving(cell) &&
                                                  agent_saving_is_behind(agent_cell_saving(cell))));
}

static void on_spooled(void *context, size_t backlog_bytes)
{
    struct agent_cell *cell = context;

    cell->backlog_bytes = backlog_bytes;
    agent_cell_throttle(cell);
    if (backlog_bytes || !cell->end)
        return;

    g_autoptr(GString) encoded = g_steal_pointer(&cell->end);
    msg_TaskEnd end;
    msg_Result result;
    WIRE_DECODE(bytes_of(encoded), TaskEnd, &end);
    WIRE_DECODE(end.result, Result, &result);
    conclude(cell, result, end.spent);
}

static void spool(struct agent_cell *cell, struct agent_attempt *attempt, struct bytes pieces)
{
    if (!attempt->spool)
        attempt->spool = agent_spool_new(cell->worker, on_spooled, cell);
    on_spooled(cell, agent_spool_add(attempt->spool, pieces));
}

static enum agent_verdict weigh_output(struct agent_cell *cell, struct bytes pieces)
{
    cell->output_bytes += pieces.size;
    for (msg_Piece piece; WIRE_LIST_NEXT(&pieces, Piece, &piece);)
        cell->streams_bytes += piece.kind <= msg_PIECE_STDERR ? piece.data.size : 0;
    if (cell->streams_bytes > cell->limits.streams_bytes)
        return AGENT_OVER_STREAMS;
    /* Sparse files take more room here than they did in the scratch folder. */
    return (cell->output_bytes - cell->streams_bytes) / 9 * 8 > cell->limits.disk_bytes ? AGENT_OVER_DISK
                                                                                        : AGENT_NO_VERDICT;
}

static void take_snapshot(struct agent_cell *cell, const msg_Snapshot *part)
{
    uint64_t files_bytes = MIN(cell->limits.disk_bytes, WIRE_CHECKPOINT_MAX_BYTES) / 8 * 9;
    uint64_t max_bytes =
        MIN(files_bytes + cell->output_bytes + 2 * WIRE_BATCH_BYTES, WIRE_CHECKPOINT_MAX_BYTES);

    if (agent_saving_take_part(agent_cell_saving(cell), part, agent_cell_run_s(cell), max_bytes) < 0)
        agent_cell_stop(cell, AGENT_OVER_DISK);
}

static int on_message(void *context, const msg_Message *message)
{
    struct agent_cell *cell = context;
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    const msg_TaskEnd *end = &message->task_end;
    msg_Result result;

    if (!attempt)
        return -EBADMSG;

    bool is_output = message->which_body == msg_Message_output_tag;
    enum agent_verdict verdict = is_output ? weigh_output(cell, message->output.pieces) : AGENT_NO_VERDICT;
    if (verdict) {
        agent_cell_stop(cell, verdict);
    } else if (message->which_body == msg_Message_handback_tag) {
        agent_cell_shorten_batch(cell, 1);
    } else if (message->which_body == msg_Message_snapshot_tag && agent_cell_saving(cell)) {
        take_snapshot(cell, &message->snapshot);
    } else if (message->which_body == msg_Message_save_tag) {
        if (cell->grace_mono_ns)
            agent_cell_stop(cell, AGENT_NO_VERDICT);
    } else if (message->which_body == msg_Message_tail_tag) {
        return agent_attempt_keep_tail(attempt, &message->tail);
    } else if (is_output) {
        spool(cell, attempt, message->output.pieces);
    } else if (message->which_body != msg_Message_task_end_tag ||
               !WIRE_DECODE(end->result, Result, &result) || result.payload.size) {
        return -EBADMSG;
    } else if (!attempt->spool && result.output.size <= WIRE_INLINE_OUTPUT_MAX_BYTES) {
        conclude(cell, result, end->spent);
    } else {
        cell->end = g_string_new(NULL);
        wire_encode(cell->end, &msg_TaskEnd_msg, end);
        spool(cell, attempt, result.output);
    }
    return 0;
}

static void on_ended(void *context, int error)
{
    struct agent_cell *cell = context;

    cell->link = NULL;
    if (cell->end)
        return;
    agent_worker_hear_keeper(cell->worker);
    if (cell->verdict || cell->grace_mono_ns) {
        agent_cell_stop(cell, cell->verdict);
        return;
    }
    /* Any task of the batch may have run, and one in place must not run again. */
    for (bool blame = true; blame && cell->batch.length; blame = cell->job->brief.spec.in_place)
        agent_attempt_fault(g_queue_peek_head(&cell->batch), "its cell ended unexpectedly");
    agent_cell_close(cell);
}

const struct wire_link_handler agent_launcher_handler = {on_message, on_ended};
