/* What tasks append waits in the job's record until the job ends, and is then joined in task order.
 *
 * The log is a list of Piece. A part is a file's pieces and an empty one; a repeated delivery repeats its
 * parts, and the last counts. Joining writes a whole draft beside each file, then renames the log, then the
 * drafts: so a crash before the log's new name leaves the files alone, and one after it leaves only drafts to
 * rename. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "dispatcher/deliver/deliver.h"

#define LOG "appended.1"
#define DRAFTED_LOG "joined.1"

struct part {
    struct bytes path, pieces;
    uint64_t task;
    uint32_t mode;
};

static struct bytes content_of(GMappedFile *log)
{
    return bytes_at(g_mapped_file_get_contents(log), g_mapped_file_get_length(log));
}

/* Returns how many bytes of the log are whole parts. `out_parts` may be NULL. */
static size_t read_parts(struct bytes log, GArray *out_parts)
{
    struct bytes rest = log;
    struct part part = {0};
    size_t whole_bytes = 0;

    for (msg_Piece piece; WIRE_LIST_NEXT(&rest, Piece, &piece);) {
        if (piece.kind == msg_PIECE_FILE) {
            part = (struct part){piece.path, bytes_after(log, whole_bytes), piece.task, piece.mode};
        } else if (piece.kind != msg_PIECE_MORE) {
            if (!part.path.size)
                break;
            part.pieces.size -= rest.size;
            whole_bytes = log.size - rest.size;
            if (out_parts)
                g_array_append_val(out_parts, part);
            part = (struct part){0};
        }
    }
    return whole_bytes;
}

static int open_log(struct disp_landing *landing)
{
    g_autofree char *path = g_build_filename(landing->record, LOG, NULL);
    AUTO_CLOSE int fd = g_mkdir_with_parents(landing->record, 0700) < 0
                            ? -1
                            : open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    g_autoptr(GMappedFile) log = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);

    /* A crash can leave half a part. */
    if (!log || ftruncate(fd, (off_t)read_parts(content_of(log), NULL)) < 0)
        return -errno;
    landing->parts_fd = g_steal_fd(&fd);
    return 0;
}

int disp_joining_add(struct disp_landing *landing, uint64_t task, const msg_Piece *piece)
{
    g_autoptr(GString) entry = g_string_new(NULL);
    msg_Piece own = piece ? *piece : (msg_Piece){0};
    int error = landing->parts_fd < 0 ? open_log(landing) : 0;

    own.task = task;
    WIRE_LIST_ADD(entry, Piece, &own);
    landing->in_part = piece != NULL;
    return error < 0 ? error : base_write_all(landing->parts_fd, bytes_of(entry));
}

/* ---- The job's end */

static int by_path_and_task(const void *a, const void *b)
{
    const struct part *first = a, *second = b;
    int order = memcmp(first->path.data, second->path.data, MIN(first->path.size, second->path.size));

    if (order || first->path.size != second->path.size)
        return order ? order : first->path.size < second->path.size ? -1 : 1;
    return (first->task > second->task) - (first->task < second->task);
}

static int write_draft(int parent_fd, const char *name, const char *draft, const struct part *parts,
                       guint count)
{
    AUTO_CLOSE int old_fd = openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status = {.st_mode = parts->mode};

    if (old_fd < 0 ? errno != ENOENT : fstat(old_fd, &status) < 0)
        return -errno;
    unlinkat(parent_fd, draft, 0);

    AUTO_CLOSE int fd = openat(parent_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : old_fd < 0 ? 0 : base_copy(old_fd, fd);
    for (guint i = 0; i < count && !error; i++) {
        struct bytes pieces = parts[i].pieces;
        if (i + 1 < count && parts[i + 1].task == parts[i].task)
            continue;
        for (msg_Piece piece; !error && WIRE_LIST_NEXT(&pieces, Piece, &piece);)
            error = base_write_all(fd, piece.data);
    }
    fchmod(fd, status.st_mode & 0777);
    return error;
}

enum step {
    DRAFT,
    RENAME,
    RENAME_LATE /* after a crash: the file may have changed since its draft was made */
};

static int join_file(struct disp_landing *landing, enum step step, const struct part *parts, guint count,
                     guint number)
{
    g_free(landing->path);
    landing->path = bytes_to_text(parts->path);
    base_close(&landing->parent_fd);
    if ((landing->parent_fd = base_open_parent(landing->folder_fd, landing->path, 0777)) < 0)
        return landing->parent_fd;

    g_autofree char *name = g_path_get_basename(landing->path);
    g_autofree char *draft = g_strdup_printf("%s-%u", landing->draft_name, number);
    struct stat there;
    if (step == DRAFT)
        return write_draft(landing->parent_fd, name, draft, parts, count);
    if (faccessat(landing->parent_fd, draft, F_OK, 0) < 0)
        return 0;

    int error = step == RENAME_LATE && fstatat(landing->parent_fd, name, &there, AT_SYMLINK_NOFOLLOW) == 0
                    ? disp_landing_keep_replaced(landing, name, &there)
                    : 0;
    landing->n_files++;
    disp_ledger_note_piece(&landing->ledger, &(msg_Piece){.path = parts->path});
    return error < 0 ? error : renameat(landing->parent_fd, draft, landing->parent_fd, name) < 0 ? -errno : 0;
}

static int join_files(struct disp_landing *landing, enum step step, const GArray *all)
{
    const struct part *parts = (const struct part *)all->data;
    int error = 0;

    for (guint first = 0, end = 0; first < all->len && !error; first = end) {
        while (end < all->len && bytes_equal(parts[end].path, parts[first].path))
            end++;
        error = join_file(landing, step, parts + first, end - first, first);
    }
    return error < 0 ? error : syncfs(landing->folder_fd) < 0 ? -errno : 0;
}

static int join_log(struct disp_landing *landing, int record_fd, bool is_drafted)
{
    AUTO_CLOSE int fd = openat(record_fd, is_drafted ? DRAFTED_LOG : LOG, O_RDONLY | O_CLOEXEC);
    g_autoptr(GMappedFile) log = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct part));

    if (!log)
        return errno == ENOENT ? 0 : -errno;
    if (landing->folder_fd < 0 &&
        (landing->folder_fd = open(landing->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -errno;
    /* Another job may end now, and append to the same file. */
    flock(landing->folder_fd, LOCK_EX);
    read_parts(content_of(log), parts);
    g_array_sort(parts, by_path_and_task); /* which is stable */

    int error = is_drafted ? 0 : join_files(landing, DRAFT, parts);
    if (!error && !is_drafted &&
        (renameat(record_fd, LOG, record_fd, DRAFTED_LOG) < 0 || fsync(record_fd) < 0))
        error = -errno;
    if (!error)
        error = join_files(landing, is_drafted ? RENAME_LATE : RENAME, parts);
    disp_ledger_commit(&landing->ledger);
    if (!error && (unlinkat(record_fd, DRAFTED_LOG, 0) < 0 || fsync(record_fd) < 0))
        error = -errno;
    flock(landing->folder_fd, LOCK_UN);
    return error;
}

bool disp_joining_is_due(const struct disp_landing *landing)
{
    AUTO_CLOSE int record_fd = landing->record ? open(landing->record, O_PATH | O_CLOEXEC) : -1;

    return record_fd >= 0 &&
           (faccessat(record_fd, LOG, F_OK, 0) == 0 || faccessat(record_fd, DRAFTED_LOG, F_OK, 0) == 0);
}

int disp_joining_finish(struct disp_landing *landing)
{
    AUTO_CLOSE int record_fd = open(landing->record, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = record_fd < 0 ? 0 : join_log(landing, record_fd, true);

    base_close(&landing->parts_fd);
    if (record_fd >= 0 && !error)
        error = join_log(landing, record_fd, false);
    return error < 0 ? base_fail(&landing->why, error, "cannot append to %s in %s: %s",
                                 landing->path ? landing->path : "files", landing->folder, g_strerror(-error))
                     : 0;
}
