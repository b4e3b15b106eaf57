/* `fallow logs`: what tasks have printed, from the pool's store or from their agents. */
#include <fcntl.h>
#include <getopt.h>
#include <sys/mman.h>

#include "base/auto.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/show.h"

struct reader {
    struct disp_visit *visit;
    bool is_single;
    struct bytes output; /* the list of Piece being printed */
};

static void print_streams(void *context)
{
    struct bytes rest = ((const struct reader *)context)->output;

    for (msg_Piece piece; WIRE_LIST_NEXT(&rest, Piece, &piece);)
        if (piece.kind == msg_PIECE_STDOUT || piece.kind == msg_PIECE_STDERR)
            disp_print_or_die(piece.kind == msg_PIECE_STDOUT ? STDOUT_FILENO : STDERR_FILENO, piece.data);
}

static void print_output(struct reader *reader, struct bytes output)
{
    reader->output = output;
    if (output.size)
        disp_visit_aside(reader->visit, print_streams, reader);
}

static void print_stored(struct reader *reader, const msg_Blob *blob)
{
    g_autofree char *folder = disp_records_folder(reader->visit->client->welcome.pool);
    g_autofree char *path = g_strdup_printf("%s/logs-%d", folder, getpid());
    int error = disp_visit_fetch(reader->visit, blob, path);
    AUTO_CLOSE int fd = error < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    void *data = fd < 0 ? MAP_FAILED : mmap(NULL, MAX(blob->size, 1), PROT_READ, MAP_SHARED, fd, 0);

    if (data == MAP_FAILED)
        base_die(BASE_EXIT_USAGE, "cannot fetch a task's output to %s: %s.", path,
                 error < 0 ? wire_fetch_explain(error) : g_strerror(errno));
    unlink(path);
    print_output(reader, bytes_at(data, blob->size));
    munmap(data, MAX(blob->size, 1));
}

static void print_tail(struct reader *reader, const msg_Row *row)
{
    const msg_Tail *tail =
        &disp_visit_ask(reader->visit, WIRE_MESSAGE(tail, true, {.task = row->task}), msg_Message_tail_tag)
             ->tail;
    g_autofree char *agent = base_text_printable(bytes_of_text(row->agent));
    g_autoptr(GString) pieces = g_string_new(NULL);

    if (tail->is_silent)
        base_log("task %lu has just ended, or %s does not answer.\nTry again.", row->task + 1, agent);
    else if (tail->is_cut)
        base_log("task %lu is running on %s; the end of its output so far:", row->task + 1, agent);
    else if (tail->out.size || tail->err.size)
        base_log("task %lu is running on %s; its output so far:", row->task + 1, agent);
    else if (reader->is_single)
        base_log("task %lu is with %s, and has printed nothing yet.", row->task + 1, agent);
    WIRE_LIST_ADD(pieces, Piece, (&(msg_Piece){msg_PIECE_STDOUT, .data = tail->out}));
    WIRE_LIST_ADD(pieces, Piece, (&(msg_Piece){msg_PIECE_STDERR, .data = tail->err}));
    print_output(reader, bytes_of(pieces));
}

static void print_row(void *context, const msg_Row *row)
{
    struct reader *reader = context;
    msg_Result result = row->result;

    if (result.has_stored)
        print_stored(reader, &result.stored);
    else if (row->has_result)
        print_output(reader, result.output);
    else if (row->agent[0])
        print_tail(reader, row);
    else if (reader->is_single)
        base_log("task %lu is not running, and has no result.\nSee `fallow why %lu`.", row->task + 1,
                 reader->visit->status.id);

    if (row->has_result && wire_result_failed(&result)) {
        result.payload = row->payload;
        g_autofree char *text = disp_failure_text(&result);
        base_log("%s.", text);
    }
}

static int run_logs(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);

    if (option != -1)
        disp_command_other_option(command, option, argv);

    bool is_single = argc - optind >= 2;
    uint64_t job =
        disp_command_job(is_single ? argv[optind++] : disp_command_operand(command, argc, argv, "a job"));
    uint64_t task = is_single
                        ? base_number_or_die("TASK", disp_command_operand(command, argc, argv, "a task"), 1,
                                             WIRE_MAX_TASKS)
                        : 0;
    struct reader reader = {disp_visit_open(job), is_single};
    const msg_JobStatus *status = &reader.visit->status;

    if (task > status->tasks)
        base_die(BASE_EXIT_USAGE, "job %lu has only %lu task%s.\n`fallow results %lu` lists them.",
                 status->id, status->tasks, base_plural(status->tasks), status->id);
    disp_visit_rows(reader.visit,
                    (msg_Rows){is_single ? task - 1 : 0, is_single ? task : status->tasks, true}, print_row,
                    &reader);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_logs = {
    "logs",
    "show what a job's tasks have printed",
    "Usage: fallow logs JOB [TASK]\n"
    "Print the stdout and stderr of one task, or of all in order, whether delivered or not.\n"
    "Of a running task, print the last 16 KiB of each. JOB is a number, or \"last\"; tasks count\n"
    "from 1, as {#} does.\n"
    "\n"
    "Example:\n"
    "  fallow logs last 3\n",
    run_logs,
};
