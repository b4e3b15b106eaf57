/* Two connections with one agent's credential. Either the first is dead and has not been missed yet, or the
 * second comes from a copy of its disk. A roll call on the first tells which. */
#include "coordinator/peers/agent.h"

/* An agent that answers later than this is the one that takes a new identity, and loses its attempts. */
#define ANSWER_MS 1500

struct twin {
    struct coord_peer *peer;
    uint64_t number; /* of its roll call */
    GString *storage;
    msg_Message registration;
    struct wire_timer deadline;
};

static void dismiss(struct twin *twin)
{
    g_queue_remove(&twin->peer->pool->twins, twin);
    wire_timer_stop(&twin->deadline);
    coord_peer_release(twin->peer);
    buffer_free(twin->storage);
    g_free(twin);
}

static void take_over(void *context)
{
    struct twin *twin = context;

    if (twin->peer->link)
        coord_agent_register(twin->peer, &twin->registration);
    dismiss(twin);
}

int coord_twin_hold(struct coord_peer *peer, const msg_Message *registration, struct coord_peer *first)
{
    struct coord_pool *pool = peer->pool;

    for (const GList *node = pool->twins.head; node; node = node->next)
        if (((const struct twin *)node->data)->peer == peer)
            return -EBADMSG;

    struct twin *twin = g_new(struct twin, 1);
    *twin = (struct twin){g_rc_box_acquire(peer), ++pool->n_roll_calls, .deadline = {take_over, twin}};
    twin->storage = wire_message_copy(registration, &twin->registration);
    g_queue_push_tail(&pool->twins, twin);
    wire_timer_start(pool->loop, &twin->deadline, ANSWER_MS);
    coord_peer_send(first, WIRE_MESSAGE(roll_call, twin->number));
    return 0;
}

void coord_twin_take_answer(const struct coord_peer *first, const msg_RollCall *answer)
{
    for (const GList *node = first->pool->twins.head; node; node = node->next) {
        struct twin *twin = node->data;
        if (twin->number == answer->number && twin->peer->who.id == first->who.id) {
            coord_twin_refuse(twin->peer);
            dismiss(twin);
            return;
        }
    }
}

void coord_twin_refuse(struct coord_peer *peer)
{
    coord_peer_refuse(peer, msg_FAULT_CLONE, "another agent is connected as %s.", peer->who.name);
}
