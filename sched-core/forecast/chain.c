#include "sched-core/forecast/chain.h"

/* What is kept of a count after a day, or for weekdays a week. */
#define SLOW_KEPT 0.96F
#define FAST_KEPT 0.6F
#define WEEKDAY_KEPT 0.8F
#define OVERALL_KEPT 0.97F

/* The counts that a broader chain is worth to a narrower. */
#define PRIOR_WORTH 10.0F
#define SLOW_USE_WORTH 2.0F
#define FAST_USE_WORTH 1.0F
#define WEEKDAY_USE_WORTH 10.0F
#define SLOW_POWER_WORTH 2.0F
#define FAST_POWER_WORTH 0.3F
#define WEEKDAY_POWER_WORTH 0.5F
/* How long people stay depends less on the time than when they come, so it leans this much harder. */
#define STAY_LEAN 4.0F
/* What a step from another state that is on says about going off from this one. */
#define KINSHIP 0.3F

/* A step of use counts for the slots around its own too, and on its weekday for the hours around. */
#define REACH 4
#define NEXT_HOUR 0.3F

#define LULL_SLOTS 3
/* A change of load that is more than noise. */
#define TURN (SC_FULL / 25)

/* A desktop of which nothing is known: in use now and then, and switched off every few days. */
static const struct sc_odds prior = {
    {{{0.98F, 0, 0.02F}, {0.15F, 0.75F, 0.1F}, {0, 0.12F, 0.88F}, {0.75F, 0, 0.25F}}, {0.03F, 0.1F, 0.9F}},
    {0.002F, 0.002F, 0.002F, 0.02F},
};

/* At the end of a slot. One in which the owner came or left has a load between, whose direction tells which.
 */
static int32_t state_of(uint8_t before, uint8_t value)
{
    int rise = before <= SC_FULL ? value - before : 0;

    if (value == SC_OFF)
        return SC_DARK;
    return rise > TURN || (rise >= -TURN && value >= SC_FULL / 2) ? SC_BUSY : SC_QUIET;
}

/* ---- Learning */

struct step {
    int32_t from, to;
    float load;
};

/* Keeps a share of the old counts, and adds a step to them. */
static void count_use(struct sc_use *use, float kept, struct step step, float weight)
{
    for (int to = 0; kept < 1 && to < SC_DARK; to++) {
        use->load[to] *= kept;
        for (int from = 0; from < SC_N_STATES; from++)
            use->steps[from][to] *= kept;
    }
    if (step.to == SC_DARK)
        return;
    use->steps[step.from][step.to] += weight;
    use->load[step.to] += weight * step.load;
}

static void count_power(struct sc_power *power, float kept, struct step step)
{
    bool was_dark = step.from == SC_DARK, switched = was_dark != (step.to == SC_DARK);

    for (int state = 0; state < SC_N_STATES; state++) {
        float weight = state == step.from ? 1 : was_dark || state == SC_DARK ? 0 : KINSHIP;
        power->steps[state] = kept * power->steps[state] + weight;
        power->switches[state] = kept * power->switches[state] + (switched ? weight : 0);
    }
}

void sc_chains_learn(struct sc_chains *chains, const struct sc_history *history)
{
    int32_t phase = (sc_history_phase(history) + SC_WEEK_SLOTS - 1) % SC_WEEK_SLOTS, from = chains->state;
    uint8_t value = sc_history_back(history, 1), before = sc_history_back(history, 2);

    if (value == SC_UNKNOWN)
        return;
    chains->state = state_of(before, value);
    chains->lull_slots =
        chains->state == SC_BUSY ? LULL_SLOTS + 1 : chains->lull_slots - (chains->lull_slots > 0);
    if (chains->state == SC_QUIET && chains->lull_slots > 0)
        chains->state = SC_LULL;
    if (before == SC_UNKNOWN)
        return;

    /* Each count decays once in its cycle, as it starts to gain again. */
    struct step step = {from, chains->state, 1 - sc_free_of(value)};
    float overall_kept = phase % SC_DAY_SLOTS ? 1 : OVERALL_KEPT;
    count_power(&chains->power.overall, overall_kept, step);
    count_power(&chains->power.slow[phase % SC_DAY_SLOTS], SLOW_KEPT, step);
    count_power(&chains->power.fast[phase % SC_DAY_SLOTS], FAST_KEPT, step);
    count_power(&chains->power.weekday[phase], WEEKDAY_KEPT, step);
    count_use(&chains->use.overall, overall_kept, step, 1);
    for (int32_t away = -1; away <= 1; away++) {
        int32_t hour = (phase + SC_WEEK_SLOTS + away * SC_HOUR_SLOTS) % SC_WEEK_SLOTS / SC_HOUR_SLOTS;
        count_use(&chains->use.weekday[hour], away == 1 && phase % SC_HOUR_SLOTS == 0 ? WEEKDAY_KEPT : 1,
                  step, away ? NEXT_HOUR : 1);
    }
    for (int32_t away = -REACH; away <= REACH; away++) {
        int32_t slot = (phase + SC_DAY_SLOTS + away) % SC_DAY_SLOTS;
        float weight = (float)(REACH + 1 - (away < 0 ? -away : away)) / ((REACH + 1) * (REACH + 1));
        count_use(&chains->use.slow[slot], away == REACH ? SLOW_KEPT : 1, step, weight);
        count_use(&chains->use.fast[slot], away == REACH ? FAST_KEPT : 1, step, weight);
    }
}

/* ---- Walking */

/* Turns counts into chances and mean loads. */
static void estimate(const struct sc_use *use, float use_worth, const struct sc_power *power,
                     float power_worth, const struct sc_odds *broader, struct sc_odds *out)
{
    float n_arrived[SC_DARK] = {0};

    for (int from = 0; from < SC_N_STATES; from++) {
        const float *steps = use->steps[from];
        float worth = from == SC_BUSY ? STAY_LEAN * use_worth : use_worth;
        float scale = 1 / (worth + steps[SC_QUIET] + steps[SC_LULL] + steps[SC_BUSY]);
        for (int to = 0; to < SC_DARK; to++) {
            out->use.steps[from][to] = (steps[to] + worth * broader->use.steps[from][to]) * scale;
            n_arrived[to] += steps[to];
        }
        out->p_switch[from] = (power->switches[from] + power_worth * broader->p_switch[from]) /
                              (power->steps[from] + power_worth);
    }
    for (int to = 0; to < SC_DARK; to++)
        out->use.load[to] = (use->load[to] + use_worth * broader->use.load[to]) / (n_arrived[to] + use_worth);
}

void sc_walk_start(struct sc_walk *walk, const struct sc_chains *chains, const struct sc_history *history)
{
    int32_t state = sc_history_back(history, 1) == SC_UNKNOWN
                        ? state_of(SC_UNKNOWN, sc_history_latest(history))
                        : chains->state;

    *walk = (struct sc_walk){.phase = sc_history_phase(history)};
    estimate(&chains->use.overall, PRIOR_WORTH, &chains->power.overall, PRIOR_WORTH, &prior, &walk->overall);
    for (int chain = 0; chain < SC_N_CHAINS; chain++) {
        walk->all[chain][state] = 1;
        walk->up[chain][state] = state != SC_DARK;
    }
}

static void advance(float all[restrict SC_N_STATES], float up[restrict SC_N_STATES], const struct sc_odds *by)
{
    float next_all[SC_N_STATES] = {0}, next_up[SC_N_STATES] = {0};

    for (int from = 0; from < SC_N_STATES; from++) {
        const float *steps = by->use.steps[from];
        float p_dark = from == SC_DARK ? 1 - by->p_switch[from] : by->p_switch[from], p_on = 1 - p_dark;
        const float chances[SC_N_STATES] = {p_on * steps[SC_QUIET], p_on * steps[SC_LULL],
                                            p_on * steps[SC_BUSY], p_dark};
        for (int to = 0; to < SC_N_STATES; to++) {
            next_all[to] += all[from] * chances[to];
            next_up[to] += up[from] * chances[to];
        }
    }
    /* Smaller numbers mean nothing, and are slow to compute with. */
    for (int to = 0; to < SC_N_STATES; to++) {
        all[to] = next_all[to] > 1e-12F ? next_all[to] : 0;
        up[to] = next_up[to] > 1e-12F ? next_up[to] : 0;
    }
    up[SC_DARK] = 0;
}

void sc_walk_step(struct sc_walk *walk, const struct sc_chains *chains, struct sc_shares out[SC_N_CHAINS])
{
    int32_t phase = walk->phase, slot = phase % SC_DAY_SLOTS;
    struct sc_odds by[SC_N_CHAINS], *slow = &by[SC_CHAIN_SLOW];

    estimate(&chains->use.slow[slot], SLOW_USE_WORTH, &chains->power.slow[slot], SLOW_POWER_WORTH,
             &walk->overall, slow);
    estimate(&chains->use.fast[slot], FAST_USE_WORTH, &chains->power.fast[slot], FAST_POWER_WORTH, slow,
             &by[SC_CHAIN_FAST]);
    estimate(&chains->use.weekday[phase / SC_HOUR_SLOTS], WEEKDAY_USE_WORTH, &chains->power.weekday[phase],
             WEEKDAY_POWER_WORTH, slow, &by[SC_CHAIN_WEEKDAY]);
    walk->phase = (phase + 1) % SC_WEEK_SLOTS;

    for (int chain = 0; chain < SC_N_CHAINS; chain++) {
        advance(walk->all[chain], walk->up[chain], &by[chain]);
        out[chain] = (struct sc_shares){.of[SC_DOWN] = walk->all[chain][SC_DARK]};
        for (int state = 0; state < SC_DARK; state++) {
            out[chain].of[SC_FREE] += walk->all[chain][state] * (1 - by[chain].use.load[state]);
            out[chain].of[SC_UP] += walk->up[chain][state];
        }
    }
}
