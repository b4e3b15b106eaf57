/* The coming days as a heat map, a row for each: in the terminal, and as SVG. */
#include "dispatcher/draw/svg.h"
#include "dispatcher/forecast/forecast.h"
#include "view/gantt.h"

#define CELL_SLOTS 3
#define DAY_CELLS (SC_DAY_SLOTS / CELL_SLOTS)
#define LABEL_COLUMNS 12
#define CELL_WIDTH 14
#define CELL_HEIGHT 24
#define SVG_LEFT 90
#define SVG_TOP 56

static const char *const shades[] = {"·", "░", "▒", "▓", "█"};
static const char legend[] =
    "free for guests:  · none  ░ a quarter  ▒ half  ▓ three quarters  █ all   x likely off";

/* The mean of half an hour, or what the outlook has of it. */
struct cell {
    int n_steps;
    float free, p_off, p_up;
};

static struct cell cell_at(struct disp_outlook outlook, int64_t day, int column)
{
    int64_t first = day * SC_DAY_SLOTS + (int64_t)column * CELL_SLOTS - outlook.first_slot;
    struct cell cell = {0};

    for (int64_t step = MAX(first, 0); step < MIN(first + CELL_SLOTS, outlook.n_steps); step++) {
        cell.n_steps++;
        cell.free += (sc_step_free(outlook.steps[step]) - cell.free) / (float)cell.n_steps;
        cell.p_off += (outlook.steps[step].p_off - cell.p_off) / (float)cell.n_steps;
        cell.p_up = outlook.steps[step].p_up;
    }
    return cell;
}

static int64_t first_day(struct disp_outlook outlook)
{
    return outlook.first_slot / SC_DAY_SLOTS;
}

static int64_t last_day(struct disp_outlook outlook)
{
    return (outlook.first_slot + outlook.n_steps - 1) / SC_DAY_SLOTS;
}

static void print_hours(const char *after)
{
    printf("%*s", LABEL_COLUMNS, "");
    for (int hour = 0; hour < 24; hour += 3)
        printf("%-*d", DAY_CELLS / 8, hour);
    puts(after);
}

/* Returns the chance of staying up to the row's end. */
static float print_row(const char *label, struct disp_outlook outlook, int64_t day)
{
    float p_up = 0;

    printf("%-*s", LABEL_COLUMNS, label);
    for (int column = 0; column < DAY_CELLS; column++) {
        struct cell cell = cell_at(outlook, day, column);
        fputs(!cell.n_steps       ? " "
              : cell.p_off > 0.5F ? "x"
                                  : shades[(int)(CLAMP(cell.free, 0, 1) * 4 + 0.5F)],
              stdout);
        p_up = cell.n_steps ? cell.p_up : p_up;
    }
    return p_up;
}

void disp_picture_print(struct disp_outlook outlook)
{
    print_hours("  never off by then");
    for (int64_t day = first_day(outlook); day <= last_day(outlook); day++) {
        g_autofree char *label = view_wall_text(day * 86400, "%a %d %b");
        printf("  %3.0f%%\n", 100 * print_row(label, outlook, day));
    }
    printf("\n%s\n", legend);
}

void disp_picture_print_patterns(const struct sc_patterns *patterns)
{
    struct sc_step steps[SC_DAY_SLOTS];

    print_hours("");
    for (int symbol = 0; symbol < SC_N_PATTERNS && patterns->patterns[symbol].n_days; symbol++) {
        const struct sc_pattern *pattern = &patterns->patterns[symbol];
        g_autofree char *label = g_strdup_printf("pattern %c", 'A' + symbol);
        for (int slot = 0; slot < SC_DAY_SLOTS; slot++)
            steps[(slot + patterns->boundary) % SC_DAY_SLOTS] =
                (struct sc_step){pattern->load[slot], pattern->off[slot]};
        print_row(label, (struct disp_outlook){0, SC_DAY_SLOTS, steps}, 0);
        printf("  %2d day%s\n", pattern->n_days, pattern->n_days == 1 ? "" : "s");
    }
    printf("\n%s\nDays are cut at %02d:%d0. What has followed each run of three:\n\nAFTER    A     B     C\n",
           legend, patterns->boundary / SC_HOUR_SLOTS, patterns->boundary % SC_HOUR_SLOTS);
    for (int row = 0; row < SC_MARKOV_CONTEXTS; row++) {
        const uint16_t *counts = patterns->markov.counts[row];
        const int8_t context[] = {(int8_t)(row / 9), (int8_t)(row / 3 % 3), (int8_t)(row % 3)};
        if (counts[0] + counts[1] + counts[2] == 0)
            continue;
        printf("%c%c%c  ", 'A' + context[0], 'A' + context[1], 'A' + context[2]);
        for (int next = 0; next < SC_N_PATTERNS; next++)
            printf("  %.2f", sc_markov_chance(&patterns->markov, context, next, SC_N_PATTERNS));
        putchar('\n');
    }
}

static void add_box(GString *svg, int x, int y, float free, float p_off)
{
    g_autofree char *colour = g_strdup_printf("rgb(%.0f,%.0f,%.0f)", 250 - 220 * free - 190 * p_off,
                                              235 - 95 * free - 170 * p_off, 200 - 110 * free - 120 * p_off);
    disp_svg_box(svg, x, y, CELL_WIDTH, CELL_HEIGHT - 2, colour);
}

void disp_picture_write_svg(struct disp_outlook outlook, const char *path)
{
    static const char *const keys[] = {"free for guests", "in use", "off"};
    int right = SVG_LEFT + DAY_CELLS * CELL_WIDTH, y = SVG_TOP;
    int64_t n_days = last_day(outlook) - first_day(outlook) + 1;
    GString *svg = disp_svg_new(right + 80, (double)(SVG_TOP + n_days * CELL_HEIGHT + 10));

    for (int key = 0; key < 3; key++) {
        add_box(svg, SVG_LEFT + 140 * key, 6, key == 0, key == 2);
        disp_svg_text(svg, SVG_LEFT + 140 * key + 20, 21, "", "%s", keys[key]);
    }
    for (int hour = 0; hour < 24; hour += 3)
        disp_svg_text(svg, SVG_LEFT + hour * 2 * CELL_WIDTH, SVG_TOP - 6, "", "%02d:00", hour);
    disp_svg_text(svg, right + 8, SVG_TOP - 6, "", "never off");

    for (int64_t day = first_day(outlook); day <= last_day(outlook); day++, y += CELL_HEIGHT) {
        g_autofree char *label = view_wall_text(day * 86400, "%a %d %b");
        float p_up = 0;
        for (int column = 0; column < DAY_CELLS; column++) {
            struct cell cell = cell_at(outlook, day, column);
            if (cell.n_steps)
                add_box(svg, SVG_LEFT + column * CELL_WIDTH, y, cell.free, cell.p_off);
            p_up = cell.n_steps ? cell.p_up : p_up;
        }
        disp_svg_text(svg, 8, y + 15, "", "%s", label);
        disp_svg_text(svg, right + 8, y + 15, "", "%.0f%%", 100 * p_up);
    }
    disp_svg_save(svg, path);
}
