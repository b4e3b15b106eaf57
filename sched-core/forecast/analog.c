#include "sched-core/forecast/analog.h"

#include <math.h>

#define MAX_DAYS 56
/* The last day is compared in every third slot, the latest counting most. */
#define STRIDE 3
#define STRIDE_KEPT 0.98F
/* A day that differs this much from today in the mean counts 1/e as much. */
#define LIKENESS 0.05F
#define OTHER_WEEKDAY 0.015F
/* A day that counts less than this is not worth reading. */
#define NEGLIGIBLE 0.003F
#define BROADER_WORTH 0.1F

static const float day_kept[SC_N_ANALOGS] = {0.9F, 0.97F};

static float distance_to(const struct sc_history *history, int32_t shift)
{
    float sum = 0, total = 0, weight = 1;

    for (int32_t back = 1; back <= SC_DAY_SLOTS; back += STRIDE) {
        weight *= STRIDE_KEPT;
        uint8_t now = sc_history_back(history, back), then = sc_history_back(history, back + shift);
        if (now == SC_UNKNOWN || then == SC_UNKNOWN)
            continue;
        sum += weight *
               ((now == SC_OFF) != (then == SC_OFF) ? 2 : fabsf(sc_free_of(now) - sc_free_of(then)) / 2);
        total += weight;
    }
    return total > 0 ? sum / total : 1;
}

static void add_day(const struct sc_history *history, int32_t shift, int kind, float weight,
                    struct sc_analogs *out)
{
    const uint8_t *values = history->values + history->count - shift;
    float up = values[-1] != SC_OFF ? weight : 0;

    for (int32_t step = 0; step < SC_ANALOG_SLOTS; step++) {
        float *sums = out->sums[kind][step].of;
        if (values[step] == SC_UNKNOWN)
            continue;
        up = values[step] == SC_OFF ? 0 : up;
        sums[SC_FREE] += weight * sc_free_of(values[step]);
        sums[SC_DOWN] += values[step] == SC_OFF ? weight : 0;
        sums[SC_UP] += up;
        out->weights[kind][step] += weight;
    }
}

void sc_analogs_gather(const struct sc_history *history, struct sc_analogs *out)
{
    bool is_off = sc_history_latest(history) == SC_OFF;
    float kept[SC_N_ANALOGS] = {1, 1};

    *out = (struct sc_analogs){0};
    for (int32_t day = 1; day <= MAX_DAYS && day * SC_DAY_SLOTS < history->count; day++) {
        uint8_t then = sc_history_back(history, 1 + day * SC_DAY_SLOTS);
        bool is_alike = then != SC_UNKNOWN && (then == SC_OFF) == is_off;
        float likeness = is_alike ? expf(-distance_to(history, day * SC_DAY_SLOTS) / LIKENESS) : 0;

        for (int kind = 0; kind < SC_N_ANALOGS; kept[kind] *= day_kept[kind], kind++) {
            float weight =
                kept[kind] *
                (kind == SC_ANALOG_SIMILAR ? likeness : sqrtf(likeness) * (day % 7 ? OTHER_WEEKDAY : 1));
            if (weight > NEGLIGIBLE)
                add_day(history, day * SC_DAY_SLOTS, kind, weight, out);
        }
    }
}

struct sc_shares sc_analogs_at(const struct sc_analogs *analogs, int kind, int32_t step,
                               struct sc_shares broader)
{
    float scale = 1 / (analogs->weights[kind][step] + BROADER_WORTH);

    for (int measure = 0; measure < SC_N_MEASURES; measure++)
        broader.of[measure] =
            (analogs->sums[kind][step].of[measure] + BROADER_WORTH * broader.of[measure]) * scale;
    return broader;
}

struct sc_shares sc_weekly_mean(const struct sc_history *history, int32_t step, struct sc_shares otherwise)
{
    float free = 0, n_off = 0, n_known = 0;

    for (int32_t back = SC_WEEK_SLOTS - step % SC_WEEK_SLOTS; back <= history->count; back += SC_WEEK_SLOTS) {
        uint8_t value = sc_history_back(history, back);
        free += sc_free_of(value);
        n_off += (float)(value == SC_OFF);
        n_known += (float)(value != SC_UNKNOWN);
    }
    if (n_known > 0) {
        otherwise.of[SC_FREE] = free / n_known;
        otherwise.of[SC_DOWN] = n_off / n_known;
    }
    return otherwise;
}
