/* A forecast gives the mean load, but an owner either comes or does not. So an attempt either runs
 * undisturbed, or is held up by visits whose length is exponential and whose mean agrees with the forecast;
 * and in either case the machine may go off first. */
#include "sched-core/plan/odds.h"

/* What starts later goes elsewhere if an owner is there by then, which spares it this share of such visits.
 */
#define LATER_SPARED 0.5F
/* Of several lanes, one comes free sooner than their means suggest: so much of a delay is counted. */
#define LANE_DELAY 0.55F
/* Where in its run a visit comes, and how much of the visit passes before another attempt starts. */
#define VISIT_PLACE 0.3F
#define VISIT_NOTICE 0.07F
/* The same for a visit under way: if no copy starts now, none will for this share of it, and of its age. */
#define FROZEN_NOTICE 0.2F
#define FROZEN_AGE_NOTICE 0.7F
/* An agent that is off against its forecast is not counted on for at least this long. */
#define OUTAGE_S 3600.0F
/* Fates that are less likely than this are left out. */
#define NEGLIGIBLE 0.002F

/* An exponential's lower half, next 35% and top 15%: their chances and their means. */
#define N_DELAYS 3
static const float delay_chances[N_DELAYS] = {0.5F, 0.35F, 0.15F},
                   delay_means[N_DELAYS] = {0.307F, 1.177F, 2.897F};

float sc_odds_absence_s(const struct sc_planner *planner, const struct agent *agent)
{
    /* What has lasted so long is likely to last as long again. */
    float age_s = (float)(planner->now_s - agent->changed_s);

    if (agent->is.is_off) {
        float on_s = sc_next_on_s(planner, agent, 0);
        return on_s > 0 ? on_s : fmaxf(age_s, OUTAGE_S);
    }
    if (!sc_agent_is_frozen(agent))
        return 0;
    return agent->forecast_s < agent->changed_s || agent->curve.n_steps == 1
               ? age_s
               : sc_agent_overdue_s(planner, agent);
}

/* How far a forecast holds at `time_s`, rather than what is known now. It starts only with the next slot; and
 * one from before the owner came or went says little for as long as a visit lasts. */
static float trust_at(const struct agent *agent, float time_s)
{
    if (agent->is.is_off)
        return 1;
    if (agent->forecast_s < agent->changed_s)
        return fminf(time_s / SC_VISIT_S, 1);
    return sc_agent_is_frozen(agent) ? 1 : fminf(time_s / SC_SLOT_S, 1);
}

/* The mean time that owners will take from the attempt. */
static float delay_of(const struct sc_planner *planner, const struct agent *agent, float start_s, float run_s)
{
    const struct sc_agent *is = &agent->is;
    bool is_frozen = sc_agent_is_frozen(agent);
    /* Cores that the owner has now are in the forecast's load, but are not this attempt's. */
    float share = is_frozen ? 1 : (float)is->free.cores / (float)is->most.cores;
    float steady_load = is_frozen ? 0 : 1 - share * (1 - is->load);
    float absence_s = fmaxf(sc_odds_absence_s(planner, agent) - start_s, 0);
    float from_s = sc_curve_now_s(planner, agent) + start_s + absence_s;
    float end_s = sc_curve_reach(&agent->curve, SC_SUM_FREE, from_s, run_s * share);
    float trust = trust_at(agent, start_s + run_s);
    float slowed_s = trust * fmaxf(end_s - from_s - run_s, 0) +
                     (1 - trust) * (is_frozen ? 0 : run_s * is->load / (1 - is->load));

    /* Where the mean load gives an end, a visit may be under way, and the attempt must sit it out. What the
     * owner takes steadily now is no visit. */
    float p_visit = trust * fmaxf(sc_curve_load(&agent->curve, end_s) - steady_load, 0);
    if (start_s > 0)
        p_visit -= LATER_SPARED * fminf(trust_at(agent, start_s) *
                                            fmaxf(sc_curve_load(&agent->curve, from_s) - steady_load, 0),
                                        p_visit);

    /* A fresh forecast may show nothing of a freeze that ends before the next slot. */
    float unseen_s = is_frozen ? fminf((float)(planner->now_s - agent->changed_s), SC_SLOT_S) - start_s : 0;
    return fmaxf(absence_s + slowed_s + SC_VISIT_S * p_visit, unseen_s);
}

float sc_odds_end_s(const struct sc_planner *planner, const struct task *task)
{
    float cost_s = sc_guess_cost_s(planner, task), end_s = INFINITY;

    for (const struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS;
         attempt++) {
        if (attempt->agent == SC_NONE)
            continue;
        float run_s = fmaxf(cost_s - sc_attempt_done_s(planner, attempt), 0) / attempt->speed;
        end_s =
            fminf(end_s, run_s + LANE_DELAY * delay_of(planner, &planner->agents[attempt->agent], 0, run_s));
    }
    return end_s;
}

static void add_fate(struct sc_odds *odds, struct sc_fate fate)
{
    odds->fates[fate.p >= NEGLIGIBLE ? odds->n_fates++ : odds->n_fates] = fate;
}

void sc_odds_init(struct sc_odds *odds, const struct sc_planner *planner, const struct job *job,
                  struct sc_try try)
{
    const struct sc_curve *curve = &try.agent->curve;
    float run_s = try.work_s / try.speed, delay_s = delay_of(planner, try.agent, try.start_s, run_s);
    float now_s = sc_curve_now_s(planner, try.agent), from_s = now_s + try.start_s,
          end_s = try.start_s + run_s;
    bool is_frozen = try.start_s == 0 && sc_agent_is_frozen(try.agent);
    float p_delay = is_frozen ? 1 : 1 - expf(-delay_s / SC_VISIT_S);
    /* The sum of several visits varies less than one. */
    float spread = 1 / sqrtf(fmaxf(delay_s / SC_VISIT_S, 1)), mean_s = p_delay > 0 ? delay_s / p_delay : 0;
    float visit_s = is_frozen ? FROZEN_AGE_NOTICE * (float)(planner->now_s - try.agent->changed_s)
                              : try.start_s + VISIT_PLACE * run_s;
    float redo_s = sc_survey_redo_s(
        &job->survey, visit_s + (is_frozen ? FROZEN_NOTICE : VISIT_NOTICE) * fminf(mean_s, SC_VISIT_S),
        try.whole_s);
    float hazard = sc_curve_at(curve, SC_SUM_HAZARD, from_s);
    float p_up = expf(hazard - sc_curve_at(curve, SC_SUM_HAZARD, now_s + end_s)), p_lost_late = 0,
          last_s = end_s;

    *odds = (struct sc_odds){try.speed, try.work_s, end_s + LANE_DELAY * delay_s};
    add_fate(odds, (struct sc_fate){p_up * (1 - p_delay), end_s, INFINITY, try.start_s, INFINITY});
    for (int i = 0; i < N_DELAYS && p_delay > NEGLIGIBLE; i++) {
        float lag_s = mean_s * (1 + spread * (delay_means[i] - 1)), p = p_delay * delay_chances[i];
        float p_still_up = expf(hazard - sc_curve_at(curve, SC_SUM_HAZARD, now_s + (last_s = end_s + lag_s)));
        add_fate(odds, (struct sc_fate){p * p_still_up, last_s, redo_s, try.start_s + lag_s, INFINITY});
        p_lost_late += p * (p_up - p_still_up);
    }
    if (p_lost_late >= NEGLIGIBLE)
        add_fate(odds, (struct sc_fate){p_lost_late, INFINITY, redo_s, try.start_s + mean_s, last_s});
    odds->p_failure = 1 - p_up + p_lost_late;
    odds->failure_s = last_s;
    if (1 - p_up >= NEGLIGIBLE) {
        odds->failure_s = sc_curve_reach(curve, SC_SUM_HAZARD, from_s, -logf((1 + p_up) / 2)) - now_s;
        /* With checkpoints, what it has done by then is not done again. */
        float kept_s = job->is.resumes ? try.speed * (odds->failure_s - try.start_s) : 0;
        add_fate(odds, (struct sc_fate){
                           1 - p_up, INFINITY,
                           sc_survey_redo_s(&job->survey, odds->failure_s, fmaxf(try.whole_s - kept_s, 0)),
                           try.start_s + p_delay * fminf(mean_s, run_s / 2),
                           job->is.resumes ? 0 : odds->failure_s});
    }

    float total = 0;
    for (int i = 0; i < odds->n_fates; i++)
        total += odds->fates[i].p;
    for (int i = 0; i < odds->n_fates; i++)
        odds->fates[i].p /= total;
}

/* The job ends with its last task. A task's delay counts by the chance that it is the last, which this
 * smooth hinge takes to rise from 0 to 1 around the due time. */
float sc_price_of_time(const struct sc_prices *prices, float end_s)
{
    float late_s = end_s - prices->due_s;
    return (late_s + sqrtf(late_s * late_s + prices->width_s * prices->width_s)) / 2;
}

static float least(float a, float b)
{
    return a < b ? a : b;
}

static float most(float a, float b)
{
    return a > b ? a : b;
}

static float work_by(const struct sc_odds *odds, const struct sc_fate *fate, float time_s)
{
    return least(most(odds->speed * (least(time_s, fate->stop_s) - fate->idle_s), 0), odds->work_s);
}

struct sc_verdict sc_odds_judge(const struct sc_odds *const *odds, int count, float whole_s,
                                const struct sc_prices *prices)
{
    struct sc_verdict verdict = {0};
    int picks[SC_MAX_ATTEMPTS] = {0};

    /* Through every combination of fates, as an odometer turns. */
    for (int turned = 0; turned < count;) {
        float p = 1, end_s = INFINITY, redo_s = 0;
        for (int i = 0; i < count; i++) {
            const struct sc_fate *fate = &odds[i]->fates[picks[i]];
            p *= fate->p;
            end_s = least(end_s, fate->end_s);
            redo_s = most(redo_s, fate->redo_s);
        }

        float work_s = redo_s < end_s ? whole_s : 0;
        verdict.p_last_wins +=
            end_s < INFINITY && odds[count - 1]->fates[picks[count - 1]].end_s == end_s ? p : 0;
        end_s = least(end_s, redo_s);
        for (int i = 0; i < count; i++)
            work_s += work_by(odds[i], &odds[i]->fates[picks[i]], end_s);
        verdict.price += p * (sc_price_of_time(prices, end_s) + prices->work * work_s);
        verdict.end_s += p * end_s;
        for (turned = 0; turned < count && ++picks[turned] == odds[turned]->n_fates; turned++)
            picks[turned] = 0;
    }
    return verdict;
}
