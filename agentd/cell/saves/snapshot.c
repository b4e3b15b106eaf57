/* A snapshot: what an attempt had produced at the instant of a save, as a list of Piece.
 *
 * Whether a save is complete is known only some time after it, when the task has gone on. So each change to
 * the checkpoint folder leaves a mark, which notes how long the streams and the task's other files are, and
 * the snapshot cuts them back to that. */
#include <fcntl.h>
#include <fts.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "agentd/cell/saves/saves.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"

#define TAIL_BYTES 256
/* So many files stay open from the mark on, and can be read even if the task then deletes or replaces them.
 */
#define MAX_HELD 256

struct entry {
    char *path, *target;
    struct stat status;
    int fd;
    bool is_state; /* in the checkpoint folder */
    bool is_appended;
    uint8_t tail[TAIL_BYTES];
};

/* ---- Marking */

static void clear_entry(void *memory)
{
    struct entry *entry = memory;

    g_free(entry->path);
    g_free(entry->target);
    base_close(&entry->fd);
}

static GArray *new_entries(void)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct entry));

    g_array_set_clear_func(entries, clear_entry);
    return entries;
}

int cell_mark_init(struct cell_mark *mark, const char *tmp)
{
    g_autofree char *path = g_build_filename(tmp, "streams-XXXXXX", NULL);

    *mark = (struct cell_mark){new_entries(), mkostemp(path, O_CLOEXEC)};
    return mark->streams_fd < 0 || unlink(path) < 0 ? -errno : 0;
}

void cell_mark_fini(struct cell_mark *mark)
{
    g_clear_pointer(&mark->entries, g_array_unref);
    base_close(&mark->streams_fd);
}

void cell_mark_note_stream(struct cell_mark *mark, const msg_Piece *piece)
{
    g_autoptr(GString) item = g_string_new(NULL);

    WIRE_LIST_ADD(item, Piece, piece);
    /* With a gap in its streams, the attempt can have no more snapshots. */
    if (base_write_all(mark->streams_fd, bytes_of(item)) < 0)
        base_close(&mark->streams_fd);
}

static void read_tail(int fd, off_t size, uint8_t out_tail[TAIL_BYTES])
{
    off_t count = MIN(size, TAIL_BYTES);

    memset(out_tail, 0, TAIL_BYTES);
    if (pread(fd, out_tail, (size_t)count, size - count) != count)
        memset(out_tail, 0xff, TAIL_BYTES);
}

static int open_file(const char *path)
{
    return base_open_beneath(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, 0);
}

static void add_entry(struct cell_mark *mark, const char *path, const struct stat *status, bool is_state,
                      bool is_appended)
{
    struct entry entry = {g_strdup(path), NULL, *status, -1, is_state, is_appended};

    if (S_ISLNK(status->st_mode))
        entry.target = g_file_read_link(path, NULL);
    if (S_ISREG(status->st_mode) && !is_state) {
        entry.fd = open_file(path);
        read_tail(entry.fd, status->st_size, entry.tail);
        if (mark->entries->len >= MAX_HELD)
            base_close(&entry.fd);
    }
    mark->n_state_files += is_state && !S_ISDIR(status->st_mode);
    g_array_append_val(mark->entries, entry);
}

void cell_mark_set(struct cell_mark *mark, const struct cell_folder *folder, const char *state_path,
                   void (*on_state_folder)(void *context, const char *path), void *context)
{
    FTS *tree = fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    g_array_set_size(mark->entries, 0);
    mark->n_state_files = 0;
    mark->streams_bytes = lseek(mark->streams_fd, 0, SEEK_CUR);
    mark->is_whole = tree != NULL;
    for (const FTSENT *each; tree && (each = fts_read(tree));) {
        int kind = each->fts_info;
        mark->is_whole &= kind != FTS_DNR && kind != FTS_ERR && kind != FTS_NS;
        if (each->fts_level == 0 || (kind != FTS_D && kind != FTS_F && kind != FTS_SL))
            continue;

        const char *path = each->fts_path + strlen("./");
        if (cell_bundles_hold(path)) {
            fts_set(tree, (FTSENT *)each, FTS_SKIP);
            continue;
        }
        bool is_state = base_path_within(state_path, path) != NULL;
        if (is_state && kind == FTS_D && on_state_folder)
            on_state_folder(context, path);
        const struct stat *known = mark->known ? g_hash_table_lookup(mark->known, path) : NULL;
        if (known && cell_file_is_intact(known, each->fts_statp))
            continue;
        if (is_state || !cell_folder_has_placed(folder, path, each->fts_statp))
            add_entry(mark, path, each->fts_statp, is_state, g_hash_table_contains(folder->appended, path));
    }
    if (tree)
        fts_close(tree);
}

GHashTable *cell_mark_list_files(const struct cell_folder *folder)
{
    GHashTable *files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct cell_mark mark = {new_entries(), -1};

    if (folder)
        cell_mark_set(&mark, folder, "/", NULL, NULL);
    for (guint i = 0; i < mark.entries->len; i++) {
        struct entry *entry = &g_array_index(mark.entries, struct entry, i);
        if (!S_ISDIR(entry->status.st_mode))
            g_hash_table_insert(files, g_steal_pointer(&entry->path),
                                g_memdup2(&entry->status, sizeof entry->status));
    }
    cell_mark_fini(&mark);
    return files;
}

/* ---- Sending */

struct sender {
    int fd;
    GString *pieces;
    uint64_t sent_bytes;
};

static int send_full_part(struct sender *sender)
{
    if (sender->sent_bytes + sender->pieces->len > WIRE_CHECKPOINT_MAX_BYTES)
        return -EFBIG;
    if (sender->pieces->len < WIRE_BATCH_BYTES)
        return 0;

    int error = wire_frame_write(sender->fd, WIRE_MESSAGE(snapshot, bytes_of(sender->pieces)));
    sender->sent_bytes += sender->pieces->len;
    g_string_truncate(sender->pieces, 0);
    return error;
}

/* With no `piece`, the content is a list of them already. */
static int send_content(struct sender *sender, int fd, off_t size, msg_Piece *piece)
{
    static uint8_t data[WIRE_BATCH_BYTES];
    off_t offset = 0;
    int error;

    do {
        size_t count = MIN((size_t)(size - offset), sizeof data);
        if (pread(fd, data, count, offset) != (ssize_t)count)
            return -EIO;
        if (piece) {
            piece->data = bytes_at(data, count);
            WIRE_LIST_ADD(sender->pieces, Piece, piece);
            *piece = (msg_Piece){msg_PIECE_MORE};
        } else {
            bytes_append(sender->pieces, bytes_at(data, count));
        }
        offset += (off_t)count;
    } while ((error = send_full_part(sender)) == 0 && offset < size);
    return error;
}

/* Whether the file still starts with what it held at the mark, as a log does. */
static bool has_only_grown(const struct entry *entry, int fd, const struct stat *now)
{
    uint8_t tail[TAIL_BYTES];

    if (now->st_size <= entry->status.st_size)
        return now->st_size == entry->status.st_size &&
               base_ns_of(now->st_mtim) == base_ns_of(entry->status.st_mtim);
    read_tail(fd, entry->status.st_size, tail);
    return memcmp(tail, entry->tail, sizeof tail) == 0;
}

static int send_file(struct sender *sender, const struct entry *entry, msg_Piece *piece)
{
    AUTO_CLOSE int opened_fd = entry->fd < 0 ? open_file(entry->path) : -1;
    int fd = entry->fd < 0 ? opened_fd : entry->fd;
    struct stat now;

    if (fstat(fd, &now) < 0)
        return -ENOENT;
    if (!entry->is_state && has_only_grown(entry, fd, &now))
        return send_content(sender, fd, entry->status.st_size, piece);

    /* A read lease is refused while anyone has the file open or mapped for writing, and holds up whoever then
     * tries to. The signal that tells of this is one that does nothing. */
    if (fcntl(fd, F_SETSIG, SIGURG) < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0 || fstat(fd, &now) < 0)
        return -errno;
    int error = send_content(sender, fd, now.st_size, piece);
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return error;
}

static int send_entry(struct sender *sender, const struct entry *entry)
{
    msg_Piece piece = {msg_PIECE_FILE,
                       bytes_of_text(entry->path),
                       entry->status.st_mode & 0777,
                       base_ns_of(entry->status.st_mtim),
                       bytes_of_text(entry->target ? entry->target : ""),
                       entry->is_appended};

    if (S_ISREG(entry->status.st_mode))
        return send_file(sender, entry, &piece);
    piece.kind = S_ISDIR(entry->status.st_mode) ? msg_PIECE_FOLDER : msg_PIECE_LINK;
    WIRE_LIST_ADD(sender->pieces, Piece, &piece);
    return send_full_part(sender);
}

int cell_snapshot_send(const struct cell_mark *mark, int fd, GString *rest)
{
    struct sender sender = {fd, rest};
    int error = mark->is_whole && mark->streams_fd >= 0 ? 0 : -EIO;

    for (guint i = 0; !error && i < mark->entries->len; i++)
        error = send_entry(&sender, &g_array_index(mark->entries, struct entry, i));
    return error < 0 ? error : send_content(&sender, mark->streams_fd, mark->streams_bytes, NULL);
}

const char *cell_snapshot_explain(int error)
{
    return error == -EFBIG ? "the task's output so far is over 16 GiB"
                           : "one of the task's files could not be read";
}

/* ---- Restoring. Another desktop made the snapshot, so nothing goes through a link or outside. */

/* Returns the descriptor of a file, or else 0. */
static int make_entry(const msg_Piece *piece)
{
    g_autofree char *path = bytes_to_text(piece->path), *name = g_path_get_basename(path);
    g_autofree char *target = piece->kind == msg_PIECE_LINK ? bytes_to_text(piece->data) : NULL;
    AUTO_CLOSE int dir_fd =
        base_path_is_beneath(piece->path) ? base_open_parent(AT_FDCWD, path, 0755) : -EINVAL;
    struct stat there;

    if (dir_fd < 0)
        return dir_fd;
    if (piece->kind == msg_PIECE_FOLDER && fstatat(dir_fd, name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(there.st_mode))
        return 0;
    base_remove_tree(dir_fd, name);
    if (piece->kind == msg_PIECE_GONE)
        return 0;

    int result = piece->kind == msg_PIECE_FOLDER ? mkdirat(dir_fd, name, (piece->mode & 0777) | 0700)
                 : target                        ? symlinkat(target, dir_fd, name)
                          : openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return result < 0 ? -errno : result;
}

int cell_snapshot_restore_entry(const msg_Piece *first, struct bytes *list)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, base_timespec_of(first->mtime_unix_ns)};
    int made = make_entry(first);

    if (made < 0 || first->kind != msg_PIECE_FILE)
        return made;

    AUTO_CLOSE int fd = made;
    int error = base_write_all(fd, first->data);
    struct bytes rest = *list;
    for (msg_Piece more; !error && WIRE_LIST_NEXT(&rest, Piece, &more) && more.kind == msg_PIECE_MORE;) {
        error = base_write_all(fd, more.data);
        *list = rest;
    }
    return error < 0 ? error : fchmod(fd, first->mode & 0777) < 0 || futimens(fd, times) < 0 ? -errno : 0;
}

int cell_snapshot_restore(int cache_fd, const msg_Blob *blob, struct cell_output *output)
{
    AUTO_CLOSE int fd = openat(cache_fd, wire_hex_of(blob->hash).text, O_RDONLY | O_CLOEXEC);
    void *data = fd < 0 ? MAP_FAILED : mmap(NULL, blob->size, PROT_READ, MAP_SHARED, fd, 0);
    struct bytes list = bytes_at(data, blob->size);
    int error = 0;

    if (data == MAP_FAILED)
        return -errno;
    for (msg_Piece piece; !error && WIRE_LIST_NEXT(&list, Piece, &piece);) {
        if (piece.kind == msg_PIECE_STDOUT || piece.kind == msg_PIECE_STDERR)
            cell_output_add(output, &piece);
        else if (piece.kind == msg_PIECE_FILE || piece.kind == msg_PIECE_FOLDER ||
                 piece.kind == msg_PIECE_LINK || piece.kind == msg_PIECE_GONE)
            error = cell_snapshot_restore_entry(&piece, &list);
        else
            error = -EBADMSG;
    }
    munmap(data, blob->size);
    return error < 0 ? error : list.size ? -EBADMSG : 0;
}
