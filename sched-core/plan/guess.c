/* What a job's tasks will really cost. Estimates are scaled by how those of its finished tasks turned out,
 * and a task without one is like the job's others. Costs are taken to be log-logistic about that guess, so
 * that a task which outruns it is expected to go on for a share of its age. */
#include "sched-core/plan/books.h"

/* Means follow about this many of the latest tasks. */
#define SPAN 64
/* Doubts before any task has finished, which count as one task. */
#define LEAST_DOUBT 0.05F
#define LEARNED_DOUBT 0.4F
#define UNKNOWN_DOUBT 0.7F
/* A mean grows as e to half the square of this, and must stay finite. */
#define MOST_DOUBT 3.0F
/* Keeps a slope small until the sizes have spread by about this sum of squares. */
#define SLOPE_RIDGE 1.0F
/* A logistic's standard deviation over its scale. */
#define LOGISTIC_WIDTH 1.8138F

static void add_to(struct spread *spread, float size, float error)
{
    float size_gap = size - spread->mean_size, error_gap = error - spread->mean_error;

    spread->count += spread->count < SPAN;
    spread->mean_size += size_gap / spread->count;
    spread->mean_error += error_gap / spread->count;
    spread->size_variance += (size_gap * (size - spread->mean_size) - spread->size_variance) / spread->count;
    spread->error_variance +=
        (error_gap * (error - spread->mean_error) - spread->error_variance) / spread->count;
    spread->covariance += (size_gap * (error - spread->mean_error) - spread->covariance) / spread->count;
}

void sc_guess_learn(struct job *job, const struct task *task, float cost_s)
{
    job->done_s += cost_s;
    job->n_timed += job->n_timed < SPAN;
    job->mean_cost_s += (cost_s - job->mean_cost_s) / (float)job->n_timed;
    add_to(&job->unknown, 0, logf(cost_s));
    if (task->is.cost_s > 0)
        add_to(task->is.is_learned ? &job->learned : &job->stated, logf(task->is.cost_s),
               logf(cost_s / task->is.cost_s));
}

bool sc_job_is_brief(const struct job *job)
{
    return job->n_timed && job->mean_cost_s < SC_AHEAD_S;
}

/* Where estimates are noisy, the high ones are too high: the error falls with the size, by this slope. */
static float slope_of(const struct spread *spread)
{
    float slope = spread->count * spread->covariance / (spread->count * spread->size_variance + SLOPE_RIDGE);
    return fminf(fmaxf(slope, -0.9F), 0);
}

static float corrected_s(const struct spread *spread, float stated_s)
{
    return fminf(stated_s *
                     expf(spread->mean_error + slope_of(spread) * (logf(stated_s) - spread->mean_size)),
                 SC_MOST_COST_S);
}

static float doubt_of(const struct spread *spread, float prior)
{
    float variance = fmaxf(spread->error_variance - slope_of(spread) * spread->covariance, 0);
    return fminf(sqrtf((prior * prior + spread->count * variance) / (1 + spread->count)), MOST_DOUBT);
}

float sc_guess_doubt(const struct job *job, const struct task *task)
{
    return !(task->is.cost_s > 0) ? doubt_of(&job->unknown, UNKNOWN_DOUBT)
           : task->is.is_learned  ? doubt_of(&job->learned, LEARNED_DOUBT)
                                  : doubt_of(&job->stated, fmaxf(job->is.doubt, LEAST_DOUBT));
}

float sc_guess_cost_s(const struct sc_planner *planner, const struct task *task)
{
    const struct job *job = sc_job_of(planner, task);
    float guess_s = !(task->is.cost_s > 0) ? job->mean_cost_s
                    : task->is.is_learned  ? task->is.cost_s
                                           : corrected_s(&job->stated, task->is.cost_s);
    float done_s = sc_task_done_s(planner, task), doubt = sc_guess_doubt(job, task);

    if (done_s == 0)
        return guess_s;

    /* The median of the costs above what is done. */
    float power = LOGISTIC_WIDTH / doubt, larger_s = fmaxf(guess_s, done_s);
    float ratio = powf(fminf(guess_s, done_s) / larger_s, power);
    return larger_s * powf(done_s > guess_s ? 2 + ratio : 1 + 2 * ratio, 1 / power);
}

float sc_guess_waiting_s(const struct job *job)
{
    double n_unshown = (double)job->is.n_unshown, n_stated = job->is.unshown_cost_s > 0 ? n_unshown : 0;
    double stated_s = job->ready_stated_s + n_stated * job->is.unshown_cost_s, known_s = job->ready_learned_s;
    double n_known = job->n_ready - job->n_ready_unknown + n_stated, n_timed = job->n_timed;

    if (stated_s > 0)
        known_s += n_known * corrected_s(&job->stated, (float)(stated_s / n_known)) *
                   expf(powf(doubt_of(&job->stated, 0), 2) / 2);
    /* The window's heavy tasks go first, so those that are left in it are no fair sample. */
    double mean_s = n_timed + n_known > 0 ? (known_s + n_timed * job->mean_cost_s) / (n_timed + n_known) : 0;

    return (float)fmax(known_s - job->ready_saved_s + mean_s * (job->n_ready_unknown + n_unshown - n_stated),
                       0);
}
