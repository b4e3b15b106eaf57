/* Showing a user the tasks of their session's job: rows from the store, and tails from agents. */
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

#define PEEK_PATIENCE_MS 5000

/* It counts among its peer's requests, which bounds their number. */
struct peek {
    struct coord_peer *peer;
    uint32_t agent_id;
    uint64_t serial;
    struct wire_timer patience;
};

/* An attempt of the task on an agent that is connected, or NULL. */
static const struct coord_hold *hold_of(const struct coord_pool *pool, uint64_t job, uint64_t number)
{
    const struct coord_task *task = coord_task_find(pool, &(msg_Attempt){job, number});

    for (int i = 0; task && i < SC_MAX_ATTEMPTS; i++)
        if (task->holds[i].agent && task->holds[i].agent->peer)
            return &task->holds[i];
    return NULL;
}

/* ---- Rows */

static void read_rows(struct coord_request *request, struct coord_store *store)
{
    if (coord_request_find_job(request, request->job, true))
        coord_store_get_rows(store, request->job, &request->message.rows, request->out);
}

static void send_rows(struct coord_request *request)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    struct bytes stored = bytes_of(request->out);

    for (msg_Row row; WIRE_LIST_NEXT(&stored, Row, &row);) {
        const struct coord_hold *hold =
            row.has_result ? NULL : hold_of(request->pool, request->job, row.task);
        if (hold)
            coord_alias_agent(request->peer, request->job, &hold->agent->who, row.agent);
        coord_alias_result(request->peer, &row.result);
        WIRE_LIST_ADD(rows, Row, &row);
    }
    request->message.rows.rows = bytes_of(rows);
    coord_peer_send(request->peer, &request->message);
}

int coord_inspection_rows(struct coord_peer *peer, const msg_Message *message)
{
    return peer->job ? coord_request(peer, message, read_rows, send_rows) : -EBADMSG;
}

/* ---- Tails */

static void answer(struct peek *peek, const msg_Message *message)
{
    struct coord_peer *peer = peek->peer;

    wire_timer_stop(&peek->patience);
    g_queue_remove(&peer->pool->peeks, peek);
    g_free(peek);
    coord_peer_send(peer, message);
    peer->n_requests--;
    coord_peer_throttle(peer);
    coord_peer_release(peer);
}

static void give_up(void *peek)
{
    answer(peek, WIRE_MESSAGE(tail, .is_silent = true));
}

int coord_inspection_ask_tail(struct coord_peer *peer, const msg_Tail *question)
{
    const struct coord_hold *hold = hold_of(peer->pool, peer->job, question->attempt.task);

    if (!peer->job)
        return -EBADMSG;
    if (!hold) {
        coord_peer_send(peer, WIRE_MESSAGE(tail, .is_silent = true));
        return 0;
    }

    struct peek *peek = g_new(struct peek, 1);
    *peek = (struct peek){g_rc_box_acquire(peer), hold->agent->who.id, hold->serial, {give_up, peek}};
    peer->n_requests++;
    g_queue_push_tail(&peer->pool->peeks, peek);
    wire_timer_start(peer->pool->loop, &peek->patience, PEEK_PATIENCE_MS);
    coord_peer_send(hold->agent->peer,
                    WIRE_MESSAGE(tail, true, {peer->job, question->attempt.task, hold->serial}));
    return 0;
}

int coord_inspection_take_tail(const struct coord_agent *agent, const msg_Tail *tail)
{
    if (MAX(tail->out.size, tail->err.size) > WIRE_TAIL_MAX_BYTES)
        return -EBADMSG;
    if (coord_agent_knows_job(agent, tail->attempt.job))
        coord_visitor_tell_tail(coord_loan_of(agent->pool, tail->attempt.job), tail);
    for (const GList *node = agent->pool->peeks.head; node; node = node->next) {
        struct peek *peek = node->data;
        if (peek->agent_id == agent->who.id && peek->serial == tail->attempt.serial) {
            answer(peek, WIRE_MESSAGE(tail, .out = tail->out, .err = tail->err, .is_cut = tail->is_cut));
            break;
        }
    }
    return 0;
}
