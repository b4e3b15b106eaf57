/* Sending a job: its frames at the link's pace, its files when asked, and more values as the pool takes them.
 */
#include <stdio.h>

#include "base/log.h"
#include "dispatcher/screen.h"
#include "dispatcher/session/state.h"
#include "dispatcher/show.h"

#define DRIP_BYTES MIB
/* stdin is read no further ahead of the pool than this: it may never end. */
#define READ_AHEAD_TASKS 2000000

void disp_session_drip(void *context)
{
    struct disp_session *session = context;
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
    disp_feed_next(WIRE_WORK_OWNER(work, struct disp_session, feed_more)->feed);
}

static void on_fed(struct wire_work *work)
{
    struct disp_session *session = WIRE_WORK_OWNER(work, struct disp_session, feed_more);

    session->feeding = false;
    session->dripped_bytes = 0;
    disp_session_drip(session);
}

void disp_session_feed_if_short(struct disp_session *session)
{
    if (!session->wants_more || session->accepted_tasks - session->finished_tasks > READ_AHEAD_TASKS)
        return;
    session->wants_more = false;
    session->feeding = true;
    wire_lane_submit(session->feeder, &session->feed_more);
}

void disp_session_locate_input(void *context, struct wire_read *read, const msg_Want *want)
{
    struct disp_session *session = context;
    const struct disp_shipment *shipment =
        session->feed && !session->feeding ? &session->feed->shipment : NULL;

    if (!shipment) {
        wire_read_file(read, NULL);
        return;
    }
    disp_progress_ship(&session->progress, want->size, shipment->size_bytes);
    disp_shipment_serve(shipment, read, want);
}

void disp_session_take_accepted(struct disp_session *session, const msg_Accepted *accepted)
{
    const struct disp_shipment *shipment = &session->feed->shipment;

    session->job = accepted->job;
    session->accepted = session->attached = true;
    if (!session->detach && !session->landing.record) {
        disp_session_open_landing(session, &session->feed->job.spec, session->folder, session->job,
                                  accepted->created_unix_s);
        disp_logbook_open(&session->landing, &session->feed->job.spec, session->client->welcome.pool,
                          session->job, true);
    }
    if (!accepted->last) {
        session->accepted_tasks = accepted->tasks;
        session->wants_more = true;
        disp_session_feed_if_short(session);
        return;
    }

    if (session->feed->job.spec.site.folders.size)
        disp_screen_log("%s; what lies there is not sent.", disp_site_text(&session->feed->job.spec.site));
    disp_progress_shipped(&session->progress, shipment->n_files, shipment->size_bytes);
    session->feed = NULL;
    if (session->detach && !session->leave_status) {
        disp_session_end(session, BASE_EXIT_DONE);
        printf("%lu\n", session->job);
    }
}

void disp_session_init_submitting(struct disp_session *session)
{
    session->feeder = wire_lane_new(session->client->loop, "feed");
    session->feed_more = (struct wire_work){run_feed, on_fed};
    session->drip = (struct wire_timer){disp_session_drip, session};
}
