#include "dispatcher/draw/gantt.h"

#include <math.h>

#include "base/text.h"
#include "dispatcher/forecast/forecast.h"

#define NAME_MAX_LETTERS 24
#define DAY_S 86400

/* Okabe and Ito's colours, which the colour-blind can tell apart. */
const struct disp_bar_look disp_bar_looks[DISP_N_BAR_KINDS] = {
    [DISP_BAR_DONE] = {"done", "█", "#0072b2"},       [DISP_BAR_CANCELLED] = {"cancelled", "~", "#cc79a7"},
    [DISP_BAR_LOST] = {"lost", "x", "#d55e00"},       [DISP_BAR_RUNNING] = {"running", "█", "#0072b2"},
    [DISP_BAR_FROZEN] = {"frozen", "*", "#d55e00"},   [DISP_BAR_COPY] = {"copy", "▒", "#009e73"},
    [DISP_BAR_PLANNED] = {"planned", "░", "#56b4e9"},
};

struct disp_gantt *disp_gantt_new(double wall_s, double span_s)
{
    struct disp_gantt *gantt = g_new(struct disp_gantt, 1);

    *gantt = (struct disp_gantt){wall_s, fmax(span_s, 1), g_ptr_array_new_with_free_func(g_free),
                                 g_array_new(FALSE, FALSE, sizeof(struct disp_bar))};
    return gantt;
}

void disp_gantt_free(struct disp_gantt *gantt)
{
    g_ptr_array_unref(gantt->lanes);
    g_array_unref(gantt->bars);
    g_free(gantt->loads);
    g_free(gantt);
}

void disp_gantt_add_lane(struct disp_gantt *gantt, const char *name)
{
    g_autofree char *text = base_text_printable(bytes_of_text(name));
    long length = g_utf8_strlen(text, -1), half = NAME_MAX_LETTERS / 2;

    /* Names often differ only at their ends. */
    g_ptr_array_add(gantt->lanes,
                    length <= NAME_MAX_LETTERS
                        ? g_strdup(text)
                        : g_strdup_printf("%.*s…%s", (int)(g_utf8_offset_to_pointer(text, half - 1) - text),
                                          text, g_utf8_offset_to_pointer(text, length - half)));
}

void disp_gantt_add_bar(struct disp_gantt *gantt, struct disp_bar bar)
{
    bar.start_s = fmin(fmax(bar.start_s, 0), gantt->span_s);
    bar.end_s = fmin(fmax(bar.end_s, bar.start_s), gantt->span_s);
    gantt->kinds |= 1U << bar.kind;
    g_array_append_val(gantt->bars, bar);
}

int disp_gantt_name_width(const char *name)
{
    int width = 0;

    for (; *name; name = g_utf8_next_char(name))
        width +=
            g_unichar_iszerowidth(g_utf8_get_char(name)) ? 0 : 1 + g_unichar_iswide(g_utf8_get_char(name));
    return width;
}

static double tick_step_s(double least_s)
{
    static const double steps_s[] = {1,   2,   5,    10,   15,   30,    60,    120,  300,
                                     600, 900, 1800, 3600, 7200, 10800, 21600, 43200};

    for (size_t i = 0; i < G_N_ELEMENTS(steps_s); i++)
        if (steps_s[i] >= least_s)
            return steps_s[i];
    return ceil(least_s / DAY_S) * DAY_S;
}

int disp_gantt_ticks(const struct disp_gantt *gantt, struct disp_tick *ticks, int max_count)
{
    double step_s = tick_step_s(gantt->span_s / max_count);
    double first_s = step_s < 60 ? gantt->wall_s : ceil(gantt->wall_s / step_s) * step_s;
    int count = 0;

    for (; count < max_count && first_s + count * step_s < gantt->wall_s + gantt->span_s; count++) {
        int64_t wall_s = (int64_t)(first_s + count * step_s);
        g_autofree char *label = step_s < 60 ? g_strdup_printf("+%.0fs", count * step_s)
                                             : disp_wall_text(wall_s, step_s >= DAY_S  ? "%d %b"
                                                                      : wall_s % DAY_S ? "%H:%M"
                                                                                       : "%a");
        ticks[count].at = (first_s + count * step_s - gantt->wall_s) / gantt->span_s;
        g_strlcpy(ticks[count].label, label, sizeof ticks[count].label);
    }
    return count;
}
