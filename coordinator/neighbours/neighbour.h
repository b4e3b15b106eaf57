/* Lending cores to other pools. To each of them this coordinator is one large agent: it dials, says what it
 * could start, takes tasks and returns results. Here those tasks form jobs that the store knows nothing of,
 * since their own pool runs them again if they are lost. */
#pragma once

#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"

/* The same as a user's quota at first. */
#define COORD_LENT_MAX_BYTES (50 * GIB)

struct coord_neighbour {
    struct coord_pool *pool;
    msg_Neighbour is; /* with `used_cores`, of the visitors in the planner */
    uint32_t user;    /* that its jobs run as */
    bool is_dialling;

    SSL_CTX *tls;
    struct wire_lane *dialler;
    struct wire_link *link; /* NULL between connections */
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    bool is_registered;
    char *trouble; /* why it is not */
    int64_t retry_ms, probe_mono_ns;
    struct wire_timer redial, lease, refresh;
    msg_Outlook told;
    uint64_t told_agents;   /* the pool's n_arrivals, when it was last told the facts */
    uint32_t working_cores; /* of its visitors that are not frozen */

    GHashTable *loans;               /* by its number for the job */
    GQueue waiting, admitted, ended; /* of visitors */
    size_t visitors_bytes;
    uint64_t files_bytes; /* of its loans, up to about COORD_LENT_MAX_BYTES */
};

/* One of a neighbour's jobs. */
struct coord_loan {
    struct coord_neighbour *neighbour;
    uint64_t number;       /* the neighbour's */
    struct coord_job *job; /* NULL if there was no room for it */
    GHashTable *visitors;  /* by task */
    GHashTable *files;     /* by hash */
    GPtrArray *need;       /* the files of all its tasks, once one has come */
    bool has_files;        /* those are all here */
    bool has_lacked_room;  /* and the admin has been told */
    bool is_confirmed;     /* on this connection */
};

/* ---- neighbour.c */

/* Takes up those that the store holds. Call it before the store's lane has any work. */
void coord_neighbours_init(struct coord_pool *pool);
int coord_neighbours_change(struct coord_peer *peer, const msg_Message *message);

/* Does nothing while it is not connected. */
void coord_neighbour_send(const struct coord_neighbour *neighbour, const msg_Message *message);

/* ---- offer.c */

/* Call it when the planner has done all it can for this pool's own jobs: lends what is left. */
void coord_neighbours_review(struct coord_pool *pool);
msg_Facts coord_offer_facts(const struct coord_neighbour *neighbour);

/* Tells the neighbour when work could start here, now and again. */
void coord_offer_refresh(void *neighbour);
void coord_offer_take_probe(struct coord_neighbour *neighbour, const msg_Probe *probe);

/* ---- loan.c */

int coord_loan_open(struct coord_neighbour *neighbour, const msg_JobBrief *brief);
void coord_loan_free(void *loan);
struct coord_loan *coord_loan_find(const struct coord_neighbour *neighbour, uint64_t number);

/* The loan whose job has that id here, or NULL. */
struct coord_loan *coord_loan_of(const struct coord_pool *pool, uint64_t job);

/* ---- visitor.c: a visitor is an attempt that a neighbour has given to this pool */

int coord_visitors_take(struct coord_neighbour *neighbour, struct bytes tasks);
void coord_visitors_release(struct coord_neighbour *neighbour, const msg_Release *release);
void coord_visitor_free(void *visitor);

/* Drops those that have not started, and appends the Attempt of each other, for a Registration. */
void coord_visitors_list(struct coord_neighbour *neighbour, GString *out_list);

/* Hands back those that have found no machine. Returns the cores of those that are not frozen, and takes
 * those of the ones that are still looking off *spare_cores. */
uint32_t coord_visitors_review(struct coord_neighbour *neighbour, uint32_t idle_cores, uint32_t *spare_cores);

/* Lets waiting ones into the planner, on *spare_cores and within the share. Returns the cores that they take.
 */
uint32_t coord_visitors_admit(struct coord_neighbour *neighbour, uint32_t *spare_cores);
void coord_visitors_report(struct coord_neighbour *neighbour);

/* Evicts the youngest, until the rest fit the share. */
void coord_visitors_fit_share(struct coord_neighbour *neighbour);

/* What happens here to a task of a loan. The first two free it. */
void coord_visitor_finish(struct coord_task *task, const struct coord_member *agent, msg_Result result);
void coord_visitor_send_home(struct coord_task *task);
void coord_visitor_save(const struct coord_task *task);
void coord_visitor_take_receipt(struct coord_neighbour *neighbour, const msg_Checkpoint *receipt);
void coord_visitor_ask_tail(struct coord_neighbour *neighbour, const msg_Tail *question);
void coord_visitor_tell_tail(const struct coord_loan *loan, const msg_Tail *tail);

/* ---- files.c: a loan's files, which last while something holds them; inputs longer, if there is room */

GPtrArray *coord_need_new(void);
void coord_need_add(struct coord_loan *loan, GPtrArray *need, const msg_Blob *blob);
void coord_need_add_inputs(struct coord_loan *loan, GPtrArray *need, struct bytes inputs);

/* 1 if all are here; 0 if some are on their way, which this sees to; or why one cannot come. */
int coord_need_check(const GPtrArray *need);

/* Takes over a file that an agent has sent, and holds it in a new need. */
GPtrArray *coord_need_of_output(struct coord_loan *loan, const msg_Blob *blob, const char *path);

/* Whether so much more fits, once what nothing needs has gone. */
bool coord_lent_files_have_room(struct coord_neighbour *neighbour, uint64_t size_bytes);
void coord_lent_files_init(struct coord_loan *loan);

/* Ends the read with that file of the loan, which may be NULL. */
void coord_lent_file_serve(const struct coord_loan *loan, struct wire_read *read, const msg_Want *want);
