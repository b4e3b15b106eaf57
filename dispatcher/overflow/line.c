/* Asking the pool one thing after another, across its restarts. */
#include "base/log.h"
#include "dispatcher/overflow/overflow.h"
#include "wire/net/socket.h"

static int on_message(void *context, const msg_Message *message)
{
    struct disp_line *line = context;

    if (message->which_body == line->awaited_tag) {
        line->awaited_tag = 0;
        line->storage = wire_message_copy(message, &line->answer);
        wire_loop_stop(line->client->loop);
    }
    return 0;
}

static void note_loss(struct disp_line *line, const char *why)
{
    if (!line->is_lost)
        base_warn("cannot reach the pool at %s: %s. Trying again until it answers.",
                  line->client->ticket.address, why);
    line->is_lost = true;
}

static void on_ended(void *context, int error)
{
    struct disp_line *line = context;

    if (!line->client->welcome.pool || error == -EKEYREJECTED)
        disp_client_die(line->client, error);
    note_loss(line, wire_link_explain(error));
    wire_loop_stop(line->client->loop);
}

static void on_signal(void *context, int number)
{
    struct disp_line *line = context;

    line->is_stopped = true;
    wire_loop_stop(line->client->loop);
}

static void end_rest(void *line)
{
    wire_loop_stop(((struct disp_line *)line)->client->loop);
}

void disp_line_open(struct disp_line *line)
{
    static const struct wire_link_handler handler = {on_message, on_ended};

    line->client = disp_client_new();
    line->rest = (struct wire_timer){end_rest, line};
    if (line->client->embedded)
        base_die(BASE_EXIT_USAGE,
                 "pilots need a pool to join, and you are in none.\nUse `fallow login TOKEN` on "
                 "this machine, with a token from the pool's admin.");
    disp_client_connect(line->client, &handler, line);
    wire_loop_catch_signals(line->client->loop, on_signal, line);
}

static bool redial(struct disp_line *line)
{
    g_autofree char *why = NULL;
    int fd = wire_connect(line->client->ticket.address, &why);

    if (fd < 0)
        note_loss(line, why);
    else
        disp_client_resume(line->client, fd);
    return fd >= 0;
}

const msg_Message *disp_line_ask(struct disp_line *line, const msg_Message *question, pb_size_t answer_tag)
{
    g_clear_pointer(&line->storage, buffer_free);
    if (line->is_stopped || (!line->client->link && !redial(line)))
        return NULL;
    wire_link_send(line->client->link, question);
    line->awaited_tag = answer_tag;
    wire_loop_run(line->client->loop);
    if (!line->storage)
        return NULL;
    if (line->is_lost)
        base_log("the pool is back.");
    line->is_lost = false;
    return &line->answer;
}

void disp_line_rest(struct disp_line *line, int64_t duration_ms)
{
    if (line->is_stopped)
        return;
    wire_timer_start(line->client->loop, &line->rest, duration_ms);
    wire_loop_run(line->client->loop);
    wire_timer_stop(&line->rest);
}
