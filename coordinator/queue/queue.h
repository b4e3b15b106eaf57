/* The jobs that have not ended, the window of their tasks that the planner sees, and results on their way
 * to the store. The store has the last word: these follow what it has committed. */
#pragma once

#include "coordinator/pool.h"
#include "sched-core/cost/cost.h"

struct coord_agent;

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
    uint64_t n_timed;         /* successful tasks */
    double timed_s, stated_s; /* their real and their stated costs */
    uint32_t round;           /* of pricing: 0 until opened, and advanced as the model learns */
    uint64_t next_round_at;   /* in n_timed */
    struct wire_timer reprice;
};

struct coord_job {
    struct coord_pool *pool;
    msg_JobStatus status; /* counts only */
    uint32_t user, slot;
    msg_JobSpec spec; /* points into `encoded_spec` */
    GString *encoded_spec;
    GString *inputs; /* that every task needs */

    GHashTable *tasks; /* the window, by number */
    uint32_t n_ready;
    size_t ready_bytes;
    uint64_t next_task; /* the first number that the window has not reached */
    bool loading, has_inputs;
    struct coord_costs costs;

    GString *results;  /* not yet handed to the store */
    GArray *receipts;  /* of the same results */
    uint64_t n_ending; /* tasks whose results are here or with the store, uncommitted */
    struct wire_timer commit;
};

enum coord_task_state {
    COORD_TASK_READY,
    COORD_TASK_HELD,
    COORD_TASK_ENDING, /* has a result, and has left the planner */
};

struct coord_task {
    struct coord_job *job;
    uint32_t slot;
    enum coord_task_state state;
    struct coord_agent *agent; /* while held */
    GList node;                /* in that agent's tasks */
    unsigned n_host_faults;
    float predicted_s; /* its cost, or 0 */
    uint32_t price_round;
    int64_t start_mono_ns; /* when a core of its agent came free for it, or 0 */
    msg_Task task;         /* with its latest attempt; points into `encoded` */
    size_t encoded_size;
    uint8_t encoded[];
};

/* ---- job.c */

/* Sets up the planner and takes up the jobs that the store holds. Call it before the store's lane starts. */
void coord_queue_init(struct coord_pool *pool);

void coord_job_add(struct coord_pool *pool, uint32_t user, const msg_JobSpec *spec,
                   const msg_JobStatus *status);
struct coord_job *coord_job_find(const struct coord_pool *pool, uint64_t id);
unsigned coord_job_count_of(const struct coord_pool *pool, uint32_t user);

/* Takes over a committed status; a job that has ended is stopped everywhere and freed. */
void coord_job_follow(struct coord_pool *pool, const msg_JobStatus *status);

/* A status, with what only the planner knows. */
msg_Plan coord_job_plan(const struct coord_pool *pool, const msg_JobStatus *status);

/* Tells the planner, and has its actions carried out when the events in hand have been handled. */
void coord_plan_event(struct coord_pool *pool, const struct sc_event *event);

/* ---- task.c */

/* Adds each Task of the list that is not in the window yet, as ready. */
void coord_task_add_all(struct coord_pool *pool, struct bytes tasks);
struct coord_task *coord_task_find(const struct coord_pool *pool, const msg_Attempt *attempt);
void coord_task_free(void *task);

double coord_task_input_bytes(const struct coord_task *task);

/* The cost that its submitter gave it, or 0. */
float coord_task_stated_s(const struct coord_task *task);

/* Tells the planner of a new predicted cost. */
void coord_task_reorder(struct coord_task *task);

void coord_task_carry_out(struct coord_pool *pool, const struct sc_action *action);

/* Whether this coordinator, now or before a restart, gave the attempt to that agent. Safe on any thread. */
bool coord_attempt_is_genuine(const struct coord_pool *pool, uint32_t agent_id, const msg_Attempt *attempt);

/* Lets an agent go on with an attempt that it reports. NULL if it should give the attempt up. */
struct coord_task *coord_task_adopt(struct coord_agent *agent, const msg_Attempt *attempt);

/* Makes a held or ending task ready again. */
void coord_task_put_back(struct coord_task *task);

/* Its agent has vanished or forgotten it: as above, unless it must not run twice. */
void coord_task_lose(struct coord_task *task);

/* The task has a result. */
void coord_task_end(struct coord_task *task, float run_s);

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

/* At the pace of the cores that run the job now. 0 if its costs do not tell. */
float coord_cost_left_s(const struct coord_job *job, uint64_t tasks_left);

/* ---- checkpoint.c */

int coord_checkpoint_take(struct coord_agent *agent, const msg_Checkpoint *checkpoint);

/* The task, in any state, has a new checkpoint and `saved_s`. */
void coord_task_saved(struct coord_task *task);

/* ---- result.c */

void coord_result_init(struct coord_job *job);
int coord_result_take_all(struct coord_agent *agent, struct bytes results);

/* Ends a task with a failure of fallow's own making. */
void coord_result_fail(struct coord_task *task, const char *reason);
void coord_result_commit_all(struct coord_pool *pool);
