#include "sched-core/forecast/blend.h"

#include <math.h>

/* A forecast is made for learning at this interval, which drifts through the hours of the day. */
#define LESSON_SLOTS 19
#define LESSON_KEPT 0.997F
#define SCORE_KEPT 0.99F
/* The lessons that the default weights are worth, where the experts differ by as much as the blend errs. */
#define DEFAULTS_WORTH 1000.0F
/* They are worth half as much against an expert that explains this share of their errors, and so on: most
 * machines are best left at the defaults, and a few are nothing like them. */
#define DOUBT_SHARE 0.02F

const int32_t sc_span_ends[SC_N_SPANS] = {SC_HOUR_SLOTS, 4 * SC_HOUR_SLOTS, SC_ANALOG_SLOTS};

static float clamp(float value, float low, float high)
{
    return value < low ? low : value > high ? high : value;
}

/* Slow, fast and weekday chain; similar and weekday analog; weekly mean; last slot, hour, hours and day.
 * The row after the spans' serves for all that lies further ahead. */
static const struct weights {
    float of[SC_N_EXPERTS];
} first_defaults[SC_N_SPANS + 1] = {
    {{0.3F, 0.1F, 0.3F, 0.1F, 0.1F, 0, 0.1F, 0, 0, 0}},
    {{0.3F, 0.1F, 0.2F, 0.15F, 0.2F, 0, 0.05F, 0, 0, 0}},
    {{0.3F, 0.1F, 0.1F, 0.15F, 0.35F, 0, 0, 0, 0, 0}},
    {{0.1F, 0.05F, 0.6F, 0, 0, 0.25F, 0, 0, 0, 0}},
};

/* The fast and the weekday chain lean on the slow one. What is special about these days and what is special
 * about this weekday add up, where a mean would halve both, so weight moves to them until the slow chain's is
 * negative. It does so over the third and fourth week: before that they show mostly chance. */
static struct weights defaults_of(const struct sc_history *history, int span)
{
    struct weights weights = first_defaults[span];
    float moved = span < SC_N_SPANS ? clamp((float)history->count / (2 * SC_WEEK_SLOTS) - 1, 0, 1) : 0;

    weights.of[SC_CHAIN_SLOW] -= moved;
    weights.of[SC_CHAIN_FAST] += 0.4F * moved;
    weights.of[SC_CHAIN_WEEKDAY] += 0.6F * moved;
    return weights;
}

/* Asks every expert about one slot after another. */
struct panel {
    const struct sc_blend *blend;
    const struct sc_history *history;
    struct sc_walk walk;
    int32_t step;
    struct sc_shares says[SC_N_EXPERTS];
};

static void panel_start(struct panel *panel, struct sc_blend *blend, const struct sc_history *history)
{
    static const int32_t lengths[] = {1, SC_HOUR_SLOTS, 6 * SC_HOUR_SLOTS, SC_DAY_SLOTS};
    uint8_t latest = sc_history_latest(history);

    *panel = (struct panel){blend, history};
    sc_walk_start(&panel->walk, &blend->chains, history);
    sc_analogs_gather(history, &blend->analogs);
    for (int i = 0; i < SC_N_EXPERTS - SC_EXPERT_LAST_SLOT; i++) {
        struct sc_outcome level = sc_history_outcome(history, lengths[i], lengths[i]);
        if (!level.n_known)
            level = (struct sc_outcome){sc_free_of(latest), latest == SC_OFF};
        panel->says[SC_EXPERT_LAST_SLOT + i] = (struct sc_shares){{level.free, level.off, latest != SC_OFF}};
    }
}

static void panel_step(struct panel *panel)
{
    struct sc_shares *says = panel->says;

    sc_walk_step(&panel->walk, &panel->blend->chains, says);
    for (int kind = 0; kind < SC_N_ANALOGS && panel->step < SC_ANALOG_SLOTS; kind++)
        says[SC_N_CHAINS + kind] =
            sc_analogs_at(&panel->blend->analogs, kind, panel->step, says[SC_CHAIN_SLOW]);
    says[SC_EXPERT_WEEKLY] = sc_weekly_mean(panel->history, panel->step, says[SC_CHAIN_WEEKDAY]);
    /* A level says nothing about staying up, except that the last slot's may simply go on. */
    for (int expert = SC_EXPERT_LAST_HOUR; expert < SC_N_EXPERTS; expert++)
        says[expert].of[SC_UP] = says[SC_CHAIN_SLOW].of[SC_UP];
    panel->step++;
}

static float dot(const struct weights *weights, const float said[SC_N_EXPERTS])
{
    float sum = 0;

    for (int expert = 0; expert < SC_N_EXPERTS; expert++)
        sum += weights->of[expert] * said[expert];
    return sum;
}

/* The regression is on how far each expert stands from the default blend, so its weights always sum to one.
 */
static void teach(struct sc_regression *regression, const struct weights *defaults,
                  const float said[SC_N_EXPERTS], float outcome)
{
    float usual = dot(defaults, said), error = outcome - usual;

    for (int i = 0; i < SC_N_EXPERTS; i++) {
        regression->moments[i] = LESSON_KEPT * regression->moments[i] + (said[i] - usual) * error;
        for (int j = 0; j <= i; j++)
            regression->gram[i][j] =
                LESSON_KEPT * regression->gram[i][j] + (said[i] - usual) * (said[j] - usual);
    }
    regression->squares = LESSON_KEPT * regression->squares + error * error;
    regression->count = LESSON_KEPT * regression->count + 1;
}

static float ridge_of(const struct sc_regression *regression, int expert)
{
    float moment = regression->moments[expert], spread = regression->gram[expert][expert];
    float explained = moment * moment / (spread * regression->squares + 1e-12F);
    float variance = (regression->squares + 1e-4F) / (regression->count + 1);

    return DEFAULTS_WORTH * variance / (1 + explained / DOUBT_SHARE) + 1e-4F * spread;
}

/* By Cholesky's method. */
static struct weights solve(const struct sc_regression *regression, struct weights defaults)
{
    float lower[SC_N_EXPERTS][SC_N_EXPERTS], change[SC_N_EXPERTS], total = 0;

    for (int i = 0; i < SC_N_EXPERTS; i++) {
        change[i] = regression->moments[i];
        for (int j = 0; j <= i; j++) {
            float rest = regression->gram[i][j];
            for (int k = 0; k < j; k++)
                rest -= lower[i][k] * lower[j][k];
            lower[i][j] =
                j < i ? rest / lower[j][j] : sqrtf(clamp(rest, 0, INFINITY) + ridge_of(regression, i));
            change[i] = j < i ? change[i] - lower[i][j] * change[j] : change[i] / lower[i][i];
        }
    }
    for (int i = SC_N_EXPERTS; i-- > 0;) {
        for (int j = i + 1; j < SC_N_EXPERTS; j++)
            change[i] -= lower[j][i] * change[j];
        change[i] /= lower[i][i];
        total += change[i];
    }
    for (int i = 0; i < SC_N_EXPERTS; i++)
        defaults.of[i] = defaults.of[i] * (1 - total) + change[i];
    return defaults;
}

/* ---- Learning */

static int32_t span_start(int span)
{
    return span ? sc_span_ends[span - 1] : 0;
}

static void predict(struct sc_blend *blend, const struct sc_history *history, struct sc_pending *out)
{
    struct panel panel;

    *out = (struct sc_pending){history->end};
    panel_start(&panel, blend, history);
    for (int span = 0; span < SC_N_SPANS; span++) {
        float part = 1 / (float)(sc_span_ends[span] - span_start(span));
        while (panel.step < sc_span_ends[span]) {
            panel_step(&panel);
            for (int expert = 0; expert < SC_N_EXPERTS; expert++) {
                out->said[span][SC_FREE][expert] += part * panel.says[expert].of[SC_FREE];
                out->said[span][SC_DOWN][expert] += part * panel.says[expert].of[SC_DOWN];
                out->said[span][SC_UP][expert] = panel.says[expert].of[SC_UP];
            }
        }
        for (int measure = SC_FREE; measure < SC_N_MEASURES; measure += SC_UP - SC_FREE) {
            struct weights weights = solve(&blend->regressions[span][measure], defaults_of(history, span));
            out->blended[span][measure] = clamp(dot(&weights, out->said[span][measure]), 0, 1);
        }
    }
}

static void add_errors(struct sc_errors *errors, float free_error, float up_error)
{
    errors->free += free_error * free_error;
    errors->up += up_error * up_error;
}

static void age(struct sc_errors *errors)
{
    *errors = (struct sc_errors){errors->free * SCORE_KEPT, errors->up * SCORE_KEPT,
                                 errors->count * SCORE_KEPT + 1};
}

/* The forecast's slots are now the history's last. */
static void come_due(struct sc_blend *blend, const struct sc_history *history,
                     const struct sc_pending *pending)
{
    float said_free_slots = 0;

    if (sc_history_outcome(history, SC_ANALOG_SLOTS, SC_ANALOG_SLOTS).n_known < SC_ANALOG_SLOTS * 3 / 4)
        return;
    age(&blend->own);
    age(&blend->unchanged);
    for (int span = 0; span < SC_N_SPANS; span++) {
        int32_t length = sc_span_ends[span] - span_start(span);
        struct sc_outcome within = sc_history_outcome(history, SC_ANALOG_SLOTS - span_start(span), length);
        struct sc_outcome so_far = sc_history_outcome(history, SC_ANALOG_SLOTS, sc_span_ends[span]);
        const float outcomes[SC_N_MEASURES] = {within.free, within.off, so_far.off == 0};
        struct weights defaults = defaults_of(history, span);

        said_free_slots += pending->blended[span][SC_FREE] * (float)length;
        if (!within.n_known)
            continue;
        for (int measure = 0; measure < SC_N_MEASURES; measure++)
            teach(&blend->regressions[span][measure], &defaults, pending->said[span][measure],
                  outcomes[measure]);
        add_errors(&blend->own, said_free_slots / (float)sc_span_ends[span] - so_far.free,
                   pending->blended[span][SC_UP] - outcomes[SC_UP]);
        add_errors(&blend->unchanged, pending->said[0][SC_FREE][SC_EXPERT_LAST_SLOT] - so_far.free,
                   1 - outcomes[SC_UP]);
    }
}

void sc_blend_learn(struct sc_blend *blend, const struct sc_history *history)
{
    sc_chains_learn(&blend->chains, history);
    for (int i = 0; i < SC_BLEND_PENDING; i++)
        if (blend->pending[i].slot && blend->pending[i].slot + SC_ANALOG_SLOTS == history->end)
            come_due(blend, history, &blend->pending[i]);

    /* Only a machine that is on is asked for a forecast. */
    if (history->end > 0 && history->end % LESSON_SLOTS == 0 && sc_history_back(history, 1) <= SC_FULL)
        predict(blend, history, &blend->pending[history->end / LESSON_SLOTS % SC_BLEND_PENDING]);
}

/* ---- Forecasting */

void sc_blend_forecast(struct sc_blend *blend, const struct sc_history *history, int32_t n_steps,
                       struct sc_step *out)
{
    struct weights weights[SC_N_SPANS + 1][SC_N_MEASURES];
    float p_up = sc_history_latest(history) != SC_OFF;
    struct panel panel;

    for (int span = 0; span <= SC_N_SPANS; span++)
        for (int measure = 0; measure < SC_N_MEASURES; measure++)
            weights[span][measure] = span < SC_N_SPANS && p_up > 0 ? solve(&blend->regressions[span][measure],
                                                                           defaults_of(history, span))
                                                                   : defaults_of(history, span);

    panel_start(&panel, blend, history);
    for (int span = 0; panel.step < n_steps; out++) {
        float said[SC_N_EXPERTS], blended[SC_N_MEASURES];
        span += span < SC_N_SPANS && panel.step == sc_span_ends[span];
        float chain_up = panel.says[SC_CHAIN_WEEKDAY].of[SC_UP];

        panel_step(&panel);
        for (int measure = 0; measure < SC_N_MEASURES; measure++) {
            for (int expert = 0; expert < SC_N_EXPERTS; expert++)
                said[expert] = panel.says[expert].of[measure];
            blended[measure] = clamp(dot(&weights[span][measure], said), 0, 1);
        }
        /* Past the spans, staying up goes on from the blend's last word at the chain's pace. */
        if (span == SC_N_SPANS)
            blended[SC_UP] = chain_up > 0 ? p_up * panel.says[SC_CHAIN_WEEKDAY].of[SC_UP] / chain_up : 0;

        /* The three are blended apart, and must agree: the free share stands, and the others give way. */
        p_up = clamp(blended[SC_UP], 0, p_up);
        float p_off = clamp(blended[SC_DOWN], 0, 1 - (blended[SC_FREE] > p_up ? blended[SC_FREE] : p_up));
        *out = (struct sc_step){p_off < 1 ? clamp(1 - blended[SC_FREE] / (1 - p_off), 0, 1) : 0, p_off, p_up};
    }
}
