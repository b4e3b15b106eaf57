/* Reading a run-time log, and telling its runs from what else people put in a table. */
#include <math.h>

#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "dispatcher/estimate/estimate.h"

#define MAX_RUNS 1000000
#define NUMBERS_PER_SLIP 3

static bool is_missing(const char *cell)
{
    static const char *const spellings[] = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null"};

    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if (g_ascii_strcasecmp(cell, spellings[i]) == 0)
            return true;
    return false;
}

/* Taken for a category, "1,234" would quietly spoil a column of numbers. */
static void refuse_grouped_digits(const struct base_table *table, size_t row, size_t column)
{
    const char *cell = base_table_cell(table, row, column);
    /* Points part thousands where commas are decimal; elsewhere they may part an address. */
    const char *marks = table->separator == ';' ? "., '\xc2\xe2" : ", '\xc2\xe2";
    const char *grouped = "^-?\\d{1,3}([.,'\\h\\x{2019}]\\d{3})+([.,]\\d+)?$";

    if (strpbrk(cell, marks) && g_ascii_isdigit(cell[cell[0] == '-']) && g_utf8_validate(cell, -1, NULL) &&
        g_regex_match_simple(grouped, cell, 0, 0))
        base_table_die(table, row,
                       "\"%s\" seems to have thousands separators.\n"
                       "Write %s without them, and with a decimal point.",
                       cell, base_table_name(table, column));
}

static bool is_number(const struct base_table *table, size_t row, size_t column)
{
    double number;
    return base_table_number(table, base_table_cell(table, row, column), &number);
}

/* `repeats` has, for each column that has been asked about, whether each of its texts comes again. */
static bool is_alone_in_column(const struct base_table *table, GHashTable **repeats, size_t row,
                               size_t column)
{
    if (!repeats[column]) {
        repeats[column] = g_hash_table_new(g_str_hash, g_str_equal);
        for (size_t other = 0; other < table->n_rows; other++) {
            char *cell = (char *)base_table_cell(table, other, column);
            g_hash_table_insert(repeats[column], cell,
                                GINT_TO_POINTER(g_hash_table_contains(repeats[column], cell)));
        }
    }
    return !g_hash_table_lookup(repeats[column], base_table_cell(table, row, column));
}

/* A spreadsheet's last row may sum up the others. Its label is no category if no other row has it. */
static void refuse_summary(const struct base_table *table, GHashTable **repeats)
{
    static const char *const labels[] = {"total", "totals", "total:", "grand total", "sum", "average", NULL};
    size_t last = table->n_rows - 1;

    for (size_t column = 0; last > 0 && column < table->n_columns; column++) {
        const char *cell = base_table_cell(table, last, column);
        g_autofree char *lower = g_ascii_strdown(cell, -1);

        if (g_strv_contains(labels, lower) && is_alone_in_column(table, repeats, last, column))
            base_table_die(table, last,
                           "\"%s\" looks like a summary of the runs above.\nRemove the row, or if it is a "
                           "run, rename that value.",
                           cell);
    }
}

/* The row's first word, "" if it has only missing cells, or NULL if it has something of a run: a time, a
 * number, or a category that another row has. */
static const char *stray_text(const struct base_table *table, GHashTable **repeats, size_t row,
                              size_t seconds_column)
{
    const char *text = "";

    if (!is_missing(base_table_cell(table, row, seconds_column)))
        return NULL;
    for (size_t column = table->n_columns; column-- > 0;) {
        if (is_missing(base_table_cell(table, row, column)))
            continue;
        if (is_number(table, row, column) || !is_alone_in_column(table, repeats, row, column))
            return NULL;
        text = base_table_cell(table, row, column);
    }
    return text;
}

/* Only among runs that have numbers can a row of new words be told from a run to predict. */
static bool has_numbers(const struct base_table *table, size_t seconds_column)
{
    for (size_t row = 0; row < table->n_rows; row++)
        for (size_t column = 0; column < table->n_columns; column++)
            if (column != seconds_column && is_number(table, row, column))
                return true;
    return false;
}

static bool starts_with_units(const struct base_table *table, GHashTable **repeats, size_t seconds_column,
                              bool is_numeric)
{
    const char *unit = base_table_cell(table, 0, seconds_column),
               *text = stray_text(table, repeats, 0, seconds_column);

    if (text)
        return *text ? is_numeric : table->n_columns > 1;
    return g_regex_match_simple("^[[(]?(in )?(s|secs?|seconds?)[])]?$", unit, G_REGEX_CASELESS | G_REGEX_RAW,
                                0);
}

static void refuse_remark(const struct base_table *table, GHashTable **repeats, size_t row,
                          size_t seconds_column)
{
    const char *text = stray_text(table, repeats, row, seconds_column);

    if (text && *text)
        base_table_die(table, row,
                       "\"%s\" looks like a remark: its row has no time and no number.\n"
                       "Remove the row, or start it with \"# \".",
                       text);
}

/* A word among numbers may be meant, as "auto" is, or be a slip, as "ca. 40" and "#DIV/0!" are. */
static void mention_word_among_numbers(const struct base_table *table, size_t first_row, size_t column)
{
    size_t n_numbers = 0, n_words = 0, word_row = 0;

    for (size_t row = first_row; row < table->n_rows; row++) {
        if (is_number(table, row, column))
            n_numbers++;
        else if (!is_missing(base_table_cell(table, row, column)) && n_words++ == 0)
            word_row = row;
    }
    if (n_words > 0 && n_numbers >= NUMBERS_PER_SLIP * n_words)
        base_log("%s, line %u: %s is \"%s\" among numbers, and is taken as a category.", table->path,
                 base_table_line(table, word_row), base_table_name(table, column),
                 base_table_cell(table, word_row, column));
}

static float read_seconds(const struct base_table *table, size_t row, size_t column)
{
    const char *cell = base_table_cell(table, row, column);
    double seconds;

    if (is_missing(cell))
        return NAN;
    if (!base_table_number(table, cell, &seconds) || strchr(cell, '%')) {
        refuse_grouped_digits(table, row, column);
        seconds = base_text_parse_duration(cell);
        if (seconds == 0)
            base_table_die(table, row,
                           "seconds is \"%s\", which is no run time.\n"
                           "Write a number, or leave it empty to have it predicted.",
                           cell);
    }
    if (seconds < 0 || seconds > SC_COST_MAX_S)
        base_table_die(table, row, "seconds is %s, which is %s.\nCorrect the row, or remove it.", cell,
                       seconds < 0 ? "negative" : "longer than any run");
    return (float)seconds;
}

static void read_values(const struct base_table *table, size_t row, size_t seconds_column,
                        struct sc_cost_task *task)
{
    for (size_t column = 0; column < table->n_columns; column++) {
        const char *cell = base_table_cell(table, row, column);
        size_t place = column - (column > seconds_column);
        double number;

        if (column == seconds_column || place >= SC_COST_VALUES || is_missing(cell))
            continue;
        if (base_table_number(table, cell, &number)) {
            sc_cost_task_set_number(task, place, number);
        } else {
            refuse_grouped_digits(table, row, column);
            sc_cost_task_set_category(task, place, cell, strlen(cell));
        }
    }
}

/* A clock that shows 0 is too coarse for the run, which is taken as half the shortest that it has shown. */
static void raise_zeros(struct disp_run_log *log)
{
    float shortest_s = 1;

    for (size_t run = 0; run < log->n_runs; run++) {
        if (log->real_s[run] == 0)
            log->real_s[run] = shortest_s / 2;
        else
            shortest_s = fminf(shortest_s, log->real_s[run]);
    }
}

struct disp_run_log *disp_run_log_read(const char *path)
{
    struct base_table *table = base_table_read(path, (const char *[]){"seconds", NULL});

    if (table->n_rows > MAX_RUNS)
        base_table_die(table, MAX_RUNS, "a log has at most 1,000,000 runs.\nKeep only the latest.");

    g_autofree GHashTable **repeats = g_new0(GHashTable *, table->n_columns);
    size_t seconds_column = (size_t)base_table_column(table, "seconds");
    bool is_numeric = has_numbers(table, seconds_column);
    size_t first_row = table->n_rows > 1 && starts_with_units(table, repeats, seconds_column, is_numeric);
    size_t n_runs = table->n_rows - first_row;
    g_autofree char *name = g_path_get_basename(path);
    struct disp_run_log *log = g_new(struct disp_run_log, 1);

    *log = (struct disp_run_log){base_text_printable(bytes_of_text(name)), n_runs,
                                 g_new0(struct sc_cost_task, n_runs), g_new0(float, n_runs),
                                 g_new0(struct sc_estimate, n_runs)};
    refuse_summary(table, repeats);
    if (table->n_columns - 1 > SC_COST_VALUES)
        base_log("%s has %zu parameters, and only the first %d are used.\nPut those that matter first.", path,
                 table->n_columns - 1, SC_COST_VALUES);
    for (size_t row = first_row; row < table->n_rows; row++) {
        log->real_s[row - first_row] = read_seconds(table, row, seconds_column);
        read_values(table, row, seconds_column, &log->tasks[row - first_row]);
        if (is_numeric)
            refuse_remark(table, repeats, row, seconds_column);
    }
    for (size_t column = 0; column < table->n_columns; column++)
        if (column != seconds_column)
            mention_word_among_numbers(table, first_row, column);
    raise_zeros(log);
    for (size_t column = 0; column < table->n_columns; column++)
        g_clear_pointer(&repeats[column], g_hash_table_unref);
    base_table_free(table);
    return log;
}

void disp_run_log_free(struct disp_run_log *log)
{
    g_free(log->name);
    g_free(log->tasks);
    g_free(log->real_s);
    g_free(log->estimates);
    g_free(log);
}
