/* What the parts of a session share. */
#pragma once

#include "dispatcher/deliver/deliver.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/progress.h"
#include "dispatcher/submit/submit.h"
#include "wire/files/fetch.h"
#include "wire/files/serve.h"

struct disp_session {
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

    /* The connection. */
    bool attached; /* the coordinator has confirmed the session on this one */
    int64_t lost_mono_ns;
    struct wire_timer redial;

    /* Leaving. */
    int leave_status; /* not 0: this process is to end, after the batch in hand */
    bool cancels, cancelling, said_stop;
    struct wire_timer deadline;
    int exit_status;
    GString *plugin_storage; /* of the next, if the job has turned out to be a plugin's */
    msg_Message plugin_job;
};

/* ---- session.c */

/* Drops the message between connections. */
void disp_session_send(const struct disp_session *session, const msg_Message *message);

/* ---- submitting.c */

void disp_session_init_submitting(struct disp_session *session);

/* Sends the feed's frames, handing the link no more than it can soon send. */
void disp_session_drip(void *session);

/* Reads more of an open job, if the pool has taken the last part and is not too far behind. */
void disp_session_feed_if_short(struct disp_session *session);
void disp_session_locate_input(void *session, struct wire_read *read, const msg_Want *want);
void disp_session_take_accepted(struct disp_session *session, const msg_Accepted *accepted);

/* ---- delivering.c */

void disp_session_init_delivering(struct disp_session *session);
void disp_session_open_landing(struct disp_session *session, const msg_JobSpec *spec, const char *folder,
                               uint64_t job, double created_unix_s);

/* Takes up a job that the pool has already, where its delivery stopped. */
void disp_session_attach(struct disp_session *session, const msg_JobStatus *status);

/* Acknowledges the last batch and asks for the next, unless something is still in hand. */
void disp_session_pull(struct disp_session *session);
int disp_session_take_batch(struct disp_session *session, const msg_ResultBatch *batch);
void disp_session_take_verdict(struct disp_session *session, const msg_Damage *damage);

/* ---- leaving.c */

/* From now on, signals end the session in good order. */
void disp_session_init_leaving(struct disp_session *session);
void disp_session_take_farewell(struct disp_session *session, const msg_JobStatus *status);
void disp_session_end(struct disp_session *session, int status);

/* Says what has become of the job, and how to get the rest. */
_Noreturn void disp_session_die_detached(const struct disp_session *session, int status, const char *cause);
