/* `fallow results`: a row for each task, written as it arrives. */
#include <math.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/show.h"

#define BUFFER_BYTES (64 * KIB)
#define NUMBER_BYTES 64
#define LAST_UNIX_S 253402300799.0 /* of the year 9999 */

/* The same calls write the header, a line of CSV or an object of JSON. */
struct table {
    const msg_JobStatus *status;
    bool json, is_header, is_terminal, has_rows, has_cells;
    GString *out;
};

/* A --params column keeps its name, unless the table has one of its own by that name. `column` counts from 0.
 * Returns a new string. */
static char *value_column_name(const msg_JobSpec *spec, unsigned column)
{
    static const char *const own[] = {"task",      "status", "exit_status", "signal",   "reason",
                                      "host",      "start",  "run_s",       "frozen_s", "peak_memory_bytes",
                                      "task_seed", NULL};
    struct bytes columns = spec->columns, name;

    for (unsigned i = 0; wire_list_next(&columns, &name); i++) {
        g_autofree char *text =
            i == column ? g_utf8_make_valid((const char *)name.data, (gssize)name.size) : NULL;
        if (text && *text && !g_strv_contains(own, text))
            return g_steal_pointer(&text);
    }
    return g_strdup_printf("value%u", column + 1);
}

/* ---- Text */

static void append_csv(const struct table *table, struct bytes value)
{
    g_autofree char *text = table->is_terminal ? base_text_printable(value) : bytes_to_text(value);

    disp_csv_append(table->out, text);
}

static int append_dumped(const char *data, size_t size, void *out)
{
    bytes_append(out, bytes_at(data, size));
    return 0;
}

static void append_json(const struct table *table, struct bytes value)
{
    json_t *text = view_json_text(value);

    json_dump_callback(text, append_dumped, table->out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(text);
}

/* ---- Cells */

/* Returns whether the cell's content is wanted. */
static bool start_cell(struct table *table, const char *name)
{
    g_string_append(table->out, !table->has_cells ? "" : table->json ? ", " : ",");
    table->has_cells = true;
    if (table->is_header)
        append_csv(table, bytes_of_text(name));
    if (table->json) {
        append_json(table, bytes_of_text(name));
        g_string_append(table->out, ": ");
    }
    return !table->is_header;
}

static void add_text(struct table *table, const char *name, bool is_known, struct bytes text)
{
    if (!start_cell(table, name))
        return;
    if (is_known)
        (table->json ? append_json : append_csv)(table, text);
    else if (table->json)
        g_string_append(table->out, "null");
}

static void add_number(struct table *table, const char *name, bool is_known, double number, int places)
{
    if (!start_cell(table, name))
        return;
    if (is_known && isfinite(number))
        g_string_append_printf(table->out, "%.*f", places, number);
    else if (table->json)
        g_string_append(table->out, "null");
}

static void add_values(struct table *table, struct bytes payload)
{
    unsigned column = 0;

    for (struct bytes value; wire_payload_next(&payload, &value); column++) {
        g_autofree char *name = value_column_name(&table->status->spec, column);
        add_text(table, name, true, value);
        if (!table->json || g_utf8_validate_len((const char *)value.data, value.size, NULL))
            continue;

        g_autofree char *exact_name = g_strconcat(name, "_base64", NULL);
        g_autofree char *exact = g_base64_encode(value.data, value.size);
        add_text(table, exact_name, true, bytes_of_text(exact));
    }
}

static void add_start(struct table *table, double unix_s)
{
    bool is_known = unix_s > 0 && unix_s < LAST_UNIX_S;
    time_t whole_s = is_known ? (time_t)unix_s : 0;
    char text[NUMBER_BYTES];
    struct tm parts;

    size_t size = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", gmtime_r(&whole_s, &parts));
    snprintf(text + size, sizeof text - size, ".%03dZ",
             is_known ? (int)(1000 * (unix_s - (double)whole_s)) : 0);
    add_text(table, "start", is_known, bytes_of_text(text));
}

/* ---- Rows */

static const char *status_of(const struct table *table, const msg_Row *row)
{
    if (row->has_result)
        return wire_result_failed(&row->result) ? "failed" : row->result.skipped ? "skipped" : "done";
    if (row->agent[0])
        return "running";
    return table->status->state >= msg_JOB_DONE ? "cancelled" : "waiting";
}

static void add_line(struct table *table, const msg_Row *row)
{
    const msg_Result *result = &row->result;
    const char *host = row->has_result ? result->agent : row->agent;
    bool has_run = result->start_unix_s > 0;
    g_autoptr(GString) seed = g_string_new(NULL);

    wire_template_fill(seed, "{seed}",
                       (struct wire_values){.task = row->task, .seed = table->status->spec.seed});
    table->has_cells = false;
    add_number(table, "task", true, (double)row->task + 1, 0);
    add_values(table, row->payload);
    add_text(table, "status", true, bytes_of_text(status_of(table, row)));
    add_number(table, "exit_status", row->has_result && result->outcome == msg_OUTCOME_EXITED, result->status,
               0);
    add_number(table, "signal", result->outcome == msg_OUTCOME_SIGNALLED, result->status, 0);
    add_text(table, "reason", result->outcome == msg_OUTCOME_STOPPED, result->detail);
    add_text(table, "host", *host, bytes_of_text(host));
    add_start(table, result->start_unix_s);
    add_number(table, "run_s", has_run, result->run_s, 3);
    add_number(table, "frozen_s", has_run, result->frozen_s, 3);
    add_number(table, "peak_memory_bytes", result->peak_memory_bytes, (double)result->peak_memory_bytes, 0);
    add_number(table, "task_seed", true, g_ascii_strtod(seed->str, NULL), 0);
    g_string_append_c(table->out, table->json ? '}' : '\n');
}

static void add_header(struct table *table, const msg_Row *like)
{
    table->is_header = true;
    add_line(table, like);
    table->is_header = false;
}

static void add_row(void *context, const msg_Row *row)
{
    struct table *table = context;

    if (table->json)
        g_string_append(table->out, table->has_rows ? ",\n  {" : "[\n  {");
    else if (!table->has_rows)
        add_header(table, row);
    table->has_rows = true;
    add_line(table, row);
    if (table->out->len >= BUFFER_BYTES) {
        disp_print_or_die(STDOUT_FILENO, bytes_of(table->out));
        g_string_truncate(table->out, 0);
    }
}

static int run_results(const struct disp_command *command, int argc, char **argv)
{
    g_autoptr(GString) out = g_string_new(NULL);
    struct table table = {.is_terminal = isatty(STDOUT_FILENO), .out = out};
    struct disp_visit *visit =
        disp_visit_open(disp_command_job(disp_command_parse(command, argc, argv, "a job", &table.json)));

    table.status = &visit->status;
    disp_visit_rows(visit, (msg_Rows){.end = visit->status.tasks}, add_row, &table);
    if (table.json)
        g_string_append(out, table.has_rows ? "\n]\n" : "[]\n");
    else if (!table.has_rows)
        add_header(&table, &(msg_Row){0});
    disp_print_or_die(STDOUT_FILENO, bytes_of(out));
    return BASE_EXIT_DONE;
}

const struct disp_command disp_results = {
    "results",
    "print a table of a job's tasks",
    "Usage: fallow results JOB [--json]\n"
    "Print CSV with a row for each task: its values, status, host, start, run time, time frozen,\n"
    "peak memory and seed. JOB is a number, or \"last\". In CSV, a value that a spreadsheet would\n"
    "take for a formula gets a ' before it.\n"
    "\n"
    "Example:\n"
    "  fallow results last > tasks.csv\n",
    run_results,
};
