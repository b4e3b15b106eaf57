#include "sched-core/forecast/chain.h"

/* What is kept of a count after a day, or for weekdays a week. */
#define SLOW_KEPT 0.95F
#define FAST_KEPT 0.6F
#define WEEKDAY_KEPT 0.8F
#define OVERALL_KEPT 0.97F

/* The counts that a broader chain is worth to a narrower. */
#define PRIOR_WORTH 10.0F
#define SLOW_WORTH 1.0F
#define FAST_WORTH 0.5F
#define WEEKDAY_WORTH 2.0F

/* Habits are not punctual, so a step counts for the slots around its own too. */
#define REACH 2
static const float spread[2 * REACH + 1] = {0.1F, 0.2F, 0.4F, 0.2F, 0.1F};

/* A desktop of which nothing is known: in use now and then, and switched off every few days. */
static const struct sc_counts prior = {
    {{0.98F, 0, 0.018F, 0.002F},
     {0.15F, 0.75F, 0.098F, 0.002F},
     {0, 0.12F, 0.878F, 0.002F},
     {0.015F, 0, 0.005F, 0.98F}},
    {0.03F, 0.1F, 0.9F, 0},
};

static void decay(struct sc_counts *counts, float kept)
{
    for (int from = 0; from < SC_N_STATES; from++) {
        counts->load[from] *= kept;
        for (int to = 0; to < SC_N_STATES; to++)
            counts->steps[from][to] *= kept;
    }
}

static void count(struct sc_counts *counts, int32_t from, int32_t to, float load, float weight)
{
    counts->steps[from][to] += weight;
    counts->load[to] += weight * load;
}

void sc_chains_learn(struct sc_chains *chains, const struct sc_history *history)
{
    int32_t phase = (sc_history_phase(history) + SC_WEEK_SLOTS - 1) % SC_WEEK_SLOTS, from = chains->state;
    struct sc_counts *weekday = &chains->weekday[phase / SC_WEEKDAY_BIN_SLOTS];
    uint8_t value = sc_history_back(history, 1);

    if (value == SC_UNKNOWN)
        return;
    bool busy = value != SC_OFF && value >= SC_FULL / 2;
    chains->lull_slots = busy ? SC_HOUR_SLOTS + 1 : chains->lull_slots - (chains->lull_slots > 0);
    chains->state = value == SC_OFF ? SC_DARK : busy ? SC_BUSY : chains->lull_slots ? SC_LULL : SC_QUIET;
    if (sc_history_back(history, 2) == SC_UNKNOWN)
        return;

    /* Each count decays once in its cycle, just before it gains again. */
    decay(&chains->slow[(phase + REACH) % SC_DAY_SLOTS], SLOW_KEPT);
    decay(&chains->fast[(phase + REACH) % SC_DAY_SLOTS], FAST_KEPT);
    if (phase % SC_WEEKDAY_BIN_SLOTS == 0)
        decay(weekday, WEEKDAY_KEPT);
    if (phase % SC_DAY_SLOTS == 0)
        decay(&chains->overall, OVERALL_KEPT);

    float load = value == SC_OFF ? 0 : 1 - sc_free_of(value);
    count(&chains->overall, from, chains->state, load, 1);
    count(weekday, from, chains->state, load, 1);
    for (int32_t i = 0; i <= 2 * REACH; i++) {
        int32_t slot = (phase + SC_DAY_SLOTS + i - REACH) % SC_DAY_SLOTS;
        count(&chains->slow[slot], from, chains->state, load, spread[i]);
        count(&chains->fast[slot], from, chains->state, load, spread[i]);
    }
}

/* Turns counts into chances and mean loads. */
static void estimate(const struct sc_counts *counts, const struct sc_counts *broader, float worth,
                     struct sc_counts *out)
{
    for (int state = 0; state < SC_N_STATES; state++) {
        float n_left = worth, n_arrived = worth;
        for (int other = 0; other < SC_N_STATES; other++) {
            n_left += counts->steps[state][other];
            n_arrived += counts->steps[other][state];
        }
        float scale = 1 / n_left;
        for (int to = 0; to < SC_N_STATES; to++)
            out->steps[state][to] = (counts->steps[state][to] + worth * broader->steps[state][to]) * scale;
        out->load[state] = (counts->load[state] + worth * broader->load[state]) / n_arrived;
    }
}

void sc_walk_start(struct sc_walk *walk, const struct sc_chains *chains, const struct sc_history *history)
{
    *walk = (struct sc_walk){.phase = sc_history_phase(history)};
    estimate(&chains->overall, &prior, PRIOR_WORTH, &walk->overall);
    for (int chain = 0; chain < SC_N_CHAINS; chain++) {
        walk->all[chain][chains->state] = 1;
        walk->up[chain][chains->state] = chains->state != SC_DARK;
    }
}

static void advance(float chances[SC_N_STATES], const struct sc_counts *by)
{
    float next[SC_N_STATES] = {0};

    for (int from = 0; from < SC_N_STATES; from++)
        for (int to = 0; to < SC_N_STATES; to++)
            next[to] += chances[from] * by->steps[from][to];
    /* Smaller numbers mean nothing, and are slow to compute with. */
    for (int to = 0; to < SC_N_STATES; to++)
        chances[to] = next[to] > 1e-12F ? next[to] : 0;
}

void sc_walk_step(struct sc_walk *walk, const struct sc_chains *chains, struct sc_shares out[SC_N_CHAINS])
{
    struct sc_counts by[SC_N_CHAINS];

    estimate(&chains->slow[walk->phase % SC_DAY_SLOTS], &walk->overall, SLOW_WORTH, &by[SC_CHAIN_SLOW]);
    estimate(&chains->fast[walk->phase % SC_DAY_SLOTS], &by[SC_CHAIN_SLOW], FAST_WORTH, &by[SC_CHAIN_FAST]);
    estimate(&chains->weekday[walk->phase / SC_WEEKDAY_BIN_SLOTS], &by[SC_CHAIN_SLOW], WEEKDAY_WORTH,
             &by[SC_CHAIN_WEEKDAY]);
    walk->phase = (walk->phase + 1) % SC_WEEK_SLOTS;

    for (int chain = 0; chain < SC_N_CHAINS; chain++) {
        advance(walk->all[chain], &by[chain]);
        advance(walk->up[chain], &by[chain]);
        walk->up[chain][SC_DARK] = 0;
        out[chain] = (struct sc_shares){.of[SC_DOWN] = walk->all[chain][SC_DARK]};
        for (int state = 0; state < SC_DARK; state++) {
            out[chain].of[SC_FREE] += walk->all[chain][state] * (1 - by[chain].load[state]);
            out[chain].of[SC_UP] += walk->up[chain][state];
        }
    }
}
