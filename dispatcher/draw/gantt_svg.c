/* A Gantt chart as SVG. */
#include <math.h>
#include <stdio.h>

#include "dispatcher/draw/gantt.h"
#include "dispatcher/draw/svg.h"

#define PLOT_WIDTH (2 * VIEW_GANTT_SAMPLES)
#define PLOT_HEIGHT 1000 /* which lanes shrink to fit, as far as they can */
#define LANE_MIN_HEIGHT 3
#define LANE_MAX_HEIGHT 26
#define TOP 100
#define MARGIN 16
#define LETTER_WIDTH 7.5
#define LINE_HEIGHT 14
#define N_TICKS 14

static const char *const load_colours[] = {NULL, "#fdf6e0", "#fbebbd", "#f8df98", "#f4d173", "#efc24e"};
static const char off_colour[] = "#b4b4b4";

struct canvas {
    const struct view_gantt *gantt;
    GString *svg;
    double left, lane_height;
};

static double add_key(GString *svg, double x, const char *colour, const char *name)
{
    disp_svg_box(svg, x, 56, 14, 12, colour);
    disp_svg_text(svg, x + 19, 66, "", "%s", name);
    return x + 32 + LETTER_WIDTH * (double)strlen(name);
}

static void add_legend(const struct canvas *canvas)
{
    double x = MARGIN;

    for (int kind = 0; kind < VIEW_N_BAR_KINDS; kind++)
        if (canvas->gantt->kinds & 1U << kind)
            x = add_key(canvas->svg, x, view_bar_looks[kind].colour, view_bar_looks[kind].name);
    if (canvas->gantt->loads)
        add_key(canvas->svg, add_key(canvas->svg, x, load_colours[4], "owner's load"), off_colour, "off");
}

static const char *colour_of(float load)
{
    return load < 0 ? off_colour : load_colours[lroundf(load * (G_N_ELEMENTS(load_colours) - 1))];
}

static void add_loads(const struct canvas *canvas, guint lane)
{
    const float *loads = canvas->gantt->loads + lane * VIEW_GANTT_SAMPLES;

    for (int first = 0, end = 1; first < VIEW_GANTT_SAMPLES; first = end++) {
        const char *colour = colour_of(loads[first]);
        while (end < VIEW_GANTT_SAMPLES && colour_of(loads[end]) == colour)
            end++;
        if (colour)
            disp_svg_box(canvas->svg, canvas->left + 2 * first, TOP + lane * canvas->lane_height,
                         2 * (end - first), canvas->lane_height, colour);
    }
}

static void add_axis(const struct canvas *canvas)
{
    struct view_tick ticks[N_TICKS];

    for (int i = 0, count = view_gantt_ticks(canvas->gantt, ticks, N_TICKS); i < count; i++) {
        double x = round(canvas->left + ticks[i].at * PLOT_WIDTH);
        disp_svg_box(canvas->svg, x, TOP - 4, 1, canvas->gantt->lanes->len * canvas->lane_height + 4, "#ddd");
        disp_svg_text(canvas->svg, x, TOP - 8, "text-anchor='middle'", "%s", ticks[i].label);
    }
}

/* `drawn_to` is how far its lane is covered: of many bars within a pixel, one is drawn. */
static void add_bar(const struct canvas *canvas, const struct view_bar *bar, double *drawn_to)
{
    double scale = PLOT_WIDTH / canvas->gantt->span_s, inset = floor(canvas->lane_height / 5);
    double x = canvas->left + bar->start_s * scale, width = (bar->end_s - bar->start_s) * scale;
    double y = TOP + bar->lane * canvas->lane_height, height = canvas->lane_height - fmax(2 * inset, 1);

    if (width < 1 && x + width <= *drawn_to)
        return;
    width = width > 3 ? width - 1 : fmax(width, 1);
    *drawn_to = x + width;
    disp_svg_box(canvas->svg, x, y + inset, width, height, view_bar_looks[bar->kind].colour);
    if (height >= 11 && width >= 4 + 6.5 * snprintf(NULL, 0, "%lu", bar->task))
        disp_svg_text(canvas->svg, x + 2, y + canvas->lane_height / 2 + 3.5,
                      bar->kind == VIEW_BAR_PLANNED ? "font-size='10'" : "font-size='10' fill='white'", "%lu",
                      bar->task);
}

void disp_gantt_write_svg(const struct view_gantt *gantt, const char *title, const char *caption,
                          const char *path)
{
    guint n_lanes = gantt->lanes->len, fitting_height = PLOT_HEIGHT / MAX(n_lanes, 1);
    struct canvas canvas = {gantt, .left = 2 * MARGIN,
                            .lane_height = CLAMP(fitting_height, LANE_MIN_HEIGHT, LANE_MAX_HEIGHT)};
    g_autofree double *drawn_to = g_new0(double, n_lanes);

    for (guint lane = 0; lane < n_lanes; lane++)
        canvas.left = fmax(
            canvas.left, MARGIN + 8 + ceil(LETTER_WIDTH * view_gantt_name_width(gantt->lanes->pdata[lane])));
    canvas.svg =
        disp_svg_new(canvas.left + PLOT_WIDTH + 2 * MARGIN, TOP + n_lanes * canvas.lane_height + MARGIN);
    disp_svg_text(canvas.svg, MARGIN, 24, "font-size='16'", "%s", title);
    disp_svg_text(canvas.svg, MARGIN, 43, "", "%s", caption);
    add_legend(&canvas);
    for (guint lane = 0; gantt->loads && lane < n_lanes; lane++)
        add_loads(&canvas, lane);
    add_axis(&canvas);
    for (guint lane = 0; lane < n_lanes; lane += (guint)ceil(LINE_HEIGHT / canvas.lane_height))
        disp_svg_text(canvas.svg, canvas.left - 8, TOP + (lane + 0.5) * canvas.lane_height + 4,
                      "text-anchor='end'", "%s", (const char *)gantt->lanes->pdata[lane]);
    for (guint i = 0; i < gantt->bars->len; i++) {
        const struct view_bar *bar = &g_array_index(gantt->bars, struct view_bar, i);
        add_bar(&canvas, bar, &drawn_to[bar->lane]);
    }
    disp_svg_save(canvas.svg, path);
}
