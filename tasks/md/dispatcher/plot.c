/* Energy and temperature over the run, as SVG. Each has a panel and a scale of its own: on a common one, a
 * drift of the total could not be seen. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "tasks/md/dispatcher/dispatcher.h"

#define WIDTH 760
#define LEFT 90
#define RIGHT (WIDTH - 36)
#define TOP 70
#define PANEL_HEIGHT 120
#define PANEL_PITCH 160
#define HEIGHT (TOP + N_PANELS * PANEL_PITCH + 10)

enum panel {
    POTENTIAL,
    TOTAL,
    TEMPERATURE,
    N_PANELS,
};

static const struct {
    const char *title, *colour;
} panels[N_PANELS] = {
    {"Potential energy", "#0072b2"},
    {"Total energy", "#009e73"},
    {"Temperature", "#d55e00"},
};

void md_history_add(struct md_history *history, const struct md_row *row)
{
    if (history->n_seen == 0)
        history->stride = 1;
    else if ((history->n_seen - 1) % history->stride)
        history->n--; /* that one stood only as the last */

    if (history->n == MD_HISTORY_ROWS) {
        history->n /= 2;
        history->stride *= 2;
        for (size_t r = 0; r < history->n; r++)
            history->rows[r] = history->rows[2 * r];
    }
    history->rows[history->n++] = *row;
    history->n_seen++;
}

static double value_of(const struct md_state *state, enum panel panel, size_t r)
{
    const struct md_row *row = &state->history.rows[r];

    if (panel == TEMPERATURE)
        return md_system_temperature(&state->system, row->kinetic);
    return row->potential + (panel == TOTAL ? row->kinetic : 0);
}

/* 1, 2 or 5 times a power of ten, that cuts the range into `most` parts or fewer. */
static double grid_step(double range, int most)
{
    double power = pow(10, floor(log10(range / most))), needed = range / most / power;
    return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

static double x_of(int64_t step, int64_t last_step)
{
    return LEFT + (RIGHT - LEFT) * (step / fmax(last_step, 1));
}

static void draw_panel(FILE *svg, const struct md_state *state, enum panel panel, int64_t last_step)
{
    const struct md_history *history = &state->history;
    int top = TOP + panel * PANEL_PITCH, bottom = top + PANEL_HEIGHT;
    double low = INFINITY, high = -INFINITY;

    for (size_t r = 0; r < history->n; r++) {
        low = fmin(low, value_of(state, panel, r));
        high = fmax(high, value_of(state, panel, r));
    }
    double grid = grid_step(fmax(high - low, 1e-6 * fabs(high) + 1e-12), 4), first = floor(low / grid);
    int n_parts = fmax(ceil(high / grid) - first, 1);

    fprintf(svg, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", LEFT, top - 10, panels[panel].title);
    for (int line = 0; line <= n_parts; line++) {
        int y = bottom - PANEL_HEIGHT * line / n_parts;
        fprintf(svg,
                "<path d='M%d %d.5H%d' stroke='#ddd'/><text x='%d' y='%d' text-anchor='end'>%.9g</text>\n",
                LEFT, y, RIGHT, LEFT - 8, y + 4, (first + line) * grid);
    }
    fprintf(svg, "<polyline fill='none' stroke='%s' stroke-width='%s' stroke-linecap='round' points='",
            panels[panel].colour, history->n > 1 ? "1.5" : "6");
    for (size_t point = 0; point <= history->n; point++) {
        size_t r = point ? point - 1 : 0; /* the first twice, so that a lone row is a dot */
        fprintf(svg, "%.1f,%.1f ", x_of(history->rows[r].step, last_step),
                bottom - PANEL_HEIGHT * (value_of(state, panel, r) / grid - first) / n_parts);
    }
    fputs("'/>\n", svg);
}

void md_plot_write(struct fallow_job *job, const char *path)
{
    const struct md_state *state = job->state;
    int64_t last_step = state->history.rows[state->history.n - 1].step;
    int64_t grid = grid_step(fmax(last_step, 8), 8);
    char *text = NULL;
    size_t size = 0;
    FILE *svg = open_memstream(&text, &size);

    if (!svg)
        job->fail(job, "there is not enough memory to write %s.", path);
    fprintf(svg,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='28' font-size='16'>%" PRIu32 " atoms, dt %g, %s</text>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT, state->system.n_atoms, state->system.dt,
            state->system.tau > 0 ? "Berendsen thermostat" : "no thermostat");
    for (enum panel panel = 0; panel < N_PANELS; panel++)
        draw_panel(svg, state, panel, last_step);
    for (int64_t step = 0; step <= last_step; step += grid)
        fprintf(svg, "<text x='%.0f' y='%d' text-anchor='middle'>%" PRId64 "</text>\n", x_of(step, last_step),
                HEIGHT - 30, step);
    fprintf(svg, "<text x='%d' y='%d' text-anchor='middle'>step</text>\n</svg>\n", (LEFT + RIGHT) / 2,
            HEIGHT - 10);
    if (fclose(svg) != 0)
        job->fail(job, "there is not enough memory to write %s.", path);
    job->write(job, path, text, size);
    free(text);
}
