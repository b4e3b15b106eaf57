/* The jobs and attempts that this agent holds, as the coordinator gives, recalls and releases them. */
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/clock.h"

static struct agent_attempt *find_attempt(const struct agent_worker *worker, const msg_Attempt *id)
{
    return g_hash_table_lookup(worker->attempts, GSIZE_TO_POINTER(id->serial));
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
    if (agent_job_is_plugin(job))
        agent_need_make_fleeting(&attempt->need);
    /* Its files set out now, while earlier tasks run. */
    agent_need_ask(worker, &job->need, id->job);
    agent_need_ask(worker, &attempt->need, id->job);
    agent_attempt_move(attempt, &worker->waiting);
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
        agent_attempt_report_soon(attempt);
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

void agent_attempts_tell_tail(const struct agent_worker *worker, const msg_Attempt *id)
{
    const struct agent_attempt *attempt = find_attempt(worker, id);
    msg_Tail tail = {0};

    if (attempt && attempt->tail)
        WIRE_DECODE(bytes_of(attempt->tail), Tail, &tail);
    wire_link_send(worker->uplink.link, WIRE_MESSAGE(tail, true, *id, tail.out, tail.err, tail.is_cut));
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
    worker->attempts = g_hash_table_new_full(NULL, NULL, NULL, agent_attempt_free);
    worker->report = (struct wire_timer){agent_attempts_report, worker};
}
