/* Ending a cell: when it is idle, when its task passes a limit, and when it is evicted, perhaps after a
 * grace. */
#include <sys/socket.h>

#include "agentd/worker/cells/cell.h"
#include "base/clock.h"

#define IDLE_LIFE_NS (2 * NS_PER_S)
/* A plugin keeps data between rounds. */
#define PLUGIN_IDLE_LIFE_NS (300 * NS_PER_S)

void agent_cell_shorten_batch(struct agent_cell *cell, guint count)
{
    while (cell->batch.length > count)
        agent_attempt_put_back(g_queue_peek_tail(&cell->batch));
    if (cell->busy && cell->batch.length == 0) {
        cell->busy = false;
        cell->worker->busy_cores -= cell->cores;
        cell->idle_mono_ns = base_mono_ns();
    }
}

void agent_cell_close(struct agent_cell *cell)
{
    agent_cell_shorten_batch(cell, 0);
    if (cell->grace_mono_ns)
        wire_timer_start(cell->worker->loop, &cell->worker->terms.review, 0);
    if (cell->link)
        wire_link_close(cell->link);
    g_ptr_array_remove(cell->worker->cells, cell);
    buffer_free(cell->lent);
    buffer_free(cell->end);
    g_free(cell);
}

void agent_cells_close_job(struct agent_worker *worker, const struct agent_job *job)
{
    for (guint i = worker->cells->len; i-- > 0;)
        if (((const struct agent_cell *)worker->cells->pdata[i])->job == job)
            agent_cell_close(worker->cells->pdata[i]);
}

void agent_cells_close_idle(struct agent_worker *worker, uint32_t more_cores)
{
    uint32_t cores = more_cores + worker->busy_cores;

    for (guint i = worker->cells->len; i-- > 0;) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (cell->busy)
            continue;
        if (cores + cell->cores > MIN(worker->share.offered_cores, worker->terms.cores) ||
            base_mono_ns() - cell->idle_mono_ns >
                (agent_job_is_plugin(cell->job) ? PLUGIN_IDLE_LIFE_NS : IDLE_LIFE_NS))
            agent_cell_close(cell);
        else
            cores += cell->cores;
    }
}

void agent_cell_stop(struct agent_cell *cell, enum agent_verdict verdict)
{
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    bool evicted = verdict == AGENT_NO_VERDICT || verdict >= AGENT_SHORT_OF_MEMORY;
    g_autofree char *reason = evicted ? g_strdup("") : agent_limits_explain(&cell->limits, verdict);

    if (verdict == AGENT_OVER_TIME && agent_job_is_plugin(cell->job)) {
        g_autofree char *cause = reason;
        reason = g_strdup_printf("it got %s, as %s", cell->job->brief.spec.in_place ? "SIGTERM" : "SIGKILL",
                                 cause);
    }
    if (verdict == AGENT_SHORT_OF_MEMORY || verdict == AGENT_SHORT_OF_DISK)
        agent_worker_rest(cell->worker, verdict == AGENT_SHORT_OF_MEMORY ? msg_REASON_SHORT_OF_MEMORY
                                                                         : msg_REASON_SHORT_OF_DISK);
    if (attempt)
        attempt->lacked_memory = verdict == AGENT_SHORT_OF_MEMORY;
    /* Another machine may have the usual room. */
    if (attempt && cell->limits.is_cramped &&
        (verdict == AGENT_OVER_DISK ||
         (verdict == AGENT_OVER_STREAMS && cell->limits.streams_bytes == cell->limits.disk_bytes)))
        agent_attempt_fault(attempt, "%s", reason);
    else if (attempt && evicted)
        agent_attempt_leave(attempt);
    else if (attempt)
        agent_attempt_finish(
            attempt, (msg_Result){.outcome = msg_OUTCOME_STOPPED,
                                  .run_s = agent_cell_run_s(cell),
                                  .detail = bytes_of_text(reason),
                                  .start_unix_s = base_unix_s() - base_seconds_since(cell->start_mono_ns),
                                  .frozen_s = agent_cell_frozen_s(cell)});
    agent_cell_close(cell);
}

void agent_cell_fault(struct agent_attempt *attempt, const char *cause)
{
    struct agent_cell *cell = attempt->cell;

    /* One that has ended gives its result. */
    if (cell && cell->end)
        return;
    agent_attempt_fault(attempt, "%s", cause);
    if (cell)
        agent_cell_close(cell);
}

/* Returns whether the cell is still there, in its grace. */
static bool evict(struct agent_cell *cell)
{
    struct agent_worker *worker = cell->worker;

    if (cell->grace_mono_ns)
        return true;
    if (!agent_cell_saving(cell) || !cell->job->brief.spec.saves.signal || worker->surroundings.hot ||
        worker->resting == msg_REASON_SHORT_OF_MEMORY) {
        agent_cell_stop(cell, AGENT_NO_VERDICT);
        return false;
    }
    cell->grace_mono_ns = base_mono_ns() + AGENT_GRACE_MS * NS_PER_MS;
    send(worker->keeper_fd, &(struct agent_grace){cell->number}, sizeof(struct agent_grace), MSG_NOSIGNAL);
    wire_link_send(cell->link, WIRE_MESSAGE(save, 0));
    wire_timer_start(worker->loop, &worker->terms.review, 0);
    return true;
}

void agent_cell_evict(struct agent_cell *cell, const struct agent_attempt *attempt)
{
    /* One that has ended gives its result. One that waits takes the batch along, whose first has only just
     * begun. */
    if (attempt != g_queue_peek_head(&cell->batch) || !cell->end)
        evict(cell);
}

void agent_cells_evict(struct agent_worker *worker, uint32_t cores)
{
    uint32_t leaving_cores = 0;

    for (guint i = worker->cells->len;
         i-- > 0 && (cores == 0 || worker->busy_cores > cores + leaving_cores);) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (evict(cell))
            leaving_cores += cell->cores;
    }
}

bool agent_cells_have_grace(const struct agent_worker *worker)
{
    for (guint i = 0; i < worker->cells->len; i++)
        if (((const struct agent_cell *)worker->cells->pdata[i])->grace_mono_ns)
            return true;
    return false;
}
