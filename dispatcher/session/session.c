/* A session's connection: passing each message to its part, and dialling again when the link is lost. */
#include "dispatcher/session/session.h"

#include "base/clock.h"
#include "base/log.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/screen.h"
#include "dispatcher/session/state.h"
#include "wire/net/socket.h"

#define REDIAL_MS 250
/* Long enough for a coordinator's restart or a change of network. */
#define REDIAL_FOR_S 30

void disp_session_send(const struct disp_session *session, const msg_Message *message)
{
    if (session->client->link)
        wire_link_send(session->client->link, message);
}

static void on_plan(struct disp_session *session, const msg_Plan *plan)
{
    if (plan->status.spec.kind == msg_TASK_OPAQUE) {
        session->plugin_storage =
            wire_message_copy(WIRE_MESSAGE(farewell, true, plan->status), &session->plugin_job);
        disp_session_end(session, BASE_EXIT_DONE);
        return;
    }
    if (!session->attached && !session->feed)
        disp_session_attach(session, &plan->status);
    if (session->cancelling && plan->status.state >= msg_JOB_DONE) {
        session->cancelling = false;
        disp_session_pull(session);
    }
    if (plan->status.awaiting == msg_AWAITING_SHIPMENT && plan->status.state < msg_JOB_DONE &&
        !plan->status.open && !session->feed && !session->leave_status)
        disp_hand_over("retry", session->job, session->landing.folder);
    session->finished_tasks = plan->status.done + plan->status.failed;
    disp_session_feed_if_short(session);
    if (!session->leave_status)
        disp_progress_show(&session->progress, plan);
}

static int on_message(void *context, const msg_Message *message)
{
    struct disp_session *session = context;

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
        disp_session_take_accepted(session, &message->accepted);
        return 0;
    case msg_Message_plan_tag:
        on_plan(session, &message->plan);
        return 0;
    case msg_Message_result_batch_tag:
        return disp_session_take_batch(session, &message->result_batch);
    case msg_Message_damage_tag:
        disp_session_take_verdict(session, &message->damage);
        return 0;
    case msg_Message_farewell_tag:
        disp_session_take_farewell(session, &message->farewell.status);
        return 0;
    default:
        return -EBADMSG;
    }
}

static void use_link(struct disp_session *session)
{
    session->fetcher = wire_fetcher_new(session->client->link, session->hasher, session->disk);
    session->server =
        wire_server_new(session->client->link, session->disk, disp_session_locate_input, session);
}

static void lose_link(struct disp_session *session, const char *why)
{
    if (!session->lost_mono_ns)
        session->lost_mono_ns = base_mono_ns();
    if (!session->batch &&
        (session->feed || session->leave_status || base_seconds_since(session->lost_mono_ns) > REDIAL_FOR_S))
        disp_session_die_detached(
            session, BASE_EXIT_UNREACHABLE,
            g_strdup_printf("lost the pool at %s (%s)", session->client->ticket.address, why));
    disp_screen_draw(0, "the pool does not answer; trying again");
    wire_timer_start(session->client->loop, &session->redial, REDIAL_MS);
}

static void on_ended(void *context, int error)
{
    struct disp_session *session = context;

    g_clear_pointer(&session->fetcher, wire_fetcher_free);
    g_clear_pointer(&session->server, wire_server_free);
    session->attached = session->is_inquiring = false;
    if (session->client->embedded || !session->client->welcome.version || error == -EKEYREJECTED)
        disp_client_die(session->client, error);
    lose_link(session, wire_link_explain(error));
}

static void on_dialled(void *context, int fd, const char *why)
{
    struct disp_session *session = context;

    if (fd < 0) {
        lose_link(session, why);
        return;
    }
    disp_client_resume(session->client, fd);
    use_link(session);
    disp_session_send(session, WIRE_MESSAGE(session, .job = session->job));
}

static void redial(void *context)
{
    struct disp_session *session = context;

    /* An open job is closed when its submitter goes, and cannot be taken up again. */
    if (session->feed)
        lose_link(session, "the connection ended");
    else
        wire_dial(session->disk, session->client->ticket.address, on_dialled, session);
}

static void connect_session(struct disp_session *session)
{
    static const struct wire_link_handler handler = {on_message, on_ended};

    disp_client_connect(session->client, &handler, session);
    struct wire_loop *loop = session->client->loop;
    session->hasher = wire_lane_new(loop, "hash");
    session->disk = wire_lane_new(loop, "disk");
    session->redial = (struct wire_timer){redial, session};
    disp_session_init_delivering(session);
    disp_session_init_submitting(session);
    use_link(session);
    disp_session_init_leaving(session);
}

int disp_session_run(const struct disp_request *request)
{
    static struct disp_feed feed;
    static struct disp_session session;

    session = (struct disp_session){
        .client = disp_client_new(), .feed = &feed, .detach = request->detach, .cancels = true};
    disp_progress_init(&session.progress);
    session.once = request->once;
    disp_feed_init(&feed, request, session.client);
    disp_feed_next(&feed);
    session.folder = feed.job.folder;
    connect_session(&session);
    disp_session_drip(&session);
    if (!session.detach)
        disp_session_pull(&session);
    wire_loop_run(session.client->loop);
    return session.exit_status;
}

int disp_session_wait(uint64_t job, const char *folder)
{
    static struct disp_session session;

    session = (struct disp_session){.client = disp_client_new(), .job = job, .folder = folder};
    disp_progress_init(&session.progress);
    connect_session(&session);
    disp_session_send(&session, WIRE_MESSAGE(session, .job = job));
    wire_loop_run(session.client->loop);
    return session.plugin_storage ? disp_plugin_go_on(&session.plugin_job.farewell.status, false, false)
                                  : session.exit_status;
}
