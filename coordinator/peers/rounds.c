/* What only a plugin's dispatcher asks: the offer for a round, and to take up its job again. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

int coord_rounds_offer(struct coord_peer *peer, const msg_Capacity *question)
{
    struct coord_pool *pool = peer->pool;
    const struct coord_job *job = coord_job_find(pool, peer->job);
    g_autoptr(GString) machines = g_string_new(NULL);

    if (!(question->horizon_s >= 0))
        return -EBADMSG;
    for (uint32_t slot = 0; job && slot < pool->agent_slots.items->len; slot++) {
        const struct coord_agent *agent = coord_slot_item(&pool->agent_slots, slot);
        struct sc_capacity capacity =
            agent ? sc_planner_capacity(coord_planner(pool), job->slot, slot,
                                        (struct sc_shape){MAX(job->spec.shape.cores, 1)}, question->horizon_s)
                  : (struct sc_capacity){0};
        if (capacity.lanes)
            WIRE_LIST_ADD(machines, Machine,
                          (&(msg_Machine){coord_alias_number(pool, peer->job, agent->who.id), capacity.lanes,
                                          capacity.idle_lanes, capacity.index, capacity.free_share}));
    }
    coord_peer_send(peer, WIRE_MESSAGE(capacity, question->horizon_s, bytes_of(machines)));
    return 0;
}

static void store_return(struct coord_request *request, struct coord_store *store)
{
    if (!coord_request_find_job(request, request->message.take_up.status.id, true))
        return;
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
    if (request->status.open)
        coord_store_drop_unfinished_round(store, request->job);
}

static void on_returned(struct coord_request *request)
{
    request->peer->job = request->job;
    if (request->peer->link && request->status.open)
        coord_submission_take_up(request->peer, request->status.tasks);
    coord_peer_send(request->peer, WIRE_MESSAGE(take_up, true, request->status));
}

int coord_rounds_take_up(struct coord_peer *peer, const msg_Message *message)
{
    uint64_t id = message->take_up.status.id;
    const struct coord_job *job = coord_job_find(peer->pool, id);
    bool is_own = job && job->user == peer->who.user;

    if (!id || (is_own && job->spec.kind != msg_TASK_OPAQUE))
        return -EBADMSG;
    /* Its last connection may not have been missed yet. */
    for (GList *node = peer->pool->members.head, *next; is_own && node; node = next) {
        struct coord_peer *other = node->data;
        next = node->next;
        if (other->job == id && other->submission)
            coord_peer_refuse(other, msg_FAULT_REQUEST, "another `fallow` has taken up job %lu.", id);
    }
    return coord_request(peer, message, store_return, on_returned);
}
