#include "sched-core/forecast/forecaster.h"

#include <string.h>

const char sc_method_names[SC_N_METHODS][9] = {"blend", "patterns", "last", "weekly"};

void sc_forecaster_init(struct sc_forecaster *forecaster, enum sc_method method)
{
    memset(forecaster, 0, sizeof *forecaster);
    forecaster->method = method;
}

void sc_forecaster_observe(struct sc_forecaster *forecaster, int64_t slot, uint8_t value)
{
    struct sc_history *history = &forecaster->history;

    if (history->count == 0 || slot - history->end > SC_HISTORY_SLOTS) {
        history->count = 0;
        history->end = slot;
    }
    while (history->end <= slot) {
        sc_history_add(history, history->end == slot ? value : SC_UNKNOWN);
        if (forecaster->method == SC_METHOD_BLEND)
            sc_blend_learn(&forecaster->blend, history);
        else if (forecaster->method == SC_METHOD_PATTERNS)
            sc_patterns_learn(&forecaster->patterns, history);
    }
}

/* Staying up is the share of the weeks, of those in which the machine was on at this time, that it did. */
static void forecast_weekly(const struct sc_history *history, int32_t n_steps, struct sc_step *out)
{
    uint8_t latest = sc_history_latest(history);
    uint32_t weeks_up = 0;

    for (int32_t week = 1; week * SC_WEEK_SLOTS < history->count; week++)
        weeks_up |= (uint32_t)(sc_history_back(history, 1 + week * SC_WEEK_SLOTS) <= SC_FULL) << week;

    int32_t n_weeks = __builtin_popcount(weeks_up);
    for (int32_t step = 0; step < n_steps; step++) {
        struct sc_shares mean =
            sc_weekly_mean(history, step, (struct sc_shares){{sc_free_of(latest), latest == SC_OFF}});
        float p_on = 1 - mean.of[SC_DOWN];
        for (int32_t week = 1; weeks_up >> week; week++)
            weeks_up &=
                ~((uint32_t)(sc_history_back(history, week * SC_WEEK_SLOTS - step) == SC_OFF) << week);

        float p_up = latest == SC_OFF ? 0
                     : n_weeks        ? (float)__builtin_popcount(weeks_up) / (float)n_weeks
                                      : 1;
        out[step] =
            (struct sc_step){p_on > mean.of[SC_FREE] ? 1 - mean.of[SC_FREE] / p_on : 0, 1 - p_on, p_up};
    }
}

void sc_forecaster_outlook(struct sc_forecaster *forecaster, int32_t n_steps, struct sc_step *out)
{
    const struct sc_history *history = &forecaster->history;
    uint8_t latest = sc_history_latest(history);

    if (forecaster->method == SC_METHOD_BLEND)
        sc_blend_forecast(&forecaster->blend, history, n_steps, out);
    else if (forecaster->method == SC_METHOD_WEEKLY)
        forecast_weekly(history, n_steps, out);
    else if (forecaster->method == SC_METHOD_LAST ||
             !sc_patterns_forecast(&forecaster->patterns, history, n_steps, out))
        for (int32_t step = 0; step < n_steps; step++)
            out[step] =
                latest == SC_OFF ? (struct sc_step){0, 1, 0} : (struct sc_step){1 - sc_free_of(latest), 0, 1};
}
