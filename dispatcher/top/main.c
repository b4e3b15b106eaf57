/* fallow-top, which `fallow top` becomes: a program of its own, so that no other command loads ncurses. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/top/terminal.h"
#include "wire/net/socket.h"

#define REFRESH_MS 1000

struct top {
    struct disp_client *client;
    bool is_live, is_asking, is_lost;
    GString *offer_storage, *jobs;
    msg_Message offer;
    struct disp_top_view view;
    struct disp_top_terminal terminal;
    struct wire_lane *dialler;
    struct wire_timer refresh;
};

static void ask(struct top *top)
{
    static const msg_QueryKind kinds[] = {msg_QUERY_OFFER, msg_QUERY_JOBS, msg_QUERY_EVENTS};

    top->is_asking = true;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        wire_link_send(top->client->link, WIRE_MESSAGE(query, kinds[i]));
}

static void on_dialled(void *context, int fd, const char *why)
{
    struct top *top = context;

    top->is_asking = false;
    if (fd >= 0) {
        disp_client_resume(top->client, fd);
        ask(top);
    }
}

static void refresh_view(void *context)
{
    struct top *top = context;

    wire_timer_start(top->client->loop, &top->refresh, REFRESH_MS);
    if (top->is_asking)
        return;
    top->is_asking = true;
    if (top->client->link)
        ask(top);
    else
        wire_dial(top->dialler, top->client->ticket.address, on_dialled, top);
}

static void print_view(const struct disp_top_view *view)
{
    puts(view->summary);
    for (enum disp_top_pane pane = 0; pane < DISP_TOP_N_PANES; pane++) {
        g_autofree char *text = g_strjoinv("\n", view->panes[pane]);
        printf("\n%s\n", text);
    }
}

static int on_message(void *context, const msg_Message *message)
{
    struct top *top = context;

    if (message->which_body == msg_Message_offer_tag) {
        buffer_free(top->offer_storage);
        top->offer_storage = wire_message_copy(message, &top->offer);
    } else if (message->which_body == msg_Message_job_list_tag) {
        bytes_append(g_string_truncate(top->jobs, 0), message->job_list.jobs);
    }
    if (message->which_body != msg_Message_event_list_tag)
        return 0;

    top->is_asking = false;
    disp_top_view_set(&top->view, &top->offer.offer, bytes_of(top->jobs), message->event_list.events);
    if (top->is_lost)
        disp_top_terminal_tell(&top->terminal, NULL);
    top->is_lost = false;
    if (top->is_live)
        disp_top_terminal_draw(&top->terminal);
    else
        wire_loop_stop(top->client->loop);
    return 0;
}

static void on_ended(void *context, int error)
{
    struct top *top = context;

    if (!top->view.summary || top->client->embedded || error == -EKEYREJECTED)
        disp_client_die(top->client, error);
    top->is_asking = false;
    top->is_lost = true;
    disp_top_terminal_tell(&top->terminal,
                           g_strdup("The pool does not answer; this is how it last stood. Trying again."));
    disp_top_terminal_draw(&top->terminal);
}

static void on_keys(void *context)
{
    struct top *top = context;
    struct pollfd input = {STDIN_FILENO};

    if (poll(&input, 1, 0) > 0 || !disp_top_terminal_take_keys(&top->terminal))
        wire_loop_stop(top->client->loop);
    disp_top_terminal_draw(&top->terminal);
    wire_timer_start(top->client->loop, &top->refresh, 0);
}

static void on_signal(void *context, int number)
{
    wire_loop_stop(((struct top *)context)->client->loop);
}

int main(int argc, char **argv)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    static struct top top;

    top =
        (struct top){disp_client_new(), argc == 1 && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO),
                     .jobs = g_string_new(NULL), .terminal.view = &top.view, .refresh = {refresh_view, &top}};
    disp_client_connect(top.client, &handler, &top);
    top.dialler = wire_lane_new(top.client->loop, "dial");
    if (top.is_live) {
        wire_loop_catch_signals(top.client->loop, on_signal, &top);
        wire_loop_watch(top.client->loop, STDIN_FILENO, on_keys, &top);
        disp_top_terminal_open();
        top.client->before_death = disp_top_terminal_close;
    }
    refresh_view(&top);
    wire_loop_run(top.client->loop);
    if (top.is_live)
        disp_top_terminal_close();
    else
        print_view(&top.view);
    return BASE_EXIT_DONE;
}
