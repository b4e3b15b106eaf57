/* Following a task's saves: asking for one, seeing when one is complete, and telling an exit that is only a
 * save from the task's end. Each complete save goes to the worker at once, which so has one at hand when the
 * cell is frozen or killed.
 *
 * The watch on the checkpoint folder sends SIGSTOP rather than SIGIO, and to the task: the kernel stops it
 * inside the very call that changes the folder, so the mark holds nothing that it did afterwards. */
#include <fcntl.h>
#include <signal.h>
#include <sys/inotify.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/saves/saves.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"

#define CHANGES \
    (IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_MOVE_SELF | IN_ONLYDIR | IN_DONT_FOLLOW)
/* A task that lives this long after the save that it was asked for is not one that saves and exits. */
#define DOUBT_LOOKS 300
/* Many programs take a second signal as an order to give up, so one that has not saved yet is left this long.
 */
#define REPEAT_NS (60 * NS_PER_S)
/* Snapshots that nobody has asked for take at most this part of a task's time. */
#define REST_FACTOR 50

static void watch(void *saver, const char *path)
{
    inotify_add_watch(((struct cell_saver *)saver)->watch_fd, path, CHANGES);
}

/* Returns whether the folder has changed since the last call. A folder that has been replaced has a new id.
 */
static bool take_changes(struct cell_saver *saver)
{
    char events[4 * KIB];
    int id = inotify_add_watch(saver->watch_fd, saver->path, CHANGES);
    bool changed = id != saver->watch_id;

    saver->watch_id = id;
    while (read(saver->watch_fd, events, sizeof events) > 0)
        changed = true;
    return changed;
}

int cell_saver_init(struct cell_saver *saver, struct cell_output *output, const char *tmp,
                    const msg_Blob *checkpoint, char **out_why)
{
    int error = cell_mark_init(&saver->mark, tmp);

    saver->output = output;
    output->mark = &saver->mark;
    saver->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (!error && (saver->watch_fd < 0 || fcntl(saver->watch_fd, F_SETFL, O_NONBLOCK | O_ASYNC) < 0 ||
                   fcntl(saver->watch_fd, F_SETSIG, SIGSTOP) < 0))
        error = -errno;
    if (!error)
        error = cell_folder_make_empty(saver->folder, saver->path);
    if (error < 0)
        return base_fail(out_why, error, "cannot set up its checkpoint folder: %s", g_strerror(-error));
    if (checkpoint && ((error = cell_snapshot_restore(saver->folder->cache_fd, checkpoint, output)) < 0 ||
                       (error = cell_cached_check(saver->folder->cache_fd, checkpoint->hash)) < 0))
        return base_fail(out_why, error, "cannot restore its checkpoint: %s", g_strerror(-error));
    take_changes(saver);
    return 0;
}

void cell_saver_fini(struct cell_saver *saver)
{
    g_autofree char *above = g_path_get_dirname(saver->path), *name = g_path_get_basename(saver->path);
    AUTO_CLOSE int above_fd = base_open_beneath(saver->folder->fd, above, O_PATH | O_DIRECTORY, 0);

    saver->output->mark = NULL;
    base_close(&saver->watch_fd);
    cell_mark_fini(&saver->mark);
    if (above_fd >= 0)
        base_remove_tree(above_fd, name);
}

/* ---- Snapshots */

static void set_mark(struct cell_saver *saver)
{
    cell_runner_drain(saver->runner, saver->output);
    cell_mark_set(&saver->mark, saver->folder, saver->path, watch, saver);
    if (!saver->is_unsent || saver->n_quiet_looks >= CELL_QUIET_LOOKS)
        saver->n_restless_looks = 0;
    saver->is_unsent = true;
    saver->is_hurried |= saver->is_asked;
    saver->n_quiet_looks = 0;
    if (saver->stage == CELL_SIGNALLED)
        saver->stage = CELL_SAVING;
}

void cell_saver_rest(struct cell_saver *saver, int64_t start_mono_ns)
{
    saver->rest_mono_ns =
        base_mono_ns() + MIN(REST_FACTOR * (base_mono_ns() - start_mono_ns), saver->every_ns);
}

/* The guests are stopped, or have ended. */
static void send_snapshot(struct cell_saver *saver)
{
    int64_t start_mono_ns = base_mono_ns();
    g_autoptr(GString) rest = g_string_new(NULL);
    int error = cell_snapshot_send(&saver->mark, AGENT_WORKER_FD, rest);
    bool changed = take_changes(saver);

    wire_frame_write(AGENT_WORKER_FD,
                     WIRE_MESSAGE(snapshot, bytes_of(rest), .ends = true, .whole = !error && !changed));
    cell_saver_rest(saver, start_mono_ns);
    saver->is_unsent = error == -EAGAIN;
    saver->is_hurried = false;
    if (error < 0 && error != -EAGAIN && error != saver->told_error)
        cell_output_say(saver->output, "a checkpoint was not kept: %s.", cell_snapshot_explain(error));
    saver->told_error = error < 0 && error != -EAGAIN ? error : saver->told_error;
    if (changed) {
        set_mark(saver);
    } else if (!saver->is_unsent && saver->stage == CELL_SAVING) {
        saver->stage = CELL_SAVED;
        saver->n_doubt_looks = 0;
    }
}

static bool wants_snapshot(const struct cell_saver *saver)
{
    return saver->is_unsent && saver->mark.n_state_files &&
           (saver->is_hurried || base_mono_ns() >= saver->rest_mono_ns);
}

static void stop_and_send(struct cell_saver *saver)
{
    cell_tree_stop();
    if (take_changes(saver))
        set_mark(saver);
    else
        send_snapshot(saver);
    cell_tree_let_go();
}

/* ---- While the task runs */

static void on_change(struct cell_saver *saver)
{
    set_mark(saver);
    if (saver->mark.n_state_files == 1 && saver->n_restless_looks >= CELL_RESTLESS_LOOKS &&
        wants_snapshot(saver))
        stop_and_send(saver);
    else
        cell_tree_let_go();
}

/* Time is counted in looks, so that a freeze does not count; nor does waiting for a CPU or the disk. */
static void look(struct cell_saver *saver)
{
    struct cell_tree tree = cell_tree_look();
    bool counts = tree.ticks != saver->ticks || !tree.any_busy;

    saver->ticks = tree.ticks;
    if (take_changes(saver)) {
        saver->n_restless_looks += counts;
        on_change(saver);
    } else if (tree.any_stopped) {
        /* The kernel reports a change before it sends the signal, which can so come after SIGCONT. */
        cell_tree_let_go();
    } else if (counts) {
        saver->n_restless_looks++;
        saver->n_quiet_looks++;
        if (saver->stage == CELL_SAVED && ++saver->n_doubt_looks >= DOUBT_LOOKS)
            saver->carries_on = true;
        if (saver->n_quiet_looks >= CELL_QUIET_LOOKS && wants_snapshot(saver))
            stop_and_send(saver);
    }
}

static void hear_worker(struct cell_saver *saver)
{
    g_autoptr(GString) storage = g_string_new(NULL);
    msg_Message message;

    if (wire_frame_read(AGENT_WORKER_FD, storage, &message) < 0)
        return;
    saver->is_asked = saver->is_hurried = true;
    /* One that is saving, or may be on its way out, is not asked again. */
    if (saver->stage > CELL_SIGNALLED ||
        (saver->stage == CELL_SIGNALLED && base_mono_ns() < saver->repeat_mono_ns))
        return;
    if (cell_tree_signal_catchers(saver->signal_number, saver->spares_shell)) {
        saver->stage = CELL_SIGNALLED;
        saver->repeat_mono_ns = base_mono_ns() + REPEAT_NS;
    }
}

static void answer_worker(struct cell_saver *saver)
{
    if (saver->is_asked && saver->stage != CELL_SIGNALLED && saver->stage != CELL_SAVING &&
        !saver->is_unsent) {
        wire_frame_write(AGENT_WORKER_FD, WIRE_MESSAGE(save, 0));
        saver->is_asked = false;
    }
}

void cell_saver_tend(struct cell_saver *saver, bool has_changes, bool has_message)
{
    bool is_settled =
        !saver->is_unsent && saver->n_quiet_looks >= CELL_QUIET_LOOKS && saver->stage != CELL_SAVED;
    bool is_due = base_mono_ns() >= saver->next_look_mono_ns;

    if (is_due && !is_settled)
        look(saver);
    else if ((has_changes || is_due) && take_changes(saver))
        on_change(saver);
    if (is_due)
        saver->next_look_mono_ns = base_mono_ns() + CELL_LOOK_MS * NS_PER_MS;
    if (saver->carries_on && saver->stage == CELL_SAVED)
        saver->stage = CELL_UNASKED;
    if (has_message)
        hear_worker(saver);
    answer_worker(saver);
}

/* A crash can leave half a file. A shell reports one as 128 and the signal's number. */
static bool is_crash(const msg_Result *result, int asking_signal)
{
    int number = (int)result->status - (result->outcome == msg_OUTCOME_SIGNALLED ? 0 : 128);
    return number > 0 && number <= SIGSYS && number != asking_signal;
}

bool cell_saver_take_exit(struct cell_saver *saver, const msg_Result *result)
{
    bool changed = take_changes(saver);

    if (saver->carries_on || is_crash(result, saver->signal_number) || saver->stage == CELL_UNASKED ||
        (saver->stage == CELL_SIGNALLED && !changed))
        return false;

    /* What it wrote on its way out belongs to the save: many programs flush their output only then. */
    set_mark(saver);
    if (saver->mark.n_state_files == 0)
        return false;
    send_snapshot(saver);
    saver->stage = CELL_UNASKED;
    answer_worker(saver);
    return true;
}
