/* fallow-cell: builds one sandbox, gives up root, and as its first process runs a job's tasks one after
 * another. It does all the file work too, so that this has a guest's rights and priority, and freezes with
 * it. */
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>

#include "agentd/agent.h"
#include "agentd/cell/standin.h"
#include "base/files.h"

#define CELL_HOME "/guest"
#define CELL_LOOK_MS 100
/* A task that takes this long is not one of the short ones that its batch was made for. */
#define CELL_BATCH_PATIENCE_MS 20

/* A save is complete when the folder has been left alone for so many looks; a lone file that is saved too
 * often for that is taken, once closed, after CELL_RESTLESS_LOOKS. */
#define CELL_QUIET_LOOKS 5
#define CELL_RESTLESS_LOOKS 20
/* Snapshots that nobody has asked for take at most this part of a task's time. */
#define CELL_REST_FACTOR 50

/* Where things are, as a launcher and its guests see them. */
struct cell_places {
    char *work, *home, *tmp;
    const char *shm; /* NULL if it is not the cell's own */
    int cache_fd;    /* the job's user's cached files */
};

/* How far a task's output had come at the last change to its checkpoint folder. */
struct cell_mark {
    GArray *entries; /* what it had created or changed in the working folder */
    int streams_fd;  /* a list of Piece: all that it has printed */
    off_t streams_bytes;
    unsigned n_state_files;
    bool is_whole;
    GHashTable *known; /* NULL, or a struct stat by path: files to leave out while they are intact */
};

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

/* A scratch folder that is emptied after each task. */
struct cell_scratch {
    DIR *dir;           /* NULL if there is nothing to empty */
    GHashTable *spared; /* what was there from the start: the ways to other mounts */
    int64_t stamp;
};

/* An input as it was put into the working folder. */
struct cell_placed {
    uint8_t hash[WIRE_HASH_BYTES];
    uint32_t offset; /* in a pack */
    struct stat status;
    uint64_t round; /* in which it was last needed, or last seen intact */
    bool lent;
};

struct cell_folder {
    int64_t stamp;
    int fd, cache_fd;
    GHashTable *placed; /* by path */
    uint64_t round;
    char *path;
    struct cell_standins standins;
    int appends_fd;       /* from cell_appends_watch() */
    GHashTable *appended; /* paths that the running task has opened to append to */
    char **wanted;        /* its globs of --out, or NULL */
    bool spent;           /* a lent file is gone, and only a new cell can have it without a copy */
    struct {
        msg_Blob blob;
        uint8_t data[WIRE_PACK_MAX_BYTES];
    } pack; /* the last one that was read */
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

struct cell_saver {
    /* Set before cell_saver_init(), with the rest zero. */
    const char *path; /* of the checkpoint folder */
    int signal_number;
    bool spares_shell; /* the bash that runs the line does not get the signal */
    int64_t every_ns;
    struct cell_folder *folder;
    const struct cell_runner *runner;

    struct cell_output *output;
    struct cell_mark mark;
    int watch_fd, watch_id;
    enum {
        CELL_UNASKED,
        CELL_SIGNALLED,
        CELL_SAVING,
        CELL_SAVED
    } stage;
    bool carries_on;           /* it has outlived a save that it was asked for */
    bool is_unsent;            /* the worker lacks the marked save */
    bool is_asked, is_hurried; /* the worker awaits an answer; the next snapshot does not wait for the rest */
    int n_quiet_looks, n_restless_looks, n_doubt_looks;
    int64_t next_look_mono_ns, rest_mono_ns, repeat_mono_ns;
    uint64_t ticks;
    int told_error;
};

/* Ends the launcher with a message if a system call of its set-up failed. Returns `result` otherwise. */
int cell_must(long result, const char *what);

/* ---- mounts.c: as root */

/* Makes the scratch folder, and enters a root that holds only it, the system's programs and `folders`. */
void cell_mounts_enter(const struct agent_cell_plan *plan, char **folders, struct cell_places *out_places);

/* A personal agent's version, with no mounts. */
void cell_places_make(const struct agent_cell_plan *plan, struct cell_places *out_places);

/* The job's user's cached files, or a negative errno. */
int cell_cache_open(const struct agent_cell_plan *plan);

/* ---- bundles.c: all but the last as root */

int cell_bundle_open(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES]);

/* Takes a detached mount for each bundle of the plan. */
void cell_bundles_show(const struct agent_cell_plan *plan, const int *tree_fds, const char *work);

/* Whether a path in the working folder is a bundle's, and so neither an input nor an output. */
bool cell_bundles_hold(const char *path);

/* ---- fences.c */

void cell_lower_priority(void);

/* Priority counts only within a session's autogroup, so that is lowered too. The kernel takes only ten such
 * changes a second from users other than root: while this returns false, call it again later. */
bool cell_lower_autogroup(void);

/* Brings up the loopback, becomes the cell's uid, and raises Landlock and seccomp. */
void cell_fences_raise(const struct agent_cell_plan *plan, const struct cell_places *places);

/* ---- appends.c */

/* From now on a guest that opens a file to append to it waits for cell_appends_take(), which the returned
 * descriptor asks for by being readable. Negative if the kernel cannot do this. */
int cell_appends_watch(void);
void cell_appends_take(struct cell_folder *folder);

/* ---- folder.c */

/* Takes the stand-ins out of the job's inputs. */
void cell_folder_init(struct cell_folder *folder, const struct cell_places *places, msg_JobBrief *job);

/* -EUCLEAN if the cached file has been written to since the worker hashed it. */
int cell_cached_check(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES]);

/* The same for all lent inputs, which share their content with the cache while a task runs. */
bool cell_folder_has_sound_loans(const struct cell_folder *folder);

/* Makes the working folder hold exactly these inputs. */
int cell_folder_prepare(struct cell_folder *folder, struct bytes job_inputs, struct bytes task_inputs,
                        char **out_why);

/* Adds an empty folder to the inputs, instead of whatever has its path. */
int cell_folder_make_empty(struct cell_folder *folder, const char *path);

/* ---- collect.c */

bool cell_file_is_intact(const struct stat *then, const struct stat *now);

/* Whether this is an input that the task has left alone. */
bool cell_folder_has_placed(const struct cell_folder *folder, const char *path, const struct stat *status);

/* Whether --out lets it come home. */
bool cell_folder_wants(const struct cell_folder *folder, const char *path);

/* Moves what the task created or changed into its output. Fails if it missed a file that stayed at home. */
int cell_folder_collect(struct cell_folder *folder, struct cell_output *output, char **out_why);

/* ---- scratch.c */

/* False for a folder that a task has removed, or locked itself out of. */
bool cell_folder_is_usable(int fd);

/* `path` may be NULL. */
void cell_scratch_init(struct cell_scratch *scratch, const char *path, const char *work);
int cell_scratch_empty(struct cell_scratch *scratch);

/* ---- output.c */

void cell_output_add(struct cell_output *output, const msg_Piece *piece);
void cell_output_say(struct cell_output *output, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Hands back the rest of the batch, and sends all that has been held. */
void cell_output_flush(struct cell_output *output);

/* Sends the worker the ends of the streams, if they have changed and it is time. */
void cell_output_share_tail(struct cell_output *output, int64_t start_mono_ns);

/* Adds the TaskEnd with what is left, and starts afresh. */
void cell_output_end(struct cell_output *output, msg_Result result, bool spent);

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

/* ---- plugin.c */

/* It borrows all that it is given, and lasts as long as the launcher. */
struct cell_plugin *cell_plugin_new(const msg_JobSpec *spec, struct cell_runner *runner,
                                    struct cell_output *output, int cache_fd);

/* Runs the output's batch. */
void cell_plugin_run(struct cell_plugin *plugin);

/* ---- saver.c */

/* Makes the checkpoint folder in the prepared working folder, and restores `checkpoint` unless it is NULL. */
int cell_saver_init(struct cell_saver *saver, struct cell_output *output, const char *tmp,
                    const msg_Blob *checkpoint, char **out_why);

/* Also removes the checkpoint folder. */
void cell_saver_fini(struct cell_saver *saver);

/* Call it when `watch_fd` or the worker's socket is readable, and at least every CELL_LOOK_MS. */
void cell_saver_tend(struct cell_saver *saver, bool has_changes, bool has_message);

/* True if the command's end was only a save, and it is to be started again. */
bool cell_saver_take_exit(struct cell_saver *saver, const msg_Result *result);

/* ---- snapshot.c: paths are relative to the working folder, which is the launcher's own */

int cell_mark_init(struct cell_mark *mark, const char *tmp);
void cell_mark_fini(struct cell_mark *mark);
void cell_mark_note_stream(struct cell_mark *mark, const msg_Piece *piece);
void cell_mark_set(struct cell_mark *mark, const struct cell_folder *folder, const char *state_path,
                   void (*on_state_folder)(void *context, const char *path), void *context);

/* A new table for a mark's `known`: the files that are there besides the inputs. With NULL, it is empty. */
GHashTable *cell_mark_list_files(const struct cell_folder *folder);

/* Sends all parts but the last, which stays in `rest`. -EAGAIN if a file is being written. */
int cell_snapshot_send(const struct cell_mark *mark, int fd, GString *rest);
const char *cell_snapshot_explain(int error);

/* Makes one file, folder or link, and takes the pieces that continue it off `list`. */
int cell_snapshot_restore_entry(const msg_Piece *first, struct bytes *list);

/* Puts the files back, and starts the output with what had been printed. */
int cell_snapshot_restore(int cache_fd, const msg_Blob *blob, struct cell_output *output);

/* ---- pulse.c */

void cell_pulse_follow(void);
bool cell_pulse_is_silent(void);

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
