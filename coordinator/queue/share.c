/* Users' weights and usage, between the store and the planner. */
#include "base/text.h"
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

/* A crash forgets this much usage. */
#define STORE_USAGES_MS 60000

static void write_usages(struct coord_request *request, struct coord_store *store)
{
    coord_store_set_usages(store, bytes_of(request->in));
}

static gboolean add_usage(void *id, void *unused, void *context)
{
    struct coord_request *request = context;
    msg_Share share = {.id = GPOINTER_TO_UINT(id)};

    share.usage_cores = sc_planner_usage_cores(coord_planner(request->pool), share.id);
    WIRE_LIST_ADD(request->in, Share, &share);
    return coord_job_count_of(request->pool, share.id) == 0;
}

static void store_usages(void *context)
{
    struct coord_pool *pool = context;
    struct coord_request *request = coord_request_new(sizeof *request, pool, NULL, NULL);

    g_hash_table_foreach_remove(pool->busy_users, add_usage, request);
    coord_request_submit(request, write_usages, NULL);
    if (g_hash_table_size(pool->busy_users))
        wire_timer_start(pool->loop, &pool->store_usages, STORE_USAGES_MS);
}

void coord_share_note_use(struct coord_pool *pool, uint32_t user)
{
    g_hash_table_add(pool->busy_users, GUINT_TO_POINTER(user));
    wire_timer_start(pool->loop, &pool->store_usages, STORE_USAGES_MS);
}

static void tell_planner(struct coord_pool *pool, uint32_t user, struct sc_user is)
{
    if (user < COORD_MAX_USERS)
        coord_plan_event(pool, &(struct sc_event){SC_USER_SET, .user = user, .user_is = is});
}

static void recall(void *pool, const msg_Share *share, double age_s)
{
    tell_planner(pool, share->id, (struct sc_user){share->weight, share->usage_cores, (float)age_s});
}

void coord_share_init(struct coord_pool *pool)
{
    pool->busy_users = g_hash_table_new(NULL, NULL);
    pool->store_usages = (struct wire_timer){store_usages, pool};
    coord_store_visit_shares(&pool->store, recall, pool);
}

/* ---- Asking and setting */

static void read_shares(struct coord_request *request, struct coord_store *store)
{
    const msg_Query *query = &request->message.query;

    if (*query->user && !coord_store_set_weight(store, query->user, query->weight))
        request->why =
            g_strdup_printf("the pool has no user \"%s\".\n`fallow share` lists its users.", query->user);
    coord_store_list_shares(store, &request->who, request->out);
}

static uint32_t count_running(const struct coord_pool *pool, const uint32_t *running, uint32_t user)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        count += job && job->user == user ? running[slot] : 0;
    }
    return count;
}

static void send_shares(struct coord_request *request)
{
    struct coord_pool *pool = request->pool;
    g_autoptr(GString) shares = g_string_new(NULL);
    g_autofree uint32_t *running = coord_job_count_running(pool);
    struct bytes stored = bytes_of(request->out);

    for (msg_Share share; WIRE_LIST_NEXT(&stored, Share, &share) && share.id < COORD_MAX_USERS;) {
        if (strcmp(share.user, request->message.query.user) == 0)
            tell_planner(pool, share.id, (struct sc_user){share.weight, -1});
        share.usage_cores = sc_planner_usage_cores(coord_planner(pool), share.id);
        share.running = count_running(pool, running, share.id);
        WIRE_LIST_ADD(shares, Share, &share);
    }
    coord_peer_send(request->peer, WIRE_MESSAGE(share_list, bytes_of(shares)));
}

int coord_share_answer(struct coord_peer *peer, const msg_Message *message)
{
    const msg_Query *query = &message->query;

    if (*query->user && !(query->weight >= WIRE_MIN_WEIGHT && query->weight <= WIRE_MAX_WEIGHT))
        return -EBADMSG;
    if (*query->user && peer->who.role != msg_ROLE_ADMIN)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST,
                                 "only an admin can change a weight.\nAsk the pool's admin.");
    return coord_request(peer, message, read_shares, send_shares);
}
