/* A Gantt chart in a terminal. */
#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dispatcher/draw/gantt.h"

#define MAX_ROWS 40
#define MIN_COLUMNS 30
#define MAX_COLUMNS 160
#define TICK_COLUMNS 8
#define OFF_GLYPH "·"

struct row {
    char *label;
    const char *glyphs[MAX_COLUMNS]; /* of one lane */
    double busy[MAX_COLUMNS];        /* of several: how many hold a task */
};

struct sheet {
    const struct view_gantt *gantt;
    guint lanes_per_row, n_rows;
    int label_columns, n_columns;
    bool has_off;
    struct row rows[MAX_ROWS];
};

static guint lanes_in(const struct sheet *sheet, guint row)
{
    return MIN(sheet->lanes_per_row, sheet->gantt->lanes->len - row * sheet->lanes_per_row);
}

static void lay_out(struct sheet *sheet)
{
    const GPtrArray *lanes = sheet->gantt->lanes;
    struct winsize size = {0};
    int columns = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;

    sheet->lanes_per_row = lanes->len <= MAX_ROWS ? 1 : (lanes->len - 1) / (MAX_ROWS / 2) + 1;
    sheet->n_rows = (lanes->len + sheet->lanes_per_row - 1) / sheet->lanes_per_row;
    for (guint i = 0; i < sheet->n_rows; i++) {
        const char *name = lanes->pdata[i * sheet->lanes_per_row];
        guint n_more = lanes_in(sheet, i) - 1;
        sheet->rows[i].label = n_more ? g_strdup_printf("%s +%u", name, n_more) : g_strdup(name);
        sheet->label_columns = MAX(sheet->label_columns, view_gantt_name_width(sheet->rows[i].label) + 2);
    }
    sheet->n_columns = CLAMP(columns - 1 - sheet->label_columns, MIN_COLUMNS, MAX_COLUMNS);
}

static void paint_outages(struct sheet *sheet)
{
    for (guint lane = 0; lane < sheet->n_rows; lane++) {
        const float *loads = sheet->gantt->loads + lane * VIEW_GANTT_SAMPLES;
        for (int column = 0; column < sheet->n_columns; column++) {
            if (loads[(2 * column + 1) * VIEW_GANTT_SAMPLES / (2 * sheet->n_columns)] < 0) {
                sheet->rows[lane].glyphs[column] = OFF_GLYPH;
                sheet->has_off = true;
            }
        }
    }
}

/* A bar opens with its task's number, where there is room. */
static void paint_bar(struct row *row, const struct view_bar *bar, int first, int end)
{
    static const char digits[][2] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};
    char number[24];
    int length = snprintf(number, sizeof number, "%lu", bar->task);

    for (int i = 0; i < end - first; i++)
        row->glyphs[first + i] =
            i < length && length < end - first ? digits[number[i] - '0'] : view_bar_looks[bar->kind].glyph;
}

static void add_bar(struct sheet *sheet, const struct view_bar *bar)
{
    struct row *row = &sheet->rows[bar->lane / sheet->lanes_per_row];
    double from = bar->start_s / sheet->gantt->span_s * sheet->n_columns,
           to = bar->end_s / sheet->gantt->span_s * sheet->n_columns;
    int first = MIN((int)lround(from), sheet->n_columns - 1);

    /* A sliver does not hide the bar before it. */
    if (lround(to) > first || !row->glyphs[first])
        paint_bar(row, bar, first, MAX((int)lround(to), first + 1));
    for (int column = (int)from; column < fmin(to, sheet->n_columns); column++)
        row->busy[column] += fmin(to, column + 1) - fmax(from, column);
}

static void print_axis(const struct sheet *sheet)
{
    struct view_tick ticks[MAX_COLUMNS / TICK_COLUMNS];
    int count = view_gantt_ticks(sheet->gantt, ticks, sheet->n_columns / TICK_COLUMNS), printed = 0;

    printf("%*s", sheet->label_columns, "");
    for (int i = 0; i < count; i++) {
        int column = (int)lround(ticks[i].at * sheet->n_columns);
        if (column + (int)strlen(ticks[i].label) < sheet->n_columns)
            printed += printf("%*s|%s", column - printed, "", ticks[i].label);
    }
    putchar('\n');
}

static void print_row(const struct sheet *sheet, guint index)
{
    static const char *const heights[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct row *row = &sheet->rows[index];
    g_autoptr(GString) line = g_string_new(NULL);

    g_string_printf(line, "%s%*s", row->label, sheet->label_columns - view_gantt_name_width(row->label), "");
    for (int column = 0; column < sheet->n_columns; column++) {
        const char *glyph = sheet->lanes_per_row == 1
                                ? row->glyphs[column]
                                : heights[(int)fmin(ceil(8 * row->busy[column] / lanes_in(sheet, index)), 8)];
        g_string_append(line, glyph ? glyph : " ");
    }
    puts(g_strchomp(line->str));
}

static void print_legend(const struct sheet *sheet)
{
    if (sheet->lanes_per_row > 1) {
        printf("\nA row is %u of %u cores, and as high as they are busy. --svg draws each.\n",
               sheet->lanes_per_row, sheet->gantt->lanes->len);
        return;
    }
    putchar('\n');
    for (int kind = 0; kind < VIEW_N_BAR_KINDS; kind++)
        if (sheet->gantt->kinds & 1U << kind)
            printf("%s %s   ", view_bar_looks[kind].glyph, view_bar_looks[kind].name);
    printf("%snumbers are tasks\n", sheet->has_off ? OFF_GLYPH " off   " : "");
}

void disp_gantt_print(const struct view_gantt *gantt)
{
    g_autofree struct sheet *sheet = g_new0(struct sheet, 1);

    sheet->gantt = gantt;
    lay_out(sheet);
    if (gantt->loads && sheet->lanes_per_row == 1)
        paint_outages(sheet);
    for (guint i = 0; i < gantt->bars->len; i++)
        add_bar(sheet, &g_array_index(gantt->bars, struct view_bar, i));
    print_axis(sheet);
    for (guint i = 0; i < sheet->n_rows; i++) {
        print_row(sheet, i);
        g_free(sheet->rows[i].label);
    }
    print_legend(sheet);
}
