/* One attempt's life: waiting for its inputs, running in a cell, ending, and being reported. */
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/queue.h"

/* A result waits this long to travel with others, unless the queue is running low. */
#define REPORT_DELAY_MS 25
/* Time for a signal that was sent to the whole agent to reach this process. */
#define DOUBT_MS 1000

void agent_attempt_move(struct agent_attempt *attempt, GQueue *queue)
{
    base_queue_move(&attempt->node, &attempt->queue, queue);
}

void agent_attempt_free(void *memory)
{
    g_autofree struct agent_attempt *attempt = memory;

    if (attempt->cell)
        agent_cell_close(attempt->cell);
    agent_attempt_move(attempt, NULL);
    wire_timer_stop(&attempt->doubt);
    agent_need_fini(attempt->worker, &attempt->need);
    g_clear_pointer(&attempt->bundles, agent_software_free);
    g_clear_pointer(&attempt->spool, agent_spool_free);
    g_clear_pointer(&attempt->saving, agent_saving_free);
    g_clear_pointer(&attempt->mesh, agent_mesh_free);
    buffer_free(attempt->result);
    buffer_free(attempt->tail);
    agent_worker_pump(attempt->worker);
}

void agent_attempts_report(void *context)
{
    struct agent_worker *worker = context;
    g_autoptr(GString) results = g_string_new(NULL);

    while (worker->uplink.registered && worker->unsent.length) {
        struct agent_attempt *attempt = g_queue_peek_head(&worker->unsent);
        wire_list_add(results, bytes_of(attempt->result));
        agent_attempt_move(attempt, NULL);
        if (attempt->state == AGENT_GIVEN_UP)
            g_hash_table_remove(worker->attempts, GSIZE_TO_POINTER(attempt->task.attempt.serial));
        if (worker->unsent.length == 0 || results->len >= WIRE_BATCH_BYTES) {
            wire_link_send(worker->uplink.link, WIRE_MESSAGE(result_batch, bytes_of(results)));
            g_string_truncate(results, 0);
        }
    }
}

void agent_attempt_report_soon(struct agent_attempt *attempt)
{
    struct agent_worker *worker = attempt->worker;

    agent_attempt_move(attempt, &worker->unsent);
    bool running_low = worker->waiting.length <= worker->unsent.length + worker->options->cores;
    wire_timer_start(worker->loop, &worker->report, running_low ? 0 : REPORT_DELAY_MS);
}

/* Unreported, the task goes to another agent once this one has left. */
static void end_doubt(void *context)
{
    struct agent_attempt *attempt = context;

    if (!attempt->worker->stop_mono_ns)
        agent_attempt_report_soon(attempt);
}

float agent_attempt_resumed_s(const struct agent_attempt *attempt)
{
    return attempt->task.saved_s / attempt->worker->facts.index;
}

int agent_attempt_check_inputs(struct agent_attempt *attempt)
{
    uint64_t job = attempt->job->brief.job;
    int of_software = agent_software_check(attempt->job->software);

    if (of_software > 0)
        of_software = agent_software_check(attempt->bundles);
    if (of_software <= 0)
        return of_software;

    int of_job = agent_need_check(attempt->worker, &attempt->job->need, job);
    int own = agent_need_check(attempt->worker, &attempt->need, job);

    return MIN(of_job, own);
}

void agent_attempt_begin(struct agent_attempt *attempt, struct agent_cell *cell, GQueue *batch)
{
    agent_attempt_move(attempt, batch);
    attempt->state = AGENT_RUNNING;
    attempt->cell = cell;
    if (attempt->job->brief.spec.has_saves && !attempt->job->brief.spec.in_place &&
        !(attempt->task.has_gang && attempt->task.attempt.task))
        attempt->saving = agent_saving_new(attempt);
}

void agent_attempt_put_back(struct agent_attempt *attempt)
{
    struct agent_worker *worker = attempt->worker;

    g_clear_pointer(&attempt->spool, agent_spool_free);
    g_clear_pointer(&attempt->saving, agent_saving_free);
    if (attempt->recalled || attempt->task.has_gang) {
        agent_attempt_finish(attempt, (msg_Result){.outcome = msg_OUTCOME_RETURNED});
        wire_timer_start(worker->loop, &worker->report, 0);
        return;
    }
    agent_attempt_move(attempt, NULL);
    attempt->state = AGENT_WAITING;
    attempt->cell = NULL;
    attempt->queue = &worker->waiting;
    g_queue_push_head_link(&worker->waiting, &attempt->node);
    agent_worker_pump(worker);
}

void agent_attempt_leave(struct agent_attempt *attempt)
{
    if (!attempt->saving) {
        agent_attempt_finish(attempt, (msg_Result){.outcome = msg_OUTCOME_RETURNED});
        return;
    }
    g_clear_pointer(&attempt->spool, agent_spool_free);
    g_clear_pointer(&attempt->mesh, agent_mesh_free);
    agent_attempt_move(attempt, NULL);
    attempt->cell = NULL;
    attempt->state = AGENT_LEAVING;
    agent_worker_pump(attempt->worker);
    agent_saving_leave(attempt->saving);
}

/* A new string, if no machine is to blame for the error; or NULL. */
static char *explain_own_miss(const struct agent_attempt *attempt, int error)
{
    const char *source = agent_need_source(&attempt->job->need);

    if (!source)
        source = agent_need_source(&attempt->need);
    if (error == -ESTALE && source)
        return g_strdup_printf("its input %s, in a shared folder, has changed or is not on that machine",
                               source);
    if (error == -EOPNOTSUPP && attempt->worker->options->trust != AGENT_SHARED)
        return g_strdup("a personal agent cannot show it files from outside the working folder; `fallow "
                        "retry` avoids those agents");
    return NULL;
}

void agent_attempt_miss(struct agent_attempt *attempt, int error)
{
    const uint8_t *hash = attempt->task.checkpoint.hash;
    g_autofree char *why = explain_own_miss(attempt, error);

    /* Another attempt of the task may have replaced the checkpoint since this one was given out. */
    if (error == -ENODATA && attempt->task.has_checkpoint &&
        memcmp(attempt->job->missed_hash, hash, WIRE_HASH_BYTES) != 0) {
        memcpy(attempt->job->missed_hash, hash, WIRE_HASH_BYTES);
        agent_attempt_leave(attempt);
    } else if (why) {
        agent_attempt_finish(attempt,
                             (msg_Result){.outcome = msg_OUTCOME_STOPPED, .detail = bytes_of_text(why)});
    } else {
        agent_attempt_fault(attempt, "an input file did not arrive: %s", wire_fetch_explain(error));
    }
}

void agent_attempt_finish(struct agent_attempt *attempt, msg_Result result)
{
    g_clear_pointer(&attempt->saving, agent_saving_free);
    g_clear_pointer(&attempt->mesh, agent_mesh_free);
    if (!result.has_stored)
        g_clear_pointer(&attempt->spool, agent_spool_free);
    attempt->cell = NULL;
    attempt->state = result.outcome >= msg_OUTCOME_RETURNED ? AGENT_GIVEN_UP : AGENT_FINISHED;
    attempt->result = g_string_sized_new(result.output.size + 63);
    result.has_attempt = true;
    result.attempt = attempt->task.attempt;
    result.lacked_memory = attempt->lacked_memory;
    result.detail.size = MIN(result.detail.size, WIRE_DETAIL_MAX_BYTES);
    wire_encode(attempt->result, &msg_Result_msg, &result);
    agent_need_fini(attempt->worker, &attempt->need);
    g_clear_pointer(&attempt->bundles, agent_software_free);
    if (attempt->state == AGENT_FINISHED)
        agent_tenure_note_work(attempt->worker);
    if (agent_tenure_may_have_killed(attempt->worker, &result)) {
        agent_attempt_move(attempt, NULL);
        attempt->doubt = (struct wire_timer){end_doubt, attempt};
        wire_timer_start(attempt->worker->loop, &attempt->doubt, DOUBT_MS);
    } else {
        agent_attempt_report_soon(attempt);
    }
    agent_worker_pump(attempt->worker);
}

void agent_attempt_fault(struct agent_attempt *attempt, const char *format, ...)
{
    struct agent_worker *worker = attempt->worker;
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    base_warn("cannot run task %lu of job %lu: %s.", attempt->task.attempt.task + 1,
              attempt->task.attempt.job, cause);

    /* The outlook goes first, or the task would come straight back. */
    if (worker->options->trust != AGENT_EMBEDDED)
        agent_worker_rest(worker, msg_REASON_FAULT);
    agent_attempt_finish(attempt,
                         (msg_Result){.outcome = msg_OUTCOME_HOST_FAULT, .detail = bytes_of_text(cause)});
}

int agent_attempt_keep_tail(struct agent_attempt *attempt, const msg_Tail *tail)
{
    if (MAX(tail->out.size, tail->err.size) > WIRE_TAIL_MAX_BYTES)
        return -EBADMSG;
    attempt->tail = attempt->tail ? g_string_truncate(attempt->tail, 0) : g_string_new(NULL);
    wire_encode(attempt->tail, &msg_Tail_msg, tail);
    return 0;
}
