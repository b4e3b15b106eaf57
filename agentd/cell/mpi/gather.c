/* The followers' files, on their way into the lead's working folder. Another desktop has made them, so
 * nothing goes through a link or outside; and none replaces what a rank on another machine has written. */
#include <fcntl.h>
#include <fts.h>
#include <sys/mman.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/paths.h"

static bool is_listed_intact(GHashTable *files, const char *path, const struct stat *now)
{
    const struct stat *then = g_hash_table_lookup(files, path);
    return then && cell_file_is_intact(then, now);
}

msg_Errand cell_mpi_stamp(const struct cell_mpi *mpi)
{
    FTS *tree = fts_open((char *[]){(char *)mpi->saver->path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    msg_Errand errand = {0};

    for (const FTSENT *each; tree && (each = fts_read(tree));) {
        const struct stat *status = each->fts_statp;
        if (each->fts_info != FTS_F && each->fts_info != FTS_SL)
            continue;
        errand.stamp += (g_str_hash(each->fts_path) | 1) *
                        ((uint64_t)base_ns_of(status->st_ctim) + (uint64_t)status->st_size + status->st_ino);
        errand.files += !is_listed_intact(mpi->inherited, each->fts_path, status) &&
                        !(mpi->gathered && is_listed_intact(mpi->gathered, each->fts_path, status));
    }
    if (tree)
        fts_close(tree);
    return errand;
}

static void remove_file(const char *path)
{
    g_autofree char *above = g_path_get_dirname(path), *name = g_path_get_basename(path);
    AUTO_CLOSE int fd = base_open_beneath(AT_FDCWD, above, O_PATH | O_DIRECTORY, 0);

    unlinkat(fd, name, 0);
}

static gboolean remove_if_intact(void *path, void *then, void *unused)
{
    struct stat now;

    if (lstat(path, &now) == 0 && cell_file_is_intact(then, &now))
        remove_file(path);
    return TRUE;
}

void cell_mpi_forget_gathered(struct cell_mpi *mpi)
{
    g_hash_table_foreach_remove(mpi->gathered, remove_if_intact, NULL);
}

/* Whether no rank of this machine, or of one that was gathered before, has written there. */
static bool is_vacant(const struct cell_mpi *mpi, const char *path)
{
    struct stat now;

    return lstat(path, &now) < 0 || cell_folder_has_placed(mpi->runner->folder, path, &now) ||
           is_listed_intact(mpi->inherited, path, &now);
}

/* If it is what stands at `path`, this takes its further pieces off `list`. */
static bool skip_if_same(const char *path, msg_Piece piece, struct bytes *list)
{
    g_autofree char *target = g_file_read_link(path, NULL);
    g_autoptr(GMappedFile) file =
        target || !g_file_test(path, G_FILE_TEST_IS_REGULAR) ? NULL : g_mapped_file_new(path, FALSE, NULL);
    struct bytes rest = *list, ahead = rest;
    struct bytes content = target ? bytes_of_text(target)
                           : file ? bytes_at(g_mapped_file_get_contents(file), g_mapped_file_get_length(file))
                                  : (struct bytes){0};

    if (piece.kind == msg_PIECE_LINK ? !target : !file)
        return false;
    do {
        if (piece.data.size > content.size ||
            (piece.data.size && memcmp(piece.data.data, content.data, piece.data.size) != 0))
            return false;
        content = bytes_after(content, piece.data.size);
        rest = ahead;
    } while (WIRE_LIST_NEXT(&ahead, Piece, &piece) && piece.kind == msg_PIECE_MORE);
    *list = content.size ? *list : rest;
    return !content.size;
}

struct arrival {
    struct cell_mpi *mpi;
    uint32_t place;
    bool is_last;
    char *clash; /* the first file that two machines have written */
};

static int take_entry(struct arrival *arrival, msg_Piece piece, struct bytes *list)
{
    const struct cell_mpi *mpi = arrival->mpi;
    g_autofree char *path = bytes_to_text(piece.path);
    struct stat status;

    if (!base_path_is_beneath(piece.path))
        return -EBADMSG;
    if (piece.kind == msg_PIECE_GONE) {
        if (g_hash_table_contains(mpi->inherited, path) && is_vacant(mpi, path))
            remove_file(path);
        return 0;
    }
    if (!is_vacant(mpi, path)) {
        if (piece.kind == msg_PIECE_FOLDER ? g_file_test(path, G_FILE_TEST_IS_DIR)
                                           : skip_if_same(path, piece, list))
            return 0;
        /* At the end, the checkpoint folder is dropped anyway. */
        if (!arrival->clash && !(arrival->is_last && mpi->saver && base_path_within(mpi->saver->path, path)))
            arrival->clash = g_strdup(path);

        g_autofree char *own = path;
        path = g_strdup_printf("%s.cell%u", own, arrival->place + 1);
        piece.path = bytes_of_text(path);
    }

    int error = cell_snapshot_restore_entry(&piece, list);
    if (piece.kind != msg_PIECE_FOLDER && lstat(path, &status) == 0)
        g_hash_table_insert(mpi->gathered, g_steal_pointer(&path), g_memdup2(&status, sizeof status));
    return error;
}

/* Spools all parts, since a file is judged whole. Returns the descriptor. */
static int receive(const struct cell_mpi *mpi, uint32_t place)
{
    AUTO_CLOSE int fd = open(mpi->tmp, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    g_autoptr(GString) storage = g_string_new(NULL);
    int error = fd < 0 ? -errno : 0;
    msg_Message message;

    do {
        if (wire_frame_read(mpi->fds[place], storage, &message) < 0 ||
            message.which_body != msg_Message_snapshot_tag)
            cell_mpi_give_up(mpi);
        error = error < 0 ? error : base_write_all(fd, message.snapshot.pieces);
    } while (!message.snapshot.ends);
    return error < 0 ? error : message.snapshot.whole ? g_steal_fd(&fd) : -EAGAIN;
}

int cell_mpi_gather(struct cell_mpi *mpi, uint32_t place, msg_ErrandKind kind, char **out_why)
{
    AUTO_CLOSE int fd = receive(mpi, place);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, FALSE, NULL);
    struct bytes list =
        file ? bytes_at(g_mapped_file_get_contents(file), g_mapped_file_get_length(file)) : (struct bytes){0};
    struct arrival arrival = {mpi, place, kind == msg_ERRAND_FINISH};
    int error = fd < 0 ? fd : file ? 0 : -ENOMEM;

    for (msg_Piece piece; !error && WIRE_LIST_NEXT(&list, Piece, &piece);) {
        if (piece.kind == msg_PIECE_RANK)
            cell_output_add(mpi->output, &piece);
        else
            error = take_entry(&arrival, piece, &list);
    }

    g_autofree char *clash = arrival.clash;
    if (error < 0)
        return base_fail(out_why, error, "cannot gather the files of its ranks: %s", g_strerror(-error));
    if (clash)
        return base_fail(
            out_why, -EEXIST,
            "ranks on two machines wrote %s, and machines share no disk; have one rank write it, or "
            "each its own%s",
            clash, arrival.is_last ? " (the other versions end in .cellN)" : "");
    return 0;
}
