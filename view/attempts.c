#include "view/attempts.h"

#include <math.h>

#include "base/clock.h"

/* Results reach the coordinator a little late, so attempts that followed each other can seem to overlap. */
#define OVERLAP_SHARE 0.05F
/* An agent's word for a run time is not believed beyond this. */
#define LONGEST_RUN_S (366 * 86400.0)

static enum view_bar_kind kind_of(const msg_Bar *bar)
{
    static const enum view_bar_kind kinds[] = {VIEW_BAR_RUNNING, VIEW_BAR_FROZEN, VIEW_BAR_COPY,
                                               VIEW_BAR_PLANNED};
    return (size_t)bar->kind < G_N_ELEMENTS(kinds) ? kinds[bar->kind] : VIEW_BAR_PLANNED;
}

static bool has_ended(const struct view_attempt *attempt)
{
    return attempt->kind == VIEW_BAR_DONE || attempt->kind == VIEW_BAR_FAILED;
}

/* "lab-9" comes before "lab-10". */
static int by_lane(const msg_Bar *first, const msg_Bar *second)
{
    int order = strverscmp(first->agent, second->agent);
    return order ? order : (first->lane > second->lane) - (first->lane < second->lane);
}

static int by_lane_and_time(const void *a, const void *b)
{
    const msg_Bar *first = a, *second = b;
    int order = by_lane(first, second);
    return order ? order : (first->start_s > second->start_s) - (first->start_s < second->start_s);
}

/* Within a machine: what has not ended, and then the rest from the latest end backwards. */
static int by_machine_backwards(const void *a, const void *b)
{
    const struct view_attempt *first = a, *second = b;
    int order = strcmp(first->bar.agent, second->bar.agent);

    order = order ? order : has_ended(first) - has_ended(second);
    return order ? order : (first->bar.end_s < second->bar.end_s) - (first->bar.end_s > second->bar.end_s);
}

GArray *view_attempts_of(const msg_Plan *plan)
{
    GArray *attempts = g_array_new(FALSE, FALSE, sizeof(struct view_attempt));
    struct bytes list = plan->bars;

    for (msg_Bar bar; WIRE_LIST_NEXT(&list, Bar, &bar);)
        g_array_append_vals(attempts, &(struct view_attempt){bar, kind_of(&bar)}, 1);
    g_array_sort(attempts, by_lane_and_time);
    return attempts;
}

/* `free_until` has, for each lane, when its earliest attempt so far starts. */
static void take_lane(GArray *free_until, struct view_attempt *attempt)
{
    msg_Bar *bar = &attempt->bar;
    float end_s = bar->end_s - OVERLAP_SHARE * (bar->end_s - bar->start_s);

    while (has_ended(attempt) && bar->lane < free_until->len &&
           g_array_index(free_until, float, bar->lane) < end_s)
        bar->lane++;
    if (bar->lane >= free_until->len)
        g_array_set_size(free_until, bar->lane + 1);

    float *until_s = &g_array_index(free_until, float, bar->lane);
    *until_s = fminf(*until_s, bar->start_s);
}

static void add_result(GArray *attempts, const msg_Result *result, double now_unix_s)
{
    double took_s = fmin(fmax(result->run_s - result->resumed_s + result->frozen_s, 0), LONGEST_RUN_S);
    /* The coordinator's clock, where the result has it, is the same for all machines. */
    double end_unix_s =
        result->taken_unix_ns ? (double)result->taken_unix_ns / NS_PER_S : result->start_unix_s + took_s;
    double end_s = fmin(end_unix_s - now_unix_s, 0);
    struct view_attempt attempt = {
        {result->attempt.task, .start_s = (float)(end_s - took_s), .end_s = (float)end_s},
        wire_result_failed(result) ? VIEW_BAR_FAILED : VIEW_BAR_DONE,
    };

    memcpy(attempt.bar.agent, result->agent, sizeof attempt.bar.agent);
    if (*result->agent && end_unix_s > took_s)
        g_array_append_val(attempts, attempt);
}

void view_attempts_add_results(GArray *attempts, struct bytes results, double now_unix_s)
{
    g_autoptr(GArray) free_until = g_array_new(FALSE, TRUE, sizeof(float));

    for (msg_Result result; WIRE_LIST_NEXT(&results, Result, &result);)
        add_result(attempts, &result, now_unix_s);
    g_array_sort(attempts, by_machine_backwards);

    struct view_attempt *all = (struct view_attempt *)attempts->data;
    for (guint i = 0; i < attempts->len; i++) {
        if (i > 0 && strcmp(all[i - 1].bar.agent, all[i].bar.agent) != 0)
            g_array_set_size(free_until, 0);
        take_lane(free_until, &all[i]);
    }
    g_array_sort(attempts, by_lane_and_time);
}

struct view_gantt *view_attempts_gantt(const GArray *attempts, double now_wall_s, bool shows_past)
{
    const struct view_attempt *all = (const struct view_attempt *)attempts->data;
    double left_s = 0, right_s = -INFINITY;
    bool has_lanes = false;

    for (guint i = 0; i < attempts->len; i++) {
        left_s = shows_past ? fmin(left_s, all[i].bar.start_s) : left_s;
        right_s = isfinite(all[i].bar.end_s) ? fmax(right_s, all[i].bar.end_s) : right_s;
        has_lanes |= all[i].bar.lane > 0;
    }

    struct view_gantt *gantt = view_gantt_new(now_wall_s + left_s, right_s - left_s);
    for (guint i = 0; i < attempts->len; i++) {
        const msg_Bar *bar = &all[i].bar;
        if (i == 0 || by_lane(&all[i - 1].bar, bar)) {
            g_autofree char *name = g_strdup_printf("%s:%u", bar->agent, bar->lane + 1);
            view_gantt_add_lane(gantt, has_lanes ? name : bar->agent);
        }
        view_gantt_add_bar(gantt, (struct view_bar){gantt->lanes->len - 1, bar->task + 1,
                                                    bar->start_s - left_s, bar->end_s - left_s, all[i].kind});
    }
    return gantt;
}
