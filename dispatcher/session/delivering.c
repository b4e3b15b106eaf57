/* Bringing results home: pull a batch, fetch its large outputs, land it on a lane, and pull the next. */
#include <signal.h>

#include "base/log.h"
#include "dispatcher/screen.h"
#include "dispatcher/session/state.h"

void disp_session_open_landing(struct disp_session *session, const msg_JobSpec *spec, const char *folder,
                               uint64_t job, double created_unix_s)
{
    disp_bookmark_open(&session->bookmark, session->client->welcome.pool, job, created_unix_s);
    disp_landing_init(&session->landing, folder, session->client->welcome.pool, job);
    disp_ledger_init(&session->landing.ledger, spec, folder);
    disp_traffic_open(&session->landing, spec);
}

void disp_session_pull(struct disp_session *session)
{
    if (session->batch || session->is_inquiring || session->cancelling || session->said_stop)
        return;
    session->said_stop = session->leave_status != 0;
    disp_session_send(session,
                      WIRE_MESSAGE(pull, session->cursor, session->said_stop, session->landing.n_troubles > 0,
                                   disp_joining_is_due(&session->landing)));
}

static void run_delivery(struct wire_work *work)
{
    struct disp_session *session = WIRE_WORK_OWNER(work, struct disp_session, deliver);
    session->batch_error = session->batch_ends ? disp_joining_finish(&session->landing)
                                               : disp_deliver(&session->landing, bytes_of(session->batch));
    if (session->batch_error == 0)
        disp_ledger_commit(&session->landing.ledger);
    if (session->batch_error == 0)
        disp_bookmark_set(&session->bookmark, session->batch_cursor);
}

static void on_delivered(struct wire_work *work)
{
    struct disp_session *session = WIRE_WORK_OWNER(work, struct disp_session, deliver);

    if (session->batch_error < 0)
        disp_session_die_detached(
            session, session->batch_error == -EPIPE ? BASE_EXIT_BY_SIGNAL + SIGPIPE : BASE_EXIT_USAGE,
            session->landing.why);
    g_clear_pointer(&session->batch, buffer_free);
    session->cursor = session->batch_cursor;
    if (session->attached)
        disp_session_pull(session);
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct disp_session *session = context;

    if (error < 0 && error != -ECANCELED)
        disp_session_die_detached(session, BASE_EXIT_USAGE,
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
        disp_session_pull(session);
}

struct output_fetch {
    struct disp_session *session;
    msg_Damage damage;
};

/* A damaged output must not hold up the others: the pool makes a failure of it, and the batch is asked for
 * again. */
static void on_output_fetched(void *context, int error, struct bytes content)
{
    g_autofree struct output_fetch *fetch = context;
    struct disp_session *session = fetch->session;
    bool is_damaged = error == -EBADMSG || error == -ENODATA;

    if (is_damaged && !session->is_inquiring && session->attached) {
        disp_session_send(session, &(msg_Message){msg_Message_damage_tag, .damage = fetch->damage});
        session->is_inquiring = true;
    }
    on_fetched(session, is_damaged ? -ECANCELED : error, content);
}

void disp_session_take_verdict(struct disp_session *session, const msg_Damage *damage)
{
    if (!damage->confirmed)
        disp_session_die_detached(
            session, BASE_EXIT_USAGE,
            g_strdup_printf("the output of task %lu was damaged on its way here", damage->task + 1));
    session->is_inquiring = false;
    disp_session_pull(session);
}

int disp_session_take_batch(struct disp_session *session, const msg_ResultBatch *batch)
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

void disp_session_attach(struct disp_session *session, const msg_JobStatus *status)
{
    if (!session->landing.record) {
        g_autofree char *own = bytes_to_text(status->spec.folder);
        g_autofree char *folder = g_canonicalize_filename(session->folder ? session->folder : own, NULL);
        if (!status->spec.in_place && !g_file_test(folder, G_FILE_TEST_IS_DIR))
            base_die(BASE_EXIT_USAGE,
                     "job %lu delivers its files to %s, which is no folder here.\n"
                     "Make it, or name another with --into DIR.",
                     status->id, folder);
        disp_session_open_landing(session, &status->spec, folder, status->id, status->created_unix_s);
        if (status->collected)
            disp_screen_log("job %lu has been delivered already.", status->id);
        session->cursor = MAX(status->cursor, session->bookmark.entry.cursor);
        disp_logbook_open(&session->landing, &status->spec, session->client->welcome.pool, status->id,
                          session->cursor == 0);
    }
    session->job = status->id;
    session->accepted = session->attached = true;
    session->lost_mono_ns = 0;
    disp_session_pull(session);
}

void disp_session_init_delivering(struct disp_session *session)
{
    session->deliverer = wire_lane_new(session->client->loop, "deliver");
    session->deliver = (struct wire_work){run_delivery, on_delivered};
}
