#include "dispatcher/session.h"

#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/progress.h"
#include "dispatcher/screen.h"
#include "dispatcher/show.h"
#include "wire/files/fetch.h"
#include "wire/files/serve.h"
#include "wire/net/socket.h"

#define DRIP_BYTES MIB
/* stdin is read no further ahead of the pool than this: it may never end. */
#define READ_AHEAD_TASKS 2000000
#define REDIAL_MS 250
/* Long enough for a coordinator's restart or a change of network. */
#define REDIAL_FOR_S 30
#define LEAVE_DEADLINE_MS 5000

struct session {
    struct disp_client *client;
    struct wire_lane *hasher, *disk, *deliverer, *feeder;
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    struct disp_progress progress;
    uint64_t job; /* 0 until the coordinator has named it */
    const char *folder;
    bool detach;
    bool once;
    int once_status; /* as a shell would give it */

    /* Submitting. The feed belongs to the feeder while `feeding`. */
    struct disp_feed *feed; /* NULL for `wait`, and once all of the job is accepted */
    struct wire_work feed_more;
    struct wire_timer drip;
    size_t dripped_bytes;
    uint64_t accepted_tasks, finished_tasks;
    bool feeding, accepted, wants_more;

    /* Delivering, one batch at a time. The landing belongs to the deliverer while there is a batch. */
    struct disp_landing landing;
    struct disp_bookmark bookmark;
    struct wire_work deliver;
    GString *batch;
    uint64_t cursor, batch_cursor;
    unsigned n_fetching;
    int batch_error;
    bool batch_ends;
    bool is_inquiring; /* the coordinator is checking an output that arrived damaged */
    bool attached;     /* the coordinator has confirmed the session on this connection */

    /* Leaving. */
    int leave_status; /* not 0: this process is to end, after the batch in hand */
    bool cancels, cancelling, said_stop;
    int64_t lost_mono_ns;
    struct wire_timer redial, deadline;
    int exit_status;
    GString *plugin_storage; /* of the next, if the job has turned out to be a plugin's */
    msg_Message plugin_job;
};

static void send_message(const struct session *session, const msg_Message *message)
{
    if (session->client->link)
        wire_link_send(session->client->link, message);
}

static void end(struct session *session, int status)
{
    disp_screen_clear();
    session->exit_status = status;
    wire_link_close(g_steal_pointer(&session->client->link));
    wire_loop_stop(session->client->loop);
}

_Noreturn static void die_detached(const struct session *session, int status, const char *cause)
{
    disp_screen_clear();
    if (!session->accepted)
        base_die(status, "%s before the job was accepted.\n`fallow jobs` shows whether it runs.", cause);
    base_die(status, "%s; job %lu goes on%s.\n`fallow wait %lu` delivers %s.", cause, session->job,
             session->feed ? " with only the values read so far" : "", session->job,
             session->feed ? "those; then the same command with --resume runs the others" : "the rest");
}

static void start_delivering(struct session *session, const msg_JobSpec *spec, const char *folder,
                             uint64_t job, double created_unix_s)
{
    disp_bookmark_open(&session->bookmark, session->client->welcome.pool, job, created_unix_s);
    disp_landing_init(&session->landing, folder, session->client->welcome.pool, job);
    disp_ledger_init(&session->landing.ledger, spec, folder);
    disp_traffic_open(&session->landing, spec);
}

/* ---- Submitting */

/* Hands the link no more than it can soon send. */
static void drip(void *context)
{
    struct session *session = context;
    struct wire_link *link = session->client->link;
    struct bytes rest = bytes_after(bytes_of(session->feed->frames), session->dripped_bytes);
    msg_Message message;

    while (link && rest.size && wire_link_backlog(link) < DRIP_BYTES) {
        struct bytes frame = rest;
        wire_frame_next(&rest, rest.size, &message);
        wire_link_send_frames(link, bytes_at(frame.data, frame.size - rest.size));
    }
    session->dripped_bytes = session->feed->frames->len - rest.size;
    if (link && rest.size)
        wire_timer_start(session->client->loop, &session->drip, 1);
}

static void run_feed(struct wire_work *work)
{
    disp_feed_next(WIRE_WORK_OWNER(work, struct session, feed_more)->feed);
}

static void on_fed(struct wire_work *work)
{
    struct session *session = WIRE_WORK_OWNER(work, struct session, feed_more);

    session->feeding = false;
    session->dripped_bytes = 0;
    drip(session);
}

static void feed_if_short(struct session *session)
{
    if (!session->wants_more || session->accepted_tasks - session->finished_tasks > READ_AHEAD_TASKS)
        return;
    session->wants_more = false;
    session->feeding = true;
    wire_lane_submit(session->feeder, &session->feed_more);
}

static void locate_input(void *context, struct wire_read *read, const msg_Want *want)
{
    struct session *session = context;
    const struct disp_shipment *shipment =
        session->feed && !session->feeding ? &session->feed->shipment : NULL;

    if (!shipment) {
        wire_read_file(read, NULL);
        return;
    }
    disp_progress_ship(&session->progress, want->size, shipment->size_bytes);
    disp_shipment_serve(shipment, read, want);
}

static void on_accepted(struct session *session, const msg_Accepted *accepted)
{
    const struct disp_shipment *shipment = &session->feed->shipment;

    session->job = accepted->job;
    session->accepted = session->attached = true;
    if (!session->detach && !session->landing.record) {
        start_delivering(session, &session->feed->job.spec, session->folder, session->job,
                         accepted->created_unix_s);
        disp_logbook_open(&session->landing, &session->feed->job.spec, session->client->welcome.pool,
                          session->job, true);
    }
    if (!accepted->last) {
        session->accepted_tasks = accepted->tasks;
        session->wants_more = true;
        feed_if_short(session);
        return;
    }

    if (session->feed->job.spec.site.folders.size)
        disp_screen_log("%s; what lies there is not sent.", disp_site_text(&session->feed->job.spec.site));
    disp_progress_shipped(&session->progress, shipment->n_files, shipment->size_bytes);
    session->feed = NULL;
    if (session->detach && !session->leave_status) {
        end(session, BASE_EXIT_DONE);
        printf("%lu\n", session->job);
    }
}

/* ---- Delivering */

static void pull(struct session *session)
{
    if (session->batch || session->is_inquiring || session->cancelling || session->said_stop)
        return;
    session->said_stop = session->leave_status != 0;
    send_message(session,
                 WIRE_MESSAGE(pull, session->cursor, session->said_stop, session->landing.n_troubles > 0,
                              disp_joining_is_due(&session->landing)));
}

static void run_delivery(struct wire_work *work)
{
    struct session *session = WIRE_WORK_OWNER(work, struct session, deliver);
    session->batch_error = session->batch_ends ? disp_joining_finish(&session->landing)
                                               : disp_deliver(&session->landing, bytes_of(session->batch));
    if (session->batch_error == 0)
        disp_ledger_commit(&session->landing.ledger);
    if (session->batch_error == 0)
        disp_bookmark_set(&session->bookmark, session->batch_cursor);
}

static void on_delivered(struct wire_work *work)
{
    struct session *session = WIRE_WORK_OWNER(work, struct session, deliver);

    if (session->batch_error < 0)
        die_detached(session,
                     session->batch_error == -EPIPE ? BASE_EXIT_BY_SIGNAL + SIGPIPE : BASE_EXIT_USAGE,
                     session->landing.why);
    g_clear_pointer(&session->batch, buffer_free);
    session->cursor = session->batch_cursor;
    if (session->attached)
        pull(session);
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct session *session = context;

    if (error < 0 && error != -ECANCELED)
        die_detached(session, BASE_EXIT_USAGE,
                     g_strdup_printf("cannot fetch a result to %s: %s", session->landing.record,
                                     wire_fetch_explain(error)));
    session->batch_error = MIN(session->batch_error, error);
    if (--session->n_fetching)
        return;
    if (session->batch_error == 0) {
        wire_lane_submit(session->deliverer, &session->deliver);
        return;
    }
    /* The link was lost, and the next one asks for this batch again. */
    g_clear_pointer(&session->batch, buffer_free);
    if (session->attached)
        pull(session);
}

struct output_fetch {
    struct session *session;
    msg_Damage damage;
};

/* A damaged output must not hold up the others: the pool makes a failure of it, and the batch is asked for
 * again. */
static void on_output_fetched(void *context, int error, struct bytes content)
{
    g_autofree struct output_fetch *fetch = context;
    struct session *session = fetch->session;
    bool is_damaged = error == -EBADMSG || error == -ENODATA;

    if (is_damaged && !session->is_inquiring && session->attached) {
        send_message(session, &(msg_Message){msg_Message_damage_tag, .damage = fetch->damage});
        session->is_inquiring = true;
    }
    on_fetched(session, is_damaged ? -ECANCELED : error, content);
}

static void on_verdict(struct session *session, const msg_Damage *damage)
{
    if (!damage->confirmed)
        die_detached(session, BASE_EXIT_USAGE,
                     g_strdup_printf("the output of task %lu was damaged on its way here", damage->task + 1));
    session->is_inquiring = false;
    pull(session);
}

static int take_batch(struct session *session, const msg_ResultBatch *batch)
{
    struct bytes results = batch->results;
    unsigned n = 0;

    if (session->batch || !session->landing.record)
        return -EBADMSG;
    if (session->leave_status)
        return 0;
    session->batch = bytes_copy(results);
    session->batch_cursor = batch->cursor;
    session->batch_ends = batch->ends;
    session->batch_error = 0;
    session->n_fetching = 1;
    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result); n++) {
        if (session->once && result.outcome <= msg_OUTCOME_SIGNALLED)
            session->once_status =
                (int)((result.status + (result.outcome == msg_OUTCOME_SIGNALLED ? BASE_EXIT_BY_SIGNAL : 0)) &
                      0xff);
        if (!result.has_stored)
            continue;
        g_autofree char *path = disp_landing_incoming_path(&session->landing, n);
        struct output_fetch fetch = {session, {session->job, true, result.stored, result.attempt.task}};
        session->n_fetching++;
        wire_fetch(session->fetcher,
                   &(struct wire_fetch_order){session->job, result.stored, path, .done = on_output_fetched,
                                              .context = g_memdup2(&fetch, sizeof fetch)});
    }
    on_fetched(session, 0, results);
    return 0;
}

static void attach(struct session *session, const msg_JobStatus *status)
{
    if (!session->landing.record) {
        g_autofree char *own = bytes_to_text(status->spec.folder);
        g_autofree char *folder = g_canonicalize_filename(session->folder ? session->folder : own, NULL);
        if (!status->spec.in_place && !g_file_test(folder, G_FILE_TEST_IS_DIR))
            base_die(BASE_EXIT_USAGE,
                     "job %lu delivers its files to %s, which is no folder here.\n"
                     "Make it, or name another with --into DIR.",
                     status->id, folder);
        start_delivering(session, &status->spec, folder, status->id, status->created_unix_s);
        if (status->collected)
            disp_screen_log("job %lu has been delivered already.", status->id);
        session->cursor = MAX(status->cursor, session->bookmark.entry.cursor);
        disp_logbook_open(&session->landing, &status->spec, session->client->welcome.pool, status->id,
                          session->cursor == 0);
    }
    session->job = status->id;
    session->accepted = session->attached = true;
    session->lost_mono_ns = 0;
    pull(session);
}

static void on_plan(struct session *session, const msg_Plan *plan)
{
    if (plan->status.spec.kind == msg_TASK_OPAQUE) {
        session->plugin_storage =
            wire_message_copy(WIRE_MESSAGE(farewell, true, plan->status), &session->plugin_job);
        end(session, BASE_EXIT_DONE);
        return;
    }
    if (!session->attached && !session->feed)
        attach(session, &plan->status);
    if (session->cancelling && plan->status.state >= msg_JOB_DONE) {
        session->cancelling = false;
        pull(session);
    }
    if (plan->status.awaiting == msg_AWAITING_SHIPMENT && plan->status.state < msg_JOB_DONE &&
        !plan->status.open && !session->feed && !session->leave_status)
        disp_hand_over("retry", session->job, session->landing.folder);
    session->finished_tasks = plan->status.done + plan->status.failed;
    feed_if_short(session);
    if (!session->leave_status)
        disp_progress_show(&session->progress, plan);
}

static void on_farewell(struct session *session, const msg_JobStatus *status)
{
    const struct disp_landing *landing = &session->landing;

    if (status->state == msg_JOB_CANCELLED && landing->record && disp_joining_finish(&session->landing) < 0)
        base_die(BASE_EXIT_USAGE, "%s.\nSet that right, and `fallow wait %lu` appends it.", landing->why,
                 status->id);
    if (status->collected && landing->record)
        disp_landing_finish(landing);
    if (landing->n_replaced)
        disp_screen_log("replaced %lu file%s; the earlier version%s in %s/replaced.", landing->n_replaced,
                        base_plural(landing->n_replaced), landing->n_replaced == 1 ? " is" : "s are",
                        landing->record);
    if (status->state < msg_JOB_DONE || (!status->collected && status->state != msg_JOB_CANCELLED))
        die_detached(session, session->leave_status, "detached");
    if (session->once_status && !session->leave_status) {
        end(session, session->once_status);
        return;
    }
    disp_progress_sum_up(status, landing->n_files);
    int exit_status = status->state == msg_JOB_DONE ? BASE_EXIT_DONE : BASE_EXIT_FAILED;
    end(session, session->leave_status ? session->leave_status : exit_status);
}

/* ---- The connection */

static int on_message(void *context, const msg_Message *message)
{
    struct session *session = context;

    switch (message->which_body) {
    case msg_Message_welcome_tag:
        return 0;
    case msg_Message_want_tag:
        return wire_server_take(session->server, &message->want);
    case msg_Message_chunk_tag:
        return wire_fetcher_take(session->fetcher, &message->chunk);
    case msg_Message_accepted_tag:
        if (!session->feed || session->feeding)
            return -EBADMSG;
        on_accepted(session, &message->accepted);
        return 0;
    case msg_Message_plan_tag:
        on_plan(session, &message->plan);
        return 0;
    case msg_Message_result_batch_tag:
        return take_batch(session, &message->result_batch);
    case msg_Message_damage_tag:
        on_verdict(session, &message->damage);
        return 0;
    case msg_Message_farewell_tag:
        on_farewell(session, &message->farewell.status);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void use_link(struct session *session)
{
    session->fetcher = wire_fetcher_new(session->client->link, session->hasher, session->disk);
    session->server = wire_server_new(session->client->link, session->disk, locate_input, session);
}

static void lose_link(struct session *session, const char *why)
{
    if (!session->lost_mono_ns)
        session->lost_mono_ns = base_mono_ns();
    if (!session->batch &&
        (session->feed || session->leave_status || base_seconds_since(session->lost_mono_ns) > REDIAL_FOR_S))
        die_detached(session, BASE_EXIT_UNREACHABLE,
                     g_strdup_printf("lost the pool at %s (%s)", session->client->ticket.address, why));
    disp_screen_draw(0, "the pool does not answer; trying again");
    wire_timer_start(session->client->loop, &session->redial, REDIAL_MS);
}

static void on_ended(void *context, int error)
{
    struct session *session = context;

    g_clear_pointer(&session->fetcher, wire_fetcher_free);
    g_clear_pointer(&session->server, wire_server_free);
    session->attached = session->is_inquiring = false;
    if (session->client->embedded || !session->client->welcome.version || error == -EKEYREJECTED)
        disp_client_die(session->client, error);
    lose_link(session, wire_link_explain(error));
}

static void on_dialled(void *context, int fd, const char *why)
{
    struct session *session = context;

    if (fd < 0) {
        lose_link(session, why);
        return;
    }
    disp_client_resume(session->client, fd);
    use_link(session);
    send_message(session, WIRE_MESSAGE(session, .job = session->job));
}

static void redial(void *context)
{
    struct session *session = context;

    /* An open job is closed when its submitter goes, and cannot be taken up again. */
    if (session->feed)
        lose_link(session, "the connection ended");
    else
        wire_dial(session->disk, session->client->ticket.address, on_dialled, session);
}

/* ---- Leaving */

static void give_up(void *context)
{
    const struct session *session = context;

    if (session->cancelling)
        base_die(session->leave_status,
                 "the pool has not confirmed the cancellation.\nSee `fallow jobs`, and use `fallow cancel`.");
    if (session->cancels)
        base_die(session->leave_status, "cancelled the job.");
    die_detached(session, session->leave_status, "stopped");
}

static void on_signal(void *context, int number)
{
    struct session *session = context;

    if (session->leave_status && number == SIGINT)
        give_up(session);
    if (session->leave_status)
        return;
    disp_screen_clear();
    session->leave_status = BASE_EXIT_BY_SIGNAL + number;
    session->cancelling = session->cancels = session->cancels && (number == SIGINT || session->once);
    if (!session->client->link)
        give_up(session);
    if (session->cancelling)
        send_message(session, WIRE_MESSAGE(query, msg_QUERY_CANCEL, session->job));
    else if (session->attached || session->feed)
        pull(session);
    wire_timer_start(session->client->loop, &session->deadline, LEAVE_DEADLINE_MS);
}

static void connect_session(struct session *session)
{
    static const struct wire_link_handler handler = {on_message, on_ended};

    disp_client_connect(session->client, &handler, session);
    struct wire_loop *loop = session->client->loop;
    session->hasher = wire_lane_new(loop, "hash");
    session->disk = wire_lane_new(loop, "disk");
    session->deliverer = wire_lane_new(loop, "deliver");
    session->feeder = wire_lane_new(loop, "feed");
    session->feed_more = (struct wire_work){run_feed, on_fed};
    session->deliver = (struct wire_work){run_delivery, on_delivered};
    session->drip = (struct wire_timer){drip, session};
    session->redial = (struct wire_timer){redial, session};
    session->deadline = (struct wire_timer){give_up, session};
    use_link(session);
    wire_loop_catch_signals(loop, on_signal, session);
}

int disp_session_run(const struct disp_request *request)
{
    static struct disp_feed feed;
    static struct session session;

    session = (struct session){
        .client = disp_client_new(), .feed = &feed, .detach = request->detach, .cancels = true};
    disp_progress_init(&session.progress);
    session.once = request->once;
    disp_feed_init(&feed, request, session.client);
    disp_feed_next(&feed);
    session.folder = feed.job.folder;
    connect_session(&session);
    drip(&session);
    if (!session.detach)
        pull(&session);
    wire_loop_run(session.client->loop);
    return session.exit_status;
}

int disp_session_wait(uint64_t job, const char *folder)
{
    static struct session session;

    session = (struct session){.client = disp_client_new(), .job = job, .folder = folder};
    disp_progress_init(&session.progress);
    connect_session(&session);
    send_message(&session, WIRE_MESSAGE(session, .job = job));
    wire_loop_run(session.client->loop);
    return session.plugin_storage ? disp_plugin_go_on(&session.plugin_job.farewell.status, false, false)
                                  : session.exit_status;
}
