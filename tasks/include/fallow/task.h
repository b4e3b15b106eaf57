/* fallow's plugin interface. A plugin is one shared object that defines `fallow_plugin`, and links to nothing
 * of fallow's. The manual's plugins.md teaches it.
 *
 * The dispatcher's half (start, round, take) runs inside `fallow`, on one thread, in the user's working
 * folder. The worker's half (work) runs on the pool's machines. They share no memory: tasks and results are
 * bytes, aligned for any type, and valid until the function that was given them returns. */
#ifndef FALLOW_TASK_H
#define FALLOW_TASK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FALLOW_TASK_VERSION 1

/* Of one task, one result or one checkpoint. */
#define FALLOW_MAX_BYTES ((size_t)1 << 30)

#define FALLOW_ANY_AGENT 0

/* What a user may write as NAME=VALUE. */
struct fallow_key {
    const char *name;
    const char *preset; /* NULL if it must be given */
    const char *help;
};

/* A core that the pool offers for the coming round. */
struct fallow_core {
    uint32_t agent;
    /* The cost that it should get through in a second: its agent's forecast over the length of the last
     * round, corrected by how this job's tasks have fared there. */
    double speed;
};

struct fallow_result {
    size_t index; /* of its task, in the order of the round's emit() calls */
    const void *data;
    size_t size;
    uint32_t agent; /* that ran it */
    double run_s;
};

/* The dispatcher's half sees this. */
struct fallow_job {
    /* All that is to outlast a round. It starts as zeros, is saved after each call of round(), and may be
     * loaded into another process: so it holds no pointers. */
    void *state;
    size_t state_size;

    uint64_t round;                  /* from 0 */
    const struct fallow_core *cores; /* in round(): the offer, the fastest first */
    size_t n_cores;                  /* at least 1 */
    double last_round_s;             /* from its tasks to its last result; 0 if unknown */

    /* A key's value. All but text() end the job with a message if it is not in the range. */
    const char *(*text)(struct fallow_job *job, const char *key);
    double (*number)(struct fallow_job *job, const char *key, double least, double most);
    int64_t (*integer)(struct fallow_job *job, const char *key, int64_t least, int64_t most);

    /* Gives the state another size, and returns its new place. What it gains is zeros. */
    void *(*resize)(struct fallow_job *job, size_t state_size);

    /* In round(): adds a task with a copy of `data`. `cost_s` is its seconds on the reference core, or 0 if
     * unknown. `agent` is one of the offer's, which gets it if it still can; or FALLOW_ANY_AGENT. */
    void (*emit)(struct fallow_job *job, const void *data, size_t size, double cost_s, uint32_t agent);

    /* The share of the whole job, from 0 to 1, that is done when the round in hand has ended. */
    void (*progress)(struct fallow_job *job, double share);

    /* Makes a file, whole or not at all. One that it replaces is kept, and the user is told where; unless
     * this process wrote that one too. */
    void (*write)(struct fallow_job *job, const char *path, const void *data, size_t size);

    /* Ends the job with a message, and does not return. The exit status is 2 in start(), and 1 later. */
    void (*fail)(struct fallow_job *job, const char *format, ...)
        __attribute__((format(printf, 2, 3), noreturn));
};

/* The worker's half sees this. A task may run more than once, and exactly one result is taken. */
struct fallow_task {
    const void *data;
    size_t size;

    /* The task's latest checkpoint, if it resumes from one; or NULL. */
    const void *saved;
    size_t saved_size;

    /* The plugin's own, as the last task in this process left it; NULL at first. It is a cache: the next
     * task may run elsewhere. */
    void *kept;

    /* Appends a copy to the task's result. */
    void (*reply)(struct fallow_task *task, const void *data, size_t size);

    /* Offers a checkpoint, if the plugin `saves`. Call it as often as you like: most calls return at once. */
    void (*save)(struct fallow_task *task, const void *data, size_t size);

    /* Fails the task with a message, and does not return. */
    void (*fail)(struct fallow_task *task, const char *format, ...)
        __attribute__((format(printf, 2, 3), noreturn));
};

struct fallow_plugin {
    uint32_t version; /* FALLOW_TASK_VERSION */
    const char *summary;
    const struct fallow_key *keys; /* ended by one with no name; or NULL */
    size_t state_size;             /* at first */
    int saves;                     /* whether its tasks take checkpoints */

    /* Optional. Checks the keys and fills in the state, before any work. A job that resumes skips it. */
    void (*start)(struct fallow_job *job);

    /* Emits a round's tasks, once every result of the last round has been taken. Emitting none ends the job.
     * Print from here: a job that resumes takes its round's results again, but repeats no round(). */
    void (*round)(struct fallow_job *job);

    /* Takes one result. They come in the order of their tasks. */
    void (*take)(struct fallow_job *job, const struct fallow_result *result);

    void (*work)(struct fallow_task *task);
};

extern __attribute__((visibility("default"))) const struct fallow_plugin fallow_plugin;

#ifdef __cplusplus
}
#endif

#endif
