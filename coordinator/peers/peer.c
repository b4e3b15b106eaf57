/* A connection's life: admission, routing its messages by role, and its end. */
#include "coordinator/peers/peer.h"

#include "base/clock.h"
#include "base/log.h"
#include "coordinator/events.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/agent.h"
#include "coordinator/peers/pilots.h"
#include "coordinator/queue/queue.h"
#include "coordinator/web/web.h"
#include "wire/format/ticket.h"
#include "wire/net/socket.h"

#define HELLO_DEADLINE_MS 10000
/* Connections that have proved nothing yet; room for a whole pool that reconnects at once. */
#define MAX_STRANGERS 1024
#define MAX_CONNECTIONS_PER_MEMBER 1024
/* Anyone can have themselves refused, and so could fill the log. */
#define MAX_LOGGED_REFUSALS 60
#define REFUSALS_PERIOD_NS (600 * NS_PER_S)

static void clear(void *memory)
{
    struct coord_peer *peer = memory;

    g_free(peer->address);
    g_clear_pointer(&peer->turns, g_rc_box_release);
}

void coord_peer_release(struct coord_peer *peer)
{
    g_rc_box_release_full(peer, clear);
}

/* Lets go of all that depends on the connection; the link is the caller's to end. */
static void depart(struct coord_peer *peer)
{
    struct coord_pool *pool = peer->pool;

    peer->link = NULL;
    wire_timer_stop(&peer->deadline);
    g_queue_unlink(peer->fetcher ? &pool->members : &pool->strangers, &peer->node);
    g_clear_pointer(&peer->fetcher, wire_fetcher_free);
    g_clear_pointer(&peer->server, wire_server_free);
    if (peer->agent)
        coord_agent_disconnect(peer->agent);
    coord_submission_end(peer);
    coord_peer_release(peer);
}

void coord_peer_send(struct coord_peer *peer, const msg_Message *message)
{
    if (peer->link)
        wire_link_send(peer->link, message);
}

void coord_peer_finish(struct coord_peer *peer)
{
    struct wire_link *link = peer->link;

    if (!link)
        return;
    depart(peer);
    wire_link_finish(link);
}

static void log_refusal(const struct coord_peer *peer, const char *reason)
{
    static int64_t end_mono_ns;
    static unsigned n_logged;

    if (base_mono_ns() > end_mono_ns) {
        end_mono_ns = base_mono_ns() + REFUSALS_PERIOD_NS;
        n_logged = 0;
    }
    if (peer->who.role == msg_ROLE_NONE && n_logged == MAX_LOGGED_REFUSALS)
        return;
    base_warn("refused %s: %.*s", peer->address, (int)strcspn(reason, "\n"), reason);
    if (peer->who.role == msg_ROLE_NONE && ++n_logged == MAX_LOGGED_REFUSALS)
        base_warn("more strangers may be refused in the next minutes, and will not be logged.");
}

int coord_peer_refuse(struct coord_peer *peer, msg_Fault fault, const char *format, ...)
{
    struct wire_link *link = peer->link;
    va_list arguments;

    if (!link)
        return 0;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (fault != msg_FAULT_REQUEST)
        log_refusal(peer, reason);
    wire_link_send(link, WIRE_MESSAGE(refusal, fault, bytes_of_text(reason)));
    coord_peer_finish(peer);
    return 0;
}

static void drop(void *context)
{
    struct wire_link *link = ((struct coord_peer *)context)->link;
    depart(context);
    wire_link_close(link);
}

/* ---- Admission */

static void admit(struct coord_request *request, struct coord_store *store)
{
    request->fault = msg_FAULT_ACCESS;
    coord_store_admit(store, &request->message.hello, &request->who, &request->why);
}

static void admit_local(struct coord_request *request, struct coord_store *store)
{
    if (request->pool->embedded)
        coord_store_admit_local(store, &request->message.hello, &request->who);
    else
        request->who.role = msg_ROLE_ADMIN;
}

static unsigned count_connections(const struct coord_pool *pool, uint32_t member)
{
    unsigned count = 0;

    for (const GList *node = pool->members.head; node; node = node->next)
        count += ((const struct coord_peer *)node->data)->who.id == member;
    return count;
}

static struct coord_turns *share_turns(const struct coord_pool *pool, uint32_t member)
{
    for (const GList *node = pool->members.head; node; node = node->next) {
        const struct coord_peer *other = node->data;
        if (other->who.id == member)
            return g_rc_box_acquire(other->turns);
    }
    return g_rc_box_new0(struct coord_turns);
}

static void welcome(struct coord_request *request)
{
    struct coord_peer *peer = request->peer;
    struct coord_pool *pool = request->pool;
    const struct coord_member *who = &request->who;

    if (count_connections(pool, who->id) >= MAX_CONNECTIONS_PER_MEMBER)
        coord_peer_refuse(peer, msg_FAULT_REQUEST,
                          "you have %d connections open.\nUse `fallow run --detach`.",
                          MAX_CONNECTIONS_PER_MEMBER);
    if (!peer->link)
        return;

    peer->who = *who;
    peer->turns = share_turns(pool, who->id);
    peer->fetcher = wire_fetcher_new(peer->link, pool->hash_lane, pool->disk_lane);
    peer->server = wire_server_new(peer->link, pool->disk_lane, coord_transfer_locate, peer);
    wire_timer_stop(&peer->deadline);
    g_queue_unlink(&pool->strangers, &peer->node);
    g_queue_push_tail_link(&pool->members, &peer->node);
    wire_link_set_max_frame(peer->link, WIRE_FRAME_MAX_BYTES);
    wire_link_keep_pace(peer->link);

    msg_Message *message = WIRE_MESSAGE(welcome, .version = WIRE_VERSION, .role = who->role,
                                        .personal = who->role == msg_ROLE_AGENT && who->user,
                                        .pool = pool->store.pool_id, .unix_s = base_unix_s());
    memcpy(message->welcome.name, who->name, sizeof who->name);
    coord_peer_send(peer, message);
}

static int greet(struct coord_peer *peer, const msg_Message *message)
{
    const msg_Hello *hello = &message->hello;

    if (message->which_body != msg_Message_hello_tag)
        return -EBADMSG;
    if (hello->version != WIRE_VERSION)
        return coord_peer_refuse(peer, msg_FAULT_VERSION,
                                 "the coordinator speaks protocol %d, and this program %u.\n"
                                 "Install the same release of fallow on both.",
                                 WIRE_VERSION, hello->version);
    if (!peer->local && hello->credential.size != WIRE_SECRET_BYTES)
        return -EBADMSG;

    /* What follows the Hello waits unread for the verdict. */
    wire_link_pause(peer->link, true);
    msg_Message heeded = *message;
    if (peer->pool->options.refuses_clones || coord_slots_used(&peer->pool->agent_slots) >= COORD_MAX_AGENTS)
        heeded.hello.original = (struct bytes){0};
    return coord_request(peer, &heeded, peer->local ? admit_local : admit, welcome);
}

/* ---- Invitations */

static void store_invitation(struct coord_request *request, struct coord_store *store)
{
    g_string_set_size(request->out, WIRE_SECRET_BYTES);
    wire_random(request->out->str, WIRE_SECRET_BYTES);
    coord_store_invite(store, &request->message.invite, bytes_of(request->out));
}

static void send_ticket(struct coord_request *request)
{
    msg_Message message = {.which_body = msg_Message_ticket_tag, .ticket = request->pool->ticket};

    if (request->pool->options.address)
        g_strlcpy(message.ticket.address, request->pool->options.address, sizeof message.ticket.address);
    memcpy(message.ticket.secret, request->out->str, WIRE_SECRET_BYTES);
    message.ticket.role = request->message.invite.role;
    message.ticket.personal = request->message.invite.for_user[0];
    coord_peer_send(request->peer, &message);
}

/* ---- Routing */

static int route_user(struct coord_peer *peer, const msg_Message *message)
{
    switch (message->which_body) {
    case msg_Message_session_tag:
    case msg_Message_take_up_tag:
        if (peer->has_session || !peer->who.user)
            return -EBADMSG;
        peer->has_session = true;
        if (message->which_body == msg_Message_take_up_tag)
            return coord_rounds_take_up(peer, message);
        return message->session.has_spec ? coord_submission_start(peer, message)
                                         : coord_delivery_attach(peer, message);
    case msg_Message_values_tag:
    case msg_Message_skip_tag:
    case msg_Message_inputs_tag:
    case msg_Message_grow_tag:
        return coord_submission_continue(peer, message);
    case msg_Message_pull_tag:
        return coord_delivery_pull(peer, &message->pull);
    case msg_Message_rows_tag:
        return coord_inspection_rows(peer, message);
    case msg_Message_tail_tag:
        return coord_inspection_ask_tail(peer, &message->tail);
    case msg_Message_reopen_tag:
        return coord_reopening_start(peer, message);
    case msg_Message_capacity_tag:
        return coord_rounds_offer(peer, &message->capacity);
    case msg_Message_query_tag:
        return coord_query_answer(peer, message);
    case msg_Message_quote_tag:
        return coord_quote_answer(peer, message);
    case msg_Message_access_change_tag:
        return coord_access_change(peer, message);
    case msg_Message_service_change_tag:
        return coord_service_change(peer, message);
    case msg_Message_neighbour_tag:
        return coord_neighbours_change(peer, message);
    case msg_Message_backlog_tag:
    case msg_Message_pilot_tag:
        return coord_pilots_answer(peer, message);
    case msg_Message_web_pass_tag:
        return coord_web_grant(peer, message);
    case msg_Message_invite_tag:
        return peer->local ? coord_request(peer, message, store_invitation, send_ticket) : -EBADMSG;
    default:
        return -EBADMSG;
    }
}

static int route(struct coord_peer *peer, const msg_Message *message)
{
    if (peer->who.role == msg_ROLE_NONE)
        return greet(peer, message);
    if (message->which_body == msg_Message_want_tag)
        return wire_server_take(peer->server, &message->want);
    if (message->which_body == msg_Message_chunk_tag)
        return wire_fetcher_take(peer->fetcher, &message->chunk);
    if (message->which_body == msg_Message_damage_tag)
        return coord_damage_inquire(peer, &message->damage);
    return (coord_role_takes_tasks(peer->who.role) ? coord_agent_handle : route_user)(peer, message);
}

static int on_message(void *context, const msg_Message *message)
{
    struct coord_peer *peer = g_rc_box_acquire(context);
    int error = route(peer, message);

    coord_peer_throttle(peer);
    coord_peer_release(peer);
    return error;
}

static void on_ended(void *context, int error)
{
    struct coord_peer *peer = context;

    /* Strangers are not logged: anyone could fill the log with them. */
    if (peer->who.role != msg_ROLE_NONE && (peer->agent || error != -ECONNRESET))
        coord_event_log(peer->pool, "lost %s %s at %s: %s", wire_role_name(peer->who.role), peer->who.name,
                        peer->address, wire_link_explain(error));
    if (peer->agent && (error == -ECONNRESET || error == -EPIPE) && peer->agent->parting == COORD_SILENTLY)
        peer->agent->parting = COORD_ABRUPTLY;
    depart(peer);
}

void coord_peer_accept(struct coord_pool *pool, int fd, bool local)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct coord_peer *peer = g_rc_box_new0(struct coord_peer);

    if (pool->strangers.length >= MAX_STRANGERS)
        drop(g_queue_peek_head(&pool->strangers));
    peer->pool = pool;
    peer->local = local;
    peer->address = local ? g_strdup("this machine") : wire_socket_peer(fd);
    peer->link =
        wire_link_new(pool->loop, fd, local ? NULL : pool->tls, WIRE_HELLO_MAX_BYTES, &handler, peer);
    peer->node.data = peer;
    peer->deadline = (struct wire_timer){drop, peer};
    g_queue_push_tail_link(&pool->strangers, &peer->node);
    wire_timer_start(pool->loop, &peer->deadline, HELLO_DEADLINE_MS);
}
