#include "dispatcher/deliver/deliver.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/log.h"
#include "dispatcher/screen.h"
#include "dispatcher/show.h"

#define STDOUT_BUFFER_BYTES (64 * KIB)
#define RESIDENT_MAX_BYTES (4 * MIB)

enum pass {
    FILES,
    STANDARD_OUT,
    STANDARD_ERROR,
    N_PASSES
};

struct delivery {
    struct disp_landing *landing;
    GString *pending; /* for stdout */
    bool has_printed;
};

static int flush_stdout(struct delivery *delivery)
{
    int error = disp_screen_write(STDOUT_FILENO, bytes_of(delivery->pending));

    delivery->has_printed |= delivery->pending->len > 0;
    g_string_truncate(delivery->pending, 0);
    return error < 0
               ? base_fail(&delivery->landing->why, error, "cannot write to stdout: %s", g_strerror(-error))
               : 0;
}

static int take_piece(struct delivery *delivery, enum pass pass, uint64_t task, const msg_Piece *piece)
{
    int error = 0;

    if (pass == FILES && piece->kind == msg_PIECE_RANK) {
        disp_traffic_take(delivery->landing->traffic, piece->data);
        return 0;
    }
    if (pass == FILES)
        disp_ledger_note_piece(&delivery->landing->ledger, piece);
    if (pass == FILES)
        return disp_landing_take(delivery->landing, task, piece);
    if (pass == STANDARD_OUT && piece->kind == msg_PIECE_STDOUT) {
        bytes_append(delivery->pending, piece->data);
        error = delivery->pending->len >= STDOUT_BUFFER_BYTES ? flush_stdout(delivery) : 0;
    } else if (pass == STANDARD_ERROR && piece->kind == msg_PIECE_STDERR &&
               (error = flush_stdout(delivery)) == 0) {
        disp_screen_write(STDERR_FILENO, piece->data);
    }
    return error;
}

/* Files come first, so that whoever reads a task's stdout finds them in place. */
static int deliver_output(struct delivery *delivery, const msg_Result *result, struct bytes output,
                          bool mapped)
{
    uint64_t task = result->attempt.task;
    bool wanted[N_PASSES] = {[FILES] = true};
    struct bytes rest = {0};
    int error = 0;

    for (enum pass pass = FILES; pass < N_PASSES && !error; pass++) {
        size_t dropped_bytes = 0;
        if (!wanted[pass] || (pass != FILES && disp_logbook_keeps_streams(delivery->landing)))
            continue;

        rest = output;
        for (msg_Piece piece; !error && WIRE_LIST_NEXT(&rest, Piece, &piece);) {
            wanted[STANDARD_OUT] |= piece.kind == msg_PIECE_STDOUT;
            wanted[STANDARD_ERROR] |= piece.kind == msg_PIECE_STDERR;
            error = take_piece(delivery, pass, task, &piece);
            for (; mapped && output.size - rest.size > dropped_bytes + RESIDENT_MAX_BYTES;
                 dropped_bytes += RESIDENT_MAX_BYTES)
                madvise((void *)(output.data + dropped_bytes), RESIDENT_MAX_BYTES, MADV_DONTNEED);
        }
        if (pass == FILES && !error)
            error = disp_landing_take(delivery->landing, task, NULL);
    }
    if (!error && rest.size) {
        disp_screen_log("the output of task %lu is malformed, and only its start was delivered.", task + 1);
        delivery->landing->n_troubles++;
    }
    return error ? error : disp_logbook_take(delivery->landing, result, output);
}

static int deliver_stored(struct delivery *delivery, const msg_Result *result, unsigned n)
{
    g_autofree char *path = disp_landing_incoming_path(delivery->landing, n);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = result->stored.size;
    void *data = fd < 0 ? MAP_FAILED : mmap(NULL, MAX(size, 1), PROT_READ, MAP_SHARED, fd, 0);

    if (data == MAP_FAILED)
        return base_fail(&delivery->landing->why, -EIO, "cannot read %s: %s", path, g_strerror(errno));
    int error = deliver_output(delivery, result, bytes_at(data, size), true);
    munmap(data, MAX(size, 1));
    unlink(path);
    return error;
}

int disp_deliver(struct disp_landing *landing, struct bytes results)
{
    g_autoptr(GString) pending = g_string_new(NULL);
    struct delivery delivery = {landing, pending};
    unsigned n = 0;
    int error = 0;

    for (msg_Result result; !error && WIRE_LIST_NEXT(&results, Result, &result); n++) {
        uint64_t n_troubles = landing->n_troubles;
        error = result.has_stored ? deliver_stored(&delivery, &result, n)
                                  : deliver_output(&delivery, &result, result.output, false);
        disp_ledger_note_result(&landing->ledger, &result, landing->n_troubles == n_troubles);
        if (!error && wire_result_failed(&result) && (error = flush_stdout(&delivery)) == 0) {
            g_autofree char *text = disp_failure_text(&result);
            disp_screen_log("%s.", text);
        }
    }
    if (error < 0 || (error = flush_stdout(&delivery)) < 0)
        return error;
    disp_traffic_sum_up(landing->traffic);
    /* The coordinator is about to be told that all this is on disk. Pipes and terminals refuse, harmlessly.
     */
    if (delivery.has_printed)
        fdatasync(STDOUT_FILENO);
    error = disp_logbook_sync(landing);
    return error < 0 ? error : disp_landing_sync(landing);
}
