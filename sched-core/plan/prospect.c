/* When a job should end. Its layout, or else its survey, gives a time. The range around that is reckoned in
 * the pool's work rather than in hours, so that it stretches over a night when machines are off. */
#include "sched-core/plan/odds.h"

/* What owners and outages do to the logarithm of that work at the 10th, 50th and 90th percentile, for the
 * root of the share of the time that they take. Fitted to simulated jobs. */
#define OWNERS_EARLY 0.27F
#define OWNERS_MIDDLE 0.06F
#define OWNERS_LATE 0.72F
/* Many small tasks feel only this part of the late side. */
#define LEAST_TAIL 0.2F
#define NORMAL_90 1.28F

static struct sc_prospect range_around(const struct sc_planner *planner, const struct job *job,
                                       const struct task *heaviest, float end_s)
{
    const struct survey *survey = &job->survey;
    float work_s = sc_survey_supply_s(survey, end_s),
          owners = sqrtf(fmaxf(1 - work_s / (survey->rate * end_s), 0));
    /* How much of the time one task can take, and so how much hangs on the unluckiest of those that run. */
    float tail = fminf(sc_guess_cost_s(planner, heaviest) / (survey->speed * end_s), 1);
    float rivals = logf(fminf((float)(job->n_ready + job->n_held), (float)survey->n_lanes));
    float doubt = sc_guess_doubt(job, heaviest), owners_tail = fmaxf(sqrtf(fminf(2 * tail, 1)), LEAST_TAIL);
    float middle = OWNERS_MIDDLE * owners * owners_tail + doubt * tail * rivals / 4;
    float costs = NORMAL_90 * doubt * sqrtf(tail * tail / (1 + rivals) + 1 / (2 + 2 * (float)job->n_timed));
    float early = OWNERS_EARLY * owners, late = OWNERS_LATE * owners * owners_tail;

    return (struct sc_prospect){
        sc_survey_time_s(survey, work_s * expf(middle)),
        sc_survey_time_s(survey, work_s * expf(middle - sqrtf(early * early + costs * costs))),
        sc_survey_time_s(survey, work_s * expf(middle + sqrtf(late * late + costs * costs)))};
}

struct sc_prospect sc_planner_prospect(struct sc_planner *planner, uint32_t slot, struct sc_chart *chart)
{
    struct job *job = &planner->jobs[slot];
    const struct survey *survey = &job->survey;
    const struct task *heaviest = sc_ladder_heaviest(planner, job->held, INFINITY);
    const struct task *waiting = sc_ladder_heaviest(planner, job->ready, INFINITY);
    float end_s = 0;

    if (!heaviest || (waiting && waiting->weight > heaviest->weight))
        heaviest = waiting;
    if (!heaviest)
        return (struct sc_prospect){0};
    sc_survey_take(planner, job);

    bool is_known = job->n_timed || heaviest->is.cost_s > 0;
    bool is_whole = is_known && sc_job_is_in_sight(job) && !sc_job_is_brief(job);
    if (is_whole || chart)
        sc_layout(planner, job, is_known, chart, &end_s);
    if (!is_known || !survey->n_lanes)
        return (struct sc_prospect){0};

    /* In bulk, the last task starts when the rest of the work is done. */
    float fluid_s = sc_survey_time_s(survey, survey->work_s);
    if (!is_whole)
        end_s = fmaxf(survey->longest_s, fluid_s + sc_guess_waiting_s(job) /
                                                       (float)(job->n_ready + job->is.n_unshown + 1) /
                                                       survey->speed / 2);
    return range_around(planner, job, heaviest, fmaxf(fmaxf(end_s, fluid_s), 1e-3F));
}
