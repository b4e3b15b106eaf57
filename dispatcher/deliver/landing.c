/* A file is written under a draft name beside its place, and renamed when whole. What then stands in its way:
 *
 *   the same content             nothing to do, which makes a repeated delivery harmless
 *   another task's version       a clash: this one becomes NAME.task-N, and the job fails
 *   a file from before the job   it moves to the job's record, under replaced/
 *   a link on the way, a folder  the result goes to the job's record, under diverted/, and the job fails
 *
 * The record's journal says which task wrote which path, so that all this holds across `fallow wait`s. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/screen.h"

#define JOURNAL "journal.1"      /* format 1: a list of Input, with `key` the task */
#define APPENDERS WIRE_MAX_TASKS /* in place of a task: any that append to the path */
#define TROUBLE_MARK "trouble"
#define MAX_TROUBLES_SHOWN 10
#define COMPARE_BYTES (64 * KIB)

static char *in_record(const struct disp_landing *landing, const char *name)
{
    return g_build_filename(landing->record, name, NULL);
}

static void read_journal(struct disp_landing *landing)
{
    g_autofree char *path = in_record(landing, JOURNAL), *content = NULL;
    gsize size;

    if (!g_file_get_contents(path, &content, &size, NULL))
        return;

    struct bytes list = bytes_at(content, size);
    for (msg_Input entry; WIRE_LIST_NEXT(&list, Input, &entry);)
        g_hash_table_insert(landing->authors, bytes_to_text(entry.path), GSIZE_TO_POINTER(entry.key + 1));
    /* A crash can leave half an entry. */
    if (list.size && truncate(path, (off_t)(size - list.size)) < 0)
        unlink(path);
}

void disp_landing_init(struct disp_landing *landing, const char *folder, uint64_t pool, uint64_t job)
{
    g_autofree char *pool_folder = disp_records_folder(pool);

    *landing = (struct disp_landing){
        .folder = g_strdup(folder),
        .record = g_strdup_printf("%s/%lu", pool_folder, job),
        .folder_fd = -1,
        .journal_fd = -1,
        .parts_fd = -1,
        .draft_name = g_strdup_printf(".fallow-draft-%08x-%lu", (unsigned)pool, job),
        .authors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .parent_fd = -1,
        .fd = -1,
    };
    read_journal(landing);

    g_autofree char *mark = in_record(landing, TROUBLE_MARK);
    landing->n_troubles = access(mark, F_OK) == 0;
}

char *disp_landing_incoming_path(const struct disp_landing *landing, unsigned n)
{
    return g_strdup_printf("%s/incoming/%u", landing->record, n);
}

/* Opens the folder of `path` below one of the record's own. */
static int open_in_record(const struct disp_landing *landing, const char *part, const char *path)
{
    g_autofree char *top = in_record(landing, part);
    AUTO_CLOSE int top_fd = g_mkdir_with_parents(top, 0700) < 0 ? -1 : open(top, O_PATH | O_CLOEXEC);

    return top_fd < 0 ? -errno : base_open_parent(top_fd, path, 0700);
}

G_GNUC_PRINTF(2, 3) static void report_trouble(struct disp_landing *landing, const char *format, ...)
{
    g_autofree char *mark = in_record(landing, TROUBLE_MARK);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (landing->n_troubles == 0 && g_mkdir_with_parents(landing->record, 0700) == 0)
        mknod(mark, S_IFREG | 0600, 0);
    if (++landing->n_troubles <= MAX_TROUBLES_SHOWN)
        disp_screen_log("%s", g_strdelimit(message, "\n", '?'));
}

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* ---- What stands in the way */

static bool files_are_equal(int first_fd, int second_fd)
{
    uint8_t first[COMPARE_BYTES], second[COMPARE_BYTES];
    ssize_t size;

    do {
        size = base_read_all(first_fd, first, sizeof first);
        if (size < 0 || base_read_all(second_fd, second, sizeof second) != size ||
            memcmp(first, second, (size_t)size) != 0)
            return false;
    } while (size == sizeof first);
    return true;
}

static bool equals_draft(const struct disp_landing *landing, const char *name, const struct stat *there)
{
    char target[PATH_MAX];
    struct stat draft;

    if (landing->piece.kind == msg_PIECE_LINK) {
        ssize_t size = readlinkat(landing->parent_fd, name, target, sizeof target);
        return size >= 0 && bytes_equal(bytes_at(target, (size_t)size), landing->piece.data);
    }
    if (!S_ISREG(there->st_mode) || fstat(landing->fd, &draft) < 0 || draft.st_size != there->st_size)
        return false;

    AUTO_CLOSE int fd = openat(landing->parent_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && lseek(landing->fd, 0, SEEK_SET) == 0 && files_are_equal(fd, landing->fd);
}

static int copy_across(int from_dir_fd, const char *from, const struct stat *status, int to_dir_fd,
                       const char *to)
{
    char target[PATH_MAX] = "";

    if (S_ISLNK(status->st_mode))
        return readlinkat(from_dir_fd, from, target, sizeof target - 1) < 0 ||
                       symlinkat(target, to_dir_fd, to) < 0
                   ? -errno
                   : 0;

    AUTO_CLOSE int from_fd = openat(from_dir_fd, from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int to_fd =
        from_fd < 0 ? -1
                    : openat(to_dir_fd, to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status->st_mode & 0777);
    int error = to_fd < 0 ? -errno : base_copy(from_fd, to_fd);
    if (error < 0)
        return error;
    return futimens(to_fd, (struct timespec[]){status->st_atim, status->st_mtim}) < 0 || fsync(to_fd) < 0
               ? -errno
               : 0;
}

int disp_landing_keep_replaced(struct disp_landing *landing, const char *name, const struct stat *status)
{
    AUTO_CLOSE int kept_fd = open_in_record(landing, "replaced", landing->path);
    int error = kept_fd < 0 ? kept_fd : -EEXIST;

    for (unsigned version = 0; error == -EEXIST && kept_fd >= 0; version++) {
        g_autofree char *kept = version ? g_strdup_printf("%.240s.%u", name, version) : g_strdup(name);
        error = linkat(landing->parent_fd, name, kept_fd, kept, 0) < 0 ? -errno : 0;
        if (error < 0 && error != -EEXIST)
            error = copy_across(landing->parent_fd, name, status, kept_fd, kept);
    }
    landing->n_replaced += error == 0;
    return error;
}

static int note_author(struct disp_landing *landing, uint64_t task)
{
    g_autoptr(GString) entry = g_string_new(NULL);
    msg_Input input = {.path = bytes_of_text(landing->path), .key = task};

    if (landing->journal_fd < 0) {
        g_autofree char *path = in_record(landing, JOURNAL);
        if (g_mkdir_with_parents(landing->record, 0700) < 0 ||
            (landing->journal_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) < 0)
            return -errno;
    }
    g_hash_table_insert(landing->authors, g_strdup(landing->path), GSIZE_TO_POINTER(task + 1));
    WIRE_LIST_ADD(entry, Input, &input);
    return base_write_all(landing->journal_fd, bytes_of(entry));
}

/* Gives the draft `name`, keeping whatever has it. */
static int settle_as(struct disp_landing *landing, const char *name)
{
    struct stat there;
    bool taken = fstatat(landing->parent_fd, name, &there, AT_SYMLINK_NOFOLLOW) == 0;
    int error =
        taken && !equals_draft(landing, name, &there) ? disp_landing_keep_replaced(landing, name, &there) : 0;

    if (error < 0)
        return error;
    landing->n_files++;
    return renameat(landing->parent_fd, landing->draft_name, landing->parent_fd, name) < 0 ? -errno : 0;
}

static int settle(struct disp_landing *landing, uint64_t task)
{
    const char *name = name_of(landing->path);
    uint64_t author = GPOINTER_TO_SIZE(g_hash_table_lookup(landing->authors, landing->path));
    struct stat there;

    if (!landing->diverted && (!author || author == task + 1)) {
        int error = author ? 0 : note_author(landing, task);
        return error < 0 ? error : settle_as(landing, name);
    }
    bool mixes = author == APPENDERS + 1 || landing->piece.appends;
    if (!landing->diverted && !mixes &&
        (fstatat(landing->parent_fd, name, &there, AT_SYMLINK_NOFOLLOW) < 0 ||
         equals_draft(landing, name, &there)))
        return settle_as(landing, name);

    g_autofree char *own_name = g_strdup_printf("%.230s.task-%lu", name, task + 1);
    if (landing->diverted)
        report_trouble(
            landing,
            "task %lu made %s, but a link or something of another kind is in its way; it is in %s/diverted.",
            task + 1, landing->path, landing->record);
    else if (mixes)
        report_trouble(
            landing,
            "some tasks append to %s and others overwrite it; what task %lu wrote is beside it, as %s.",
            landing->path, task + 1, own_name);
    else
        report_trouble(landing, "tasks %lu and %lu both wrote %s; the second version is beside it, as %s.",
                       author, task + 1, landing->path, own_name);
    return settle_as(landing, own_name);
}

/* ---- Pieces */

static int finish_file(struct disp_landing *landing, uint64_t task)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, base_timespec_of(landing->piece.mtime_unix_ns)};

    if (landing->in_part)
        return disp_joining_add(landing, task, NULL);
    if (landing->fd < 0)
        return 0;
    /* Some file systems keep neither; the content matters more. */
    fchmod(landing->fd, landing->piece.mode & 0777);
    futimens(landing->fd, times);
    int error = settle(landing, task);
    return close(g_steal_fd(&landing->fd)) < 0 && !error ? -errno : error;
}

static int open_place(struct disp_landing *landing, bool for_folder)
{
    struct stat there;

    base_close(&landing->parent_fd);
    if (landing->folder_fd < 0 &&
        (landing->folder_fd = open(landing->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -errno;
    landing->needs_sync = true;
    landing->parent_fd = base_open_parent(landing->folder_fd, landing->path, 0777);
    landing->diverted = landing->parent_fd == -ELOOP || landing->parent_fd == -ENOTDIR;
    if (landing->parent_fd >= 0 &&
        fstatat(landing->parent_fd, name_of(landing->path), &there, AT_SYMLINK_NOFOLLOW) == 0)
        landing->diverted = for_folder ? !S_ISDIR(there.st_mode)
                                       : !S_ISREG(there.st_mode) && !(S_ISLNK(there.st_mode) &&
                                                                      landing->piece.kind == msg_PIECE_LINK);
    if (landing->diverted) {
        base_close(&landing->parent_fd);
        landing->parent_fd = open_in_record(landing, "diverted", landing->path);
    }
    return MIN(landing->parent_fd, 0);
}

static int open_draft(struct disp_landing *landing)
{
    const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;

    landing->fd = openat(landing->parent_fd, landing->draft_name, flags, 0600);
    /* A crash can leave one. */
    if (landing->fd < 0 && errno == EEXIST && unlinkat(landing->parent_fd, landing->draft_name, 0) == 0)
        landing->fd = openat(landing->parent_fd, landing->draft_name, flags, 0600);
    return landing->fd < 0 ? -errno : 0;
}

/* Only leading ".." are allowed: one after a name could climb out through another link. */
static bool leads_inside(const struct disp_landing *landing, const char *target)
{
    const char *within = target[0] == '/' ? base_path_within(landing->folder, target) : target;
    const char *above = landing->path;

    while (target[0] != '/' && g_str_has_prefix(within, "../") && (above = strchr(above, '/'))) {
        within += strlen("../");
        above++;
    }
    while (within && g_str_has_prefix(within, "./"))
        within += strlen("./");
    return within && base_path_is_beneath(bytes_at(within, strlen(within) - g_str_has_suffix(within, "/")));
}

static int take_link(struct disp_landing *landing, uint64_t task)
{
    g_autofree char *target = bytes_to_text(landing->piece.data);
    int error;

    if (!leads_inside(landing, target)) {
        disp_screen_log(
            "task %lu made %s a link that leads outside the working folder; it was not brought back.",
            task + 1, g_strdelimit(landing->path, "\n", '?'));
        return 0;
    }
    if ((error = open_place(landing, false)) < 0)
        return error;
    unlinkat(landing->parent_fd, landing->draft_name, 0);
    return symlinkat(target, landing->parent_fd, landing->draft_name) < 0 ? -errno : settle(landing, task);
}

static int start_entry(struct disp_landing *landing, uint64_t task, const msg_Piece *piece)
{
    g_free(landing->path);
    landing->path = bytes_to_text(piece->path);
    landing->piece = *piece;
    if (!base_path_is_beneath(piece->path) || strcmp(name_of(landing->path), landing->draft_name) == 0) {
        report_trouble(landing,
                       "task %lu returned \"%s\", which is no path below the working folder; it was dropped.",
                       task + 1, landing->path);
        return 0;
    }
    if (piece->kind == msg_PIECE_LINK)
        return take_link(landing, task);

    int error = open_place(landing, piece->kind == msg_PIECE_FOLDER);
    if (error < 0)
        return error;
    if (piece->kind == msg_PIECE_FOLDER)
        return mkdirat(landing->parent_fd, name_of(landing->path), (piece->mode & 0777) | 0700) < 0 &&
                       errno != EEXIST
                   ? -errno
                   : 0;

    uint64_t author = GPOINTER_TO_SIZE(g_hash_table_lookup(landing->authors, landing->path));
    landing->in_part = piece->kind == msg_PIECE_FILE && piece->appends && !landing->diverted &&
                       (!author || author == APPENDERS + 1 || author == task + 1);
    if (landing->in_part)
        return author == APPENDERS + 1 ? 0 : note_author(landing, APPENDERS);
    return open_draft(landing);
}

int disp_landing_take(struct disp_landing *landing, uint64_t task, const msg_Piece *piece)
{
    if (piece && (piece->kind == msg_PIECE_STDOUT || piece->kind == msg_PIECE_STDERR))
        return 0;

    bool continues = piece && piece->kind == msg_PIECE_MORE;
    int error = continues ? 0 : finish_file(landing, task);
    if (!error && piece && !continues)
        error = start_entry(landing, task, piece);
    if (!error && piece && landing->in_part)
        error = disp_joining_add(landing, task, piece);
    if (!error && piece && landing->fd >= 0)
        error = base_write_all(landing->fd, piece->data);
    if (!error)
        return 0;

    base_close(&landing->fd);
    unlinkat(landing->parent_fd, landing->draft_name, 0);
    return base_fail(&landing->why, error, "cannot write %s in %s: %s", landing->path, landing->folder,
                     g_strerror(-error));
}

int disp_landing_sync(struct disp_landing *landing)
{
    if (landing->needs_sync &&
        (syncfs(landing->folder_fd) < 0 || (landing->parts_fd >= 0 && syncfs(landing->parts_fd) < 0)))
        return base_fail(&landing->why, -EIO, "cannot sync %s: %s", landing->folder, g_strerror(errno));
    landing->needs_sync = false;
    return 0;
}

void disp_landing_finish(const struct disp_landing *landing)
{
    g_autofree char *journal = in_record(landing, JOURNAL), *incoming = in_record(landing, "incoming");
    g_autofree char *mark = in_record(landing, TROUBLE_MARK);

    unlink(journal);
    base_remove_tree(AT_FDCWD, incoming);
    unlink(mark);
    rmdir(landing->record);
}
