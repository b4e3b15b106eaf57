#include "dispatcher/pool/visit.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/screen.h"

struct errand {
    struct wire_work work;
    struct wire_loop *loop;
    wire_callback *run;
    void *context;
};

struct page {
    struct bytes rows;
    disp_row_taker *take;
    void *context;
};

static int on_message(void *context, const msg_Message *message)
{
    struct disp_visit *visit = context;

    if (message->which_body == msg_Message_want_tag)
        return visit->locate ? wire_server_take(visit->server, &message->want) : -EBADMSG;
    if (message->which_body == msg_Message_chunk_tag)
        return wire_fetcher_take(visit->fetcher, &message->chunk);
    if (message->which_body == visit->awaited_tag) {
        visit->awaited_tag = 0;
        visit->answer_storage = wire_message_copy(message, &visit->answer);
        wire_loop_stop(visit->client->loop);
    }
    return 0;
}

static void on_ended(void *context, int error)
{
    disp_client_die(((const struct disp_visit *)context)->client, error);
}

static void locate(void *context, struct wire_read *read, const msg_Want *want)
{
    const struct disp_visit *visit = context;
    visit->locate(visit->context, read, want);
}

const msg_Message *disp_visit_ask(struct disp_visit *visit, const msg_Message *question, pb_size_t answer_tag)
{
    wire_link_send(visit->client->link, question);
    g_clear_pointer(&visit->answer_storage, buffer_free);
    visit->awaited_tag = answer_tag;
    wire_loop_run(visit->client->loop);
    return &visit->answer;
}

struct disp_visit *disp_visit_open(uint64_t job)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    static struct disp_visit visit;

    visit.client = disp_client_new();
    disp_client_connect(visit.client, &handler, &visit);

    struct wire_lane *disk = visit.aside = wire_lane_new(visit.client->loop, "disk");
    visit.fetcher = wire_fetcher_new(visit.client->link, disk, disk);
    visit.server = wire_server_new(visit.client->link, disk, locate, &visit);
    visit.status =
        disp_visit_ask(&visit, WIRE_MESSAGE(session, .job = job), msg_Message_plan_tag)->plan.status;
    visit.status_storage = g_steal_pointer(&visit.answer_storage);
    return &visit;
}

static void run_errand(struct wire_work *work)
{
    const struct errand *errand = (const struct errand *)work;
    errand->run(errand->context);
}

static void end_errand(struct wire_work *work)
{
    wire_loop_stop(((const struct errand *)work)->loop);
}

void disp_visit_aside(struct disp_visit *visit, wire_callback *work, void *context)
{
    struct errand errand = {{run_errand, end_errand}, visit->client->loop, work, context};

    wire_lane_submit(visit->aside, &errand.work);
    wire_loop_run(visit->client->loop);
}

static void take_page(void *context)
{
    struct page *page = context;

    for (msg_Row row; WIRE_LIST_NEXT(&page->rows, Row, &row);)
        page->take(page->context, &row);
}

void disp_visit_rows(struct disp_visit *visit, msg_Rows range, disp_row_taker *take, void *context)
{
    while (range.next < range.end) {
        range = disp_visit_ask(visit, WIRE_MESSAGE(rows, range.next, range.end, range.with_output),
                               msg_Message_rows_tag)
                    ->rows;

        GString *storage = g_steal_pointer(&visit->answer_storage);
        struct page page = {range.rows, take, context};
        if (range.with_output)
            take_page(&page);
        else
            disp_visit_aside(visit, take_page, &page);
        buffer_free(storage);
    }
}

void disp_print_or_die(int fd, struct bytes data)
{
    int error = disp_screen_write(fd, data);

    if (error == -EPIPE)
        _exit(BASE_EXIT_BY_SIGNAL + SIGPIPE);
    if (error < 0)
        base_die(BASE_EXIT_USAGE, "cannot write the output: %s.", g_strerror(-error));
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct disp_visit *visit = context;

    visit->fetch_error = error;
    wire_loop_stop(visit->client->loop);
}

int disp_visit_fetch(struct disp_visit *visit, const msg_Blob *blob, const char *path)
{
    wire_fetch(visit->fetcher, &(struct wire_fetch_order){visit->status.id, *blob, path, .done = on_fetched,
                                                          .context = visit});
    wire_loop_run(visit->client->loop);
    return visit->fetch_error;
}

void disp_hand_over(const char *command, uint64_t job, const char *folder)
{
    g_autofree char *program = base_path_program("fallow"), *number = g_strdup_printf("%lu", job);
    sigset_t none;

    disp_screen_clear();
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    execl(program, "fallow", command, number, "--into", folder, NULL);
    base_die(BASE_EXIT_USAGE, "cannot start %s: %s.\nGo on with `fallow %s %lu`.", program, g_strerror(errno),
             command, job);
}
