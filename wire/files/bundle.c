#include "wire/files/bundle.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"

/* ---- Walking */

/* `piece` lacks only a file's content. */
typedef int visitor(void *context, const FTSENT *entry, msg_Piece piece);

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Conda's base environment also holds its downloads and all other environments. */
static bool is_condas_store(const char *name)
{
    return strcmp(name, WIRE_BUNDLE_TOP "/pkgs") == 0 || g_str_has_prefix(name, WIRE_BUNDLE_TOP "/envs/");
}

static int visit_entry(const FTSENT *entry, const char *name, visitor *visit, void *context)
{
    const struct stat *status = entry->fts_statp;
    msg_Piece piece = {msg_PIECE_FILE, bytes_of_text(name), status->st_mode & 0777};
    char target[PATH_MAX];

    if (entry->fts_info == FTS_F) {
        piece.mtime_unix_ns = base_ns_of(status->st_mtim);
    } else if (entry->fts_info == FTS_D) {
        piece.kind = msg_PIECE_FOLDER;
    } else if (entry->fts_info == FTS_SL) {
        ssize_t size = readlink(entry->fts_path, target, sizeof target);
        if (size < 0)
            return -errno;
        piece.kind = msg_PIECE_LINK;
        piece.data = bytes_at(target, (size_t)size);
    } else {
        return -entry->fts_errno;
    }
    return visit(context, entry, piece);
}

static int visit_data(FTS *tree, FTSENT *entry, const char *name, const struct wire_bundle_data *data,
                      visitor *visit, void *context)
{
    bool is_link = entry->fts_info == FTS_SL;
    g_autofree char *target =
        is_link || entry->fts_level == 0 ? data->divert(data->context, entry->fts_path) : NULL;

    if (target) {
        fts_set(tree, entry, FTS_SKIP);
        return visit(context, entry,
                     (msg_Piece){msg_PIECE_LINK, bytes_of_text(name), .data = bytes_of_text(target)});
    }
    return is_link ? fts_set(tree, entry, FTS_FOLLOW) : visit_entry(entry, name, visit, context);
}

static int walk(const char *path, const struct wire_bundle_data *data, bool with_compiled, visitor *visit,
                void *context, char **out_why)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    g_autoptr(GString) name = g_string_new(NULL);
    size_t top_length = strlen(path) - g_str_has_suffix(path, "/");
    int error = 0, count = 0;

    if (!tree)
        return base_fail(out_why, -errno, "%s: %s", path, g_strerror(errno));
    for (FTSENT *entry; !error && (entry = fts_read(tree));) {
        bool is_left_out = !data && !with_compiled && strcmp(entry->fts_name, "__pycache__") == 0;
        g_string_append(g_string_assign(name, WIRE_BUNDLE_TOP),
                        entry->fts_level ? entry->fts_path + top_length : "");
        if (is_left_out || (!data && is_condas_store(name->str)))
            fts_set(tree, entry, FTS_SKIP);
        if (is_left_out || entry->fts_info == FTS_DP)
            continue;
        if (++count > WIRE_BUNDLE_MAX_ENTRIES)
            error = base_fail(out_why, -E2BIG, "it holds more than %d files", WIRE_BUNDLE_MAX_ENTRIES);
        else if ((error = data ? visit_data(tree, entry, name->str, data, visit, context)
                               : visit_entry(entry, name->str, visit, context)) < 0)
            base_fail(out_why, error, "%s: %s", entry->fts_path, g_strerror(-error));
    }
    fts_close(tree);
    return error;
}

/* ---- Stamping */

struct stamping {
    GChecksum *likeness, *identity;
};

static int stamp_entry(void *context, const FTSENT *entry, msg_Piece piece)
{
    const struct stamping *stamping = context;
    const struct stat *status = entry->fts_statp;
    bool is_file = piece.kind == msg_PIECE_FILE;
    const int64_t looks[] = {piece.kind, piece.mode, piece.mtime_unix_ns, is_file ? status->st_size : 0},
                  marks[] = {(int64_t)status->st_ino, base_ns_of(status->st_ctim)};

    g_checksum_update(stamping->likeness, piece.path.data, (gssize)piece.path.size + 1);
    g_checksum_update(stamping->likeness, piece.data.data, (gssize)piece.data.size);
    g_checksum_update(stamping->likeness, (const guchar *)looks, sizeof looks);
    if (is_file)
        g_checksum_update(stamping->identity, (const guchar *)marks, sizeof marks);
    return 0;
}

int wire_bundle_stamp(const char *path, const struct wire_bundle_data *data, struct wire_stamps *out_stamps,
                      char **out_why)
{
    g_autoptr(GChecksum) likeness = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GChecksum) identity = g_checksum_new(G_CHECKSUM_SHA256);
    int error = walk(path, data, false, stamp_entry, &(struct stamping){likeness, identity}, out_why);

    if (error < 0)
        return error;
    g_checksum_get_digest(likeness, out_stamps->likeness, &(gsize){WIRE_HASH_BYTES});
    g_checksum_update(identity, out_stamps->likeness, WIRE_HASH_BYTES);
    g_checksum_get_digest(identity, out_stamps->identity, &(gsize){WIRE_HASH_BYTES});
    return 0;
}

/* ---- Packing */

static int write_piece(int fd, const msg_Piece *piece)
{
    g_autoptr(GString) item = g_string_new(NULL);

    WIRE_LIST_ADD(item, Piece, piece);
    return base_write_all(fd, bytes_of(item));
}

static int pack_entry(void *context, const FTSENT *entry, msg_Piece piece)
{
    const int *to_fd = context;
    uint8_t data[WIRE_BATCH_BYTES];

    if (piece.kind != msg_PIECE_FILE)
        return write_piece(*to_fd, &piece);

    AUTO_CLOSE int fd = open(entry->fts_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (;; piece = (msg_Piece){msg_PIECE_MORE}) {
        ssize_t size = base_read_all(fd, data, sizeof data);
        piece.data = bytes_at(data, (size_t)MAX(size, 0));
        int error = size < 0 ? (int)size : write_piece(*to_fd, &piece);
        if (error < 0 || size < (ssize_t)sizeof data)
            return error;
    }
}

int wire_bundle_pack(const char *path, const struct wire_bundle_data *data, int to_fd, char **out_why)
{
    return walk(path, data, true, pack_entry, &to_fd, out_why);
}

/* ---- Unpacking */

static mode_t open_to_all(mode_t mode)
{
    mode_t owners = mode & (S_IRUSR | S_IXUSR);
    return (mode & 0777) | owners >> 3 | owners >> 6;
}

/* Takes the rest of the file off *pieces. */
static int unpack_file(int dir_fd, const char *name, const msg_Piece *first, struct bytes *pieces)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, base_timespec_of(first->mtime_unix_ns)};
    int error = fd < 0 ? -errno : base_write_all(fd, first->data);
    msg_Piece next;

    for (struct bytes rest = *pieces;
         !error && WIRE_LIST_NEXT(&rest, Piece, &next) && next.kind == msg_PIECE_MORE; *pieces = rest)
        error = base_write_all(fd, next.data);
    if (!error && (fchmod(fd, open_to_all(first->mode)) < 0 || futimens(fd, times) < 0))
        return -errno;
    return error;
}

static int unpack_entry(int top_fd, const msg_Piece *piece, struct bytes *pieces)
{
    if (!base_path_is_beneath(piece->path))
        return -EBADMSG;

    g_autofree char *path = bytes_to_text(piece->path), *above = g_path_get_dirname(path),
                    *name = g_path_get_basename(path);
    AUTO_CLOSE int dir_fd = base_open_beneath(top_fd, above, O_PATH | O_DIRECTORY, 0);
    if (dir_fd < 0)
        return dir_fd;
    if (piece->kind == msg_PIECE_FILE)
        return unpack_file(dir_fd, name, piece, pieces);
    if (piece->kind == msg_PIECE_FOLDER)
        return mkdirat(dir_fd, name, 0700) || fchmodat(dir_fd, name, open_to_all(piece->mode | S_IRWXU), 0)
                   ? -errno
                   : 0;
    if (piece->kind != msg_PIECE_LINK)
        return -EBADMSG;

    g_autofree char *target = bytes_to_text(piece->data);
    return symlinkat(target, dir_fd, name) < 0 ? -errno : 0;
}

int wire_bundle_unpack(int from_fd, int dir_fd)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(from_fd, FALSE, NULL);
    int error = 0, count = 0;

    if (!file)
        return -EIO;

    struct bytes pieces = bytes_at(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
    for (msg_Piece piece; !error && WIRE_LIST_NEXT(&pieces, Piece, &piece);)
        error = ++count > WIRE_BUNDLE_MAX_ENTRIES ? -E2BIG : unpack_entry(dir_fd, &piece, &pieces);
    return !error && pieces.size ? -EBADMSG : error;
}
