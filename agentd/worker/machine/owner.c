/* Answers this machine's own users, none of whom needs root: `fallow load`, `here`, `forecast`, `pause`,
 * `resume` and `limit`. Guests cannot see the socket. */
#include <unistd.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"

#define MAX_LINKS 32

struct visitor {
    struct agent_worker *worker;
    struct wire_link *link;
    GList node;
    bool awaits_speed;
};

static void send_load(const struct visitor *visitor)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    msg_Message reply = {msg_Message_load_tag,
                         .load = agent_meter_read_load(visitor->worker->meter, storage)};

    reply.load.has_agent = true;
    reply.load.frozen = visitor->worker->frozen_mono_ns;
    wire_link_send(visitor->link, &reply);
}

static void send_desk(const struct visitor *visitor, int error)
{
    const struct agent_worker *worker = visitor->worker;
    const struct agent_options *options = worker->options;
    g_autoptr(GString) guests = g_string_new(NULL);

    agent_cells_list(worker, guests);
    wire_link_send(
        visitor->link,
        WIRE_MESSAGE(desk,
                     .name = bytes_of_text(worker->uplink.name[0] ? worker->uplink.name : options->name),
                     .pool = bytes_of_text(options->address), .connected = worker->uplink.registered,
                     .policy = bytes_of_text(options->dedicated ? "dedicated" : options->policy->name),
                     .hours = bytes_of_text(options->hours_text ? options->hours_text : ""),
                     .has_terms = true, .terms = worker->terms.owners, .cores = options->cores,
                     .free_cores = agent_terms_limit(worker, worker->share.offered_cores),
                     .reason = agent_terms_reason(worker), .frozen = worker->frozen_mono_ns,
                     .guests = bytes_of(guests), .has_slept = worker->surroundings.has_slept,
                     .keeps_awake = options->keeps_awake,
                     .unsaved = bytes_of_text(error < 0 ? g_strerror(-error) : "")));
}

static void send_history(const struct visitor *visitor)
{
    wire_link_send(visitor->link, &(msg_Message){msg_Message_history_tag,
                                                 .history = agent_history_tell(visitor->worker->history)});
}

static void on_measured(void *context)
{
    struct agent_worker *worker = context;

    worker->measuring = false;
    for (const GList *node = worker->visitors.head; node; node = node->next) {
        struct visitor *visitor = node->data;
        if (visitor->awaits_speed)
            send_history(visitor);
        visitor->awaits_speed = false;
    }
}

static void measure_for(struct visitor *visitor)
{
    if (!visitor->worker->measuring)
        agent_history_save(visitor->worker->history, on_measured, visitor->worker);
    visitor->worker->measuring = visitor->awaits_speed = true;
}

static int on_message(void *context, const msg_Message *message)
{
    struct visitor *visitor = context;

    if (wire_link_backlog(visitor->link) > WIRE_BATCH_BYTES)
        return -ENOBUFS;
    if (message->which_body == msg_Message_load_tag)
        send_load(visitor);
    else if (message->which_body == msg_Message_history_tag)
        message->history.benchmark ? measure_for(visitor) : send_history(visitor);
    else if (message->which_body == msg_Message_owner_request_tag)
        send_desk(visitor, agent_terms_change(visitor->worker, &message->owner_request));
    else
        return -EBADMSG;
    return 0;
}

static void on_ended(void *context, int error)
{
    g_autofree struct visitor *visitor = context;
    g_queue_unlink(&visitor->worker->visitors, &visitor->node);
}

void agent_owner_accept(void *context, int fd)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct agent_worker *worker = context;
    struct visitor *visitor = g_new(struct visitor, 1);

    /* The oldest makes way, so that nobody can keep the owner from pausing. */
    if (worker->visitors.length >= MAX_LINKS) {
        struct visitor *oldest = g_queue_peek_head(&worker->visitors);
        wire_link_close(oldest->link);
        on_ended(oldest, 0);
    }
    *visitor = (struct visitor){
        worker, wire_link_new(worker->loop, fd, NULL, WIRE_HELLO_MAX_BYTES, &handler, visitor), {visitor}};
    g_queue_push_tail_link(&worker->visitors, &visitor->node);
}
