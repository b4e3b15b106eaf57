#include "dispatcher/pool/client.h"

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/screen.h"
#include "wire/format/ticket.h"
#include "wire/net/socket.h"
#include "wire/net/tls.h"

static struct disp_client the_client;

/* A copy that lasts as long as the process. */
static void *keep(const void *value, size_t size)
{
    static GSList *volatile kept;

    kept = g_slist_prepend(kept, g_memdup2(value, size));
    return kept->data;
}

struct disp_client *disp_client_new(void)
{
    g_autofree char *path = base_path_config(DISP_CREDENTIAL_NAME);
    g_autofree char *why = NULL;
    int error = wire_ticket_load(path, &the_client.ticket, &why);

    if (error < 0 && error != -ENOENT)
        base_die(BASE_EXIT_USAGE, "%s", why);
    the_client.embedded = error < 0;
    return &the_client;
}

struct disp_client *disp_client_new_invited(const msg_Ticket *token)
{
    the_client.ticket = *token;
    the_client.invitation = bytes_at(token->secret, WIRE_SECRET_BYTES);
    wire_random(the_client.ticket.secret, WIRE_SECRET_BYTES);
    return &the_client;
}

struct disp_client *disp_client_new_aside(const struct disp_client *client)
{
    return keep(&(struct disp_client){.embedded = client->embedded, .ticket = client->ticket},
                sizeof *client);
}

static void clear_screen(const struct disp_client *client)
{
    disp_screen_clear();
    if (client->before_death)
        client->before_death();
}

_Noreturn static void die_unreachable(const struct disp_client *client, const char *why)
{
    base_die(BASE_EXIT_UNREACHABLE,
             "cannot reach the pool at %s: %s.\nCheck the network, and that its coordinator is running.",
             client->ticket.address, why);
}

void disp_client_die(const struct disp_client *client, int error)
{
    clear_screen(client);
    if (client->embedded)
        base_die(BASE_EXIT_UNREACHABLE, "this machine's embedded pool has stopped.\nIts log is %s.",
                 disp_embedded_log_path());
    if (error == -EKEYREJECTED)
        base_die(
            client->invitation.size ? BASE_EXIT_USAGE : BASE_EXIT_UNREACHABLE,
            "cannot trust the coordinator at %s: %s.\nIf the pool was set up anew, ask its admin for a new "
            "token and use `fallow login`.",
            client->ticket.address, wire_link_explain(error));
    die_unreachable(client, wire_link_explain(error));
}

static int on_message(void *context, const msg_Message *message)
{
    struct disp_client *client = context;

    if (message->which_body == msg_Message_refusal_tag) {
        clear_screen(client);
        base_die(message->refusal.fault == msg_FAULT_STORAGE ? BASE_EXIT_UNREACHABLE : BASE_EXIT_USAGE, "%s",
                 bytes_to_text(message->refusal.reason));
    }
    if (message->which_body == msg_Message_welcome_tag && client->welcome.pool &&
        client->welcome.pool != message->welcome.pool) {
        clear_screen(client);
        base_die(BASE_EXIT_UNREACHABLE, "the pool has been restored from a backup.\n`fallow jobs` shows "
                                        "which of your jobs it has, and `fallow wait` goes on with one.");
    }
    if (message->which_body == msg_Message_welcome_tag)
        client->welcome = message->welcome;
    return client->handler->message(client->context, message);
}

static void on_ended(void *context, int error)
{
    struct disp_client *client = context;

    client->link = NULL;
    client->handler->ended(client->context, error);
}

static void open_link(struct disp_client *client, int fd)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    client->link = wire_link_new(client->loop, fd, client->tls, WIRE_BRIEF_MAX_BYTES, &handler, client);
}

void disp_client_resume(struct disp_client *client, int fd)
{
    msg_Message *message =
        WIRE_MESSAGE(hello, WIRE_VERSION, client->ticket.role,
                     bytes_at(client->ticket.secret, WIRE_SECRET_BYTES), client->invitation);

    if (client->invitation.size)
        g_strlcpy(message->hello.name, g_get_user_name(), sizeof message->hello.name);
    open_link(client, fd);
    wire_link_send(client->link, message);
}

void disp_client_connect(struct disp_client *client, const struct wire_link_handler *handler, void *context)
{
    g_autofree char *why = NULL;

    client->loop = wire_loop_new();
    client->handler = handler;
    client->context = context;
    if (client->embedded) {
        open_link(client, disp_embedded_connect(&client->welcome));
        return;
    }

    int fd = wire_connect(client->ticket.address, &why);
    if (fd < 0)
        die_unreachable(client, why);
    client->tls = wire_tls_client(client->ticket.pin);
    disp_client_resume(client, fd);
}

struct question {
    struct disp_client *client;
    pb_size_t answer_tag;
    GString *storage;
    msg_Message answer;
};

static int take_answer(void *context, const msg_Message *message)
{
    struct question *question = context;

    if (message->which_body == question->answer_tag && !question->storage) {
        question->storage = wire_message_copy(message, &question->answer);
        wire_link_close(g_steal_pointer(&question->client->link));
        wire_loop_stop(question->client->loop);
    }
    return 0;
}

static void miss_answer(void *context, int error)
{
    const struct question *question = context;

    if (!question->storage)
        disp_client_die(question->client, error);
}

const msg_Message *disp_client_ask(struct disp_client *client, const msg_Message *message,
                                   pb_size_t answer_tag)
{
    static const struct wire_link_handler handler = {take_answer, miss_answer};
    struct question *question = keep(&(struct question){client, answer_tag}, sizeof *question);

    disp_client_connect(client, &handler, question);
    if (message)
        wire_link_send(client->link, message);
    wire_loop_run(client->loop);
    return &question->answer;
}
