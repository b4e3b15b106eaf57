/* Holding, releasing and removing a job, and following the job that it waits for. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

struct removal {
    struct coord_request request;
    bool has_more;
};

/* ---- Waiting */

static void review(struct coord_request *request, struct coord_store *store)
{
    coord_store_review_wait(store, request->job);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

void coord_control_review_waiters(struct coord_pool *pool, uint64_t earlier)
{
    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || !job->status.awaiting || (earlier && job->status.after != earlier))
            continue;

        struct coord_request *request = coord_request_new(sizeof *request, pool, NULL, NULL);
        request->job = job->status.id;
        coord_request_submit(request, review, NULL);
    }
}

/* ---- Holding */

static void store_hold(struct coord_request *request, struct coord_store *store)
{
    if (!coord_request_find_job(request, request->message.query.job, false))
        return;
    coord_store_hold_job(store, request->job, request->message.query.kind == msg_QUERY_HOLD);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

static void recall(void *number, void *value, void *unused)
{
    const struct coord_task *task = value;

    for (const struct coord_hold *hold = task->holds; hold < task->holds + SC_MAX_ATTEMPTS; hold++)
        if (hold->agent)
            coord_agent_recall(hold->agent,
                               &(msg_Attempt){task->task.attempt.job, task->task.attempt.task, hold->serial});
}

static void send_standing(const struct coord_request *request)
{
    coord_peer_send(
        request->peer,
        &(msg_Message){msg_Message_plan_tag, .plan = coord_job_standing(request->pool, &request->status)});
}

static void on_held(struct coord_request *request)
{
    const struct coord_job *job = coord_job_find(request->pool, request->job);

    /* Agents keep a few tasks ahead, and hand back those that have not started. */
    if (job && job->status.held)
        g_hash_table_foreach(job->tasks, recall, NULL);
    send_standing(request);
}

/* ---- Removing */

static void remove_more(struct coord_request *request, struct coord_store *store)
{
    ((struct removal *)request)->has_more = coord_store_remove_job(store, request->job);
}

static void start_removing(struct coord_request *request, struct coord_store *store)
{
    if (!coord_request_find_job(request, request->message.query.job, false))
        return;
    coord_store_cancel_job(store, request->job);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    remove_more(request, store);
}

/* Each part has a commit of its own, so that others' work gets in between. */
static void on_removed(struct coord_request *request)
{
    if (!((struct removal *)request)->has_more) {
        coord_control_review_waiters(request->pool, request->job);
        send_standing(request);
        return;
    }

    struct removal *next = coord_request_new(sizeof *next, request->pool, request->peer, NULL);
    next->request.job = request->job;
    next->request.status = request->status;
    coord_request_submit(&next->request, remove_more, on_removed);
}

int coord_control_answer(struct coord_peer *peer, const msg_Message *message)
{
    if (message->query.kind != msg_QUERY_REMOVE)
        return coord_request(peer, message, store_hold, on_held);
    coord_request_submit(coord_request_new(sizeof(struct removal), peer->pool, peer, message), start_removing,
                         on_removed);
    return 0;
}
