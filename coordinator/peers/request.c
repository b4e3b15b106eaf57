#include "base/log.h"
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

#define MAX_REQUESTS_PER_PEER 64
#define MAX_TURNS 4
#define STORE_BACKLOG_MAX_BYTES (8 * MIB)

static bool store_is_behind(const struct coord_pool *pool)
{
    return pool->store_backlog_bytes > STORE_BACKLOG_MAX_BYTES;
}

void coord_peer_throttle(struct coord_peer *peer)
{
    if (!peer->link || peer->who.role == msg_ROLE_NONE)
        return;
    peer->pool->has_paused_peers |= store_is_behind(peer->pool);
    wire_link_pause(peer->link, peer->awaits_turn || peer->n_requests >= MAX_REQUESTS_PER_PEER ||
                                    store_is_behind(peer->pool));
}

static void run(struct wire_work *work)
{
    struct coord_request *request = (struct coord_request *)work;
    request->in_store(request, &request->pool->store);
}

static void send_to_store(struct coord_request *request)
{
    if (request->turns)
        request->turns->n_in_store++;
    request->weight_bytes = sizeof *request + request->in->len;
    request->pool->store_backlog_bytes += request->weight_bytes;
    wire_lane_submit(request->pool->store_lane, &request->work);
}

static void pass_turn(struct coord_turns *turns)
{
    struct coord_request *next = g_queue_pop_head(&turns->waiting);

    turns->n_in_store--;
    if (!next)
        return;
    send_to_store(next);
    if (next->peer) {
        next->peer->awaits_turn = false;
        coord_peer_throttle(next->peer);
    }
}

static void finish(struct wire_work *work)
{
    g_autofree struct coord_request *request = (struct coord_request *)work;
    struct coord_pool *pool = request->pool;
    struct coord_peer *peer = request->peer;

    if (request->status.id)
        coord_job_follow(pool, &request->status);
    if (request->why)
        coord_peer_refuse(peer, request->fault, "%s", request->why);
    else if (request->then)
        request->then(request);

    pool->store_backlog_bytes -= request->weight_bytes;
    if (request->turns)
        pass_turn(request->turns);
    if (pool->has_paused_peers && !store_is_behind(pool)) {
        pool->has_paused_peers = false;
        for (GList *node = pool->members.head; node; node = node->next)
            coord_peer_throttle(node->data);
    }
    if (peer) {
        peer->n_requests--;
        coord_peer_throttle(peer);
        coord_peer_release(peer);
    }
    buffer_free(request->in);
    buffer_free(request->out);
    g_free(request->why);
}

static bool is_question(const msg_Message *message)
{
    if (message->which_body != msg_Message_query_tag)
        return message->which_body == msg_Message_rows_tag || message->which_body == msg_Message_quote_tag;

    msg_QueryKind kind = message->query.kind;
    return kind != msg_QUERY_CANCEL && kind != msg_QUERY_HOLD && kind != msg_QUERY_RELEASE &&
           kind != msg_QUERY_REMOVE;
}

void *coord_request_new(size_t size, struct coord_pool *pool, struct coord_peer *peer,
                        const msg_Message *message)
{
    struct coord_request *request = g_malloc0(size);

    request->work = (struct wire_work){run, finish};
    request->pool = pool;
    request->in = message ? wire_message_copy(message, &request->message) : g_string_new(NULL);
    request->out = g_string_new(NULL);
    request->fault = msg_FAULT_REQUEST;
    if (peer) {
        request->peer = g_rc_box_acquire(peer);
        request->who = peer->who;
        request->job = peer->job;
        request->turns = is_question(&request->message) ? peer->turns : NULL;
    }
    return request;
}

void coord_request_submit(struct coord_request *request,
                          void (*in_store)(struct coord_request *request, struct coord_store *store),
                          void (*then)(struct coord_request *request))
{
    request->in_store = in_store;
    request->then = then;
    if (request->peer)
        request->peer->n_requests++;
    if (!request->turns || request->turns->n_in_store < MAX_TURNS) {
        send_to_store(request);
        return;
    }
    g_queue_push_tail(&request->turns->waiting, request);
    /* Nothing more is read from it, so its answers keep their order. */
    if (request->peer)
        request->peer->awaits_turn = true;
}

int coord_request(struct coord_peer *peer, const msg_Message *message,
                  void (*in_store)(struct coord_request *request, struct coord_store *store),
                  void (*then)(struct coord_request *request))
{
    coord_request_submit(coord_request_new(sizeof(struct coord_request), peer->pool, peer, message), in_store,
                         then);
    return 0;
}

bool coord_request_find_job(struct coord_request *request, uint64_t job, bool own_only)
{
    request->job = coord_store_find_job(&request->pool->store, &request->who, job, own_only);
    if (request->job)
        return true;
    request->why = job ? g_strdup_printf("you have no job %lu.\n`fallow jobs` lists yours.", job)
                       : g_strdup("you have no jobs yet.\n`fallow run` starts one.");
    return false;
}
