/* A task's processes: running, timing and stopping them, and carrying what they print. */
#pragma once

#include <sys/resource.h>

#include "agentd/agent.h"

#define CELL_LOOK_MS 100
/* A task that takes this long is not one of the short ones that its batch was made for. */
#define CELL_BATCH_PATIENCE_MS 20

struct cell_folder;
struct cell_mark;
struct cell_saver;

/* Gathers an attempt's pieces and streams them to the worker. */
struct cell_output {
    GString *pieces;
    GString *stderr_tail;
    GString *frames;        /* of finished tasks, which travel together at the end of their batch */
    struct bytes batch;     /* the tasks that have not started */
    struct cell_mark *mark; /* which keeps a copy of the streams, or NULL */
    GString *result;        /* room to encode one in */
    GString *tails[2];      /* of stdout and stderr */
    bool is_tail_cut, is_tail_unsent, has_files;
    int64_t tail_mono_ns; /* when the worker was last sent them */
};

struct cell_stopwatch {
    unsigned cores, n_wanted; /* that the task may use, and that it wanted at the last look */
    int64_t start_mono_ns, look_mono_ns, due_mono_ns;
    double wanting_s, wanted_core_s, cpu_s;
    uint64_t peak_bytes;
};

/* Called while a command runs: when `fd` is readable, and at least every CELL_LOOK_MS. */
struct cell_aide {
    int fd;
    void (*attend)(void *context, bool is_readable); /* NULL if there is none */
    void *context;
};

struct cell_runner {
    int signal_fd;
    int pipes[3][2]; /* stdout's, stderr's, and for a shell line's failed stages */
    unsigned cores;
    bool is_shell;
    bool gentle;                       /* guests get SIGTERM before SIGKILL */
    char *program_name, *program_path; /* the last one looked up */
    struct cell_folder *folder;        /* NULL in place */
    struct cell_saver *saver;          /* of the running task, or NULL */
    struct cell_aide aide;
};

/* ---- process.c */

void cell_runner_init(struct cell_runner *runner, bool gentle);

/* Runs a command until its whole process tree has ended. If the worker hangs up meanwhile, it stops the tree
 * and ends the launcher. */
msg_Result cell_runner_run(struct cell_runner *runner, char **argv, struct cell_output *output);

/* Moves what stopped guests have printed into the output. */
void cell_runner_drain(const struct cell_runner *runner, struct cell_output *output);

/* Ends every guest. */
void cell_runner_stop(const struct cell_runner *runner);

/* Takes the signals that have come. At SIGTERM, or if the worker has hung up, it ends guests and launcher. */
void cell_runner_mind_end(const struct cell_runner *runner, bool has_hung_up);

/* Of a status from wait(). */
msg_Result cell_result_of(int status);

/* ---- output.c */

void cell_output_add(struct cell_output *output, const msg_Piece *piece);
void cell_output_say(struct cell_output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Hands back the rest of the batch, and sends all that has been held. */
void cell_output_flush(struct cell_output *output);

/* Sends the worker the ends of the streams, if they have changed and it is time. */
void cell_output_share_tail(struct cell_output *output, int64_t start_mono_ns);

/* Adds the TaskEnd with what is left, and starts afresh. */
void cell_output_end(struct cell_output *output, msg_Result result, bool spent);

/* ---- stopwatch.c */

void cell_stopwatch_start(struct cell_stopwatch *watch, unsigned cores);

/* Looks at the task if that is due. Returns the milliseconds until the next look. */
int cell_stopwatch_tend(struct cell_stopwatch *watch);

/* Of a process that has been reaped. */
void cell_stopwatch_add_usage(struct cell_stopwatch *watch, const struct rusage *usage);

/* Sets the result's times. */
void cell_stopwatch_stop(struct cell_stopwatch *watch, msg_Result *result);

/* ---- tree.c */

/* Sends every descendant the signal, unless it is 0. Returns their number, and their CPU time in ticks. */
unsigned cell_tree_visit(int signal_number, uint64_t *out_ticks);

/* How many of the descendants' threads run or wait for a core, up to `most`. 0 on a kernel without
 * CONFIG_PROC_CHILDREN. */
unsigned cell_tree_count_runnable(unsigned most);

/* Stop them all, and have them go on unless the pulse has stopped them. */
void cell_tree_stop(void);
void cell_tree_let_go(void);

struct cell_tree {
    uint64_t ticks;
    bool any_busy; /* on a CPU, or waiting for one or for the disk */
    bool any_stopped;
};
struct cell_tree cell_tree_look(void);

/* Sends the signal to those that have a handler for it, and returns whether there were any. */
bool cell_tree_signal_catchers(int signal_number, bool spares_shell);

/* ---- pulse.c */

void cell_pulse_follow(void);
bool cell_pulse_is_silent(void);
