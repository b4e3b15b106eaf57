/* Connections, and the requests by which their messages reach the store. */
#pragma once

#include "coordinator/pool.h"
#include "wire/files/fetch.h"
#include "wire/files/serve.h"

struct coord_agent;
struct coord_submission;

/* Questions cost little to ask and much to answer, and all work waits for the store. So those from one source
 * go there a few at a time. */
struct coord_turns {
    unsigned n_in_store;
    GQueue waiting; /* of coord_request */
};

/* Counted by reference (g_rc_box): requests keep a peer's memory, though not its connection. */
struct coord_peer {
    struct coord_pool *pool;
    struct wire_link *link; /* NULL once the connection has ended */
    GList node;
    bool local; /* on the Unix socket */
    char *address;
    struct wire_timer deadline;
    struct coord_member who; /* role NONE until admitted */
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    unsigned n_requests;
    struct coord_turns *turns; /* a g_rc_box, shared by the member's connections */
    bool awaits_turn;

    struct coord_agent *agent; /* once registered */
    unsigned n_checkpoints;    /* on their way from it */
    unsigned n_inquiries;      /* into damaged files */

    /* A dispatcher's session. */
    bool has_session;
    uint64_t job;                        /* 0 until the store has confirmed it */
    struct coord_submission *submission; /* while it may still add tasks */
    enum {
        COORD_NOT_PULLING,
        COORD_PULLING,
        COORD_PULL_PARKED
    } pull;
    uint64_t cursor;
    bool has_appends; /* as in Pull */
};

/* ---- peer.c */

void coord_peer_accept(struct coord_pool *pool, int fd, bool local);
void coord_peer_release(struct coord_peer *peer);

/* Does nothing if the connection has ended. */
void coord_peer_send(struct coord_peer *peer, const msg_Message *message);

/* Ends the connection, once what has been sent has left. */
void coord_peer_finish(struct coord_peer *peer);

/* Tells the peer why, and ends the connection. Returns 0, for a message handler to return. */
int coord_peer_refuse(struct coord_peer *peer, msg_Fault fault, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* ---- request.c */

/* One piece of work for the store. `in_store` runs on its lane and may touch only the request and the store.
 * `then`, which may be NULL, runs on the loop once that work is durable, whether or not the peer is still
 * there. Embed it as the first member of a larger struct for more fields. */
struct coord_request {
    struct wire_work work;
    struct coord_pool *pool;
    struct coord_peer *peer; /* or NULL */
    void (*in_store)(struct coord_request *request, struct coord_store *store);
    void (*then)(struct coord_request *request);
    struct coord_member who;
    uint64_t job;
    msg_Message message; /* a copy, which points into `in` */
    GString *in, *out;
    msg_JobStatus status; /* if `in_store` fills it, the live job follows it before `then` */
    char *why;            /* if `in_store` sets it, the peer is refused, with `fault` */
    msg_Fault fault;
    size_t weight_bytes;
    struct coord_turns *turns; /* that it takes, or NULL */
};

/* `size` is that of the struct that embeds it; `peer` and `message` may be NULL. */
void *coord_request_new(size_t size, struct coord_pool *pool, struct coord_peer *peer,
                        const msg_Message *message);
void coord_request_submit(struct coord_request *request,
                          void (*in_store)(struct coord_request *request, struct coord_store *store),
                          void (*then)(struct coord_request *request));

/* Submits a plain request for a peer's message. Returns 0. */
int coord_request(struct coord_peer *peer, const msg_Message *message,
                  void (*in_store)(struct coord_request *request, struct coord_store *store),
                  void (*then)(struct coord_request *request));

/* For `in_store`: sets `job` to the one that the peer means, or refuses the request and returns false. */
bool coord_request_find_job(struct coord_request *request, uint64_t job, bool own_only);

/* Stops reading from a peer while the store is behind with its requests, or with everyone's. */
void coord_peer_throttle(struct coord_peer *peer);

/* ---- alias.c: an agent's name, as this peer may know it in this job */

void coord_alias_agent(const struct coord_peer *peer, uint64_t job, const struct coord_member *agent,
                       char out_name[WIRE_NAME_BYTES]);

/* The number that stands for an agent in a job, which is never 0; and back. */
uint32_t coord_alias_number(const struct coord_pool *pool, uint64_t job, uint32_t id);
uint32_t coord_alias_id(const struct coord_pool *pool, uint64_t job, uint32_t number);

/* Every stored result passes through one of these on its way to a user. The second returns a new list. */
void coord_alias_result(const struct coord_peer *peer, msg_Result *result);
GString *coord_alias_results(const struct coord_peer *peer, struct bytes results);

/* ---- validity.c */

bool coord_spec_is_valid(const msg_JobSpec *spec);
bool coord_inputs_are_valid(struct bytes inputs);

/* ---- transfer.c */

void coord_transfer_locate(void *peer, struct wire_read *read, const msg_Want *want);

/* Fetches a file of `job` from the peer into the store. `done` comes once, when it is durable or has failed.
 */
void coord_transfer_fetch(struct coord_peer *peer, uint64_t job, const msg_Blob *blob,
                          void (*done)(struct coord_peer *peer, void *context, int error), void *context);

/* The same for a task's checkpoint, with the errors of coord_store_set_checkpoint(). */
void coord_transfer_fetch_checkpoint(struct coord_peer *peer, const msg_Checkpoint *checkpoint,
                                     void (*done)(struct coord_peer *peer, void *context, int error),
                                     void *context);

/* ---- Each of these handles messages of its kind, and returns -EBADMSG for one that breaks the protocol. */

/* 1 if the pool can take such a job, and 0 if the peer has been refused. */
int coord_submission_check(struct coord_peer *peer, const msg_JobSpec *spec);
int coord_submission_start(struct coord_peer *peer, const msg_Message *message);
int coord_submission_continue(struct coord_peer *peer, const msg_Message *message);
void coord_submission_end(struct coord_peer *peer);

int coord_access_change(struct coord_peer *peer, const msg_Message *message);
int coord_service_change(struct coord_peer *peer, const msg_Message *message);
/* Lets the peer send inputs and a Grow for its job, which has its tasks already. */
void coord_submission_resume(struct coord_peer *peer, uint64_t tasks);
int coord_reopening_start(struct coord_peer *peer, const msg_Message *message);

/* Lets the peer add rounds to a plugin's job that has so many tasks. */
void coord_submission_take_up(struct coord_peer *peer, uint64_t tasks);
int coord_rounds_take_up(struct coord_peer *peer, const msg_Message *message);
int coord_rounds_offer(struct coord_peer *peer, const msg_Capacity *question);

int coord_inspection_rows(struct coord_peer *peer, const msg_Message *message);
int coord_inspection_ask_tail(struct coord_peer *peer, const msg_Tail *question);
int coord_inspection_take_tail(const struct coord_agent *agent, const msg_Tail *tail);
int coord_damage_inquire(struct coord_peer *peer, const msg_Damage *damage);

int coord_delivery_attach(struct coord_peer *peer, const msg_Message *message);
int coord_delivery_pull(struct coord_peer *peer, const msg_Pull *pull);
/* The job has new results, or has ended. */
void coord_delivery_wake(struct coord_pool *pool, uint64_t job);
void coord_delivery_report_progress(void *pool);

int coord_query_answer(struct coord_peer *peer, const msg_Message *message);

/* Adds to a stored offer how its agent is now, as `who` may know it, and adds it to the pool's totals. */
void coord_query_complete_offer(const struct coord_pool *pool, const struct coord_member *who,
                                msg_AgentOffer *offer, msg_Offer *totals);
