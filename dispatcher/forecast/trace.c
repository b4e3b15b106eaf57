/* A trace: CSV of `time,load`, in which an empty load is off and an absent row is unknown. */
#include "base/log.h"
#include "base/table.h"
#include "dispatcher/forecast/forecast.h"

/* A row stands for the trace's usual step, but never for longer than this. */
#define STEP_MAX_S 86400
/* A longer replay learns nothing more. */
#define REPLAY_MAX_S (366 * 86400)
/* The years 1982 to 2064, as a spreadsheet numbers their days. */
#define SHEET_DAY_MIN 30000
#define SHEET_DAY_MAX 60000

static struct disp_row *row_at(const struct disp_trace *trace, guint index)
{
    return &g_array_index(trace->rows, struct disp_row, index);
}

/* A row may end before its load because it was saved without its empty cells, and is then off, or because it
 * was cut short. The first is believed of a file that has several such rows and writes no empty load. */
static void settle_short_rows(struct base_table *table, const int columns[2])
{
    size_t last_column = (size_t)MAX(columns[0], columns[1]), n_short = 0, n_empty = 0, first_short = 0;

    for (size_t row = 0; row < table->n_rows; row++) {
        if (base_table_has_cell(table, row, last_column))
            n_empty += !*base_table_cell(table, row, (size_t)columns[1]);
        else if (n_short++ == 0)
            first_short = row;
    }
    if (n_short == 0 || (n_short > 1 && n_empty == 0))
        return;
    if (first_short == 0 || first_short + 1 < table->n_rows)
        base_table_die(
            table, first_short,
            "the row ends before its %s.\n"
            "Write an empty load, with its \"%c\", where the machine was off; else delete the row.",
            base_table_name(table, last_column), table->separator);
    base_log("%s, line %u: the last row is cut short, and is left out.", table->path,
             g_array_index(table->lines, unsigned, table->n_rows));
    table->n_rows--;
}

/* Two things that a spreadsheet makes of times would pass for Unix seconds. */
static void refuse_mangled_times(const struct base_table *table, size_t column)
{
    bool are_days = true, has_fraction = false;

    for (size_t row = 0; row < table->n_rows; row++) {
        const char *text = base_table_cell(table, row, column);
        double number;
        if (row && strcasestr(text, "e+") && strcmp(text, base_table_cell(table, row - 1, column)) == 0)
            base_table_die(table, row,
                           "the time \"%s\" has been rounded.\nSave the column with all its digits.", text);
        are_days = are_days && base_table_number(table, text, &number) && number >= SHEET_DAY_MIN &&
                   number < SHEET_DAY_MAX;
        has_fraction |= are_days && number > (int)number;
    }
    if (are_days && has_fraction)
        base_table_die(table, 0,
                       "the time \"%s\" looks like a spreadsheet's count of days.\n"
                       "Format the column as 2027-01-31 18:00, and save it again.",
                       base_table_cell(table, 0, column));
}

/* The order that the file's own dates prove, or 0. A clock that counts from 0 passes 20270101 in its eighth
 * month. */
static enum disp_date_order find_date_order(const struct base_table *table, size_t column)
{
    struct disp_moment moment;

    for (size_t row = 0; row < table->n_rows; row++) {
        const char *text = base_table_cell(table, row, column);
        size_t n_digits = strspn(text, G_CSET_DIGITS);
        if (n_digits && n_digits < 8 && !text[n_digits])
            return DISP_SECONDS;
        if (!strpbrk(text, "/-"))
            continue;
        bool day_first = disp_moment_parse(text, DISP_DAY_FIRST, &moment);
        if (day_first != disp_moment_parse(text, DISP_MONTH_FIRST, &moment))
            return day_first ? DISP_DAY_FIRST : DISP_MONTH_FIRST;
        if (n_digits == 4)
            break;
    }
    return 0;
}

static struct disp_row read_row(const struct base_table *table, size_t row, const int columns[2],
                                enum disp_date_order order)
{
    const char *time = base_table_cell(table, row, (size_t)columns[0]),
               *load = base_table_cell(table, row, (size_t)columns[1]);
    struct disp_moment moment;
    double number = -1;

    if (!disp_moment_parse(time, order, &moment)) {
        if (!order && disp_moment_parse(time, DISP_DAY_FIRST, &moment))
            base_table_die(table, row,
                           "the date in \"%s\" is ambiguous: it could be day first or month first.\n"
                           "Write dates as 2027-01-31.",
                           time);
        base_table_die(table, row, "\"%s\" is not a time.\nWrite Unix seconds, or 2027-01-31 18:00.", time);
    }
    if (*load && (!base_table_number(table, load, &number) || number < 0 || number > 1))
        base_table_die(table, row,
                       "the load \"%s\" is not a number from 0 to 1.\n"
                       "Divide percentages by 100, and leave the load empty where the machine was off.",
                       load);
    return (struct disp_row){moment.wall_s - moment.offset_s, moment.offset_s, (float)number};
}

static int by_time(const void *a, const void *b)
{
    const struct disp_row *first = a, *second = b;
    return first->unix_s != second->unix_s
               ? (first->unix_s > second->unix_s) - (first->unix_s < second->unix_s)
               : (first->load > second->load) - (first->load < second->load);
}

/* Rows of one time become one: off if any is, and else their mean. */
static void merge_repeats(struct disp_trace *trace)
{
    guint n_kept = 0, n_merged = 0;

    for (guint i = 0; i < trace->rows->len; i++) {
        struct disp_row row = *row_at(trace, i), *kept = row_at(trace, MAX(n_kept, 1) - 1);
        if (n_kept == 0 || row.unix_s != kept->unix_s) {
            *row_at(trace, n_kept++) = row;
            n_merged = 1;
        } else if (kept->load >= 0) {
            kept->load += (row.load - kept->load) / (float)++n_merged;
        }
    }
    g_array_set_size(trace->rows, n_kept);
}

struct disp_trace disp_trace_read(const char *path)
{
    struct base_table *table = base_table_read(path, (const char *[]){"time", "load", NULL});
    const int columns[] = {base_table_column(table, "time"), base_table_column(table, "load")};

    settle_short_rows(table, columns);
    refuse_mangled_times(table, (size_t)columns[0]);

    enum disp_date_order order = find_date_order(table, (size_t)columns[0]);
    struct disp_trace trace = {
        g_array_sized_new(FALSE, FALSE, sizeof(struct disp_row), (guint)table->n_rows)};
    bool is_in_order = true;

    for (guint row = 0; row < table->n_rows; row++) {
        g_array_append_vals(trace.rows, (struct disp_row[]){read_row(table, row, columns, order)}, 1);
        is_in_order &= row == 0 || row_at(&trace, row - 1)->unix_s < row_at(&trace, row)->unix_s;
    }
    if (!is_in_order) {
        g_array_sort(trace.rows, by_time);
        merge_repeats(&trace);
    }
    base_table_free(table);
    return trace;
}

static guint count_before(const struct disp_trace *trace, int64_t time_s, bool is_wall)
{
    guint count = trace->rows->len;

    while (count &&
           row_at(trace, count - 1)->unix_s + (is_wall ? row_at(trace, count - 1)->offset_s : 0) >= time_s)
        count--;
    return count;
}

static int by_size(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static int64_t gap_before_s(const struct disp_trace *trace, guint index)
{
    return row_at(trace, index)->unix_s - row_at(trace, index - 1)->unix_s;
}

/* The median gap among the first `count` rows. */
static int64_t usual_step_s(const struct disp_trace *trace, guint count)
{
    g_autoptr(GArray) gaps = g_array_new(FALSE, FALSE, sizeof(int64_t));

    for (guint i = 1; i < count; i += 1 + count / 1000)
        g_array_append_vals(gaps, (int64_t[]){gap_before_s(trace, i)}, 1);
    g_array_sort(gaps, by_size);
    return gaps->len ? MIN(g_array_index(gaps, int64_t, (gaps->len - 1) / 2), STEP_MAX_S) : SC_SLOT_S;
}

struct disp_row disp_trace_locate(const struct disp_trace *trace, struct disp_moment moment)
{
    int64_t unix_s = moment.wall_s - moment.offset_s;
    int32_t offset_s =
        row_at(trace, MAX(count_before(trace, unix_s + 1, !moment.has_offset), 1) - 1)->offset_s;

    return (struct disp_row){moment.has_offset ? unix_s : moment.wall_s - offset_s, offset_s};
}

struct disp_row disp_trace_end(const struct disp_trace *trace)
{
    struct disp_row end = *row_at(trace, trace->rows->len - 1);

    end.unix_s += usual_step_s(trace, trace->rows->len);
    return end;
}

/* A row lasts for the usual step, or for that of the rows around it where they keep another. */
static int64_t length_of_s(const struct disp_trace *trace, guint index, guint count, int64_t usual_s)
{
    int64_t gap_s = index + 1 < count ? gap_before_s(trace, index + 1) : usual_s;
    bool is_regular = index > 0 && index + 2 < count && gap_before_s(trace, index) == gap_s &&
                      gap_before_s(trace, index + 2) == gap_s;

    return MIN(gap_s, is_regular ? STEP_MAX_S : usual_s);
}

/* The same, judged by earlier rows alone. */
static int64_t length_so_far_s(const struct disp_trace *trace, guint index, guint count, int64_t usual_s)
{
    bool is_regular = index > 1 && gap_before_s(trace, index) == gap_before_s(trace, index - 1);
    int64_t step_s = is_regular ? CLAMP(gap_before_s(trace, index), usual_s, STEP_MAX_S) : usual_s;

    return index + 1 < count ? MIN(gap_before_s(trace, index + 1), step_s) : step_s;
}

struct tally {
    float on_s, off_s, load_s;
};

static struct disp_slots tally_slots(const struct disp_trace *trace, struct disp_row until, int64_t max_count,
                                     int64_t step_s, typeof(length_of_s) *row_length_s)
{
    guint count = count_before(trace, until.unix_s, false);
    int64_t until_wall_s = until.unix_s + until.offset_s;
    int64_t end = (until_wall_s + SC_SLOT_S - 1) / SC_SLOT_S;
    int64_t first = count ? (row_at(trace, 0)->unix_s + row_at(trace, 0)->offset_s) / SC_SLOT_S : end;
    struct disp_slots slots = {CLAMP(first, end - max_count, end - 1), g_byte_array_new()};
    g_autofree struct tally *tallies = g_new0(struct tally, end - slots.first);

    for (guint i = 0; i < count; i++) {
        const struct disp_row *row = row_at(trace, i);
        int64_t from_s = row->unix_s + row->offset_s,
                to_s = MIN(from_s + row_length_s(trace, i, count, step_s), until_wall_s);
        for (int64_t slot = MAX(from_s / SC_SLOT_S, slots.first); slot * SC_SLOT_S < to_s; slot++) {
            struct tally *tally = &tallies[slot - slots.first];
            float length_s = (float)MAX(MIN(to_s, (slot + 1) * SC_SLOT_S) - MAX(from_s, slot * SC_SLOT_S), 0);
            *(row->load < 0 ? &tally->off_s : &tally->on_s) += length_s;
            tally->load_s += MAX(row->load, 0) * length_s;
        }
    }
    /* Any outage counts for its whole slot, as in an agent; but the last slot is the present. */
    if (count && row_at(trace, count - 1)->load >= 0)
        tallies[end - slots.first - 1].off_s = 0;
    for (const struct tally *tally = tallies; tally < tallies + (end - slots.first); tally++) {
        uint8_t value = tally->off_s > 0  ? SC_OFF
                        : tally->on_s > 0 ? sc_value_of(tally->load_s / tally->on_s)
                                          : SC_UNKNOWN;
        g_byte_array_append(slots.values, &value, 1);
    }
    return slots;
}

struct disp_slots disp_trace_slots(const struct disp_trace *trace, struct disp_row until, int64_t max_count)
{
    return tally_slots(trace, until, max_count, usual_step_s(trace, count_before(trace, until.unix_s, false)),
                       length_of_s);
}

struct disp_slots disp_trace_replay_slots(const struct disp_trace *trace, struct disp_row start)
{
    int64_t span_s =
        CLAMP(row_at(trace, trace->rows->len - 1)->unix_s + STEP_MAX_S - start.unix_s, 0, REPLAY_MAX_S);

    return tally_slots(trace, (struct disp_row){start.unix_s + span_s, start.offset_s},
                       SC_HISTORY_SLOTS + span_s / SC_SLOT_S + 2,
                       usual_step_s(trace, count_before(trace, start.unix_s, false)), length_so_far_s);
}
