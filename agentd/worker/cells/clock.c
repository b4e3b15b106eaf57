/* How long a cell's attempt has run, freezes apart, and what falls due by that: a save, or its time limit. */
#include "base/clock.h"
#include "agentd/worker/cells/cell.h"

/* A clock that stands still while the cell is frozen, alone or with all others. */
static int64_t run_ns_of(const struct agent_cell *cell)
{
    return (cell->frozen ? cell->frozen_run_ns : agent_worker_run_ns(cell->worker)) - cell->frozen_ns;
}

float agent_cell_run_s(const struct agent_cell *cell)
{
    return (float)(run_ns_of(cell) - cell->start_run_ns) / NS_PER_S;
}

float agent_cell_frozen_s(const struct agent_cell *cell)
{
    if (!cell->frozen && !cell->frozen_ns && !cell->worker->frozen_mono_ns && !cell->worker->frozen_ns)
        return 0;

    int64_t frozen_ms =
        (base_mono_ns() - cell->start_mono_ns - (run_ns_of(cell) - cell->start_run_ns)) / NS_PER_MS;
    return (float)MAX(frozen_ms, 0) / 1000;
}

void agent_cell_start_clock(struct agent_cell *cell)
{
    cell->start_run_ns = run_ns_of(cell);
    cell->start_mono_ns = base_mono_ns();
    cell->streams_bytes = cell->output_bytes = 0;
}

void agent_cells_hear(struct agent_worker *worker, const struct agent_notice *news)
{
    for (guint i = 0; i < worker->cells->len; i++) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (cell->number == news->cell && !cell->verdict) {
            int64_t now_run_ns = agent_worker_run_ns(worker);
            cell->frozen_ns += cell->frozen ? now_run_ns - cell->frozen_run_ns : 0;
            cell->frozen_run_ns = now_run_ns;
            cell->verdict = news->verdict;
            cell->frozen = news->frozen;
        }
    }
}

static void ask_to_save(struct agent_cell *cell)
{
    agent_saving_want(agent_cell_saving(cell), agent_cell_run_s(cell));
    if (cell->job->brief.spec.saves.signal)
        wire_link_send(cell->link, WIRE_MESSAGE(save, 0));
}

void agent_cells_save(struct agent_worker *worker)
{
    for (guint i = 0; i < worker->cells->len; i++)
        if (agent_cell_saving(worker->cells->pdata[i]))
            ask_to_save(worker->cells->pdata[i]);
}

static void mind_clock(struct agent_cell *cell)
{
    const struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);

    if (!attempt || cell->end)
        return;
    if (cell->limits.time_s > 0 &&
        agent_attempt_resumed_s(attempt) + agent_cell_run_s(cell) > cell->limits.time_s)
        agent_cell_stop(cell, AGENT_OVER_TIME);
    else if (cell->grace_mono_ns && base_mono_ns() > cell->grace_mono_ns)
        agent_cell_stop(cell, AGENT_NO_VERDICT);
    else if (!cell->grace_mono_ns && attempt->saving &&
             agent_saving_is_due(attempt->saving, agent_cell_run_s(cell)))
        ask_to_save(cell);
}

void agent_cells_beat(void *context)
{
    struct agent_worker *worker = context;

    agent_terms_tell_keeper(worker);
    for (guint i = worker->cells->len; i-- > 0;)
        mind_clock(worker->cells->pdata[i]);
    agent_cells_close_idle(worker, 0);
    if (worker->cells->len)
        wire_timer_start(worker->loop, &worker->beat, AGENT_BEAT_MS);
}

void agent_cells_list(const struct agent_worker *worker, GString *out_list)
{
    for (guint i = 0; i < worker->cells->len; i++) {
        const struct agent_cell *cell = worker->cells->pdata[i];
        if (!cell->batch.head)
            continue;

        const msg_JobBrief *job = &cell->job->brief;
        const struct agent_attempt *attempt = cell->batch.head->data;
        msg_Guest guest = {job->user_name,
                           true,
                           {job->job, attempt->task.attempt.task},
                           true,
                           {job->spec.kind, job->spec.words},
                           cell->cores,
                           agent_cell_run_s(cell),
                           cell->frozen || worker->frozen_mono_ns};
        WIRE_LIST_ADD(out_list, Guest, &guest);
    }
}
