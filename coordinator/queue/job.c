/* Live jobs: their coming and going, and keeping their windows full. */
#include "base/log.h"
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

/* Ready tasks of one job, and of all jobs together. */
#define WINDOW_MAX 2048
#define WINDOW_MIN 8
#define ALL_WINDOWS 32768
#define WINDOW_MAX_BYTES MIB

struct load {
    struct coord_request request;
    uint32_t axes, count;
    uint64_t next, end;
    GString *inputs; /* if the job has none yet */
};

struct coord_job *coord_job_find(const struct coord_pool *pool, uint64_t id)
{
    return g_hash_table_lookup(pool->jobs, GSIZE_TO_POINTER(id));
}

unsigned coord_job_count_of(const struct coord_pool *pool, uint32_t user)
{
    unsigned count = 0;

    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        count += job && job->user == user;
    }
    return count;
}

void coord_job_set_inputs(struct coord_job *job, struct bytes inputs)
{
    bytes_append(g_string_truncate(job->inputs, 0), inputs);
    job->cargo = coord_cargo_of(inputs, job->user);
    job->has_inputs = true;
}

/* ---- Windows */

static void read_tasks(struct coord_request *request, struct coord_store *store)
{
    struct load *load = (struct load *)request;

    if ((load->inputs && coord_store_get_job_inputs(store, request->job, load->inputs) < 0) ||
        coord_store_get_tasks(store, request->job, load->axes, &load->next, load->end, load->count,
                              request->out) < 0) {
        base_log("cancelled job %lu: one of its tasks names more files than a message can list",
                 request->job);
        coord_store_cancel_job(store, request->job);
        coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    }
}

static void on_tasks(struct coord_request *request)
{
    struct load *load = (struct load *)request;
    struct coord_job *job = coord_job_find(request->pool, request->job);
    g_autoptr(GString) inputs = load->inputs;

    if (!job)
        return;
    if (inputs)
        coord_job_set_inputs(job, bytes_of(inputs));
    job->loading = false;
    job->next_task = load->next;
    coord_task_add_all(request->pool, bytes_of(request->out));
    coord_plan_job(job, SC_JOB_SET);
}

static void fill_window(struct coord_job *job)
{
    struct coord_pool *pool = job->pool;
    uint32_t window = CLAMP(ALL_WINDOWS / coord_slots_used(&pool->job_slots), WINDOW_MIN, WINDOW_MAX);

    if (job->status.state == msg_JOB_STAGING || job->status.awaiting)
        return;
    /* Half of the slots stay free for loads under way and for what agents report. */
    if (job->loading || job->next_task >= job->status.tasks || job->n_ready > window / 2 ||
        job->ready_bytes > WINDOW_MAX_BYTES || coord_slots_used(&pool->task_slots) > COORD_MAX_TASKS / 2)
        return;

    coord_cost_open(job);
    struct load *load = coord_request_new(sizeof *load, pool, NULL, NULL);
    load->request.job = job->status.id;
    load->axes = job->spec.axes;
    load->count = window - job->n_ready;
    load->next = job->next_task;
    load->end = job->status.tasks;
    load->inputs = job->has_inputs ? NULL : g_string_new(NULL);
    job->loading = true;
    coord_request_submit(&load->request, read_tasks, on_tasks);
}

void coord_job_fill_windows(struct coord_pool *pool)
{
    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || job->status.id <= pool->last_recovering_job)
            continue;
        if (job->spec.has_mpi)
            coord_gang_review(job);
        (coord_job_is_halting(job) ? coord_halt_review : fill_window)(job);
    }
}

/* ---- Coming and going */

struct coord_job *coord_job_add(struct coord_pool *pool, uint32_t user, const msg_JobSpec *spec,
                                const msg_JobStatus *status)
{
    struct coord_job *job = g_new(struct coord_job, 1);

    *job = (struct coord_job){
        .pool = pool,
        .status = *status,
        .user = user,
        .slot = coord_slot_take(&pool->job_slots, job),
        .encoded_spec = g_string_new(NULL),
        .inputs = g_string_new(NULL),
        .tasks = g_hash_table_new_full(NULL, NULL, NULL, coord_task_free),
        .standings = g_hash_table_new(NULL, NULL),
        .n_failed = status->failed,
    };
    wire_encode(job->encoded_spec, &msg_JobSpec_msg, spec);
    WIRE_DECODE(bytes_of(job->encoded_spec), JobSpec, &job->spec);
    coord_result_init(job);
    coord_bars_init(job);
    if (status->id)
        g_hash_table_insert(pool->jobs, GSIZE_TO_POINTER(status->id), job);
    coord_plan_job(job, SC_JOB_OPEN);
    coord_share_note_use(pool, user);
    return job;
}

void coord_job_remove(struct coord_job *job)
{
    struct coord_pool *pool = job->pool;

    coord_cost_close(job);
    g_hash_table_unref(job->tasks);
    g_hash_table_unref(job->standings);
    for (uint32_t slot = 0; slot < pool->agent_slots.items->len; slot++)
        if (coord_slot_item(&pool->agent_slots, slot))
            coord_agent_release_job(coord_slot_item(&pool->agent_slots, slot), job->status.id);
    coord_plan_event(pool, &(struct sc_event){SC_JOB_CLOSE, .job = job->slot});
    coord_slot_give(&pool->job_slots, job->slot);
    g_hash_table_remove(pool->jobs, GSIZE_TO_POINTER(job->status.id));
    wire_timer_stop(&job->commit);
    g_array_unref(job->receipts);
    buffer_free(job->results);
    buffer_free(job->inputs);
    coord_bars_fini(&job->bars);
    buffer_free(job->encoded_spec);
    g_free(job);
}

static void note_changes(const struct coord_job *job, const msg_JobStatus *now)
{
    const msg_JobStatus *before = &job->status;
    const char *change = NULL;

    if (coord_state_is_final(now->state))
        change = now->state == msg_JOB_DONE     ? "is done"
                 : now->state == msg_JOB_FAILED ? "has failed"
                                                : "was cancelled";
    else if (before->state == msg_JOB_STAGING && now->state != msg_JOB_STAGING)
        change = "was accepted";
    else if (before->held != now->held)
        change = now->held ? "is held" : "was released";
    else if (now->failed && !before->failed)
        change = "has its first failure";
    if (change)
        coord_event_note(job->pool, job->user, "job %lu of %s %s: %lu of %lu task%s done, %lu failed",
                         now->id, now->user, change, now->done, now->tasks, base_plural(now->tasks),
                         now->failed);
}

void coord_job_follow(struct coord_pool *pool, const msg_JobStatus *status)
{
    struct coord_job *job = coord_job_find(pool, status->id);
    /* A status can have been read before the job was reopened. */
    if (!job || status->first_serial < job->status.first_serial)
        return;

    note_changes(job, status);

    bool starts_waiting = status->awaiting && !job->status.awaiting;
    uint64_t cursor = MAX(job->status.cursor, status->cursor);
    job->status = *status;
    job->status.cursor = cursor;
    job->status.has_spec = false;
    job->status.failures.size = 0;
    if (coord_state_is_final(status->state))
        coord_job_remove(job);
    else
        coord_plan_job(job, SC_JOB_SET);
    coord_delivery_wake(pool, status->id);
    coord_quota_review(pool);
    if (starts_waiting)
        coord_control_review_waiters(pool, status->after);
    if (coord_state_is_final(status->state))
        coord_control_review_waiters(pool, status->id);
}

static void recover_job(void *context, uint32_t user, const msg_JobSpec *spec, const msg_JobStatus *status)
{
    struct coord_pool *pool = context;
    struct coord_job *job = coord_job_add(pool, user, spec, status);
    g_autoptr(GString) inputs = g_string_new(NULL);

    /* Agents that report attempts are briefed before any window is loaded. */
    if (coord_store_get_job_inputs(&pool->store, status->id, inputs) == 0)
        coord_job_set_inputs(job, bytes_of(inputs));
}

void coord_queue_init(struct coord_pool *pool)
{
    struct coord_slots *all_slots[] = {&pool->agent_slots, &pool->job_slots, &pool->task_slots};

    coord_plan_init(pool);
    coord_share_init(pool);
    for (size_t i = 0; i < G_N_ELEMENTS(all_slots); i++)
        *all_slots[i] = (struct coord_slots){g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    pool->agents = g_hash_table_new(NULL, NULL);
    pool->jobs = g_hash_table_new(NULL, NULL);
    pool->programs = g_hash_table_new(g_int64_hash, g_int64_equal);
    pool->last_job = pool->last_recovering_job = coord_store_last_job(&pool->store);
    pool->last_serial = pool->store.epoch << 40;
    coord_store_visit_unfinished(&pool->store, recover_job, pool);
    coord_recovery_start(pool);
}
