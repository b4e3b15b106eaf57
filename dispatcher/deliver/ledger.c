#include "dispatcher/deliver/ledger.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"

#define FOLDER_NAME "done.1"
/* About ten million tasks. A ledger that has passed it starts afresh. */
#define LEDGER_MAX_BYTES (512 * MIB)
#define KEPT_S (90 * 24 * 3600)
/* One in so many new ledgers removes those that have expired. */
#define SWEEP_ODDS 256

static char *path_of(const msg_JobSpec *spec, const char *folder)
{
    g_autofree char *place = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    g_autofree char *name = g_strdup_printf(FOLDER_NAME "/%.16s-%016lx", place, spec->recipe);

    return base_path_state(name);
}

void disp_ledger_init(struct disp_ledger *ledger, const msg_JobSpec *spec, const char *folder)
{
    *ledger = (struct disp_ledger){path_of(spec, folder), spec->submitted_unix_ns, g_string_new(NULL),
                                   g_string_new(NULL)};
}

void disp_ledger_note_piece(struct disp_ledger *ledger, const msg_Piece *piece)
{
    if (ledger->path && base_path_is_beneath(piece->path))
        wire_list_add(ledger->paths, piece->path);
}

void disp_ledger_note_result(struct disp_ledger *ledger, const msg_Result *result, bool landed)
{
    if (!ledger->path || result->skipped)
        return;

    msg_LedgerEntry entry = {result->attempt.task, result->values_key, landed && !wire_result_failed(result),
                             result->taken_unix_ns, bytes_of(ledger->paths)};
    WIRE_LIST_ADD(ledger->entries, LedgerEntry, &entry);
    g_string_truncate(ledger->paths, 0);
}

static void remove_expired(const char *folder)
{
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, folder);
    struct stat status;

    for (const char *name; dir && (name = base_dir_next(dir));)
        if (fstatat(dirfd(dir), name, &status, 0) == 0 && (double)status.st_mtime < base_unix_s() - KEPT_S)
            unlinkat(dirfd(dir), name, 0);
}

static int open_to_append(const char *path)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd >= 0)
        return fd;

    g_autofree char *folder = g_path_get_dirname(path);
    g_mkdir_with_parents(folder, 0700);
    if (g_random_int_range(0, SWEEP_ODDS) == 0)
        remove_expired(folder);
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

void disp_ledger_commit(struct disp_ledger *ledger)
{
    if (!ledger->path || ledger->entries->len + ledger->paths->len == 0)
        return;

    g_autoptr(GString) item = g_string_new(NULL);
    msg_LedgerPage page = {ledger->submitted_unix_ns, base_clock_ns(CLOCK_REALTIME),
                           bytes_of(ledger->entries), bytes_of(ledger->paths)};
    AUTO_CLOSE int fd = open_to_append(ledger->path);
    WIRE_LIST_ADD(item, LedgerPage, &page);
    if (fd >= 0 && (lseek(fd, 0, SEEK_END) < (off_t)LEDGER_MAX_BYTES || ftruncate(fd, 0) == 0))
        base_write_all(fd, bytes_of(item));
    g_string_truncate(ledger->entries, 0);
    g_string_truncate(ledger->paths, 0);
}

GString *disp_ledger_read(const msg_JobSpec *spec, const char *folder)
{
    g_autofree char *path = path_of(spec, folder), *content = NULL;
    gsize size = 0;

    if (!g_file_get_contents(path, &content, &size, NULL))
        return g_string_new(NULL);

    struct bytes rest = bytes_at(content, size);
    for (msg_LedgerPage page; WIRE_LIST_NEXT(&rest, LedgerPage, &page);)
        ;
    /* A crash can leave half a page, which would hide all that is written after it. */
    if (rest.size && truncate(path, (off_t)(size - rest.size)) < 0)
        unlink(path);
    return bytes_copy(bytes_at(content, size - rest.size));
}
