/* The work that this agent holds: jobs, attempts, and their checkpoints and outputs. */
#pragma once

#include "agentd/worker/inputs/inputs.h"
#include "wire/files/serve.h"

#define AGENT_SPOOL_BACKLOG_MAX_BYTES MIB

struct agent_cell;
struct agent_mesh;
struct agent_saving;
struct agent_spool;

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

static inline bool agent_job_is_plugin(const struct agent_job *job)
{
    return job->brief.spec.kind == msg_TASK_OPAQUE;
}

/* ---- roster.c */

void agent_attempts_init(struct agent_worker *worker);
int agent_job_take(struct agent_worker *worker, const msg_Message *brief);
int agent_attempts_take(struct agent_worker *worker, struct bytes tasks);
void agent_attempts_release(struct agent_worker *worker, const msg_Release *release);

void agent_attempts_take_receipt(struct agent_worker *worker, const msg_Checkpoint *receipt);

/* Answers the coordinator with what agent_attempt_keep_tail() has kept. */
void agent_attempts_tell_tail(const struct agent_worker *worker, const msg_Attempt *id);

/* Whether any could still send a checkpoint. */
bool agent_attempts_are_saving(const struct agent_worker *worker);

/* Drops the attempts that have not started, and appends the Attempt of each other, for a Registration. */
void agent_attempts_list(struct agent_worker *worker, GString *out_list);

/* ---- attempt.c */

/* Closes its cell too, if it has one. */
void agent_attempt_free(void *attempt);

/* To the end of `queue`, or with NULL out of the one that it is in. */
void agent_attempt_move(struct agent_attempt *attempt, GQueue *queue);

/* Moves a waiting attempt to the end of a cell's batch, and one that the cell will not run back again. */
void agent_attempt_begin(struct agent_attempt *attempt, struct agent_cell *cell, GQueue *batch);
void agent_attempt_put_back(struct agent_attempt *attempt);

/* What its checkpoint stands for, at this machine's speed. */
float agent_attempt_resumed_s(const struct agent_attempt *attempt);

/* As agent_need_check(), for its own files and its job's. */
int agent_attempt_check_inputs(struct agent_attempt *attempt);

int agent_attempt_keep_tail(struct agent_attempt *attempt, const msg_Tail *tail);

/* An input cannot come. */
void agent_attempt_miss(struct agent_attempt *attempt, int error);

/* Takes it from its cell, and hands it back to the pool after its last checkpoint. */
void agent_attempt_leave(struct agent_attempt *attempt);

/* `result` lacks only the attempt. */
void agent_attempt_finish(struct agent_attempt *attempt, msg_Result result);
void agent_attempt_fault(struct agent_attempt *attempt, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The first queues a finished attempt's result, and the second sends all that are queued. */
void agent_attempt_report_soon(struct agent_attempt *attempt);
void agent_attempts_report(void *worker);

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
