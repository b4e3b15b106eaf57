/* The working folder before a task. An input stays while tasks keep needing it and leave it alone. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"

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

static struct cell_placed *note(struct cell_folder *folder, const char *path)
{
    struct cell_placed *placed = g_new0(struct cell_placed, 1);

    placed->round = folder->round;
    fstatat(folder->fd, path, &placed->status, AT_SYMLINK_NOFOLLOW);
    g_hash_table_insert(folder->placed, g_strdup(path), placed);
    return placed;
}

static bool is_copy_of(const struct cell_placed *placed, const msg_Input *input)
{
    return memcmp(placed->hash, input->blob.hash, WIRE_HASH_BYTES) == 0 &&
           placed->offset == input->slice.offset &&
           (uint64_t)placed->status.st_size == wire_input_size(input);
}

/* Marks the entry at `path` as needed if it is what `input` describes, or with NULL any folder. */
static bool keep(struct cell_folder *folder, const char *path, const msg_Input *input)
{
    struct cell_placed *placed = g_hash_table_lookup(folder->placed, path);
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
        const struct cell_placed *placed = value;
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

    struct cell_placed *placed = note(folder, path);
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

    if (((const struct cell_placed *)placed)->round == folder->round)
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
