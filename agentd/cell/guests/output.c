/* An attempt's output on its way to the worker, whose reading sets the pace. */
#include <unistd.h>

#include "agentd/cell/guests/guests.h"
#include "agentd/cell/saves/saves.h"
#include "base/clock.h"
#include "base/log.h"

/* A shorter task sends no tail, and so pays nothing. */
#define TAIL_PAUSE_NS (250 * NS_PER_MS)

/* Returns whether anything was dropped. */
static bool keep_tail(GString *tail, struct bytes more, size_t max_bytes)
{
    bool is_cut = tail->len + more.size > max_bytes;

    bytes_append(tail, bytes_after(more, more.size - MIN(more.size, max_bytes)));
    if (tail->len > max_bytes)
        g_string_erase(tail, 0, (gssize)(tail->len - max_bytes));
    return is_cut;
}

static void send_frames(struct cell_output *output)
{
    /* If the worker has gone, the next wait finds out, and stops the guests. */
    base_write_all(AGENT_WORKER_FD, bytes_of(output->frames));
    g_string_truncate(output->frames, 0);
}

void cell_output_flush(struct cell_output *output)
{
    if (output->batch.size)
        wire_frame_add(output->frames, WIRE_MESSAGE(handback, 0));
    output->batch.size = 0;
    send_frames(output);
}

void cell_output_share_tail(struct cell_output *output, int64_t start_mono_ns)
{
    if (!output->is_tail_unsent || base_mono_ns() < MAX(start_mono_ns, output->tail_mono_ns) + TAIL_PAUSE_NS)
        return;
    wire_frame_add(output->frames,
                   WIRE_MESSAGE(tail, .out = bytes_of(output->tails[0]), .err = bytes_of(output->tails[1]),
                                .is_cut = output->is_tail_cut));
    send_frames(output);
    output->is_tail_unsent = false;
    output->tail_mono_ns = base_mono_ns();
}

void cell_output_add(struct cell_output *output, const msg_Piece *piece)
{
    if (piece->kind == msg_PIECE_STDERR)
        keep_tail(output->stderr_tail, piece->data, WIRE_DETAIL_MAX_BYTES);
    if (piece->kind <= msg_PIECE_STDERR) {
        output->is_tail_cut |= keep_tail(output->tails[piece->kind], piece->data, WIRE_TAIL_MAX_BYTES);
        output->is_tail_unsent = true;
    } else if (piece->kind < msg_PIECE_REPLY) {
        output->has_files = true;
    }
    if (output->mark)
        cell_mark_note_stream(output->mark, piece);
    WIRE_LIST_ADD(output->pieces, Piece, piece);
    if (output->pieces->len < WIRE_BATCH_BYTES)
        return;
    wire_frame_add(output->frames, WIRE_MESSAGE(output, bytes_of(output->pieces)));
    send_frames(output);
    g_string_truncate(output->pieces, 0);
}

void cell_output_say(struct cell_output *output, const char *format, ...)
{
    g_autoptr(GString) line = g_string_new("fallow: ");
    va_list arguments;

    va_start(arguments, format);
    g_string_append_vprintf(line, format, arguments);
    va_end(arguments);
    g_string_append_c(line, '\n');
    cell_output_add(output, &(msg_Piece){msg_PIECE_STDERR, .data = bytes_of(line)});
}

void cell_output_end(struct cell_output *output, msg_Result result, bool spent)
{
    result.output = bytes_of(output->pieces);
    result.has_files = output->has_files;
    if (wire_result_failed(&result) && result.detail.size == 0)
        result.detail = bytes_of(output->stderr_tail);
    wire_encode(g_string_truncate(output->result, 0), &msg_Result_msg, &result);
    wire_frame_add(output->frames, WIRE_MESSAGE(task_end, bytes_of(output->result), spent));
    if (spent)
        output->batch.size = 0;
    g_string_truncate(output->pieces, 0);
    g_string_truncate(output->stderr_tail, 0);
    g_string_truncate(output->tails[0], 0);
    g_string_truncate(output->tails[1], 0);
    output->is_tail_cut = output->is_tail_unsent = output->has_files = false;
}
