#include "view/gantt.h"

#include <math.h>

#include "base/text.h"

#define NAME_MAX_LETTERS 24
#define DAY_S 86400

/* Okabe and Ito's colours, which the colour-blind can tell apart. */
const struct view_bar_look view_bar_looks[VIEW_N_BAR_KINDS] = {
    [VIEW_BAR_DONE] = {"done", "█", "#0072b2"},       [VIEW_BAR_CANCELLED] = {"cancelled", "~", "#cc79a7"},
    [VIEW_BAR_LOST] = {"lost", "x", "#d55e00"},       [VIEW_BAR_RUNNING] = {"running", "█", "#0072b2"},
    [VIEW_BAR_FROZEN] = {"frozen", "*", "#d55e00"},   [VIEW_BAR_COPY] = {"copy", "▒", "#009e73"},
    [VIEW_BAR_PLANNED] = {"planned", "░", "#56b4e9"}, [VIEW_BAR_FAILED] = {"failed", "!", "#d55e00"},
};

struct view_gantt *view_gantt_new(double wall_s, double span_s)
{
    struct view_gantt *gantt = g_new(struct view_gantt, 1);

    *gantt = (struct view_gantt){wall_s, fmax(span_s, 1), g_ptr_array_new_with_free_func(g_free),
                                 g_array_new(FALSE, FALSE, sizeof(struct view_bar))};
    return gantt;
}

void view_gantt_free(struct view_gantt *gantt)
{
    g_ptr_array_unref(gantt->lanes);
    g_array_unref(gantt->bars);
    g_free(gantt->loads);
    g_free(gantt);
}

void view_gantt_add_lane(struct view_gantt *gantt, const char *name)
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

void view_gantt_add_bar(struct view_gantt *gantt, struct view_bar bar)
{
    bar.start_s = fmin(fmax(bar.start_s, 0), gantt->span_s);
    bar.end_s = fmin(fmax(bar.end_s, bar.start_s), gantt->span_s);
    gantt->kinds |= 1U << bar.kind;
    g_array_append_val(gantt->bars, bar);
}

int view_gantt_name_width(const char *name)
{
    int width = 0;

    for (; *name; name = g_utf8_next_char(name))
        width +=
            g_unichar_iszerowidth(g_utf8_get_char(name)) ? 0 : 1 + g_unichar_iswide(g_utf8_get_char(name));
    return width;
}

char *view_wall_text(int64_t wall_s, const char *format)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(wall_s);
    return time ? g_date_time_format(time, format) : g_strdup("?");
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

int view_gantt_ticks(const struct view_gantt *gantt, struct view_tick *ticks, int max_count)
{
    double step_s = tick_step_s(gantt->span_s / max_count);
    double first_s = step_s < 60 ? gantt->wall_s : ceil(gantt->wall_s / step_s) * step_s;
    int count = 0;

    for (; count < max_count && first_s + count * step_s < gantt->wall_s + gantt->span_s; count++) {
        int64_t wall_s = (int64_t)(first_s + count * step_s);
        g_autofree char *label = step_s < 60 ? g_strdup_printf("+%.0fs", count * step_s)
                                             : view_wall_text(wall_s, step_s >= DAY_S  ? "%d %b"
                                                                      : wall_s % DAY_S ? "%H:%M"
                                                                                       : "%a");
        ticks[count].at = (first_s + count * step_s - gantt->wall_s) / gantt->span_s;
        g_strlcpy(ticks[count].label, label, sizeof ticks[count].label);
    }
    return count;
}
