/* A task's checkpoints: seeing it save, sending a snapshot, and restoring one. */
#pragma once

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"

/* A save is complete when the folder has been left alone for so many looks; a lone file that is saved too
 * often for that is taken, once closed, after CELL_RESTLESS_LOOKS. */
#define CELL_QUIET_LOOKS 5
#define CELL_RESTLESS_LOOKS 20

/* How far a task's output had come at the last change to its checkpoint folder. */
struct cell_mark {
    GArray *entries; /* what it had created or changed in the working folder */
    int streams_fd;  /* a list of Piece: all that it has printed */
    off_t streams_bytes;
    unsigned n_state_files;
    bool is_whole;
    GHashTable *known; /* NULL, or a struct stat by path: files to leave out while they are intact */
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

/* ---- saver.c */

/* Makes the checkpoint folder in the prepared working folder, and restores `checkpoint` unless it is NULL. */
int cell_saver_init(struct cell_saver *saver, struct cell_output *output, const char *tmp,
                    const msg_Blob *checkpoint, char **out_why);

/* Also removes the checkpoint folder. */
void cell_saver_fini(struct cell_saver *saver);

/* Call it when `watch_fd` or the worker's socket is readable, and at least every CELL_LOOK_MS. */
void cell_saver_tend(struct cell_saver *saver, bool has_changes, bool has_message);

/* Puts off the next unasked snapshot, by how long the one that began at `start_mono_ns` has taken. */
void cell_saver_rest(struct cell_saver *saver, int64_t start_mono_ns);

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
