/* The working folder after a task: whatever is there and is no intact input is that task's output. */
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

#define MAX_DEPTH 100

struct walk {
    struct cell_folder *folder;
    struct cell_output *output;
    GString *path;
    const struct cell_standin *grown; /* the stand-in at `path`, if the task has only appended to it */
    GString *dropped;                 /* the first file that --out left behind */
};

bool cell_file_is_intact(const struct stat *then, const struct stat *now)
{
    if (S_ISDIR(then->st_mode))
        return S_ISDIR(now->st_mode);
    return then->st_ino == now->st_ino && then->st_mode == now->st_mode && then->st_size == now->st_size &&
           base_ns_of(then->st_mtim) == base_ns_of(now->st_mtim) &&
           base_ns_of(then->st_ctim) == base_ns_of(now->st_ctim);
}

bool cell_folder_has_placed(const struct cell_folder *folder, const char *path, const struct stat *status)
{
    const struct cell_placed *placed = g_hash_table_lookup(folder->placed, path);
    const struct cell_standin *standin = cell_standin_find(&folder->standins, path);

    if (standin && !placed)
        return standin->children ? S_ISDIR(status->st_mode) : cell_file_is_intact(&standin->status, status);
    return placed ? cell_file_is_intact(&placed->status, status) : g_str_has_prefix(path, AGENT_LENT_PREFIX);
}

bool cell_folder_wants(const struct cell_folder *folder, const char *path)
{
    char **glob = folder->wanted;

    for (; glob && *glob; glob++)
        /* A value may hold what a glob would take for its own. */
        if (base_path_within(*glob, path) || fnmatch(*glob, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return !glob;
}

static bool starts_with_input(const struct cell_folder *folder, int fd, const struct cell_placed *placed)
{
    static uint8_t ours[WIRE_BATCH_BYTES], theirs[WIRE_BATCH_BYTES];
    AUTO_CLOSE int input_fd = openat(folder->cache_fd, wire_hex_of(placed->hash).text, O_RDONLY | O_CLOEXEC);

    if (lseek(input_fd, placed->offset, SEEK_SET) < 0)
        return false;
    for (size_t size, left = (size_t)placed->status.st_size; (size = MIN(left, sizeof ours)); left -= size)
        if (base_read_all(input_fd, ours, size) != (ssize_t)size ||
            base_read_all(fd, theirs, size) != (ssize_t)size || memcmp(ours, theirs, size) != 0)
            return false;
    return true;
}

/* Where the task's own part of a file starts, or -1 if it did more than append. */
static off_t find_appended(const struct walk *walk, int fd)
{
    const struct cell_placed *placed = g_hash_table_lookup(walk->folder->placed, walk->path->str);
    const struct cell_standin *standin = cell_standin_find(&walk->folder->standins, walk->path->str);

    if (walk->grown)
        return walk->grown->size;
    if (!g_hash_table_contains(walk->folder->appended, walk->path->str))
        return -1;
    if (placed)
        return starts_with_input(walk->folder, fd, placed) ? placed->status.st_size : -1;
    return standin && standin->size ? -1 : 0;
}

static int collect_file(const struct walk *walk, int dir_fd, const char *name, msg_Piece piece)
{
    static uint8_t data[WIRE_BATCH_BYTES];

    if (!(piece.mode & S_IRUSR) && fchmodat(dir_fd, name, S_IRUSR, 0) < 0)
        return -errno;
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    off_t start = find_appended(walk, fd);
    ssize_t size = lseek(fd, MAX(start, 0), SEEK_SET) < 0 ? -errno : (ssize_t)sizeof data;
    piece.appends = start >= 0;
    while (size == sizeof data && (size = base_read_all(fd, data, sizeof data)) >= 0) {
        piece.data = bytes_at(data, (size_t)size);
        if (piece.kind == msg_PIECE_FILE && cell_standin_is_in(piece.data))
            return -ENODATA;
        cell_output_add(walk->output, &piece);
        piece = (msg_Piece){msg_PIECE_MORE};
    }
    return size < 0 ? (int)size : 0;
}

static int collect_link(const struct walk *walk, int dir_fd, const char *name, msg_Piece piece)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir_fd, name, target, sizeof target);

    if (size < 0)
        return -errno;
    piece.kind = msg_PIECE_LINK;
    piece.data = bytes_at(target, (size_t)size);
    cell_output_add(walk->output, &piece);
    return 0;
}

static int collect_folder(const struct walk *walk, int above_fd, const char *name, int depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static int collect_entry(const struct walk *walk, int dir_fd, const char *name, int depth)
{
    struct cell_placed *placed = g_hash_table_lookup(walk->folder->placed, walk->path->str);
    struct stat status;
    int error = 0;

    if (cell_bundles_hold(walk->path->str))
        return 0;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    bool intact = placed && cell_file_is_intact(&placed->status, &status);
    bool comes_back = !intact && cell_folder_wants(walk->folder, walk->path->str);
    msg_Piece piece = {msg_PIECE_FILE, bytes_of(walk->path), status.st_mode & 0777,
                       base_ns_of(status.st_mtim)};
    if (intact)
        placed->round = walk->folder->round;
    else if (!comes_back && S_ISREG(status.st_mode) && !walk->dropped->len)
        g_string_assign(walk->dropped, walk->path->str);

    if (S_ISDIR(status.st_mode)) {
        piece.kind = msg_PIECE_FOLDER;
        if (comes_back)
            cell_output_add(walk->output, &piece);
        if ((!intact || placed->status.st_mode != status.st_mode) &&
            fchmodat(dir_fd, name, intact ? placed->status.st_mode & 0777 : 0700, 0) < 0)
            return -errno;
        error = collect_folder(walk, dir_fd, name, depth + 1);
    } else if (S_ISREG(status.st_mode) && comes_back) {
        error = collect_file(walk, dir_fd, name, piece);
    } else if (S_ISLNK(status.st_mode) && comes_back) {
        error = collect_link(walk, dir_fd, name, piece);
    }
    return error < 0 || intact ? error : base_remove_tree(dir_fd, name);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DEPTH */
static int collect_folder(const struct walk *walk, int above_fd, const char *name, int depth)
{
    size_t length = walk->path->len;

    if (depth > MAX_DEPTH)
        return -ENAMETOOLONG;
    g_autoptr(DIR) dir = base_dir_open(above_fd, name);
    if (!dir)
        return -errno;

    for (const char *child; (child = base_dir_next(dir)); g_string_truncate(walk->path, length)) {
        /* A lent file that no input has claimed. */
        if (depth == 0 && g_str_has_prefix(child, AGENT_LENT_PREFIX))
            continue;
        g_string_append(length ? g_string_append_c(walk->path, '/') : walk->path, child);
        const struct cell_standin *standin = cell_standin_find(&walk->folder->standins, walk->path->str);
        if (standin && standin->is_present)
            continue;
        int error =
            walk->path->len < PATH_MAX ? collect_entry(walk, dirfd(dir), child, depth) : -ENAMETOOLONG;
        if (error < 0)
            return error;
    }
    return 0;
}

/* Leaves of the folder's stand-ins only those that are unchanged marked as present. */
static int collect_stirred(struct walk *walk, const struct cell_standin *stirred)
{
    struct cell_folder *folder = walk->folder;
    const char *place = *stirred->path ? stirred->path : ".";

    if (stirred->is_present)
        (void)!fchmodat(folder->fd, place, stirred->mode | S_IRWXU, 0);
    for (guint i = 0; i < stirred->children->len; i++) {
        struct cell_standin *child = stirred->children->pdata[i];
        if (!child->is_present || cell_standin_judge(&folder->standins, child) != CELL_GROWN)
            continue;

        g_string_assign(walk->path, child->path);
        walk->grown = child;
        int error = collect_entry(walk, folder->fd, child->path, 1);
        walk->grown = NULL;
        if (error < 0)
            return error;
    }
    if (!stirred->is_present || folder->standins.missed->len)
        return 0;
    g_string_assign(walk->path, stirred->path);
    return collect_folder(walk, folder->fd, place, *stirred->path != '\0');
}

/* Lists only the folders that inotify has named. In the others, only inputs can have changed. */
static int collect_among_standins(struct walk *walk)
{
    struct cell_folder *folder = walk->folder;
    struct cell_standins *standins = &folder->standins;
    GHashTableIter each;
    int error = 0;

    for (guint i = 0; !error && !standins->missed->len && i < standins->stirred->len; i++)
        error = collect_stirred(walk, standins->stirred->pdata[i]);
    g_hash_table_iter_init(&each, folder->placed);
    for (void *key; !error && g_hash_table_iter_next(&each, &key, NULL);) {
        const char *path = key, *slash = strrchr(path, '/');
        g_string_truncate(g_string_assign(walk->path, path), slash ? (gsize)(slash - path) : 0);

        const struct cell_standin *above = cell_standin_find(standins, walk->path->str);
        g_string_assign(walk->path, path);
        if (above && above->is_present && !above->is_stirred)
            error = collect_entry(walk, folder->fd, path, 1);
    }
    return error;
}

/* What it made is not to be trusted, and is dropped as far as it has not been sent. */
static int fail_for_misses(const struct cell_folder *folder, struct cell_output *output, char **out_why)
{
    g_string_truncate(output->pieces, 0);
    *out_why = cell_standins_explain(&folder->standins);
    return -ENODATA;
}

static gboolean forget_if_gone(void *path, void *value, void *context)
{
    const struct cell_placed *placed = value;
    struct cell_folder *folder = context;
    bool gone = placed->round != folder->round;

    folder->spent |= gone && placed->lent;
    return gone;
}

int cell_folder_collect(struct cell_folder *folder, struct cell_output *output, char **out_why)
{
    bool has_standins = folder->standins.watch_fd >= 0;

    if (cell_standins_conclude(&folder->standins))
        return fail_for_misses(folder, output, out_why);
    if (g_hash_table_size(folder->placed) == 0 &&
        (has_standins ? folder->standins.stirred->len == 0
                      : base_dir_is_unchanged(&folder->stamp, folder->fd)))
        return 0;

    g_autoptr(GString) path = g_string_new(NULL);
    folder->round++;
    folder->spent |= !cell_folder_is_usable(folder->fd);
    if (folder->spent)
        fchmod(folder->fd, 0755);
    g_autoptr(GString) dropped = g_string_new(NULL);
    struct walk walk = {folder, output, path, .dropped = dropped};
    int error = has_standins ? collect_among_standins(&walk) : collect_folder(&walk, folder->fd, ".", 0);
    if (folder->standins.missed->len)
        return fail_for_misses(folder, output, out_why);
    if (error == -ENODATA)
        return base_fail(out_why, error, "it made %s of a file that stayed at home; send that with --in",
                         path->str);
    if (error == -ENAMETOOLONG)
        return base_fail(out_why, error, "its folders nest more than %d deep, or make a path over %d bytes",
                         MAX_DEPTH, PATH_MAX - 1);
    if (error < 0)
        return base_fail(out_why, error, "cannot collect %s: %s", path->str, g_strerror(-error));
    if (dropped->len && !output->has_files) {
        g_autofree char *name = base_text_printable(bytes_of(dropped));
        cell_output_say(output, "--out matches none of the files that the task made, such as %s.", name);
    }
    g_hash_table_foreach_remove(folder->placed, forget_if_gone, folder);
    return 0;
}
