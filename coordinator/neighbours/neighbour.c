/* The pools that the admin has chosen to lend to, and the connection to each. */
#include "coordinator/neighbours/neighbour.h"

#include "base/auto.h"
#include "base/text.h"
#include "coordinator/events.h"
#include "coordinator/store/neighbours.h"
#include "wire/net/socket.h"

#define MAX_NEIGHBOURS 64
#define RETRY_FIRST_MS 50
/* While it has tasks here, it may be restarting, and waits only moments for its agents. */
#define RETRY_BUSY_MS 400
#define RETRY_IDLE_MS 4000
#define RETRY_REFUSED_MS 60000
/* How long its tasks run on without it. */
#define LEASE_MS 60000

void coord_neighbour_send(const struct coord_neighbour *neighbour, const msg_Message *message)
{
    if (neighbour->link)
        wire_link_send(neighbour->link, message);
}

/* ---- The connection */

static void drop_loans(void *neighbour)
{
    g_hash_table_remove_all(((struct coord_neighbour *)neighbour)->loans);
}

/* The link is the caller's to end. */
static void depart(struct coord_neighbour *neighbour)
{
    neighbour->link = NULL;
    neighbour->is_registered = false;
    g_clear_pointer(&neighbour->fetcher, wire_fetcher_free);
    g_clear_pointer(&neighbour->server, wire_server_free);
}

static void hang_up(struct coord_neighbour *neighbour)
{
    struct wire_link *link = neighbour->link;

    depart(neighbour);
    if (link)
        wire_link_close(link);
}

static void retry(struct coord_neighbour *neighbour, const char *why, bool is_refused)
{
    struct wire_loop *loop = neighbour->pool->loop;
    int64_t longest_ms = g_hash_table_size(neighbour->loans) ? RETRY_BUSY_MS : RETRY_IDLE_MS;

    if (!neighbour->trouble || (is_refused && strcmp(why, neighbour->trouble) != 0))
        coord_event_warn(neighbour->pool, "cannot lend to %s at %s: %s", neighbour->is.name,
                         neighbour->is.ticket.address, why);
    g_free(neighbour->trouble);
    neighbour->trouble = g_strdup(why);
    neighbour->retry_ms = CLAMP(2 * neighbour->retry_ms, RETRY_FIRST_MS, longest_ms);
    wire_timer_start(loop, &neighbour->redial, is_refused ? RETRY_REFUSED_MS : neighbour->retry_ms);
    wire_timer_start(loop, &neighbour->lease, is_refused ? 0 : LEASE_MS);
}

static void take_refusal(struct coord_neighbour *neighbour, struct bytes reason)
{
    const uint8_t *end = reason.size ? memchr(reason.data, '\n', reason.size) : NULL;
    g_autofree char *why =
        base_text_printable(bytes_at(reason.data, MIN(end ? (size_t)(end - reason.data) : reason.size, KIB)));

    hang_up(neighbour);
    retry(neighbour, why, true);
}

static void take_release(struct coord_neighbour *neighbour, const msg_Release *release)
{
    bool is_new = release->registered && !neighbour->is_registered;

    neighbour->is_registered |= is_new;
    coord_visitors_release(neighbour, release);
    if (!is_new)
        return;
    coord_event_log(neighbour->pool, "lending up to %u core%s to %s", neighbour->is.cores,
                    base_plural(neighbour->is.cores), neighbour->is.name);
    g_clear_pointer(&neighbour->trouble, g_free);
    wire_timer_stop(&neighbour->lease);
    neighbour->retry_ms = neighbour->probe_mono_ns = 0;
    coord_offer_refresh(neighbour);
}

static int on_message(void *context, const msg_Message *message)
{
    struct coord_neighbour *neighbour = context;

    if (message->which_body == msg_Message_want_tag)
        return wire_server_take(neighbour->server, &message->want);
    if (message->which_body == msg_Message_chunk_tag)
        return wire_fetcher_take(neighbour->fetcher, &message->chunk);

    wire_timer_start(neighbour->pool->loop, &neighbour->pool->plan, 0);
    switch (message->which_body) {
    case msg_Message_job_brief_tag:
        return coord_loan_open(neighbour, &message->job_brief);
    case msg_Message_task_batch_tag:
        return coord_visitors_take(neighbour, message->task_batch.tasks);
    case msg_Message_release_tag:
        take_release(neighbour, &message->release);
        return 0;
    case msg_Message_checkpoint_tag:
        coord_visitor_take_receipt(neighbour, &message->checkpoint);
        return 0;
    case msg_Message_tail_tag:
        coord_visitor_ask_tail(neighbour, &message->tail);
        return 0;
    case msg_Message_probe_tag:
        coord_offer_take_probe(neighbour, &message->probe);
        return 0;
    case msg_Message_roll_call_tag:
        coord_neighbour_send(neighbour, message);
        return 0;
    case msg_Message_refusal_tag:
        take_refusal(neighbour, message->refusal.reason);
        return 0;
    default:
        return message->which_body == msg_Message_welcome_tag ? 0 : -EBADMSG;
    }
}

static void on_ended(void *neighbour, int error)
{
    depart(neighbour);
    retry(neighbour, wire_link_explain(error), error == -EKEYREJECTED || error == -EBADMSG);
}

static void locate(void *neighbour, struct wire_read *read, const msg_Want *want)
{
    coord_lent_file_serve(coord_loan_find(neighbour, want->job), read, want);
}

static void introduce(struct coord_neighbour *neighbour)
{
    g_autoptr(GString) attempts = g_string_new(NULL);
    msg_Message *hello = WIRE_MESSAGE(hello, WIRE_VERSION, msg_ROLE_POOL,
                                      bytes_at(neighbour->is.ticket.secret, WIRE_SECRET_BYTES),
                                      bytes_at(neighbour->is.invitation, WIRE_SECRET_BYTES));

    g_strlcpy(hello->hello.name, g_get_host_name(), sizeof hello->hello.name);
    coord_neighbour_send(neighbour, hello);
    coord_visitors_list(neighbour, attempts);
    neighbour->told = (msg_Outlook){0};
    coord_neighbour_send(neighbour, WIRE_MESSAGE(registration, true, coord_offer_facts(neighbour),
                                                 .attempts = bytes_of(attempts)));
}

static void on_dialled(void *context, int fd, const char *why)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct coord_neighbour *neighbour = context;
    struct coord_pool *pool = neighbour->pool;

    neighbour->is_dialling = false;
    if (!neighbour->is.cores) {
        base_close(&fd);
    } else if (fd < 0) {
        retry(neighbour, why, false);
    } else {
        neighbour->link =
            wire_link_new(pool->loop, fd, neighbour->tls, WIRE_BRIEF_MAX_BYTES, &handler, neighbour);
        neighbour->fetcher = wire_fetcher_new(neighbour->link, pool->hash_lane, pool->disk_lane);
        neighbour->server = wire_server_new(neighbour->link, pool->disk_lane, locate, neighbour);
        introduce(neighbour);
    }
}

static void dial(void *context)
{
    struct coord_neighbour *neighbour = context;

    if (neighbour->is_dialling || neighbour->link || !neighbour->is.cores)
        return;
    neighbour->is_dialling = true;
    wire_dial(neighbour->dialler, neighbour->is.ticket.address, on_dialled, neighbour);
}

/* ---- The list. One that is removed stays in it with no cores, since its lane lasts. */

static struct coord_neighbour *find_place(struct coord_pool *pool, const char *name)
{
    for (const GList *node = pool->neighbours.head; node; node = node->next)
        if (strcmp(((struct coord_neighbour *)node->data)->is.name, name) == 0)
            return node->data;

    struct coord_neighbour *neighbour = g_new(struct coord_neighbour, 1);
    *neighbour = (struct coord_neighbour){
        pool,
        .tls = wire_tls_client(neighbour->is.ticket.pin),
        .dialler = wire_lane_new(pool->loop, "neighbour"),
        .redial = {dial, neighbour},
        .lease = {drop_loans, neighbour},
        .refresh = {coord_offer_refresh, neighbour},
        .loans = g_hash_table_new_full(NULL, NULL, NULL, coord_loan_free),
    };
    g_queue_push_tail(&pool->neighbours, neighbour);
    return neighbour;
}

static void adopt(void *pool, uint32_t user, const msg_Neighbour *is)
{
    struct coord_neighbour *neighbour = find_place(pool, is->name);

    if (!is->cores || memcmp(is->ticket.secret, neighbour->is.ticket.secret, WIRE_SECRET_BYTES) != 0) {
        hang_up(neighbour);
        drop_loans(neighbour);
    }
    memcpy(neighbour->is.name, is->name, sizeof is->name);
    memcpy(neighbour->is.invitation, is->invitation, sizeof is->invitation);
    neighbour->is.cores = is->cores;
    neighbour->is.ticket = is->ticket;
    neighbour->user = user;
    g_clear_pointer(&neighbour->trouble, g_free);
    coord_visitors_fit_share(neighbour);
    coord_offer_refresh(neighbour);
    wire_timer_start(neighbour->pool->loop, &neighbour->redial, 0);
    wire_timer_start(neighbour->pool->loop, &neighbour->pool->plan, 0);
}

void coord_neighbours_init(struct coord_pool *pool)
{
    pool->last_lent_job = COORD_LENT_JOBS * pool->store.epoch;
    coord_store_visit_neighbours(&pool->store, adopt, pool);
}

struct change {
    struct coord_request request;
    uint32_t user;
};

static void store_change(struct coord_request *request, struct coord_store *store)
{
    msg_Neighbour *is = &request->message.neighbour;

    if (*is->name)
        ((struct change *)request)->user = coord_store_set_neighbour(store, is, &request->why);
}

static void on_changed(struct coord_request *request)
{
    if (*request->message.neighbour.name)
        adopt(request->pool, ((struct change *)request)->user, &request->message.neighbour);
    for (const GList *node = request->pool->neighbours.head; node; node = node->next) {
        const struct coord_neighbour *neighbour = node->data;
        msg_Neighbour told = neighbour->is;
        told.has_ticket = true;
        memset(told.ticket.secret, 0, WIRE_SECRET_BYTES);
        memset(told.invitation, 0, WIRE_SECRET_BYTES);
        told.is_connected = neighbour->is_registered && told.link_bytes_per_s;
        told.trouble = bytes_of_text(neighbour->trouble ? neighbour->trouble : "");
        if (told.cores)
            WIRE_LIST_ADD(request->out, Neighbour, &told);
    }
    coord_peer_send(request->peer, WIRE_MESSAGE(neighbours, bytes_of(request->out)));
}

int coord_neighbours_change(struct coord_peer *peer, const msg_Message *message)
{
    const msg_Neighbour *is = &message->neighbour;

    if (!peer->local || peer->pool->embedded || is->cores > WIRE_MAX_CORES)
        return -EBADMSG;
    if (is->has_ticket && memcmp(is->ticket.pin, peer->pool->ticket.pin, WIRE_HASH_BYTES) == 0)
        return coord_peer_refuse(peer, msg_FAULT_REQUEST,
                                 "that token is this pool's own.\nAsk the other pool's admin for one.");
    if (is->has_ticket && peer->pool->neighbours.length >= MAX_NEIGHBOURS)
        return coord_peer_refuse(
            peer, msg_FAULT_REQUEST,
            "a pool lends to %d others at most.\nStop lending to one, and restart the coordinator.",
            MAX_NEIGHBOURS);
    coord_request_submit(coord_request_new(sizeof(struct change), peer->pool, peer, message), store_change,
                         on_changed);
    return 0;
}
