#include "sched-core/forecast/patterns.h"

#include <math.h>

#define RETRAIN_DAYS 7
#define GROWN_ERROR 1.5F
#define ERROR_KEPT 0.8F

/* ---- The Markov table */

static int32_t context_of(const int8_t *symbols)
{
    int32_t context = 0;

    for (int i = 0; i < SC_MARKOV_ORDER; i++) {
        if (symbols[i] == SC_NO_SYMBOL)
            return -1;
        context = context * SC_N_PATTERNS + symbols[i];
    }
    return context;
}

static void learn_markov(struct sc_markov *markov, const int8_t *symbols, int32_t count)
{
    *markov = (struct sc_markov){0};
    for (int32_t i = SC_MARKOV_ORDER; i < count; i++) {
        int32_t context = context_of(symbols + i - SC_MARKOV_ORDER);
        if (context >= 0 && symbols[i] != SC_NO_SYMBOL)
            markov->counts[context][symbols[i]]++;
    }
}

float sc_markov_chance(const struct sc_markov *markov, const int8_t context[SC_MARKOV_ORDER], int32_t next,
                       int32_t n_symbols)
{
    int32_t row = context_of(context), total = 0;

    for (int symbol = 0; row >= 0 && symbol < SC_N_PATTERNS; symbol++)
        total += markov->counts[row][symbol];
    return total ? (float)markov->counts[row][next] / (float)total : 1 / (float)n_symbols;
}

/* The likeliest; of those equally likely, the commonest. */
static int8_t next_symbol(const struct sc_patterns *patterns, const int8_t context[SC_MARKOV_ORDER])
{
    int8_t best = 0;
    float best_merit = -1;

    for (int8_t symbol = 0; symbol < SC_N_PATTERNS && patterns->patterns[symbol].n_days; symbol++) {
        float merit = sc_markov_chance(&patterns->markov, context, symbol, SC_N_PATTERNS) +
                      1e-5F * (float)patterns->patterns[symbol].n_days;
        if (merit > best_merit) {
            best = symbol;
            best_merit = merit;
        }
    }
    return best;
}

/* ---- Days */

/* How many slots of today have passed. */
static int32_t elapsed(const struct sc_patterns *patterns, const struct sc_history *history)
{
    return (sc_history_phase(history) + SC_DAY_SLOTS - patterns->boundary) % SC_DAY_SLOTS;
}

/* Day 0 is today, and day 1 the last whole one. */
static uint8_t value_in(const struct sc_patterns *patterns, const struct sc_history *history, int32_t day,
                        int32_t slot)
{
    return sc_history_back(history, elapsed(patterns, history) + day * SC_DAY_SLOTS - slot);
}

static float load_of(uint8_t value)
{
    return value == SC_OFF ? 0 : 1 - sc_free_of(value);
}

/* The mean squared difference in load and in being off, over the slots that are known; -1 if none is. */
static float distance(const struct sc_patterns *patterns, const struct sc_history *history, int32_t day,
                      const struct sc_pattern *to)
{
    int32_t start = elapsed(patterns, history) + day * SC_DAY_SLOTS, n_known = 0;
    float sum = 0;

    for (int32_t slot = 0; slot < SC_DAY_SLOTS; slot++) {
        uint8_t value = sc_history_back(history, start - slot);
        if (value == SC_UNKNOWN || to->off[slot] < 0)
            continue;
        float by_load = load_of(value) - to->load[slot] * (1 - to->off[slot]),
              by_off = (float)(value == SC_OFF) - to->off[slot];
        sum += by_load * by_load + by_off * by_off;
        n_known++;
    }
    return n_known ? sum / (float)n_known : -1;
}

/* `symbol` is kept unless another pattern is nearer. */
static int8_t nearest(const struct sc_patterns *patterns, const struct sc_history *history, int32_t day,
                      int8_t symbol)
{
    float least =
        symbol == SC_NO_SYMBOL ? INFINITY : distance(patterns, history, day, &patterns->patterns[symbol]);

    for (int8_t other = 0; other < SC_N_PATTERNS && patterns->patterns[other].n_days; other++) {
        float its = distance(patterns, history, day, &patterns->patterns[other]);
        if (its >= 0 && its < least) {
            symbol = other;
            least = its;
        }
    }
    return symbol;
}

/* ---- Training. Days are numbered from the oldest, and a day's symbol is its cluster. */

static int32_t quietest_slot(const struct sc_history *history)
{
    int32_t best = 0, phase = sc_history_phase(history);
    float least = INFINITY;

    for (int32_t slot = 0; slot < SC_DAY_SLOTS; slot++) {
        float sum = 0, n_known = 0;
        for (int32_t day = 1; day <= SC_PATTERN_DAYS; day++) {
            uint8_t value = sc_history_back(history, (phase + SC_DAY_SLOTS - slot) % SC_DAY_SLOTS +
                                                         (day - 1) * SC_DAY_SLOTS);
            sum += value == SC_UNKNOWN ? 0 : load_of(value);
            n_known += (float)(value != SC_UNKNOWN);
        }
        if (n_known > 0 && sum / n_known < least) {
            best = slot;
            least = sum / n_known;
        }
    }
    return best;
}

/* The mean of the days in one cluster. A slot that none of them knows gets `unknown_off`. */
static void average(const struct sc_patterns *patterns, const struct sc_history *history,
                    const int8_t *clusters, int8_t cluster, float unknown_off, struct sc_pattern *out)
{
    float n_known[SC_DAY_SLOTS] = {0};

    *out = (struct sc_pattern){0};
    for (int32_t i = 0; i < SC_PATTERN_DAYS; i++) {
        out->n_days += clusters[i] == cluster;
        for (int32_t slot = 0; clusters[i] == cluster && slot < SC_DAY_SLOTS; slot++) {
            uint8_t value = value_in(patterns, history, SC_PATTERN_DAYS - i, slot);
            out->load[slot] += value == SC_UNKNOWN ? 0 : load_of(value);
            out->off[slot] += (float)(value == SC_OFF);
            n_known[slot] += (float)(value != SC_UNKNOWN);
        }
    }
    for (int32_t slot = 0; slot < SC_DAY_SLOTS; slot++) {
        float n_on = n_known[slot] - out->off[slot];
        out->load[slot] = n_on > 0 ? out->load[slot] / n_on : 0;
        out->off[slot] = n_known[slot] > 0 ? out->off[slot] / n_known[slot] : unknown_off;
    }
}

/* Merges the two nearest clusters, and updates the distances by Ward's rule (Lance and Williams).
 * False if they are further apart than `limit`. */
static bool merge_nearest(float distances[SC_PATTERN_DAYS][SC_PATTERN_DAYS], float limit, int8_t *clusters,
                          float *sizes)
{
    int8_t a = SC_NO_SYMBOL, b = SC_NO_SYMBOL;

    for (int8_t i = 0; i < SC_PATTERN_DAYS; i++)
        for (int8_t j = (int8_t)(i + 1); sizes[i] > 0 && j < SC_PATTERN_DAYS; j++)
            if (sizes[j] > 0 && (a == SC_NO_SYMBOL || distances[i][j] < distances[a][b]))
                a = i, b = j;
    if (a == SC_NO_SYMBOL || distances[a][b] > limit)
        return false;

    for (int32_t k = 0; k < SC_PATTERN_DAYS; k++) {
        if (sizes[k] > 0 && k != a && k != b)
            distances[k][a] = distances[a][k] =
                ((sizes[a] + sizes[k]) * distances[a][k] + (sizes[b] + sizes[k]) * distances[b][k] -
                 sizes[k] * distances[a][b]) /
                (sizes[a] + sizes[b] + sizes[k]);
        clusters[k] = clusters[k] == b ? a : clusters[k];
    }
    sizes[a] += sizes[b];
    sizes[b] = 0;
    return true;
}

static void train(struct sc_patterns *patterns, const struct sc_history *history)
{
    int8_t clusters[SC_PATTERN_DAYS], symbols[SC_PATTERN_DAYS], n_symbols = 0;
    float sizes[SC_PATTERN_DAYS];
    int32_t n_clusters = 0;

    patterns->boundary = quietest_slot(history);
    for (int8_t i = 0; i < SC_PATTERN_DAYS; i++) {
        int32_t start = elapsed(patterns, history) + (SC_PATTERN_DAYS - i) * SC_DAY_SLOTS;
        bool is_known = sc_history_outcome(history, start, SC_DAY_SLOTS).n_known >= SC_DAY_SLOTS / 2;
        clusters[i] = is_known ? i : SC_NO_SYMBOL;
        symbols[i] = SC_NO_SYMBOL;
        sizes[i] = is_known;
        n_clusters += is_known;
    }
    for (int8_t i = 0; i < SC_PATTERN_DAYS; i++) {
        struct sc_pattern day;
        if (sizes[i] > 0)
            average(patterns, history, clusters, i, -1, &day);
        for (int32_t j = 0; sizes[i] > 0 && j < i; j++)
            patterns->distances[i][j] = patterns->distances[j][i] =
                sizes[j] > 0 ? fabsf(distance(patterns, history, SC_PATTERN_DAYS - j, &day)) : 0;
    }
    /* Days that are the same are one pattern, even if that leaves fewer. */
    while (merge_nearest(patterns->distances, n_clusters > SC_N_PATTERNS ? INFINITY : 0, clusters, sizes))
        n_clusters--;

    for (int8_t i = 0; i < SC_PATTERN_DAYS; i++) {
        for (int32_t j = 0; j < SC_PATTERN_DAYS; j++)
            symbols[j] = clusters[j] == i ? n_symbols : symbols[j];
        n_symbols = (int8_t)(n_symbols + (sizes[i] > 0));
    }
    for (int8_t symbol = 0; symbol < SC_N_PATTERNS; symbol++)
        average(patterns, history, symbols, symbol, 0, &patterns->patterns[symbol]);
    learn_markov(&patterns->markov, symbols, SC_PATTERN_DAYS);
    patterns->n_days_trained_ago = 0;
    patterns->n_trainings++;
}

/* ---- Forecasting */

static void spell_last_days(const struct sc_patterns *patterns, const struct sc_history *history,
                            int8_t out[SC_MARKOV_ORDER])
{
    for (int32_t i = 0; i < SC_MARKOV_ORDER; i++)
        out[i] = nearest(patterns, history, SC_MARKOV_ORDER - i, SC_NO_SYMBOL);
}

void sc_patterns_learn(struct sc_patterns *patterns, const struct sc_history *history)
{
    int8_t context[SC_MARKOV_ORDER];

    if (elapsed(patterns, history) != 0 || history->count < SC_DAY_SLOTS)
        return;

    bool is_young = patterns->n_trainings < RETRAIN_DAYS;
    float error = distance(patterns, history, 1, &patterns->patterns[patterns->expected]);
    if (is_young || ++patterns->n_days_trained_ago >= RETRAIN_DAYS ||
        error > GROWN_ERROR * patterns->usual_error + 1e-4F)
        train(patterns, history);
    if (error >= 0)
        patterns->usual_error = ERROR_KEPT * patterns->usual_error + (1 - ERROR_KEPT) * error;
    spell_last_days(patterns, history, context);
    patterns->expected = next_symbol(patterns, context);
}

bool sc_patterns_forecast(const struct sc_patterns *patterns, const struct sc_history *history,
                          int32_t n_steps, struct sc_step *out)
{
    int8_t context[SC_MARKOV_ORDER];
    float p_up = sc_history_latest(history) != SC_OFF;

    if (patterns->patterns[0].n_days == 0)
        return false;
    spell_last_days(patterns, history, context);

    /* Today is what the table expects, unless the day so far is nearer to another pattern. */
    int8_t symbol = nearest(patterns, history, 0, next_symbol(patterns, context));
    for (int32_t step = 0, slot = elapsed(patterns, history); step < n_steps; step++) {
        const struct sc_pattern *pattern = &patterns->patterns[symbol];
        /* The chance of an outage in an interval is the largest share in it. */
        p_up = 1 - pattern->off[slot] < p_up ? 1 - pattern->off[slot] : p_up;
        out[step] = (struct sc_step){pattern->load[slot], pattern->off[slot], p_up};
        if (++slot < SC_DAY_SLOTS)
            continue;
        for (int32_t i = 0; i < SC_MARKOV_ORDER; i++)
            context[i] = i + 1 < SC_MARKOV_ORDER ? context[i + 1] : symbol;
        symbol = next_symbol(patterns, context);
        slot = 0;
    }
    return true;
}
