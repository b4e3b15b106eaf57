/* Jobs and attempts, from their arrival until the coordinator releases them. */
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/queue.h"

/* A result waits this long to travel with others, unless the queue is running low. */
#define REPORT_DELAY_MS 25
/* Time for a signal that was sent to the whole agent to reach this process. */
#define DOUBT_MS 1000

static struct agent_attempt *find_attempt(const struct agent_worker *worker, const msg_Attempt *id)
{
    return g_hash_table_lookup(worker->attempts, GSIZE_TO_POINTER(id->serial));
}

static void move_to(struct agent_attempt *attempt, GQueue *queue)
{
    base_queue_move(&attempt->node, &attempt->queue, queue);
}

static void free_attempt(void *memory)
{
    g_autofree struct agent_attempt *attempt = memory;

    if (attempt->cell)
        agent_cell_close(attempt->cell);
    move_to(attempt, NULL);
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

/* ---- Reporting */

static void report(void *context)
{
    struct agent_worker *worker = context;
    g_autoptr(GString) results = g_string_new(NULL);

    while (worker->uplink.registered && worker->unsent.length) {
        struct agent_attempt *attempt = g_queue_peek_head(&worker->unsent);
        wire_list_add(results, bytes_of(attempt->result));
        move_to(attempt, NULL);
        if (attempt->state == AGENT_GIVEN_UP)
            g_hash_table_remove(worker->attempts, GSIZE_TO_POINTER(attempt->task.attempt.serial));
        if (worker->unsent.length == 0 || results->len >= WIRE_BATCH_BYTES) {
            wire_link_send(worker->uplink.link, WIRE_MESSAGE(result_batch, bytes_of(results)));
            g_string_truncate(results, 0);
        }
    }
}

static void report_soon(struct agent_attempt *attempt)
{
    struct agent_worker *worker = attempt->worker;

    move_to(attempt, &worker->unsent);
    bool running_low = worker->waiting.length <= worker->unsent.length + worker->options->cores;
    wire_timer_start(worker->loop, &worker->report, running_low ? 0 : REPORT_DELAY_MS);
}

/* Unreported, the task goes to another agent once this one has left. */
static void end_doubt(void *context)
{
    struct agent_attempt *attempt = context;

    if (!attempt->worker->stop_mono_ns)
        report_soon(attempt);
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
    move_to(attempt, batch);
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
    move_to(attempt, NULL);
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
    move_to(attempt, NULL);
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
        move_to(attempt, NULL);
        attempt->doubt = (struct wire_timer){end_doubt, attempt};
        wire_timer_start(attempt->worker->loop, &attempt->doubt, DOUBT_MS);
    } else {
        report_soon(attempt);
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

void agent_attempts_tell_tail(const struct agent_worker *worker, const msg_Attempt *id)
{
    const struct agent_attempt *attempt = find_attempt(worker, id);
    msg_Tail tail = {0};

    if (attempt && attempt->tail)
        WIRE_DECODE(bytes_of(attempt->tail), Tail, &tail);
    wire_link_send(worker->uplink.link, WIRE_MESSAGE(tail, true, *id, tail.out, tail.err, tail.is_cut));
}

/* ---- Arriving */

int agent_job_take(struct agent_worker *worker, const msg_Message *brief)
{
    struct agent_job *job = g_hash_table_lookup(worker->jobs, GSIZE_TO_POINTER(brief->job_brief.job));

    if (brief->job_brief.spec.in_place != (worker->options->trust == AGENT_EMBEDDED))
        return -EBADMSG;
    if (!wire_software_is_valid(&brief->job_brief.spec))
        return -EBADMSG;
    if (!job) {
        job = g_new0(struct agent_job, 1);
        msg_Message copy;
        job->storage = wire_message_copy(brief, &copy);
        job->brief = copy.job_brief;
        job->software = agent_software_new(worker, &job->brief, NULL);
        agent_need_init(worker, &job->need, job->brief.user, job->brief.inputs);
        g_hash_table_insert(worker->jobs, GSIZE_TO_POINTER(job->brief.job), job);
    }
    job->confirmed = true;
    return 0;
}

static bool is_sound_gang(const struct agent_worker *worker, const msg_JobSpec *spec, const msg_Task *task)
{
    struct bytes seats = task->gang.seats;
    uint64_t ranks = 0, count = 0;

    for (msg_Seat seat; WIRE_LIST_NEXT(&seats, Seat, &seat); count++)
        ranks += seat.ranks ? seat.ranks : UINT32_MAX;
    return !seats.size && ranks == spec->mpi.ranks && task->attempt.task < count &&
           count <= (worker->options->allows_mpi ? WIRE_MAX_SEATS : spec->in_place);
}

static int take_task(struct agent_worker *worker, struct bytes encoded)
{
    g_autofree struct agent_attempt *attempt = g_malloc(sizeof *attempt + encoded.size);

    *attempt = (struct agent_attempt){
        .worker = worker, .node = {attempt}, .arrived_mono_ns = base_mono_ns(), .encoded_size = encoded.size};
    memcpy(attempt->encoded, encoded.data, encoded.size);
    if (!WIRE_DECODE(bytes_at(attempt->encoded, encoded.size), Task, &attempt->task))
        return -EBADMSG;

    const msg_Attempt *id = &attempt->task.attempt;
    struct agent_job *job = attempt->job = g_hash_table_lookup(worker->jobs, GSIZE_TO_POINTER(id->job));
    if (!job || find_attempt(worker, id) || attempt->task.has_gang != job->brief.spec.has_mpi ||
        (attempt->task.has_gang && !is_sound_gang(worker, &job->brief.spec, &attempt->task)))
        return -EBADMSG;
    if (wire_gang_size(&attempt->task.gang) > 1)
        attempt->mesh = agent_mesh_new(attempt);

    attempt->cores = wire_task_cores(&job->brief.spec, &attempt->task.traits);
    agent_need_init(worker, &attempt->need, job->brief.user, attempt->task.inputs);
    attempt->bundles = agent_software_new(worker, &job->brief, &attempt->task);
    if (attempt->task.has_checkpoint)
        agent_need_add(worker, &attempt->need, job->brief.user, &attempt->task.checkpoint);
    if (job->brief.spec.kind == msg_TASK_OPAQUE)
        agent_need_make_fleeting(&attempt->need);
    /* Its files set out now, while earlier tasks run. */
    agent_need_ask(worker, &job->need, id->job);
    agent_need_ask(worker, &attempt->need, id->job);
    move_to(attempt, &worker->waiting);
    g_hash_table_insert(worker->attempts, GSIZE_TO_POINTER(id->serial), g_steal_pointer(&attempt));
    return 0;
}

int agent_attempts_take(struct agent_worker *worker, struct bytes tasks)
{
    int error = 0;

    for (struct bytes item; !error && wire_list_next(&tasks, &item);)
        error = take_task(worker, item);
    agent_worker_pump(worker);
    return error;
}

/* ---- Leaving */

static gboolean is_of_job(void *serial, void *attempt, void *job)
{
    return ((const struct agent_attempt *)attempt)->job == job;
}

static void drop_job(struct agent_worker *worker, struct agent_job *job)
{
    agent_cells_close_job(worker, job);
    g_hash_table_foreach_remove(worker->attempts, is_of_job, job);
    wire_fetcher_cancel(worker->uplink.fetcher, job->brief.job);
    agent_need_fini(worker, &job->need);
    g_clear_pointer(&job->software, agent_software_free);
    buffer_free(job->storage);
    g_free(job);
}

static gboolean drop_if_unconfirmed(void *id, void *job, void *worker)
{
    if (((const struct agent_job *)job)->confirmed)
        return FALSE;
    drop_job(worker, job);
    return TRUE;
}

static void report_again(void *serial, void *value, void *unused)
{
    struct agent_attempt *attempt = value;
    if (attempt->result && !attempt->queue)
        report_soon(attempt);
    if (attempt->saving)
        agent_saving_offer(attempt->saving);
}

static void recall(struct agent_worker *worker, struct bytes attempts, bool evicts)
{
    for (msg_Attempt id; WIRE_LIST_NEXT(&attempts, Attempt, &id);) {
        struct agent_attempt *attempt = find_attempt(worker, &id);
        if (!attempt)
            continue;
        attempt->recalled = true;
        if (attempt->state == AGENT_WAITING)
            agent_attempt_put_back(attempt);
        else if (attempt->state == AGENT_RUNNING && evicts)
            agent_cell_evict(attempt->cell, attempt);
    }
}

void agent_attempts_take_receipt(struct agent_worker *worker, const msg_Checkpoint *receipt)
{
    const struct agent_attempt *attempt = find_attempt(worker, &receipt->attempt);

    if (attempt && attempt->saving)
        agent_saving_take_receipt(attempt->saving);
}

static gboolean is_saving(void *serial, void *value, void *unused)
{
    const struct agent_attempt *attempt = value;
    return attempt->saving != NULL;
}

bool agent_attempts_are_saving(const struct agent_worker *worker)
{
    return g_hash_table_find(worker->attempts, is_saving, NULL) != NULL;
}

void agent_attempts_release(struct agent_worker *worker, const msg_Release *release)
{
    struct bytes released = release->attempts;
    void *job;

    for (msg_Attempt id; WIRE_LIST_NEXT(&released, Attempt, &id);)
        g_hash_table_remove(worker->attempts, GSIZE_TO_POINTER(id.serial));
    recall(worker, release->recalls, false);
    recall(worker, release->evictions, true);
    if (g_hash_table_steal_extended(worker->jobs, GSIZE_TO_POINTER(release->job), NULL, &job))
        drop_job(worker, job);
    if (release->registered) {
        g_hash_table_foreach_remove(worker->jobs, drop_if_unconfirmed, worker);
        g_hash_table_foreach(worker->attempts, report_again, NULL);
        wire_timer_start(worker->loop, &worker->report, 0);
        agent_worker_pump(worker);
    }
}

static void unconfirm(void *id, void *job, void *unused)
{
    ((struct agent_job *)job)->confirmed = false;
}

static void list_attempt(void *serial, void *value, void *list)
{
    const struct agent_attempt *attempt = value;
    msg_Attempt id = attempt->task.attempt;
    msg_Result result;

    if (attempt->result && WIRE_DECODE(bytes_of(attempt->result), Result, &result))
        id.run_s = result.run_s - result.resumed_s;
    else if (attempt->cell)
        id.run_s = agent_cell_run_s(attempt->cell);
    id.cores = attempt->cores;
    WIRE_LIST_ADD(list, Attempt, &id);
}

void agent_attempts_list(struct agent_worker *worker, GString *out_list)
{
    /* What has not started may have gone to another agent by now. */
    for (const struct agent_attempt *attempt; (attempt = g_queue_peek_head(&worker->waiting));)
        g_hash_table_remove(worker->attempts, GSIZE_TO_POINTER(attempt->task.attempt.serial));
    g_hash_table_foreach(worker->jobs, unconfirm, NULL);
    g_hash_table_foreach(worker->attempts, list_attempt, out_list);
}

void agent_attempts_init(struct agent_worker *worker)
{
    worker->jobs = g_hash_table_new(NULL, NULL);
    worker->attempts = g_hash_table_new_full(NULL, NULL, NULL, free_attempt);
    worker->report = (struct wire_timer){report, worker};
}
