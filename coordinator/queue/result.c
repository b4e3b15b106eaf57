/* From an agent's result to a committed one. Results are gathered and committed together; only then is the
 * agent told that it may forget them. */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/blame.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/harvest.h"
#include "wire/files/hash.h"

/* A result waits this long for others to share its disk sync. A job's last result does not wait. */
#define COMMIT_DELAY_MS 100
#define COMMIT_BYTES (512 * KIB)
#define FULL_DISK_PAUSE_MS 2000
#define FULL_DISK_QUIET_NS (600 * NS_PER_S)
#define SHOWN_PAYLOAD_BYTES KIB
#define LONGEST_RUN_S (366 * 86400.0F)

struct receipt {
    msg_Attempt attempt;
    uint32_t agent_id;
    float core_s;
};

struct commit {
    struct coord_request request;
    GArray *receipts;
    uint64_t cursor;
};

/* A result whose output is still on its way from the agent. */
struct collection {
    msg_Result result;
    GString *detail;
};

/* One that waits for room on the disk. */
struct postponement {
    struct wire_timer timer;
    struct coord_peer *peer;
    struct collection *collection;
};

/* ---- Committing */

static void store_harvest(const struct commit *commit, struct coord_store *store)
{
    struct coord_harvest harvest = {.tasks = commit->receipts->len};

    for (guint i = 0; i < commit->receipts->len; i++)
        harvest.core_s += g_array_index(commit->receipts, struct receipt, i).core_s;
    coord_store_add_harvest(store, commit->request.job, base_unix_s(), harvest);
}

static void store_results(struct coord_request *request, struct coord_store *store)
{
    if (!request->pool->embedded)
        store_harvest((struct commit *)request, store);
    coord_store_add_results(store, request->job, bytes_of(request->in));
    coord_store_set_delivered(store, request->job, ((struct commit *)request)->cursor, false);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

static void on_committed(struct coord_request *request)
{
    g_autoptr(GArray) receipts = ((struct commit *)request)->receipts;
    const struct coord_job *job = coord_job_find(request->pool, request->job);

    /* A job that has ended has been released whole. */
    for (guint i = 0; job && i < receipts->len; i++) {
        const struct receipt *receipt = &g_array_index(receipts, struct receipt, i);
        struct coord_agent *agent = coord_agent_find(request->pool, receipt->agent_id);
        if (agent)
            coord_agent_release(agent, &receipt->attempt);
        g_hash_table_remove(job->tasks, GSIZE_TO_POINTER(receipt->attempt.task));
    }
}

static void commit_results(void *context)
{
    struct coord_job *job = context;

    if (job->receipts->len == 0)
        return;

    struct commit *commit = coord_request_new(sizeof *commit, job->pool, NULL, NULL);
    commit->request.job = job->status.id;
    commit->cursor = job->status.cursor;
    commit->receipts = job->receipts;
    bytes_append(commit->request.in, bytes_of(job->results));
    coord_request_submit(&commit->request, store_results, on_committed);
    g_string_truncate(job->results, 0);
    job->receipts = g_array_new(FALSE, FALSE, sizeof(struct receipt));
}

void coord_result_init(struct coord_job *job)
{
    job->results = g_string_new(NULL);
    job->receipts = g_array_new(FALSE, FALSE, sizeof(struct receipt));
    job->commit = (struct wire_timer){commit_results, job};
}

void coord_result_commit_all(struct coord_pool *pool)
{
    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++)
        if (coord_slot_item(&pool->job_slots, slot))
            commit_results(coord_slot_item(&pool->job_slots, slot));
}

/* What --resume, --results and the message about a failure need. */
static void add_values(const struct coord_task *task, msg_Result *result)
{
    const msg_JobSpec *spec = &task->job->spec;

    result->values_key = wire_hash_key(task->task.payload);
    result->taken_unix_ns = base_clock_ns(CLOCK_REALTIME);
    result->payload = task->task.payload;
    if (!spec->results_folder.size && !spec->joblog.size)
        result->payload.size =
            wire_result_failed(result) ? MIN(result->payload.size, SHOWN_PAYLOAD_BYTES) : 0;
}

/* `task` is ending, and `agent` may be NULL. */
static void gather(struct coord_task *task, const struct coord_member *agent, msg_Result result)
{
    struct coord_job *job = task->job;
    float run_s = fminf(fmaxf(result.run_s, 0), LONGEST_RUN_S); /* an agent's word, which may be no number */
    uint32_t cores = job->spec.has_mpi ? job->spec.mpi.ranks * MAX(job->spec.shape.cores, 1)
                                       : wire_task_cores(&job->spec, &task->task.traits);
    struct receipt receipt = {result.attempt, agent ? agent->id : 0, run_s * (float)cores};
    bool failed = wire_result_failed(&result);

    if (job->loan) {
        coord_visitor_finish(task, agent, result);
        return;
    }
    g_strlcpy(result.agent, agent ? agent->name : "", sizeof result.agent);
    result.shared_agent = agent && !agent->user ? agent->id : 0;
    result.attempt.proof = 0;
    result.skipped = false;
    result.payload.size = 0;
    if (job->spec.kind == msg_TASK_OPAQUE)
        result.machine = agent ? coord_alias_number(job->pool, job->status.id, agent->id) : 0;
    else
        add_values(task, &result);
    WIRE_LIST_ADD(job->results, Result, &result);
    g_array_append_val(job->receipts, receipt);
    if (failed)
        coord_halt_count_failure(job);

    bool last = job->status.done + job->status.failed + job->n_ending >= job->status.tasks;
    wire_timer_start(job->pool->loop, &job->commit,
                     last || job->results->len >= COMMIT_BYTES ? 0 : COMMIT_DELAY_MS);
}

static void fail_on(struct coord_task *task, const struct coord_member *agent, const char *reason)
{
    coord_task_end(task, NULL, 0);
    /* What this pool's machines cannot carry, those of a neighbour's task's own pool may. */
    gather(task, agent,
           (msg_Result){true, task->task.attempt,
                        task->job->loan ? msg_OUTCOME_HOST_FAULT : msg_OUTCOME_STOPPED,
                        .detail = bytes_of_text(reason)});
}

void coord_result_fail(struct coord_task *task, const char *reason)
{
    fail_on(task, NULL, reason);
}

/* ---- Taking */

/* The task is not to blame, so it runs again; but one that no desktop can carry must end. */
static void take_host_fault(struct coord_task *task, struct coord_agent *agent,
                            const struct coord_member *who, const char *cause)
{
    g_autofree char *reason = g_strdup_printf("the machine could not run it: %s", cause);

    coord_event_warn(task->job->pool, "job %lu, task %lu: %s could not run it: %s", task->job->status.id,
                     task->task.attempt.task + 1, who->name, cause);
    if (coord_task_count_holds(task) > 1 ||
        (!task->job->spec.in_place && coord_blame_host_fault(task, agent)))
        coord_task_put_back(task, agent);
    else
        fail_on(task, who, reason);
}

static void collect(struct coord_agent *agent, const msg_Result *result);
static void on_output(struct coord_peer *peer, void *context, int error);

static void resume(void *context)
{
    g_autofree struct postponement *postponement = context;

    on_output(postponement->peer, postponement->collection, -ECANCELED);
    coord_peer_release(postponement->peer);
}

/* Neither task nor host is to blame, and the agent keeps the output meanwhile. */
static void postpone(struct coord_peer *peer, struct collection *collection)
{
    struct postponement *postponement = g_new(struct postponement, 1);

    if (base_mono_ns() >= peer->pool->full_disk_quiet_mono_ns) {
        coord_event_warn(peer->pool, "the disk is full: outputs wait on their agents until it has room.");
        peer->pool->full_disk_quiet_mono_ns = base_mono_ns() + FULL_DISK_QUIET_NS;
    }
    *postponement = (struct postponement){{resume, postponement}, g_rc_box_acquire(peer), collection};
    wire_timer_start(peer->pool->loop, &postponement->timer, FULL_DISK_PAUSE_MS);
}

static void on_output(struct coord_peer *peer, void *context, int error)
{
    if (error == -ENOSPC) {
        postpone(peer, context);
        return;
    }

    g_autofree struct collection *collection = context;
    g_autoptr(GString) detail = collection->detail;
    const msg_Attempt *attempt = &collection->result.attempt;
    struct coord_task *task = coord_task_find(peer->pool, attempt);
    struct coord_agent *agent = coord_agent_find(peer->pool, peer->who.id);

    if (!task || task->state != COORD_TASK_ENDING || task->task.attempt.serial != attempt->serial)
        return;
    collection->result.detail = bytes_of(detail);
    if (error == 0) {
        gather(task, &peer->who, collection->result);
    } else if (error == -ECANCELED && agent && agent->peer) {
        /* The agent is back already, on another connection. */
        collect(agent, &collection->result);
    } else if (error == -ECANCELED) {
        /* The link is down: the agent has until its lease ends to offer the result again. */
        coord_task_put_back(task, agent);
        if (agent && agent->lease.place)
            coord_task_adopt(agent, attempt);
    } else {
        g_autofree char *cause = g_strdup_printf("its output was lost: %s", wire_fetch_explain(error));
        if (agent)
            coord_agent_release(agent, attempt);
        take_host_fault(task, agent, &peer->who, cause);
    }
}

static void collect(struct coord_agent *agent, const msg_Result *result)
{
    struct collection *collection = g_new(struct collection, 1);

    *collection = (struct collection){*result, bytes_copy(result->detail)};
    coord_transfer_fetch(agent->peer, result->attempt.job, &result->stored, on_output, collection);
}

static void take_finished(struct coord_agent *agent, struct coord_task *task, const msg_Result *result)
{
    bool failed = wire_result_failed(result);

    /* The first result wins, even from an attempt that had been given up for lost. */
    task->task.attempt = result->attempt;
    if (!failed) {
        coord_cost_learn(task, agent, wire_result_alone_s(result));
        coord_blame_success(task, agent);
    }
    coord_task_end(task, agent, result->run_s - result->resumed_s);
    if (result->has_stored)
        collect(agent, result);
    else
        gather(task, &agent->who, *result);
}

/* A copy must never make a task fail that would have succeeded, so only its last attempt can. */
static void pass_over(struct coord_agent *agent, struct coord_task *task, const msg_Result *result,
                      bool is_held)
{
    coord_agent_release(agent, &result->attempt);
    task->has_failed = true;
    coord_plan_task(task, SC_TASK_SET);
    if (is_held)
        coord_task_put_back(task, agent);
}

static void take_returned(struct coord_agent *agent, struct coord_task *task, const msg_Result *result)
{
    const char *reason = result->lacked_memory ? coord_blame_memory_eviction(task, agent) : NULL;

    if (reason && coord_task_count_holds(task) == 1)
        coord_result_fail(task, reason);
    else if (task->job->loan)
        coord_visitor_send_home(task);
    else
        coord_task_put_back(task, agent);
}

/* A halting job starts nothing, so there a failure is final. So is a neighbour's task's second. */
static bool runs_again(struct coord_agent *agent, struct coord_task *task, const msg_Result *result,
                       bool is_held)
{
    return coord_task_count_holds(task) > is_held ||
           (task->state != COORD_TASK_ENDING && !coord_job_is_halting(task->job) &&
            !(task->job->loan && task->has_failed) && coord_blame_failure(task, agent, result));
}

static void take(struct coord_agent *agent, const msg_Result *result)
{
    struct coord_task *task = coord_task_find(agent->pool, &result->attempt);
    const struct coord_hold *hold = task ? coord_task_hold_of(task, agent) : NULL;
    bool is_held = hold && hold->serial == result->attempt.serial;

    if (is_held)
        coord_bars_add(task->job, agent, result);
    if (task && coord_task_is_follower(task)) {
        coord_agent_release(agent, &result->attempt);
        if (is_held)
            coord_gang_lose(task, agent, result);
    } else if (result->outcome == msg_OUTCOME_RETURNED) {
        if (is_held)
            take_returned(agent, task, result);
    } else if (result->outcome == msg_OUTCOME_HOST_FAULT) {
        g_autofree char *cause = base_text_printable(result->detail);
        if (is_held)
            take_host_fault(task, agent, &agent->who, cause);
    } else if (task && wire_result_failed(result) && runs_again(agent, task, result, is_held)) {
        pass_over(agent, task, result, is_held);
    } else if (task && task->state != COORD_TASK_ENDING) {
        take_finished(agent, task, result);
    } else if (!task || task->task.attempt.serial != result->attempt.serial) {
        coord_agent_release(agent, &result->attempt);
    }
}

int coord_result_take_all(struct coord_agent *agent, struct bytes results)
{
    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result);) {
        if (!coord_attempt_is_genuine(agent->pool, agent->who.id, &result.attempt) ||
            (uint32_t)result.outcome > _msg_Outcome_MAX || result.detail.size > WIRE_DETAIL_MAX_BYTES ||
            result.output.size > (result.has_stored ? 0 : WIRE_INLINE_OUTPUT_MAX_BYTES) ||
            result.stored.size > INT64_MAX)
            return -EBADMSG;
        if (agent->service == msg_SERVICE_QUARANTINED)
            coord_agent_release(agent, &result.attempt);
        else
            take(agent, &result);
    }
    return results.size ? -EBADMSG : 0;
}
