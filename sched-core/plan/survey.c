/* The pool as one job sees it: how much work its machines will have done by each of a row of times, the
 * knots, and so when the job could end if work flowed like a fluid. */
#include "sched-core/plan/odds.h"

#define HOUR_S 3600.0F
/* Knots are half an hour apart for three hours, an hour until 27, and six hours to the week's end. */
#define FINE_KNOTS 6
#define HOURLY_KNOTS 30
/* Keeps times finite when every machine is expected to be off. */
#define LEAST_SHARE 0.001F
/* A task that starts again gets the pick of the pool: a little faster, and less often busy, than the mean. */
#define PICK_SPEED 1.15F
#define PICK_POWER 0.7F
/* The horizon counts so much of the longest task, done anew, and of all the work that is left. */
#define HORIZON_TASK 0.52F
#define HORIZON_FLUID 1.2F

static float knot_s(uint32_t knot)
{
    return HOUR_S * (knot <= FINE_KNOTS     ? (float)knot / 2
                     : knot <= HOURLY_KNOTS ? (float)knot - 3
                                            : 27 + 6 * (float)(knot - HOURLY_KNOTS));
}

/* Past the last knot, both go on at the mean rate. */
static float sum_at(const float *sums, uint32_t n_knots, float time_s)
{
    float hours = time_s / HOUR_S;
    float place = hours <= 3 ? 2 * hours : hours <= 27 ? hours + 3 : HOURLY_KNOTS + (hours - 27) / 6;

    if (place >= (float)(n_knots - 1))
        return sums[n_knots - 1] * time_s / knot_s(n_knots - 1);

    uint32_t knot = (uint32_t)place;
    return sums[knot] + (sums[knot + 1] - sums[knot]) * (place - (float)knot);
}

static float time_of(const float *sums, uint32_t n_knots, float sum)
{
    uint32_t low = 0, high = n_knots - 1;

    if (sum >= sums[high])
        return knot_s(high) * sum / sums[high];
    while (high - low > 1)
        *(sums[(low + high) / 2] <= sum ? &low : &high) = (low + high) / 2;
    return knot_s(low) + (knot_s(high) - knot_s(low)) * (sum - sums[low]) / (sums[high] - sums[low]);
}

float sc_survey_redo_s(const struct survey *survey, float from_s, float work_s)
{
    return time_of(survey->spare_s, survey->n_knots,
                   sum_at(survey->spare_s, survey->n_knots, from_s) + work_s);
}

float sc_survey_supply_s(const struct survey *survey, float until_s)
{
    return sum_at(survey->supply_s, survey->n_knots, until_s);
}

float sc_survey_time_s(const struct survey *survey, float work_s)
{
    return time_of(survey->supply_s, survey->n_knots, work_s);
}

/* Fills in the knots for so much of the pool, and returns the speed of all those lanes together. */
static float add_up(struct sc_planner *planner, struct job *job)
{
    struct survey *survey = &job->survey;
    float speeds = 0, squares = 0;

    for (uint32_t slot = 0; slot < planner->n_agents; slot++) {
        const struct agent *agent = &planner->agents[slot];
        if (!sc_agent_suits(agent, job, job->shape))
            continue;

        uint32_t n_lanes = sc_shape_count(agent->is.most, (struct sc_shape){0}, job->shape);
        float speed = sc_fit_of(planner, sc_job_slot(planner, job), SC_NONE, slot).speed,
              rate = speed * (float)n_lanes;
        float now_s = sc_curve_now_s(planner, agent), back_s = sc_odds_absence_s(planner, agent);
        float before_s = sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s + back_s);
        for (uint32_t knot = 1; knot < survey->n_knots; knot++)
            if (knot_s(knot) > back_s)
                survey->supply_s[knot] +=
                    rate * (sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s + knot_s(knot)) - before_s);
        survey->n_lanes += n_lanes;
        speeds += rate;
        squares += rate * speed;
    }
    survey->speed = speeds > 0 ? squares / speeds : 1;
    planner->budget -= 4.0 * planner->n_agents * survey->n_knots;
    return speeds > 0 ? speeds : 1;
}

static void draw_curves(struct sc_planner *planner, struct job *job)
{
    struct survey *survey = &job->survey;
    float speeds = add_up(planner, job), share = sc_share_of(planner, job), before_s = 0;

    if (job->is.max_running && job->is.max_running < survey->n_lanes)
        share = fminf(share, (float)job->is.max_running / (float)survey->n_lanes);
    survey->rate = share * speeds;
    for (uint32_t knot = 1; knot < survey->n_knots; knot++) {
        float span_s = knot_s(knot) - knot_s(knot - 1);
        float free_share = fmaxf((survey->supply_s[knot] - before_s) / (speeds * span_s), LEAST_SHARE);
        before_s = survey->supply_s[knot];
        survey->supply_s[knot] = survey->supply_s[knot - 1] + share * free_share * speeds * span_s;

        survey->spare_s[knot] =
            survey->spare_s[knot - 1] + PICK_SPEED * survey->speed * powf(free_share, PICK_POWER) * span_s;
    }
}

void sc_survey_take(struct sc_planner *planner, struct job *job)
{
    struct survey *survey = &job->survey;
    const struct task *heaviest = sc_ladder_heaviest(planner, job->ready, INFINITY);
    bool is_long = !survey->n_knots || survey->horizon_s > 9 * HOUR_S;

    *survey = (struct survey){planner->now_s, .n_knots = is_long ? SC_N_KNOTS : HOURLY_KNOTS + 1,
                              .work_s = sc_guess_waiting_s(job)};
    draw_curves(planner, job);
    if (heaviest)
        survey->longest_s = sc_survey_redo_s(
            survey, 0, HORIZON_TASK * (sc_guess_cost_s(planner, heaviest) - heaviest->is.saved_s));
    SC_FOR_TASKS (task, planner, job->held) {
        float cost_s = sc_guess_cost_s(planner, task);
        survey->work_s += fmaxf(cost_s - sc_task_done_s(planner, task), 0);
        survey->longest_s =
            fmaxf(survey->longest_s,
                  fminf(sc_odds_end_s(planner, task),
                        sc_survey_redo_s(survey, 0, HORIZON_TASK * (cost_s - task->is.saved_s))));
    }
    survey->fluid_s = sc_survey_time_s(survey, HORIZON_FLUID * survey->work_s);
    survey->horizon_s = fmaxf(survey->longest_s, survey->fluid_s);
    planner->budget -= 200.0 * job->n_held;
}
