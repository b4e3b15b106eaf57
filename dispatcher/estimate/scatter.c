#include <math.h>
#include <stdio.h>

#include "dispatcher/draw/svg.h"
#include "dispatcher/estimate/estimate.h"

#define ROWS 16
#define COLUMNS 56
#define SVG_PLOT 480
#define SVG_MARGIN 70
#define SVG_MAX_POINTS 5000

/* Both axes span the same whole powers of ten, so a perfect prediction lies on the diagonal. */
struct scale {
    int low, high;
};

static struct scale scale_of(const struct disp_run_log *log)
{
    float least_s = INFINITY, most_s = 0;

    for (size_t run = 0; run < log->n_runs; run++) {
        if (disp_run_is_scored(log, run)) {
            least_s = fminf(least_s, fminf(log->real_s[run], log->estimates[run].cost_s));
            most_s = fmaxf(most_s, fmaxf(log->real_s[run], log->estimates[run].cost_s));
        }
    }
    return (struct scale){(int)floorf(log10f(least_s)), (int)floorf(log10f(most_s)) + 1};
}

/* From 0 to 1. */
static double along(struct scale scale, double seconds)
{
    return (log10(seconds) - scale.low) / (scale.high - scale.low);
}

static int cell_of(struct scale scale, double seconds, int n_cells)
{
    int cell = (int)(along(scale, seconds) * n_cells);
    return CLAMP(cell, 0, n_cells - 1);
}

static void print_real_axis(struct scale scale)
{
    g_autoptr(GString) labels = g_string_new(NULL);

    printf("%10s +", "");
    for (int column = 0; column < COLUMNS; column++)
        putchar('-');
    for (int power = scale.low; power <= scale.high; power++) {
        int gap = cell_of(scale, pow(10, power), COLUMNS) - (int)labels->len;
        if (gap > 0 || labels->len == 0)
            g_string_append_printf(labels, "%*s%gs", gap, "", pow(10, power));
    }
    printf("\n%12s%s  real\n", "", labels->str);
}

void disp_scatter_print(const struct disp_run_log *log)
{
    static const char *const shades[] = {"░", "▒", "▓", "█"};
    struct scale scale = scale_of(log);
    unsigned counts[ROWS][COLUMNS] = {{0}}, most = 1;

    for (size_t run = 0; run < log->n_runs; run++) {
        if (!disp_run_is_scored(log, run))
            continue;
        unsigned count = ++counts[cell_of(scale, log->estimates[run].cost_s, ROWS)]
                                 [cell_of(scale, log->real_s[run], COLUMNS)];
        most = MAX(most, count);
    }
    printf("%10s\n", "predicted");
    for (int row = ROWS - 1; row >= 0; row--) {
        char label[16] = "";
        for (int power = scale.low; power <= scale.high; power++)
            if (cell_of(scale, pow(10, power), ROWS) == row)
                snprintf(label, sizeof label, "%gs", pow(10, power));
        g_autoptr(GString) line = g_string_new(NULL);
        for (int column = 0; column < COLUMNS; column++) {
            unsigned count = counts[row][column];
            if (count)
                g_string_append(line, shades[(int)(3.99 * log1p(count) / log1p(most))]);
            else
                g_string_append(line, column == (2 * row + 1) * COLUMNS / (2 * ROWS) ? "/" : " ");
        }
        printf("%10s |%s\n", label, g_strchomp(line->str));
    }
    print_real_axis(scale);
}

static void append_grid(GString *svg, struct scale scale)
{
    for (int power = scale.low; power <= scale.high; power++) {
        double seconds = pow(10, power), x = SVG_PLOT * along(scale, seconds), y = SVG_PLOT - x;
        g_string_append_printf(svg, "<path d='M%.1f 0V%d M0 %.1fH%d' stroke='#ddd'/>\n", x, SVG_PLOT, y,
                               SVG_PLOT);
        disp_svg_text(svg, x, SVG_PLOT + 16, "text-anchor='middle'", "%g", seconds);
        disp_svg_text(svg, -6, y + 4, "text-anchor='end'", "%g", seconds);
    }
    g_string_append_printf(
        svg,
        "<path d=\"M0 %dL%d 0\" stroke=\"#888\"/>\n"
        "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">real seconds "
        "(<tspan fill=\"#0072b2\">within</tspan> or <tspan fill=\"#d55e00\">outside</tspan> "
        "the 80%% range)</text>\n"
        "<text transform=\"rotate(-90)\" x=\"%d\" y=\"-54\" text-anchor=\"middle\">"
        "predicted seconds</text>\n",
        SVG_PLOT, SVG_PLOT, SVG_PLOT / 2, SVG_PLOT + 40, -SVG_PLOT / 2);
}

void disp_scatter_write_svg(const struct disp_run_log *log, const char *caption, const char *path)
{
    struct scale scale = scale_of(log);
    GString *svg = disp_svg_new(SVG_PLOT + 2 * SVG_MARGIN, SVG_PLOT + 2 * SVG_MARGIN);

    g_string_append_printf(svg, "<g transform='translate(%d %d)'>\n", SVG_MARGIN, SVG_MARGIN);
    disp_svg_text(svg, 0, -38, "font-size='16'", "%s", log->name);
    disp_svg_text(svg, 0, -18, "", "%s", caption);
    append_grid(svg, scale);
    for (size_t run = 0; run < log->n_runs; run += 1 + (log->n_runs - 1) / SVG_MAX_POINTS)
        if (disp_run_is_scored(log, run))
            g_string_append_printf(svg,
                                   "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\" opacity=\".5\"/>\n",
                                   SVG_PLOT * along(scale, log->real_s[run]),
                                   SVG_PLOT * (1 - along(scale, log->estimates[run].cost_s)),
                                   disp_run_is_in_range(log, run) ? "#0072b2" : "#d55e00");
    disp_svg_save(g_string_append(svg, "</g>\n"), path);
}
