/* Answers this machine's own users: `fallow load`. */
#include <unistd.h>

#include "agentd/worker/worker.h"

#define MAX_LINKS 32

struct visitor {
    struct agent_worker *worker;
    struct wire_link *link;
};

static int on_message(void *context, const msg_Message *message)
{
    const struct visitor *visitor = context;
    const struct agent_worker *worker = visitor->worker;
    g_autoptr(GString) storage = g_string_new(NULL);

    if (message->which_body != msg_Message_load_tag || wire_link_backlog(visitor->link) > WIRE_BATCH_BYTES)
        return -EBADMSG;

    msg_Message reply = {.which_body = msg_Message_load_tag,
                         .load = agent_meter_read_load(worker->meter, storage)};
    reply.load.has_agent = true;
    reply.load.frozen = worker->share.thawed_cores == 0;
    wire_link_send(visitor->link, &reply);
    return 0;
}

static void on_ended(void *context, int error)
{
    g_autofree struct visitor *visitor = context;
    visitor->worker->n_owner_links--;
}

void agent_owner_accept(void *context, int fd)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct agent_worker *worker = context;

    if (worker->n_owner_links >= MAX_LINKS) {
        close(fd);
        return;
    }

    struct visitor *visitor = g_new(struct visitor, 1);
    *visitor = (struct visitor){
        worker, wire_link_new(worker->loop, fd, NULL, WIRE_HELLO_MAX_BYTES, &handler, visitor)};
    worker->n_owner_links++;
}
