/* The ends of a session: with the job's, at a signal, or with the job going on. */
#include <signal.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/screen.h"
#include "dispatcher/session/state.h"

#define LEAVE_DEADLINE_MS 5000

void disp_session_end(struct disp_session *session, int status)
{
    disp_screen_clear();
    session->exit_status = status;
    wire_link_close(g_steal_pointer(&session->client->link));
    wire_loop_stop(session->client->loop);
}

_Noreturn void disp_session_die_detached(const struct disp_session *session, int status, const char *cause)
{
    disp_screen_clear();
    if (!session->accepted)
        base_die(status, "%s before the job was accepted.\n`fallow jobs` shows whether it runs.", cause);
    base_die(status, "%s; job %lu goes on%s.\n`fallow wait %lu` delivers %s.", cause, session->job,
             session->feed ? " with only the values read so far" : "", session->job,
             session->feed ? "those; then the same command with --resume runs the others" : "the rest");
}

void disp_session_take_farewell(struct disp_session *session, const msg_JobStatus *status)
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
        disp_session_die_detached(session, session->leave_status, "detached");
    if (session->once_status && !session->leave_status) {
        disp_session_end(session, session->once_status);
        return;
    }
    disp_progress_sum_up(status, landing->n_files);
    int exit_status = status->state == msg_JOB_DONE ? BASE_EXIT_DONE : BASE_EXIT_FAILED;
    disp_session_end(session, session->leave_status ? session->leave_status : exit_status);
}

static void give_up(void *context)
{
    const struct disp_session *session = context;

    if (session->cancelling)
        base_die(session->leave_status,
                 "the pool has not confirmed the cancellation.\nSee `fallow jobs`, and use `fallow cancel`.");
    if (session->cancels)
        base_die(session->leave_status, "cancelled the job.");
    disp_session_die_detached(session, session->leave_status, "stopped");
}

static void on_signal(void *context, int number)
{
    struct disp_session *session = context;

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
        disp_session_send(session, WIRE_MESSAGE(query, msg_QUERY_CANCEL, session->job));
    else if (session->attached || session->feed)
        disp_session_pull(session);
    wire_timer_start(session->client->loop, &session->deadline, LEAVE_DEADLINE_MS);
}

void disp_session_init_leaving(struct disp_session *session)
{
    session->deadline = (struct wire_timer){give_up, session};
    wire_loop_catch_signals(session->client->loop, on_signal, session);
}
