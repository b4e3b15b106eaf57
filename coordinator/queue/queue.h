/* The jobs that have not ended, the window of their tasks that the planner sees, and results on their way
 * to the store. The store has the last word: these follow what it has committed. */
#pragma once

#include "coordinator/pool.h"
#include "sched-core/cost/cost.h"

struct coord_agent;
struct coord_loan;
struct coord_peer;
struct coord_record;

struct coord_program {
    struct coord_pool *pool;
    uint64_t key; /* covers the user */
    uint32_t user, n_jobs;
    bool is_loaded, is_unsaved;
    struct wire_timer save;
    struct sc_cost_model model;
};

/* What a job knows of its tasks' costs. */
struct coord_costs {
    struct coord_program *program; /* or NULL */
    struct sc_cost_task shared_values;
    uint64_t n_timed;       /* successful tasks */
    double timed_s;         /* their costs */
    double mean_stated_s;   /* of all its tasks; 0 if there are none, or after a restart */
    double shown_stated_s;  /* the sum over those that the window has reached */
    uint32_t round;         /* of pricing: 0 until opened, and advanced as the model learns */
    uint64_t next_round_at; /* in n_timed */
    struct wire_timer reprice;
};

/* A list of inputs, boiled down to what tells whether an agent has them. */
#define COORD_CARGO_FILES 4
struct coord_cargo {
    uint64_t keys[COORD_CARGO_FILES]; /* of its largest files, the largest first */
    float sizes[COORD_CARGO_FILES];   /* in bytes; the first also counts all the files that are not listed */
    double all_bytes;
};

/* What its user's storage quota lets a job do. */
enum coord_pace {
    COORD_PACE_FREE,
    COORD_PACE_SINGLE, /* full, but it has nothing to collect, so stopping it might be for good */
    COORD_PACE_STOPPED,
};

struct coord_bars {
    uint8_t *agents; /* NULL, or a bit for each slot */
    msg_Lack lack;   /* the latest, or one with no name; points into the job's spec */
    struct wire_timer lift;
};

struct coord_job {
    struct coord_pool *pool;
    msg_JobStatus status; /* counts only */
    uint32_t user, slot;
    struct coord_loan *loan; /* if it is a neighbour's */
    msg_JobSpec spec;        /* points into `encoded_spec` */
    GString *encoded_spec;
    GString *inputs; /* that every task needs */
    struct coord_bars bars;
    struct coord_cargo cargo;
    enum coord_pace pace;

    GHashTable *tasks; /* the window, by number */
    uint32_t n_ready;
    size_t ready_bytes;
    uint64_t next_task; /* the first number that the window has not reached */
    bool loading, has_inputs;
    struct coord_costs costs;
    struct sc_prospect prospect;
    int64_t prospect_mono_ns; /* until when it is not worked out again */

    GString *results;  /* not yet handed to the store */
    GArray *receipts;  /* of the same results */
    uint64_t n_ending; /* tasks whose results are here or with the store, uncommitted */
    struct wire_timer commit;

    GHashTable *standings; /* of agents, by id, for blame.c */
    uint64_t n_failed;     /* committed or not */
    bool is_halted;        /* the store has been told */
    bool is_breaking_up;   /* the lead of its gang has been asked to leave */
};

enum coord_task_state {
    COORD_TASK_READY,
    COORD_TASK_HELD,
    COORD_TASK_ENDING, /* has a result, and has left the planner */
};

/* An attempt that an agent holds. */
struct coord_hold {
    struct coord_agent *agent; /* NULL if there is none */
    uint64_t serial;
    GList node; /* in that agent's tasks */
};

struct coord_task {
    struct coord_job *job;
    uint32_t slot;
    enum coord_task_state state;
    struct coord_hold holds[SC_MAX_ATTEMPTS];
    struct coord_record *record; /* of what has gone wrong, or NULL */
    bool has_failed;             /* in an attempt beside which another still ran */
    bool takes_any;              /* machine, whatever its record says */
    float predicted_s;           /* its cost, or 0 */
    uint32_t price_round;
    struct coord_cargo cargo;
    msg_Task task; /* with its latest attempt; points into `encoded` */
    size_t encoded_size;
    uint8_t encoded[];
};

/* The cost that a task's submitter gave it, or 0. */
static inline float coord_stated_s(const msg_Traits *traits)
{
    return traits->cost_s > 0 ? MIN(traits->cost_s, SC_COST_MAX_S) : 0;
}

/* ---- job.c */

/* Takes up the jobs that the store holds. Call it before the store's lane starts. */
void coord_queue_init(struct coord_pool *pool);

/* A job with no id is only forecast: no task of it starts, and coord_job_remove() ends it. */
struct coord_job *coord_job_add(struct coord_pool *pool, uint32_t user, const msg_JobSpec *spec,
                                const msg_JobStatus *status);
void coord_job_remove(struct coord_job *job);
void coord_job_set_inputs(struct coord_job *job, struct bytes inputs);
void coord_job_fill_windows(struct coord_pool *pool);
struct coord_job *coord_job_find(const struct coord_pool *pool, uint64_t id);
unsigned coord_job_count_of(const struct coord_pool *pool, uint32_t user);

/* Takes over a committed status; a job that has ended is stopped everywhere and freed. */
void coord_job_follow(struct coord_pool *pool, const msg_JobStatus *status);

/* ---- control.c */

/* QUERY_HOLD, QUERY_RELEASE and QUERY_REMOVE. */
int coord_control_answer(struct coord_peer *peer, const msg_Message *message);

/* Has the jobs that wait for `earlier`, or with 0 for any job, look at it again. */
void coord_control_review_waiters(struct coord_pool *pool, uint64_t earlier);

/* ---- recovery.c */

/* Call it before the store's lane starts. */
void coord_recovery_start(struct coord_pool *pool);
void coord_recovery_note_back(struct coord_pool *pool, uint32_t agent_id);

/* The agent holds nothing, so no restart need wait for it. */
void coord_recovery_note_absent(struct coord_pool *pool, uint32_t agent_id);

/* ---- halt.c */

/* Whether it is to start no more tasks. */
bool coord_job_is_halting(const struct coord_job *job);
void coord_halt_count_failure(struct coord_job *job);

/* Ends a halting job, unless it has tasks to wait for. */
void coord_halt_review(struct coord_job *job);

/* ---- gang.c: for a job with ranks */

/* Such a task is one machine's part in a gang, but not the lead's: the store knows nothing of it. */
static inline bool coord_task_is_follower(const struct coord_task *task)
{
    return task->job->spec.has_mpi && task->task.attempt.task;
}

/* Carries out SC_GANG. */
void coord_gang_form(struct coord_task *task);

/* Breaks the job's gang up, if it lacks a machine. */
void coord_gang_review(struct coord_job *job);

/* The task for an attempt that an agent reports, or NULL if that belongs to no gang that could go on. */
struct coord_task *coord_gang_recognise(struct coord_job *job, const struct coord_agent *agent,
                                        const msg_Attempt *attempt);

/* A follower has ended, with `result` or else with its agent. This frees it. */
void coord_gang_lose(struct coord_task *follower, struct coord_agent *agent, const msg_Result *result);

/* ---- planning.c */

void coord_plan_init(struct coord_pool *pool);

/* The planner, with its clock set. */
struct sc_planner *coord_planner(const struct coord_pool *pool);

/* Tells the planner, and has its actions carried out when the events in hand have been handled. */
void coord_plan_event(struct coord_pool *pool, const struct sc_event *event);

/* Each tells the planner how that one is now. `kind` says whether it is new. */
void coord_plan_job(const struct coord_job *job, enum sc_event_kind kind);
void coord_plan_task(const struct coord_task *task, enum sc_event_kind kind);
void coord_plan_agent(const struct coord_agent *agent, bool is_on);
void coord_plan_forecast(const struct coord_agent *agent, const msg_Forecast *forecast);

/* ---- prospect.c */

/* For listings: a new array of each job's running tasks, by slot; and a stored status completed from it. */
uint32_t *coord_job_count_running(const struct coord_pool *pool);
void coord_job_complete_status(const struct coord_pool *pool, const uint32_t *running, msg_JobStatus *status);

/* A status, with how the planner says that the job stands. */
msg_Plan coord_job_standing(const struct coord_pool *pool, const msg_JobStatus *status);

/* The same, with when it should end. */
msg_Plan coord_job_plan(const struct coord_pool *pool, const msg_JobStatus *status);

/* The same, with its bars as the peer may know them, which point into `storage`. The second sends that. */
msg_Plan coord_job_chart(const struct coord_peer *peer, const msg_JobStatus *status, GString *storage);
void coord_job_send_chart(struct coord_peer *peer, const msg_JobStatus *status);
int coord_quote_answer(struct coord_peer *peer, const msg_Message *message);

/* ---- share.c */

/* Gives the planner the users that the store holds. Call it before the store's lane starts. */
void coord_share_init(struct coord_pool *pool);
void coord_share_note_use(struct coord_pool *pool, uint32_t user);
int coord_share_answer(struct coord_peer *peer, const msg_Message *message);

/* ---- quota.c */

void coord_quota_init(struct coord_pool *pool);

/* Something has been stored, or a quota has changed: soon sets the pace of every job. */
void coord_quota_review(struct coord_pool *pool);

/* ---- bars.c */

/* Call it before the planner is told of the job. */
void coord_bars_init(struct coord_job *job);

/* The agent has registered, perhaps with other folders or in another's slot. */
void coord_bars_review(const struct coord_agent *agent);

/* If the result says that the agent cannot run the job. */
void coord_bars_add(struct coord_job *job, const struct coord_agent *agent, const msg_Result *result);
void coord_bars_fini(struct coord_bars *bars);

/* ---- cargo.c */

struct coord_cargo coord_cargo_of(struct bytes inputs, uint32_t user);

/* The agent is about to fetch it. */
void coord_cargo_note(const struct coord_cargo *cargo, struct coord_agent *agent);

/* How long the agent would take to fetch what it is not known to have. */
float coord_cargo_fetch_s(const struct coord_cargo *cargo, const struct coord_agent *agent);

/* ---- task.c */

/* Adds each Task of the list that is not in the window yet, as ready. */
void coord_task_add_all(struct coord_pool *pool, struct bytes tasks);
struct coord_task *coord_task_add(struct coord_job *job, struct bytes encoded);
struct coord_task *coord_task_find(const struct coord_pool *pool, const msg_Attempt *attempt);
void coord_task_free(void *task);

/* The agent's hold on the task, or with NULL a free place for one; NULL if there is none. */
struct coord_hold *coord_task_hold_of(struct coord_task *task, const struct coord_agent *agent);
unsigned coord_task_count_holds(const struct coord_task *task);

void coord_task_carry_out(struct coord_pool *pool, const struct sc_action *action);

/* Starts an attempt under the pool's next serial, without telling the planner. */
void coord_task_give(struct coord_task *task, struct coord_agent *agent);
msg_Attempt coord_task_attempt(const struct coord_task *task, const struct coord_hold *hold);

/* Has its agents stop and forget their attempts. Free it next. */
void coord_task_release(const struct coord_task *task);

/* Asks for those of its attempts back that have not started. */
void coord_task_recall(const struct coord_task *task);

/* Whether this coordinator, now or before a restart, gave the attempt to that agent. Safe on any thread. */
bool coord_attempt_is_genuine(const struct coord_pool *pool, uint32_t agent_id, const msg_Attempt *attempt);

/* Lets an agent go on with an attempt that it reports. NULL if it should give the attempt up. */
struct coord_task *coord_task_adopt(struct coord_agent *agent, const msg_Attempt *attempt);

/* The agent will not finish it. With no other attempt, or if it was ending, the task is ready again. */
void coord_task_put_back(struct coord_task *task, const struct coord_agent *agent);

/* The agent has vanished or forgotten it: as above, unless it must not run twice. */
void coord_task_lose(struct coord_task *task, struct coord_agent *agent);

/* The task has a result, of `task.attempt`, and other attempts are stopped. `agent` may be NULL. */
void coord_task_end(struct coord_task *task, const struct coord_agent *agent, float run_s);

/* ---- program.c */

/* The model is loaded before any store request that is submitted later has finished. NULL if too many
 * programs are running. */
struct coord_program *coord_program_acquire(const struct coord_job *job);
void coord_program_changed(struct coord_program *program);
void coord_program_release(struct coord_program *program);

/* ---- cost.c */

/* Does nothing the second time. */
void coord_cost_open(struct coord_job *job);
void coord_cost_close(struct coord_job *job);

/* Brings the task's predicted cost up to date, now or later. True if it did so now. */
bool coord_cost_price(struct coord_task *task);

/* The task has succeeded. */
void coord_cost_learn(const struct coord_task *task, const struct coord_agent *agent, float run_s);

/* The agent's index, corrected for the job's program. */
float coord_cost_speed(const struct coord_job *job, const struct coord_agent *agent);

/* ---- checkpoint.c */

int coord_checkpoint_take(struct coord_agent *agent, const msg_Checkpoint *checkpoint);

/* ---- result.c */

void coord_result_init(struct coord_job *job);
int coord_result_take_all(struct coord_agent *agent, struct bytes results);

/* Ends a task with a failure of fallow's own making. */
void coord_result_fail(struct coord_task *task, const char *reason);
void coord_result_commit_all(struct coord_pool *pool);
