/* Replays traces through every method. At each hour when the machine is on and has two weeks of history, the
 * score is the squared error of the mean free share over the next 1, 4 and 12 hours, summed; and likewise the
 * Brier score of staying up. */
#include <math.h>

#include "base/log.h"
#include "dispatcher/forecast/forecast.h"
#include "dispatcher/show.h"

#define WARM_UP_SLOTS (2 * SC_WEEK_SLOTS)
#define MAX_SLOTS (520 * SC_WEEK_SLOTS)
#define N_BINS 10

struct score {
    double free, up, count;
    double surplus[N_BINS]; /* for each tenth of p_up, what was promised less what came */
};

static void add_moment(struct score *score, const struct sc_step *steps, const uint8_t *future)
{
    double free_error = 0, n_known = 0;
    bool stayed_up = true;

    for (int32_t step = 0, span = 0; span < SC_N_SPANS; step++) {
        stayed_up &= future[step] != SC_OFF;
        n_known += future[step] != SC_UNKNOWN;
        free_error += future[step] == SC_UNKNOWN ? 0 : sc_step_free(steps[step]) - sc_free_of(future[step]);
        if (step + 1 < sc_span_ends[span])
            continue;

        double up_error = steps[step].p_up - (double)stayed_up;
        score->free += pow(free_error / MAX(n_known, 1), 2);
        score->up += up_error * up_error;
        score->surplus[MIN((int)(steps[step].p_up * N_BINS), N_BINS - 1)] += up_error;
        span++;
    }
    score->count++;
}

static void add_trace(struct score scores[SC_N_METHODS], const char *path)
{
    struct disp_trace trace = disp_trace_read(path);
    struct disp_slots slots = disp_trace_slots(&trace, disp_trace_end(&trace), MAX_SLOTS);
    g_autofree struct sc_forecaster *forecaster = g_new(struct sc_forecaster, 1);
    const uint8_t *values = slots.values->data;
    struct sc_step steps[SC_ANALOG_SLOTS];

    for (enum sc_method method = 0; method < SC_N_METHODS; method++) {
        sc_forecaster_init(forecaster, method);
        for (guint i = 0; i + SC_ANALOG_SLOTS < slots.values->len; i++) {
            sc_forecaster_observe(forecaster, slots.first + i, values[i]);
            if (i + 1 < WARM_UP_SLOTS || forecaster->history.end % SC_HOUR_SLOTS || values[i] > SC_FULL ||
                memchr(values + i + 1, SC_UNKNOWN, SC_ANALOG_SLOTS))
                continue;
            sc_forecaster_outlook(forecaster, SC_ANALOG_SLOTS, steps);
            add_moment(&scores[method], steps, values + i + 1);
        }
    }
    g_byte_array_unref(slots.values);
    g_array_unref(trace.rows);
}

/* The mean gap between the chance given and the share that came true. */
static double miscalibration(const struct score *score)
{
    double sum = 0;

    for (int bin = 0; bin < N_BINS; bin++)
        sum += fabs(score->surplus[bin]);
    return sum / (SC_N_SPANS * score->count);
}

static void append_error(GString *table, double error, double of_patterns)
{
    g_string_append_printf(table, "\t%.5f\t", error);
    if (of_patterns > 0)
        g_string_append_printf(table, "%.3f", error / of_patterns);
}

void disp_score_print(const char *path, bool json)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    g_autoptr(GString) table =
        g_string_new("METHOD\tFREE SHARE\t/ PATTERNS\tSTAYING UP\t/ PATTERNS\tMISCALIBRATION\n");
    struct score scores[SC_N_METHODS] = {0};
    const struct score *paper = &scores[SC_METHOD_PATTERNS];

    if (!dir)
        add_trace(scores, path);
    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *file = g_build_filename(path, name, NULL), *lower = g_ascii_strdown(name, -1);
        if (name[0] != '.' && g_str_has_suffix(lower, ".csv"))
            add_trace(scores, file);
    }
    if (paper->count == 0)
        base_die(BASE_EXIT_USAGE,
                 "there is nothing to score in %s.\nIt needs .csv traces of more than two weeks.", path);

    json_t *list = json_array();
    for (enum sc_method method = 0; method < SC_N_METHODS; method++) {
        const struct score *score = &scores[method];
        json_array_append_new(list, json_pack("{ss sf sf sf sI}", "method", sc_method_names[method],
                                              "free_share", score->free / score->count, "staying_up",
                                              score->up / score->count, "miscalibration",
                                              miscalibration(score), "forecasts", (json_int_t)score->count));
        g_string_append(table, sc_method_names[method]);
        append_error(table, score->free / score->count, paper->free / paper->count);
        append_error(table, score->up / score->count, paper->up / paper->count);
        g_string_append_printf(table, "\t%.3f\n", miscalibration(score));
    }
    if (json) {
        disp_json_print(list);
        return;
    }
    json_decref(list);
    disp_table_print(table);
    printf("\nSquared errors over %.0f forecasts; lower is better.\n", paper->count);
}
