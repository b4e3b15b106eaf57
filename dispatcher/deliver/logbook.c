/* --results and --joblog, as GNU parallel writes them. The folder of results is a landing of its own, so no
 * value leads out of it, and a file that is replaced there is kept. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/screen.h"
#include "dispatcher/show.h"

#define LOG_HEADER "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n"
/* How GNU parallel logs a task that it has stopped. */
#define STOPPED_EXIT_STATUS (-1)
#define STOPPED_SIGNAL 15
#define DIGEST_LETTERS 16

struct disp_logbook {
    GString *encoded_spec;
    msg_JobSpec spec;
    struct disp_landing results; /* with a folder, if there is one */
    char *log_path;
    int log_fd;
    GString *lines; /* that the log lacks */
};

/* ---- Before the job */

static void check_writable(const char *option, const char *path, bool is_folder)
{
    g_autofree char *nearest = g_strdup(path);

    if (!*path)
        base_die(BASE_EXIT_USAGE, "%s needs a name.\nSee `fallow run --help`.", option);
    if (access(path, F_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_DIR) != is_folder)
        base_die(BASE_EXIT_USAGE, "%s %s: that is %s folder.\nChoose another name.", option, path,
                 is_folder ? "no" : "a");
    while (access(nearest, F_OK) < 0 && errno == ENOENT && strcmp(nearest, ".") != 0) {
        g_autofree char *below = nearest;
        nearest = g_path_get_dirname(below);
    }
    if (access(nearest, W_OK) < 0)
        base_die(BASE_EXIT_USAGE, "%s %s: cannot write to %s: %s.\nChoose another name.", option, path,
                 nearest, g_strerror(errno));
}

const char *disp_logbook_check_folder(const char *folder)
{
    struct wire_placeholder placeholder;

    if (wire_template_find(folder, &placeholder) ||
        g_regex_match_simple("\\.(csv|tsv|json)$", folder, G_REGEX_RAW, 0))
        base_die(
            BASE_EXIT_USAGE,
            "--results takes a plain folder, not \"%s\".\nFor a table, use `fallow results JOB`; to name "
            "files by values, redirect in the command.",
            folder);
    check_writable("--results", folder, true);
    return folder;
}

const char *disp_logbook_check_log(const char *file)
{
    if (strcmp(file, "-") != 0)
        check_writable("--joblog", file + (*file == '+'), false);
    return file;
}

/* ---- Opening */

_Noreturn static void die_unwritable(const char *path, uint64_t job)
{
    base_die(BASE_EXIT_USAGE,
             "cannot write to %s: %s.\nSet that right, and `fallow wait %lu` delivers the job.", path,
             g_strerror(errno), job);
}

static int write_log(const struct disp_logbook *logbook, struct bytes lines)
{
    return (logbook->log_fd == STDOUT_FILENO ? disp_screen_write : base_write_all)(logbook->log_fd, lines);
}

static void open_log(struct disp_logbook *logbook, const char *home, uint64_t job, bool is_new)
{
    g_autofree char *name = bytes_to_text(logbook->spec.joblog);
    bool appends = *name == '+';
    struct stat status;

    logbook->log_path = g_canonicalize_filename(name + appends, home);
    g_autofree char *folder = g_path_get_dirname(logbook->log_path);
    if (strcmp(name, "-") == 0)
        logbook->log_fd = STDOUT_FILENO;
    else if (g_mkdir_with_parents(folder, 0777) == 0)
        logbook->log_fd =
            open(logbook->log_path,
                 O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_new && !appends ? O_TRUNC : 0), 0666);
    if (logbook->log_fd < 0 || fstat(logbook->log_fd, &status) < 0 ||
        (status.st_size == 0 && write_log(logbook, bytes_of_text(LOG_HEADER)) < 0))
        die_unwritable(logbook->log_path, job);
}

static void open_results(struct disp_logbook *logbook, const char *home, uint64_t pool, uint64_t job)
{
    g_autofree char *name = bytes_to_text(logbook->spec.results_folder);
    g_autofree char *folder = g_canonicalize_filename(name, home);

    if (g_mkdir_with_parents(folder, 0777) < 0)
        die_unwritable(folder, job);
    disp_landing_init(&logbook->results, folder, pool, job);
    logbook->results.n_troubles = 0;
}

void disp_logbook_open(struct disp_landing *landing, const msg_JobSpec *spec, uint64_t pool, uint64_t job,
                       bool is_new)
{
    if (!spec->results_folder.size && !spec->joblog.size)
        return;

    struct disp_logbook *logbook = landing->logbook = g_new(struct disp_logbook, 1);
    *logbook = (struct disp_logbook){g_string_new(NULL), .log_fd = -1, .lines = g_string_new(NULL)};
    wire_encode(logbook->encoded_spec, &msg_JobSpec_msg, spec);
    WIRE_DECODE(bytes_of(logbook->encoded_spec), JobSpec, &logbook->spec);
    if (spec->results_folder.size)
        open_results(logbook, landing->folder, pool, job);
    if (spec->joblog.size)
        open_log(logbook, landing->folder, job, is_new);
}

bool disp_logbook_keeps_streams(const struct disp_landing *landing)
{
    return landing->logbook && landing->logbook->results.folder;
}

/* ---- Results */

/* GNU parallel's escapes, and two more: for "." and "..", and a digest in a name that has to be cut. */
static void append_folder(GString *path, struct bytes value)
{
    g_autofree char *text = bytes_to_text(value);
    g_autoptr(GString) name = g_string_new(strcmp(text, ".") == 0 || strcmp(text, "..") == 0 ? "\\" : "");

    for (const char *letter = text; *letter; letter++) {
        const char *escape = *letter == '\\'   ? "\\\\"
                             : *letter == '\t' ? "\\t"
                             : *letter == '/'  ? "\\_"
                                               : NULL;
        g_string_append_len(name, escape ? escape : letter, escape ? 2 : 1);
    }
    if (name->len > NAME_MAX) {
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
        g_string_append_len(g_string_truncate(name, NAME_MAX - DIGEST_LETTERS), digest, DIGEST_LETTERS);
    }
    if (name->len)
        g_string_append_printf(path, "%s/", name->str);
}

/* Lands the pieces of one kind as a file. */
static int land(struct disp_logbook *logbook, uint64_t task, const char *folder, const char *name,
                struct bytes pieces, msg_PieceKind kind)
{
    struct disp_landing *results = &logbook->results;
    g_autofree char *path = g_strconcat(folder, name, NULL);
    msg_Piece file = {msg_PIECE_FILE, bytes_of_text(path), 0666 & ~logbook->spec.umask,
                      (int64_t)(base_unix_s() * NS_PER_S)};

    /* Tasks with equal values share a folder, which is no clash: the later one's files replace the earlier.
     */
    g_hash_table_insert(results->authors, g_strdup(path), GSIZE_TO_POINTER(task + 1));
    int error = disp_landing_take(results, task, &file);
    for (msg_Piece piece; !error && WIRE_LIST_NEXT(&pieces, Piece, &piece);)
        if (piece.kind == kind)
            error = disp_landing_take(results, task, &(msg_Piece){msg_PIECE_MORE, .data = piece.data});
    error = error ? error : disp_landing_take(results, task, NULL);
    g_hash_table_remove(results->authors, path);
    return error;
}

static int land_results(struct disp_logbook *logbook, const msg_Result *result, struct bytes output)
{
    uint64_t task = result->attempt.task;
    g_autoptr(GString) folder = g_string_new(NULL);
    g_autoptr(GString) seq = g_string_new(NULL);
    g_autofree char *number = g_strdup_printf("%lu", task + 1);
    unsigned column = 0;

    for (struct bytes rest = result->payload, value; wire_payload_next(&rest, &value);) {
        g_string_append_printf(folder, "%u/", ++column);
        append_folder(folder, value);
    }
    WIRE_LIST_ADD(seq, Piece, (&(msg_Piece){msg_PIECE_STDOUT, .data = bytes_of_text(number)}));

    int error = land(logbook, task, folder->str, "stdout", output, msg_PIECE_STDOUT);
    error = error ? error : land(logbook, task, folder->str, "stderr", output, msg_PIECE_STDERR);
    return error ? error : land(logbook, task, folder->str, "seq", bytes_of(seq), msg_PIECE_STDOUT);
}

/* ---- The log */

static void add_line(struct disp_logbook *logbook, const msg_Result *result, struct bytes output)
{
    struct wire_values values = {result->payload, result->attempt.task, logbook->spec.seed};
    g_autofree char *command = view_task_text(&logbook->spec, values);
    g_autofree char *agent = base_text_printable(bytes_of_text(result->agent));
    bool has_exited = result->outcome == msg_OUTCOME_EXITED,
         is_stopped = result->outcome == msg_OUTCOME_STOPPED;
    uint64_t received_bytes = 0;

    for (msg_Piece piece; WIRE_LIST_NEXT(&output, Piece, &piece);)
        received_bytes += piece.kind == msg_PIECE_STDOUT ? piece.data.size : 0;
    g_string_append_printf(logbook->lines, "%lu\t%s\t%.3f\t%10.3f\t0\t%lu\t%ld\t%u\t%s\n", values.task + 1,
                           logbook->spec.in_place || !*agent ? ":" : agent, result->start_unix_s,
                           result->run_s, received_bytes,
                           is_stopped   ? STOPPED_EXIT_STATUS
                           : has_exited ? (long)result->status
                                        : 0,
                           is_stopped   ? STOPPED_SIGNAL
                           : has_exited ? 0
                                        : result->status,
                           command);
}

/* ---- Each result, and each batch */

/* The job's landing speaks for both. */
static int pass_on(struct disp_landing *landing, int error)
{
    struct disp_landing *results = &landing->logbook->results;

    landing->n_replaced += results->n_replaced;
    landing->n_troubles += results->n_troubles;
    results->n_replaced = results->n_troubles = 0;
    return error < 0 ? base_fail(&landing->why, error, "%s", results->why) : 0;
}

int disp_logbook_take(struct disp_landing *landing, const msg_Result *result, struct bytes output)
{
    struct disp_logbook *logbook = landing->logbook;

    /* What --resume skips has its line and its files from the job that ran it. */
    if (result->skipped)
        return 0;
    if (logbook && logbook->log_fd >= 0)
        add_line(logbook, result, output);
    return logbook && logbook->results.folder ? pass_on(landing, land_results(logbook, result, output)) : 0;
}

int disp_logbook_sync(struct disp_landing *landing)
{
    struct disp_logbook *logbook = landing->logbook;

    if (logbook && logbook->lines->len) {
        int error = write_log(logbook, bytes_of(logbook->lines));
        if (error < 0)
            return base_fail(&landing->why, error, "cannot write to %s: %s", logbook->log_path,
                             g_strerror(-error));
        g_string_truncate(logbook->lines, 0);
        fdatasync(logbook->log_fd);
    }
    return logbook && logbook->results.folder ? pass_on(landing, disp_landing_sync(&logbook->results)) : 0;
}
