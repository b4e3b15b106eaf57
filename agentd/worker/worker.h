/* The worker: the agent's unprivileged half. It talks to the coordinator, keeps the cache, feeds cells, and
 * holds results until they are committed. It never opens a guest's files: launchers send it their content. */
#pragma once

#include "agentd/agent.h"
#include "agentd/meter/meter.h"
#include "agentd/outlook/gauge.h"
#include "wire/files/fetch.h"
#include "wire/files/serve.h"

#define AGENT_SPOOL_BACKLOG_MAX_BYTES MIB

struct agent_cell;
struct agent_history;
struct agent_mesh;
struct agent_saving;
struct agent_software;
struct agent_spool;

/* The cached files that a job or a task needs, pinned against eviction. */
struct agent_need {
    GPtrArray *files;
    GHashTable *sources; /* by file: the paths of those that lie in shared folders; or NULL */
    guint n_present;     /* the first so many have arrived */
    uint64_t generation; /* of the cache, when the others were last asked for */
};

struct agent_job {
    msg_JobBrief brief; /* points into `storage` */
    GString *storage;
    struct agent_need need;
    struct agent_software *software;      /* NULL if it needs none */
    bool confirmed;                       /* on this connection */
    float last_run_s;                     /* 0 until a task has run here */
    uint8_t missed_hash[WIRE_HASH_BYTES]; /* of the last checkpoint that the coordinator no longer had */
};

enum agent_attempt_state {
    AGENT_WAITING,
    AGENT_RUNNING,  /* or about to, in a cell's batch */
    AGENT_LEAVING,  /* evicted, while its checkpoint travels */
    AGENT_FINISHED, /* kept until the coordinator releases it */
    AGENT_GIVEN_UP, /* forgotten once reported */
};

struct agent_attempt {
    struct agent_worker *worker;
    struct agent_job *job;
    enum agent_attempt_state state;
    GList node;    /* in `queue` */
    GQueue *queue; /* the worker's `waiting` or `unsent`, its cell's batch, or NULL */
    bool recalled;
    bool lacked_memory; /* why it is being evicted */
    int64_t arrived_mono_ns;
    uint32_t cores;
    struct agent_need need;
    struct agent_software *bundles; /* of its own inputs from outside the working folder, or NULL */
    struct agent_cell *cell;        /* while running */
    struct agent_spool *spool;      /* if its output is large */
    struct agent_saving *saving;    /* while running or leaving, if its job has checkpoints */
    struct agent_mesh *mesh;        /* until it ends, if it is one of several in a gang */
    GString *result;                /* encoded, once finished */
    GString *tail;                  /* the latest Tail of its launcher, encoded, or NULL */
    struct wire_timer doubt;        /* holds back a result that a batch system may have caused */
    msg_Task task;                  /* points into `encoded` */
    size_t encoded_size;
    uint8_t encoded[];
};

struct agent_cache {
    GHashTable *files;
    GQueue unused; /* least recently used first */
    uint64_t size_bytes, max_bytes;
    uint64_t leaving_bytes;   /* of removals under way */
    struct agent_gauge gauge; /* of fetches */
    struct wire_timer review;
    uint64_t generation; /* changes when a fetch is given up */
};

struct agent_uplink {
    SSL_CTX *tls;
    struct wire_lane *dialler;
    struct wire_link *link; /* NULL between connections */
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    char name[WIRE_NAME_BYTES]; /* as the pool knows this agent */
    bool registered, complained;
    int64_t retry_ms;
    msg_Outlook told;
    struct wire_timer redial;
    int64_t lost_mono_ns; /* when it last had a link */
    bool has_crashed;     /* before this start, and the pool has not heard yet */
    struct wire_timer farewell;
};

struct agent_mpi {
    SSL_CTX *tls;
    struct wire_lane *dialler;
    GPtrArray *meshes;
    unsigned n_strangers;
};

struct agent_terms {
    msg_OwnerTerms owners;
    struct base_hours quiet_hours;
    msg_Reason closure; /* why they allow nothing now, if so */
    uint32_t cores;     /* that they allow now */
    struct wire_timer review;
};

struct agent_tenure {
    int64_t start_mono_ns, work_mono_ns;
    struct wire_timer review;
};

struct agent_worker {
    struct agent_options *options;
    struct wire_loop *loop;
    struct wire_lane *hasher, *disk, *unpacker;
    int keeper_fd;
    struct agent_meter *meter;
    struct agent_share share;
    struct agent_surroundings surroundings;
    struct agent_holdings holdings;
    msg_Shape room; /* the memory and disk of its Outlook */
    struct agent_terms terms;
    struct agent_tenure tenure;
    msg_Facts facts;
    struct agent_uplink uplink;
    struct agent_mpi mpi; /* if it is allowed */
    struct agent_cache cache;
    struct agent_history *history; /* NULL for an embedded agent, which is compared with no other */

    GHashTable *jobs;     /* by id */
    GHashTable *attempts; /* by serial */
    GHashTable *spools;   /* by hash: a GPtrArray of those with that content */
    GQueue waiting, unsent;
    GPtrArray *cells;
    uint32_t busy_cores;
    msg_Reason resting;                /* after a fault or an eviction, it offers nothing for a while */
    int64_t frozen_ns, frozen_mono_ns; /* in all freezes that have ended; when this one began, or 0 */
    uint64_t last_spool, last_cell;
    GQueue visitors;
    bool measuring;       /* the speed, for some of them */
    bool expects_off;     /* by the latest forecast */
    int64_t stop_mono_ns; /* when it was told to stop, or 0 */
    struct wire_timer pump, report, beat, rest, stop;
};

/* ---- worker.c */

/* Runs until a signal comes, and returns the exit status. `meter` is NULL and `owner_fd` -1 unless shared. */
int agent_worker_run(struct agent_options *options, int keeper_fd, int owner_fd, struct agent_meter *meter);

/* Takes what the keeper has sent. */
void agent_worker_hear_keeper(void *worker);

void agent_worker_rest(struct agent_worker *worker, msg_Reason reason);

/* A clock that stands still while guests are frozen. */
int64_t agent_worker_run_ns(const struct agent_worker *worker);

/* Has waiting attempts looked at when the events in hand have been handled. */
void agent_worker_pump(struct agent_worker *worker);

/* Hands its attempts back, after their checkpoints, and ends the loop. */
void agent_worker_stop(struct agent_worker *worker);

/* ---- tenure.c */

void agent_tenure_init(struct agent_worker *worker);
void agent_tenure_note_work(struct agent_worker *worker);

/* The memory that a batch system lets this agent and its guests have, or UINT64_MAX. */
uint64_t agent_tenure_granted_bytes(const struct agent_options *options);

/* Whether the attempt, judged by its job's last task here, would be cut off with nothing saved. */
bool agent_tenure_is_too_short(const struct agent_attempt *attempt);

/* A batch system that ends a job early signals all its processes, and a guest may hear before the agent. */
bool agent_tenure_may_have_killed(const struct agent_worker *worker, const msg_Result *result);

/* ---- terms.c */

void agent_terms_init(struct agent_worker *worker);

/* Acts on the terms, the share and the surroundings as they are now. */
void agent_terms_review(void *worker);
void agent_terms_tell_keeper(const struct agent_worker *worker);
int agent_terms_change(struct agent_worker *worker, const msg_OwnerRequest *request);

/* What is left of so many cores. */
uint32_t agent_terms_limit(const struct agent_worker *worker, uint32_t cores);

/* The cores that the terms, if they stay as they are, will allow at a moment. */
uint32_t agent_terms_cores_at(const struct agent_worker *worker, double unix_s);
msg_Reason agent_terms_reason(const struct agent_worker *worker);

/* ---- limits.c */

/* -ENOSPC if this machine cannot give what the shape asks for. */
int agent_limits_choose(const struct agent_worker *worker, const msg_Shape *shape, uint32_t cores,
                        struct agent_limits *out_limits, char **out_why);

/* A new phrase for the researcher, about an AGENT_OVER_ verdict. */
char *agent_limits_explain(const struct agent_limits *limits, enum agent_verdict verdict);

/* ---- outlook.c */

/* Looks at the memory and the disk again. */
void agent_outlook_measure(struct agent_worker *worker);
msg_Outlook agent_outlook_of(const struct agent_worker *worker);
bool agent_outlook_is_news(const msg_Outlook *now, const msg_Outlook *told);

/* ---- uplink.c */

void agent_uplink_start(struct agent_worker *worker);
void agent_uplink_tell_outlook(struct agent_worker *worker);
void agent_uplink_tell_forecast(struct agent_worker *worker);

/* ---- parting.c */

void agent_parting_init(struct agent_worker *worker);

/* Ends the loop, within a second. */
void agent_parting_begin(struct agent_worker *worker);

/* ---- attempt.c */

void agent_attempts_init(struct agent_worker *worker);
int agent_job_take(struct agent_worker *worker, const msg_Message *brief);
int agent_attempts_take(struct agent_worker *worker, struct bytes tasks);
void agent_attempts_release(struct agent_worker *worker, const msg_Release *release);

void agent_attempts_take_receipt(struct agent_worker *worker, const msg_Checkpoint *receipt);

/* Keeps a launcher's Tail, and answers the coordinator's. */
int agent_attempt_keep_tail(struct agent_attempt *attempt, const msg_Tail *tail);
void agent_attempts_tell_tail(const struct agent_worker *worker, const msg_Attempt *id);

/* Whether any could still send a checkpoint. */
bool agent_attempts_are_saving(const struct agent_worker *worker);

/* Drops the attempts that have not started, and appends the Attempt of each other, for a Registration. */
void agent_attempts_list(struct agent_worker *worker, GString *out_list);

/* Moves a waiting attempt to the end of a cell's batch, and one that the cell will not run back again. */
void agent_attempt_begin(struct agent_attempt *attempt, struct agent_cell *cell, GQueue *batch);
void agent_attempt_put_back(struct agent_attempt *attempt);

/* As agent_need_check(), for its own files and its job's. */
int agent_attempt_check_inputs(struct agent_attempt *attempt);

/* An input cannot come. */
void agent_attempt_miss(struct agent_attempt *attempt, int error);

/* Takes it from its cell, and hands it back to the pool after its last checkpoint. */
void agent_attempt_leave(struct agent_attempt *attempt);

/* `result` lacks only the attempt. */
void agent_attempt_finish(struct agent_attempt *attempt, msg_Result result);
void agent_attempt_fault(struct agent_attempt *attempt, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* ---- cell.c */

/* An idle cell that fits the attempt, or NULL. */
struct agent_cell *agent_cell_find(const struct agent_attempt *attempt);

/* Runs the attempt, and if the job's tasks are short those behind it, in `cell`; or with NULL in a new one,
 * for which idle cells make room. */
void agent_cell_start(struct agent_cell *cell, struct agent_attempt *attempt);

/* Of its running attempt, freezes apart. */
float agent_cell_run_s(const struct agent_cell *cell);

/* Destroys the cell with whatever runs in it; its attempts wait again. */
void agent_cell_close(struct agent_cell *cell);
void agent_cells_close_job(struct agent_worker *worker, const struct agent_job *job);
void agent_cells_beat(void *worker);
void agent_cells_hear(struct agent_worker *worker, const struct agent_notice *news);

/* Hands the youngest running attempts back to the pool, until the rest fit in `cores`. */
void agent_cells_evict(struct agent_worker *worker, uint32_t cores);

/* Hands the attempt back, after a grace if it is the running one and saves on a signal. */
void agent_cell_evict(struct agent_cell *cell, const struct agent_attempt *attempt);
bool agent_cells_have_grace(const struct agent_worker *worker);

/* Has every running attempt send a checkpoint, if it can. */
void agent_cells_save(struct agent_worker *worker);

/* Stops or resumes reading from the launcher, by what is still to be written. */
void agent_cell_throttle(struct agent_cell *cell);

/* Appends a Guest for each running attempt. */
void agent_cells_list(const struct agent_worker *worker, GString *out_list);

/* As agent_attempt_fault(), for an attempt that may be running. */
void agent_cell_fault(struct agent_attempt *attempt, const char *cause);

/* ---- mesh.c */

/* Listens for other agents, and completes the facts. */
void agent_meshes_init(struct agent_worker *worker);

/* Starts to connect at once. If that fails for long, it ends the attempt. */
struct agent_mesh *agent_mesh_new(struct agent_attempt *attempt);
void agent_mesh_free(struct agent_mesh *mesh);

/* Both take NULL. The second pauses a new cell's link until its tunnel has come through `socket_fd`. */
bool agent_mesh_is_whole(const struct agent_mesh *mesh);
void agent_mesh_attach(struct agent_mesh *mesh, struct wire_link *cell_link, int socket_fd);

/* ---- checkpoint.c: `run_s` is how long the attempt has run */

struct agent_saving *agent_saving_new(struct agent_attempt *attempt);
void agent_saving_free(struct agent_saving *saving);

/* -EFBIG if the snapshot passes `max_bytes`. */
int agent_saving_take_part(struct agent_saving *saving, const msg_Snapshot *part, float run_s,
                           uint64_t max_bytes);
bool agent_saving_is_behind(const struct agent_saving *saving);

/* Has the latest snapshot sent, or else the next; both, if the task is being asked for another. */
void agent_saving_want(struct agent_saving *saving, float run_s);
bool agent_saving_is_due(const struct agent_saving *saving, float run_s);

/* Repeats an unanswered offer, on a new connection. */
void agent_saving_offer(const struct agent_saving *saving);

/* Both may finish a leaving attempt, which frees `saving`. */
void agent_saving_take_receipt(struct agent_saving *saving);
void agent_saving_leave(struct agent_saving *saving);

/* ---- cache.c */

void agent_cache_open(struct agent_worker *worker);

/* Fits the cache to the room that the disk has now, and the outlook to both disk and memory. */
void agent_cache_review(void *worker);
void agent_need_init(struct agent_worker *worker, struct agent_need *need, uint32_t user,
                     struct bytes inputs);
void agent_need_add(struct agent_worker *worker, struct agent_need *need, uint32_t user,
                    const msg_Blob *blob);
void agent_need_fini(struct agent_worker *worker, struct agent_need *need);

/* Its files will not be wanted again, and leave the cache once they have been used. */
void agent_need_make_fleeting(const struct agent_need *need);

/* Has the attempt's files hashed again before their next use. */
void agent_cache_doubt(struct agent_attempt *attempt);

/* Whether all its files are here. */
bool agent_need_is_met(struct agent_need *need);

/* Fetches, in the name of `job`, what is not here or on its way. */
void agent_need_ask(struct agent_worker *worker, struct agent_need *need, uint64_t job);

/* 1 if all its files are here; 0 if some are on their way, which this sees to; or why one cannot come. */
int agent_need_check(struct agent_worker *worker, struct agent_need *need, uint64_t job);

/* Where in a shared folder the file that has failed to come should be, or NULL. */
const char *agent_need_source(const struct agent_need *need);

/* ---- software.c */

/* For a job, or with `task` for that alone. NULL, which all but agent_software_free() take, if it needs none.
 * The job's spec must be valid. */
struct agent_software *agent_software_new(struct agent_worker *worker, const msg_JobBrief *brief,
                                          const msg_Task *task);
void agent_software_free(struct agent_software *software);

/* As agent_need_check(). If this machine lacks a program, the job's waiting attempts are handed back.
 * -EOPNOTSUPP for inputs that need a sandbox, on an agent that has none. */
int agent_software_check(struct agent_software *software);

/* Adds the bundles of the attempt and its job to an order that has none. -E2BIG if they do not fit. */
int agent_software_order(const struct agent_attempt *attempt, struct agent_cell_order *order);

/* ---- spool.c */

/* A large output, hashed and written on the disk lane. `progress` is called after each part, with the bytes
 * still unwritten, and never after agent_spool_free(). */
struct agent_spool *agent_spool_new(struct agent_worker *worker,
                                    void (*progress)(void *context, size_t backlog_bytes), void *context);
size_t agent_spool_add(struct agent_spool *spool, struct bytes part);
void agent_spool_free(struct agent_spool *spool);

/* Once the backlog is 0: closes it, names it by its hash, and lets the coordinator fetch it. */
int agent_spool_seal(struct agent_spool *spool, msg_Blob *out_blob);
void agent_spool_locate(void *worker, struct wire_read *read, const msg_Want *want);
void agent_spools_init(struct agent_worker *worker);

/* ---- history.c */

struct agent_history *agent_history_open(struct agent_worker *worker);

/* What the pool is offered may have changed. */
void agent_history_note(void *history);

/* Stores what is new. With `measured`, also measures the speed again, and then calls that. */
void agent_history_save(struct agent_history *history, wire_callback *measured, void *context);

/* The first points into the history, and the second into `storage`. */
msg_History agent_history_tell(const struct agent_history *history);
msg_Forecast agent_history_forecast(struct agent_history *history, GString *storage);

/* ---- speed.c */

/* Blocks for some tens of milliseconds. */
msg_Speed agent_speed_measure(void);
void agent_speed_adopt(msg_Facts *facts, msg_Speed speed);

/* ---- facts.c, owner.c */

msg_Facts agent_facts_measure(const struct agent_options *options);

/* Sets the site, by the socket that leads to the coordinator. */
void agent_facts_locate(struct agent_worker *worker, int fd);
void agent_owner_accept(void *worker, int fd);
