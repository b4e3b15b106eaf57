/* The followers' files. For a checkpoint they only join the snapshot, so that running ranks see nothing of
 * it; at the end they go into the lead's working folder. Another desktop has made them, so nothing goes
 * through a link or outside; and none replaces what a rank on another machine has written. */
#include <fcntl.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"

/* Stands for the digest of a file that was appended to, which equals no other. */
#define APPENDED "+"

static struct bytes content_of(GMappedFile *file)
{
    return file ? bytes_at(g_mapped_file_get_contents(file), g_mapped_file_get_length(file))
                : (struct bytes){0};
}

/* Spools all parts, since a file is judged whole. */
static int receive(const struct cell_mpi *mpi, uint32_t place, GMappedFile **out_file)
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
    if (error < 0 || !message.snapshot.whole)
        return error < 0 ? error : -EAGAIN;
    *out_file = g_mapped_file_new_from_fd(fd, FALSE, NULL);
    return *out_file ? 0 : -ENOMEM;
}

/* ---- Versions. Each of these returns a new string. */

/* Takes the pieces that continue the entry off `list`. */
static char *version_of_entry(msg_Piece piece, struct bytes *list)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    bool appends = piece.appends;
    struct bytes ahead = *list;

    g_checksum_update(sum, &(guchar){(guchar)piece.kind}, 1);
    do {
        g_checksum_update(sum, piece.data.data, (gssize)piece.data.size);
        *list = ahead;
    } while (WIRE_LIST_NEXT(&ahead, Piece, &piece) && piece.kind == msg_PIECE_MORE);
    return g_strdup(appends ? APPENDED : g_checksum_get_string(sum));
}

/* NULL if no rank of this machine has written there. */
static char *own_version(const struct cell_mpi *mpi, const char *path)
{
    const struct stat *inherited = g_hash_table_lookup(mpi->inherited, path);
    struct stat now;

    if (lstat(path, &now) < 0 || cell_folder_has_placed(mpi->runner->folder, path, &now) ||
        (inherited && cell_file_is_intact(inherited, &now)))
        return NULL;
    if (g_hash_table_contains(mpi->runner->folder->appended, path))
        return g_strdup(APPENDED);

    g_autofree char *target = g_file_read_link(path, NULL);
    g_autoptr(GMappedFile) file = S_ISREG(now.st_mode) ? g_mapped_file_new(path, FALSE, NULL) : NULL;
    msg_PieceKind kind = S_ISDIR(now.st_mode) ? msg_PIECE_FOLDER : target ? msg_PIECE_LINK : msg_PIECE_FILE;
    return version_of_entry((msg_Piece){kind, .data = target ? bytes_of_text(target) : content_of(file)},
                            &(struct bytes){0});
}

/* ---- Entries */

struct gathering {
    const struct cell_mpi *mpi;
    bool is_last;
    GHashTable *sources; /* by path: the struct source of what a follower has brought */
    char *clash;         /* the first file that two machines have written */
};

/* Where an entry lies in a spool. Few are ever compared, so none is hashed before that. */
struct source {
    msg_Piece piece;
    struct bytes rest;
};

static bool matters(const struct gathering *gathering, const char *path)
{
    const struct cell_mpi *mpi = gathering->mpi;

    if (mpi->saver && base_path_within(mpi->saver->path, path))
        return !gathering->is_last;
    return cell_folder_wants(mpi->runner->folder, path);
}

static int take_entry(struct gathering *gathering, uint32_t place, msg_Piece piece, struct bytes *list)
{
    g_autofree char *path = bytes_to_text(piece.path), *other_path = NULL;
    const struct source *earlier = g_hash_table_lookup(gathering->sources, path);
    struct source source = {piece, *list};

    if (!base_path_is_beneath(piece.path))
        return -EBADMSG;

    g_autofree char *there = earlier ? version_of_entry(earlier->piece, (struct bytes[]){earlier->rest})
                                     : own_version(gathering->mpi, path);
    if (there) {
        g_autofree char *version = version_of_entry(piece, (struct bytes[]){*list});
        if (!matters(gathering, path) || (strcmp(version, there) == 0 && !piece.appends))
            return 0;
        gathering->clash = gathering->clash ? gathering->clash : g_strdup(path);
        other_path = g_strdup_printf("%s.cell%u", path, place + 1);
        piece.path = bytes_of_text(other_path);
    } else {
        g_hash_table_insert(gathering->sources, g_steal_pointer(&path), g_memdup2(&source, sizeof source));
    }
    return gathering->is_last ? cell_snapshot_restore_entry(&piece, list) : 0;
}

static int take_entries(struct gathering *gathering, uint32_t place, struct bytes list)
{
    int error = 0;

    for (msg_Piece piece; !error && WIRE_LIST_NEXT(&list, Piece, &piece);) {
        if (piece.kind == msg_PIECE_RANK)
            cell_output_add(gathering->mpi->output, &piece);
        else if (piece.kind != msg_PIECE_MORE && piece.kind != msg_PIECE_GONE)
            error = take_entry(gathering, place, piece, &list);
    }
    return error;
}

int cell_mpi_gather(const struct cell_mpi *mpi, msg_ErrandKind kind, GPtrArray *out_spools, char **out_why)
{
    g_autoptr(GHashTable) sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct gathering gathering = {mpi, kind == msg_ERRAND_FINISH, sources};
    int first_error = 0;

    for (uint32_t place = 1; place < mpi->n_seats; place++) {
        GMappedFile *spool = NULL;
        int error = receive(mpi, place, &spool);
        if (!error) {
            g_ptr_array_add(out_spools, spool);
            error = take_entries(&gathering, place, content_of(spool));
        }
        first_error = first_error ? first_error : error;
    }

    g_autofree char *clash = gathering.clash;
    if (first_error < 0)
        return base_fail(out_why, first_error, "cannot gather the files of its ranks: %s",
                         g_strerror(-first_error));
    if (clash)
        return base_fail(
            out_why, -EEXIST,
            "ranks on two machines wrote %s, and machines share no disk; have one rank write it, or "
            "each its own%s",
            clash, gathering.is_last ? " (the other versions end in .cellN)" : "");
    return 0;
}
