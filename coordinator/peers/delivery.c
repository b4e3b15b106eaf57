/* Bringing results to the dispatcher, which pulls one batch at a time, and telling it how its job stands. */
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

#define PROGRESS_INTERVAL_MS 200

struct pull {
    struct coord_request request;
    uint64_t cursor, next_cursor;
    bool stop, save_cursor, has_appends, ends;
    msg_JobStatus status;
};

static void find_job(struct coord_request *request, struct coord_store *store)
{
    if (coord_request_find_job(request, request->message.session.job, true))
        coord_store_get_status(store, request->job, COORD_ENVIRONMENT, request->out, &request->status);
}

static void on_attached(struct coord_request *request)
{
    const struct coord_job *job = coord_job_find(request->pool, request->job);
    msg_Message message = {.which_body = msg_Message_plan_tag};

    request->peer->job = request->job;
    if (job)
        request->status.cursor = MAX(request->status.cursor, job->status.cursor);
    message.plan = coord_job_plan(request->pool, &request->status);
    coord_peer_send(request->peer, &message);
}

int coord_delivery_attach(struct coord_peer *peer, const msg_Message *message)
{
    return coord_request(peer, message, find_job, on_attached);
}

static void read_results(struct coord_request *request, struct coord_store *store)
{
    struct pull *pull = (struct pull *)request;

    pull->next_cursor = pull->cursor;
    coord_store_get_results(store, request->job, &pull->next_cursor, request->out);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &pull->status);
    pull->ends = request->out->len == 0 && coord_state_is_final(pull->status.state);
    pull->status.collected = pull->ends && !pull->has_appends;
    if (pull->save_cursor || pull->status.collected)
        coord_store_set_delivered(store, request->job, pull->cursor, pull->status.collected);
}

static void on_results(struct coord_request *request)
{
    const struct pull *pull = (const struct pull *)request;
    struct coord_peer *peer = request->peer;

    if (pull->status.collected)
        coord_control_review_waiters(request->pool, request->job);
    if (pull->stop || pull->status.collected) {
        coord_peer_send(peer, WIRE_MESSAGE(farewell, true, pull->status));
    } else if (request->out->len || pull->ends) {
        g_autoptr(GString) results = coord_alias_results(peer, bytes_of(request->out));
        peer->pull = COORD_NOT_PULLING;
        coord_peer_send(peer, WIRE_MESSAGE(result_batch, bytes_of(results), pull->next_cursor, pull->ends));
    } else {
        peer->pull = COORD_PULL_PARKED;
    }
}

static void read_next(struct coord_peer *peer, bool stop)
{
    struct pull *pull = coord_request_new(sizeof *pull, peer->pool, peer, NULL);
    struct coord_job *job = coord_job_find(peer->pool, peer->job);

    /* A live job's cursor rides on the next commit of its results, and costs no sync of its own. */
    if (job && job->spec.kind != msg_TASK_OPAQUE)
        job->status.cursor = MAX(job->status.cursor, peer->cursor);
    pull->cursor = peer->cursor;
    pull->stop = stop;
    pull->has_appends = peer->has_appends;
    pull->save_cursor = stop || !job;
    peer->pull = COORD_PULLING;
    coord_request_submit(&pull->request, read_results, on_results);
}

static void store_trouble(struct coord_request *request, struct coord_store *store)
{
    coord_store_trouble_job(store, request->job);
}

int coord_delivery_pull(struct coord_peer *peer, const msg_Pull *pull)
{
    if (!peer->job || pull->cursor > WIRE_MAX_TASKS || (peer->pull != COORD_NOT_PULLING && !pull->stop))
        return -EBADMSG;
    if (pull->troubled)
        coord_request(peer, NULL, store_trouble, NULL);
    peer->cursor = pull->cursor;
    peer->has_appends = pull->has_appends;
    read_next(peer, pull->stop);
    wire_timer_start(peer->pool->loop, &peer->pool->progress, PROGRESS_INTERVAL_MS);
    return 0;
}

void coord_delivery_wake(struct coord_pool *pool, uint64_t job)
{
    for (const GList *node = pool->members.head; node; node = node->next) {
        struct coord_peer *peer = node->data;
        if (peer->job == job && peer->pull == COORD_PULL_PARKED)
            read_next(peer, false);
    }
}

void coord_delivery_report_progress(void *context)
{
    struct coord_pool *pool = context;

    for (const GList *node = pool->members.head; node; node = node->next) {
        struct coord_peer *peer = node->data;
        const struct coord_job *job = coord_job_find(pool, peer->job);
        if (!job)
            continue;

        msg_Message message = {.which_body = msg_Message_plan_tag,
                               .plan = coord_job_plan(pool, &job->status)};
        if (wire_link_backlog(peer->link) < WIRE_FRAME_MAX_BYTES)
            coord_peer_send(peer, &message);
        wire_timer_start(pool->loop, &pool->progress, PROGRESS_INTERVAL_MS);
    }
}
