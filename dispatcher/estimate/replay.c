#include <math.h>

#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "dispatcher/estimate/estimate.h"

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

/* A spreadsheet's last row may sum up the others. Its label is no category if no other row has it. */
static void refuse_summary(const struct base_table *table)
{
    static const char *const labels[] = {"total", "totals", "total:", "grand total", "sum", "average", NULL};
    size_t last = table->n_rows - 1;

    for (size_t column = 0; last > 0 && column < table->n_columns; column++) {
        const char *cell = base_table_cell(table, last, column);
        g_autofree char *lower = g_ascii_strdown(cell, -1);
        bool is_label = g_strv_contains(labels, lower);

        for (size_t row = 0; is_label && row < last; row++)
            is_label = strcmp(cell, base_table_cell(table, row, column)) != 0;
        if (is_label)
            base_table_die(table, last,
                           "\"%s\" looks like a summary of the runs above.\nRemove the row, or if it is a "
                           "run, rename that value.",
                           cell);
    }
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
    size_t seconds_column = (size_t)base_table_column(table, "seconds"), n_runs = table->n_rows;
    g_autofree char *name = g_path_get_basename(path);
    struct disp_run_log *log = g_new(struct disp_run_log, 1);

    *log = (struct disp_run_log){base_text_printable(bytes_of_text(name)), n_runs,
                                 g_new0(struct sc_cost_task, n_runs), g_new0(float, n_runs),
                                 g_new0(struct sc_estimate, n_runs)};
    refuse_summary(table);
    if (table->n_columns - 1 > SC_COST_VALUES)
        base_log("%s has %zu parameters, and only the first %d are used.\nPut those that matter first.", path,
                 table->n_columns - 1, SC_COST_VALUES);
    for (size_t row = 0; row < n_runs; row++) {
        log->real_s[row] = read_seconds(table, row, seconds_column);
        read_values(table, row, seconds_column, &log->tasks[row]);
    }
    raise_zeros(log);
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

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct disp_score disp_run_log_replay(struct disp_run_log *log, enum sc_cost_method method)
{
    g_autofree struct sc_cost_model *model = g_new(struct sc_cost_model, 1);
    g_autofree double *errors = g_new(double, log->n_runs);
    double log_errors = 0, n_in_range = 0;
    size_t count = 0;

    sc_cost_init(model, method);
    for (size_t run = 0; run < log->n_runs; run++) {
        float real_s = log->real_s[run];
        log->estimates[run] = isnan(real_s) ? sc_cost_predict(model, &log->tasks[run])
                                            : sc_cost_learn(model, &log->tasks[run], real_s);
        if (!disp_run_is_scored(log, run))
            continue;
        double ratio = (double)log->estimates[run].cost_s / real_s;
        errors[count++] = fabs(ratio - 1);
        log_errors += fabsf(logf((float)ratio));
        n_in_range += disp_run_is_in_range(log, run);
    }
    if (count == 0)
        return (struct disp_score){0};
    qsort(errors, count, sizeof *errors, by_size);
    return (struct disp_score){count, log_errors / (double)count, errors[count / 2],
                               n_in_range / (double)count};
}
