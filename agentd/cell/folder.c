/* The working folder between tasks. An input stays while tasks keep needing it and leave it alone; anything
 * else that is found there after a task is that task's output. */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agentd/cell/cell.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

#define MAX_DEPTH 100

struct placed {
    uint8_t hash[WIRE_HASH_BYTES];
    uint32_t offset; /* in a pack */
    struct stat status;
    uint64_t round; /* in which it was last needed, or last seen intact */
    bool lent;
};

struct walk {
    struct cell_folder *folder;
    struct cell_output *output;
    GString *path;
    const struct cell_standin *grown; /* the stand-in at `path`, if the task has only appended to it */
    GString *dropped;                 /* the first file that --out left behind */
};

void cell_folder_init(struct cell_folder *folder, const struct cell_places *places, msg_JobBrief *job)
{
    static GString *inputs;

    *folder = (struct cell_folder){
        .fd = cell_must(open(places->work, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open the working folder"),
        .cache_fd = places->cache_fd,
        .placed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .appends_fd = cell_appends_watch(),
        .appended = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    cell_must(fchdir(folder->fd), "enter the working folder");
    folder->path = getcwd(NULL, 0);
    inputs = g_string_new(NULL);
    cell_standins_init(&folder->standins, folder->fd, job->inputs, inputs);
    folder->standins.is_surveyed = job->spec.has_saves;
    job->inputs = bytes_of(inputs);
}

/* ---- Before a task */

static struct placed *note(struct cell_folder *folder, const char *path)
{
    struct placed *placed = g_new0(struct placed, 1);

    placed->round = folder->round;
    fstatat(folder->fd, path, &placed->status, AT_SYMLINK_NOFOLLOW);
    g_hash_table_insert(folder->placed, g_strdup(path), placed);
    return placed;
}

static bool is_copy_of(const struct placed *placed, const msg_Input *input)
{
    return memcmp(placed->hash, input->blob.hash, WIRE_HASH_BYTES) == 0 &&
           placed->offset == input->slice.offset &&
           (uint64_t)placed->status.st_size == wire_input_size(input);
}

/* Marks the entry at `path` as needed if it is what `input` describes, or with NULL any folder. */
static bool keep(struct cell_folder *folder, const char *path, const msg_Input *input)
{
    struct placed *placed = g_hash_table_lookup(folder->placed, path);
    mode_t kind = input ? input->mode & S_IFMT : S_IFDIR;

    if (!placed || (placed->status.st_mode & S_IFMT) != kind ||
        (kind == S_IFREG && !is_copy_of(placed, input)))
        return false;
    placed->round = folder->round;
    return true;
}

static int keep_input(struct cell_folder *folder, char *path, const msg_Input *input)
{
    keep(folder, path, input);
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        keep(folder, path, NULL);

        struct cell_standin *standin = cell_standin_find(&folder->standins, path);
        if (standin)
            standin->has_input = true;
    }
    return 0;
}

static int place_folder(struct cell_folder *folder, const char *path, mode_t mode)
{
    struct cell_standin *standin = cell_standin_find(&folder->standins, path);

    if (keep(folder, path, NULL))
        return 0;
    if (standin && standin->children)
        return mkdirat(folder->fd, path, 0755) < 0 && errno != EEXIST ? -errno : 0;
    if (standin)
        cell_standin_withdraw(&folder->standins, standin);
    /* Those that lead to a bundle are there from the start. */
    if ((mkdirat(folder->fd, path, 0700) < 0 && errno != EEXIST) ||
        fchmodat(folder->fd, path, (mode & 0777) | 0700, 0) < 0)
        return -errno;
    note(folder, path);
    return 0;
}

int cell_cached_check(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES])
{
    struct stat status;

    if (fstatat(cache_fd, wire_hex_of(hash).text, &status, 0) < 0)
        return -errno;
    return status.st_mtime == AGENT_CACHE_MTIME_UNIX_S ? 0 : -EUCLEAN;
}

bool cell_folder_has_sound_loans(const struct cell_folder *folder)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, folder->placed);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct placed *placed = value;
        if (placed->lent && cell_cached_check(folder->cache_fd, placed->hash) < 0)
            return false;
    }
    return true;
}

static int load_pack(struct cell_folder *folder, const msg_Blob *blob)
{
    if (folder->pack.blob.size == blob->size &&
        memcmp(folder->pack.blob.hash, blob->hash, WIRE_HASH_BYTES) == 0)
        return 0;

    AUTO_CLOSE int fd = openat(folder->cache_fd, wire_hex_of(blob->hash).text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -errno : base_read_all(fd, folder->pack.data, sizeof folder->pack.data);
    int error = size < 0                     ? (int)size
                : (size_t)size != blob->size ? -EUCLEAN
                                             : cell_cached_check(folder->cache_fd, blob->hash);
    folder->pack.blob = error < 0 ? (msg_Blob){0} : *blob;
    return error;
}

static int copy_in(struct cell_folder *folder, const msg_Input *input, int to_fd)
{
    if (input->has_slice) {
        int error = (uint64_t)input->slice.offset + input->slice.size > input->blob.size
                        ? -EINVAL
                        : load_pack(folder, &input->blob);
        return error < 0 ? error
                         : base_write_all(
                               to_fd, bytes_at(folder->pack.data + input->slice.offset, input->slice.size));
    }

    AUTO_CLOSE int from_fd =
        openat(folder->cache_fd, wire_hex_of(input->blob.hash).text, O_RDONLY | O_CLOEXEC);
    int error = from_fd < 0 ? -errno : base_copy(from_fd, to_fd);
    return error < 0 ? error : cell_cached_check(folder->cache_fd, input->blob.hash);
}

/* False if the cell was lent no such file. */
static bool claim_loan(const struct cell_folder *folder, const char *path, const msg_Blob *blob)
{
    if (blob->size < AGENT_LEND_MIN_BYTES)
        return false;

    g_autofree char *name = g_strconcat(AGENT_LENT_PREFIX, wire_hex_of(blob->hash).text, NULL);
    return renameat(folder->fd, name, folder->fd, path) == 0;
}

static int place_file(struct cell_folder *folder, const char *path, const msg_Input *input)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, base_timespec_of(input->mtime_unix_ns)};
    bool lent = claim_loan(folder, path, &input->blob);
    AUTO_CLOSE int fd =
        openat(folder->fd, path, O_CLOEXEC | (lent ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL), 0600);
    int error = fd < 0 ? -errno
                : lent ? cell_cached_check(folder->cache_fd, input->blob.hash)
                       : copy_in(folder, input, fd);

    if (error < 0)
        return error;
    if (fchmod(fd, input->mode & 0777) < 0 || futimens(fd, times) < 0)
        return -errno;

    struct placed *placed = note(folder, path);
    memcpy(placed->hash, input->blob.hash, WIRE_HASH_BYTES);
    placed->offset = input->slice.offset;
    placed->lent = lent;
    return 0;
}

static int place_link(struct cell_folder *folder, const char *path, const msg_Input *input)
{
    g_autofree char *target = bytes_to_text(input->source);

    if (symlinkat(target, folder->fd, path) < 0)
        return -errno;
    note(folder, path);
    return 0;
}

static int place_input(struct cell_folder *folder, char *path, const msg_Input *input)
{
    /* A file that changed at home while the job was read can be listed twice; the first one stands. */
    if (g_hash_table_contains(folder->placed, path) || cell_bundles_hold(path))
        return 0;

    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        int error = place_folder(folder, path, 0755);
        if (error < 0)
            return error;
    }

    struct cell_standin *standin = cell_standin_find(&folder->standins, path);
    if (standin && (input->has_blob || S_ISLNK(input->mode)))
        cell_standin_withdraw(&folder->standins, standin);
    if (S_ISLNK(input->mode))
        return place_link(folder, path, input);
    return input->has_blob ? place_file(folder, path, input) : place_folder(folder, path, input->mode);
}

static int for_each_input(struct cell_folder *folder, const struct bytes lists[2],
                          int (*visit)(struct cell_folder *folder, char *path, const msg_Input *input),
                          char **out_why)
{
    for (int i = 0; i < 2; i++) {
        struct bytes list = lists[i];
        for (msg_Input input; WIRE_LIST_NEXT(&list, Input, &input);) {
            if (wire_input_is_outside(&input))
                continue;

            g_autofree char *path = bytes_to_text(input.path);
            int error = base_path_is_beneath(input.path) ? visit(folder, path, &input) : -EINVAL;
            if (error < 0)
                return base_fail(out_why, error, "cannot put %s in place: %s", path,
                                 error == -EUCLEAN ? "its cached copy is damaged" : g_strerror(-error));
        }
    }
    return 0;
}

static gboolean remove_if_stale(void *path, void *placed, void *context)
{
    const struct cell_folder *folder = context;

    if (((const struct placed *)placed)->round == folder->round)
        return FALSE;
    base_remove_tree(folder->fd, path);
    return TRUE;
}

int cell_folder_prepare(struct cell_folder *folder, struct bytes job_inputs, struct bytes task_inputs,
                        char **out_why)
{
    const struct bytes lists[] = {task_inputs, job_inputs};

    folder->round++;
    int error = for_each_input(folder, lists, keep_input, out_why);
    if (error < 0)
        return error;
    g_hash_table_foreach_remove(folder->placed, remove_if_stale, folder);
    g_hash_table_remove_all(folder->appended);
    if ((error = cell_standins_make(&folder->standins, folder->placed, out_why)) < 0 ||
        (error = for_each_input(folder, lists, place_input, out_why)) < 0)
        return error;
    return cell_standins_arm(&folder->standins, out_why);
}

int cell_folder_make_empty(struct cell_folder *folder, const char *path)
{
    g_autofree char *copy = g_strdup(path), *above = g_path_get_dirname(path);
    /* An input on the way to it can be a link into a shared folder. */
    AUTO_CLOSE int above_fd = base_open_beneath(folder->fd, above, O_PATH, 0);
    int error = above_fd == -ELOOP ? -ELOOP : base_remove_tree(folder->fd, path);

    g_hash_table_remove(folder->placed, path);
    return error < 0 ? error : place_input(folder, copy, &(msg_Input){.mode = 0755});
}

/* ---- After a task */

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
    const struct placed *placed = g_hash_table_lookup(folder->placed, path);
    const struct cell_standin *standin = cell_standin_find(&folder->standins, path);

    if (standin && !placed)
        return standin->children ? S_ISDIR(status->st_mode) : cell_file_is_intact(&standin->status, status);
    return placed ? cell_file_is_intact(&placed->status, status) : g_str_has_prefix(path, AGENT_LENT_PREFIX);
}

static bool is_wanted(const struct walk *walk)
{
    char **glob = walk->folder->wanted;

    for (; glob && *glob; glob++)
        /* A value may hold what a glob would take for its own. */
        if (base_path_within(*glob, walk->path->str) ||
            fnmatch(*glob, walk->path->str, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return !glob;
}

static bool starts_with_input(const struct cell_folder *folder, int fd, const struct placed *placed)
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
    const struct placed *placed = g_hash_table_lookup(walk->folder->placed, walk->path->str);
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
    struct placed *placed = g_hash_table_lookup(walk->folder->placed, walk->path->str);
    struct stat status;
    int error = 0;

    if (cell_bundles_hold(walk->path->str))
        return 0;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    bool intact = placed && cell_file_is_intact(&placed->status, &status);
    bool comes_back = !intact && is_wanted(walk);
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
    const struct placed *placed = value;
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
