/* Listing and revoking credentials, logging out, and setting quotas. */
#include "coordinator/events.h"
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/quotas.h"
#include "wire/format/ticket.h"

struct revocation {
    struct coord_request request;
    int user; /* if positive, whose jobs end */
    uint32_t n_cancelled;
};

/* ---- Listing */

static void list_credentials(struct coord_request *request, struct coord_store *store)
{
    coord_store_list_credentials(store, request->out);
}

static void send_roster(struct coord_request *request)
{
    g_autoptr(GHashTable) connected = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    struct bytes stored = bytes_of(request->out);

    for (const GList *node = request->pool->members.head; node; node = node->next)
        g_hash_table_add(connected, GUINT_TO_POINTER(((const struct coord_peer *)node->data)->who.id));
    for (msg_Credential each; WIRE_LIST_NEXT(&stored, Credential, &each);) {
        each.connected = !each.uses_left && g_hash_table_contains(connected, GUINT_TO_POINTER(each.id));
        WIRE_LIST_ADD(list, Credential, &each);
    }
    coord_peer_send(request->peer, WIRE_MESSAGE(roster, bytes_of(list)));
}

/* ---- Revoking */

static void shut_out(struct coord_pool *pool, const msg_Credential *member)
{
    struct coord_agent *agent = coord_agent_find(pool, member->id);

    coord_event_log(pool, "revoked member:%u (%s %s)", member->id, wire_role_name(member->role),
                    member->name);
    g_hash_table_remove(pool->machines, GUINT_TO_POINTER(member->id));
    if (agent)
        coord_agent_expel(agent, coord_revoked_text(member->role));
    for (const GList *node = pool->members.head; node;) {
        struct coord_peer *peer = node->data;
        node = node->next;
        if (peer->who.id == member->id)
            coord_peer_refuse(peer, msg_FAULT_ACCESS, "%s", coord_revoked_text(member->role));
    }
}

static void shut_all_out(struct coord_pool *pool, struct bytes revoked)
{
    for (msg_Credential each; WIRE_LIST_NEXT(&revoked, Credential, &each);)
        if (!each.uses_left)
            shut_out(pool, &each);
}

static void cancel_job(struct coord_request *request, struct coord_store *store)
{
    coord_store_cancel_job(store, request->job);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

static uint32_t cancel_jobs_of(struct coord_pool *pool, uint32_t user)
{
    uint32_t count = 0;

    coord_result_commit_all(pool);
    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || !job->status.id || job->user != user)
            continue;
        struct coord_request *request = coord_request_new(sizeof *request, pool, NULL, NULL);
        request->job = job->status.id;
        coord_request_submit(request, cancel_job, NULL);
        count++;
    }
    return count;
}

static void wait_for_cancellations(struct coord_request *request, struct coord_store *store)
{
}

static void send_revoked(struct coord_request *request)
{
    coord_peer_send(request->peer, WIRE_MESSAGE(roster, bytes_of(request->out),
                                                ((struct revocation *)request)->n_cancelled));
}

static void store_revocation(struct coord_request *request, struct coord_store *store)
{
    ((struct revocation *)request)->user = coord_store_revoke(
        store, request->message.access_change.name, request->message.access_change.kind == msg_CHANGE_REMOVE,
        request->out, &request->why);
}

/* Jobs are cancelled only once their user can add no more. */
static void on_revoked(struct coord_request *request)
{
    struct revocation *answer = coord_request_new(sizeof *answer, request->pool, request->peer, NULL);
    int user = ((struct revocation *)request)->user;

    shut_all_out(request->pool, bytes_of(request->out));
    answer->n_cancelled = user > 0 ? cancel_jobs_of(request->pool, (uint32_t)user) : 0;
    bytes_append(answer->request.out, bytes_of(request->out));
    coord_request_submit(&answer->request, wait_for_cancellations, send_revoked);
}

static void store_logout(struct coord_request *request, struct coord_store *store)
{
    coord_store_log_out(store, request->who.id, request->out);
}

static void on_logged_out(struct coord_request *request)
{
    coord_peer_send(request->peer, WIRE_MESSAGE(roster, bytes_of(request->out)));
    coord_peer_finish(request->peer);
    shut_all_out(request->pool, bytes_of(request->out));
}

/* ---- Quotas */

static void store_quota(struct coord_request *request, struct coord_store *store)
{
    const msg_AccessChange *change = &request->message.access_change;
    struct coord_member user = {
        .user = coord_store_set_quota(store, change->name, MIN(change->quota_bytes, WIRE_NO_QUOTA))};

    if (user.user)
        coord_store_list_shares(store, &user, request->out);
    else
        request->why = g_strdup_printf(
            "the pool has no user \"%s\".\n`fallow-coordinator credentials` lists its users.", change->name);
}

static void send_quota(struct coord_request *request)
{
    coord_quota_review(request->pool);
    coord_peer_send(request->peer, WIRE_MESSAGE(share_list, bytes_of(request->out)));
}

int coord_access_change(struct coord_peer *peer, const msg_Message *message)
{
    msg_ChangeKind kind = message->access_change.kind;

    if (peer->local == (kind == msg_CHANGE_LOG_OUT))
        return -EBADMSG;
    switch (kind) {
    case msg_CHANGE_NOTHING:
        return coord_request(peer, message, list_credentials, send_roster);
    case msg_CHANGE_REVOKE:
    case msg_CHANGE_REMOVE:
        coord_request_submit(coord_request_new(sizeof(struct revocation), peer->pool, peer, message),
                             store_revocation, on_revoked);
        return 0;
    case msg_CHANGE_QUOTA:
        return coord_request(peer, message, store_quota, send_quota);
    case msg_CHANGE_LOG_OUT:
        return coord_request(peer, message, store_logout, on_logged_out);
    default:
        return -EBADMSG;
    }
}
