/* One decision at a time: a start for the job whose turn it is, or else a place in a queue, a recall, or a
 * review of what runs. */
#include "sched-core/plan/odds.h"

/* A job is laid out once it has so few tasks waiting for each lane, or its longest is so much of the rest. */
#define SIGHT_TASKS_A_LANE 4
#define SIGHT_LONGEST 0.2F
#define SIGHT_MAX_TASKS 4096
/* In a large pool something happens all the time, and a layout takes many steps. After one of over so many
 * the job rests, for up to this share of a task's time. */
#define REST_FROM_STEPS 2e5
#define REST_FULL_STEPS 1e6
#define REST_SHARE 0.12
/* With no event, a job is looked at again after this share of the time that it has left. */
#define REVIEW_SHARE 0.05F
#define REVIEW_MIN_S 0.25F
#define REVIEW_MAX_S 600.0F
/* A guest that has been frozen for this long, and for longer than it had run, is given up on. */
#define FROZEN_MAX_S (6 * 3600.0F)

static bool is_live(const struct job *job)
{
    return job->open && !job->is.is_held;
}

static float review_interval_s(const struct job *job)
{
    return fminf(fmaxf(REVIEW_SHARE * job->survey.horizon_s, REVIEW_MIN_S), REVIEW_MAX_S);
}

bool sc_job_is_in_sight(const struct job *job)
{
    const struct survey *survey = &job->survey;

    return !job->is.n_unshown && job->n_ready <= SIGHT_MAX_TASKS &&
           (job->n_ready <= SIGHT_TASKS_A_LANE * survey->n_lanes ||
            survey->longest_s > SIGHT_LONGEST * survey->fluid_s);
}

/* Whether laying it out also decides where its tasks start. */
static bool is_laid_out(const struct sc_planner *planner, const struct job *job)
{
    const struct task *heaviest = sc_ladder_heaviest(planner, job->ready, INFINITY);

    return sc_job_is_in_sight(job) && !sc_job_is_brief(job) && (job->n_timed || !job->n_ready_unknown) &&
           (!heaviest || sc_guess_cost_s(planner, heaviest) >= SC_BRIEF_S) &&
           !(job->is.max_running && job->is.max_running < job->survey.n_lanes) &&
           job->is.copying != SC_RUN_ONCE;
}

/* A job whose orders are dropped has not decided against them, and is looked at again at once. */
static void drop_orders(struct sc_planner *planner)
{
    if (planner->next_order < planner->n_orders) {
        struct job *job = &planner->jobs[planner->ordering_job];
        job->declined = job->reviewed = 0;
        job->rest_s = 0;
    }
    planner->n_orders = planner->next_order = 0;
    planner->is_run = false;
}

static void start_orders(struct sc_planner *planner, const struct job *job)
{
    drop_orders(planner);
    planner->ordering_job = sc_job_slot(planner, job);
}

/* The next of the job's orders that can still be carried out. */
static bool take_order(struct sc_planner *planner, const struct job *job, struct sc_action *out)
{
    if (planner->ordering_job != sc_job_slot(planner, job) || planner->next_order >= planner->n_orders)
        return false;
    *out = planner->orders[planner->next_order++];
    return true;
}

static void lay_out(struct sc_planner *planner, struct job *job, bool starts)
{
    double budget = planner->budget;

    sc_layout(planner, job, starts, NULL, NULL);
    float run_s = job->survey.work_s / ((float)(job->n_ready + job->n_held) * job->survey.speed);
    job->rest_s =
        planner->now_s +
        run_s * REST_SHARE * fmin((budget - planner->budget - REST_FROM_STEPS) / REST_FULL_STEPS, 1);
    job->reviewed = planner->epoch;
    job->review_s = planner->now_s + review_interval_s(job);
}

static bool is_resting(const struct sc_planner *planner, struct job *job)
{
    if (planner->now_s < job->rest_s)
        job->review_s = fmin(job->review_s, job->rest_s);
    return planner->now_s < job->rest_s;
}

static void order_starts(struct sc_planner *planner, struct job *job, enum sc_hunger hunger)
{
    start_orders(planner, job);
    if (job->is.ranks) {
        sc_gang_order(planner, job);
        return;
    }
    if (planner->setup.policy != SC_POLICY_DEFAULT) {
        (planner->setup.policy == SC_POLICY_PAPER ? sc_paper_order : sc_baseline_order)(planner, job);
        return;
    }
    if (!job->survey.n_lanes && planner->budget > 0 && !sc_job_is_flood(job))
        sc_survey_take(planner, job);
    if (hunger != SC_IDLE || planner->budget <= 0 || !is_laid_out(planner, job)) {
        sc_bulk_order(planner, job, hunger);
        return;
    }
    if (is_resting(planner, job))
        return;
    sc_room_release(planner, job);
    sc_survey_take(planner, job);
    lay_out(planner, job, true);
    /* What it has not ordered now, it has decided against. */
    job->declined = planner->n_orders < SC_MAX_ORDERS ? planner->epoch : 0;
}

static bool has_orders(const struct sc_planner *planner, const struct job *job)
{
    return planner->ordering_job == sc_job_slot(planner, job) && planner->next_order < planner->n_orders;
}

static bool has_place(const struct sc_planner *planner, const struct job *job, const struct task *task,
                      enum sc_hunger hunger)
{
    return job->is.ranks ? hunger == SC_IDLE && sc_gang_has_room(planner, job)
                         : sc_bulk_has_place(planner, task, hunger);
}

static bool reserve(struct sc_planner *planner, struct job *job, const struct task *task)
{
    return job->is.ranks ? sc_gang_reserve(planner, job) : sc_room_reserve(planner, job, task);
}

/* The job whose turn it is, of those with a task that has a place; or NULL. */
static struct job *find_turn(struct sc_planner *planner, enum sc_hunger hunger)
{
    struct job *best = NULL;

    for (struct job *job = planner->jobs; job < planner->jobs + planner->n_jobs; job++) {
        if (!is_live(job) || (best && !sc_share_prefers(planner, job, best)))
            continue;
        if (has_orders(planner, job)) {
            best = job;
            continue;
        }
        if (!job->n_ready || job->declined == planner->epoch || sc_job_is_full(planner, job))
            continue;

        const struct task *task = sc_bulk_first(planner, job, hunger);
        if (has_place(planner, job, task, hunger)) {
            best = job;
        } else if (hunger == SC_IDLE && reserve(planner, job, task) && best) {
            /* The place that was found may be the one that is now reserved. */
            drop_orders(planner);
        }
    }
    return best;
}

static bool choose_start(struct sc_planner *planner, enum sc_hunger hunger, struct sc_action *out)
{
    for (struct job *job; planner->hungry[hunger].count && (job = find_turn(planner, hunger));) {
        if (!has_orders(planner, job))
            order_starts(planner, job, hunger);
        if (take_order(planner, job, out))
            return true;
        job->declined = planner->epoch;
    }
    return false;
}

/* ---- Recalls */

static bool choose_recall_from(const struct sc_planner *planner, uint32_t from, struct sc_action *out)
{
    const struct agent *agent = &planner->agents[from];
    uint32_t kept_cores = agent->used.cores - agent->recalled_cores, id = agent->last;

    if (agent->is.is_off || kept_cores <= agent->is.free.cores)
        return false;
    while (sc_attempt_at(planner, id)->recalled)
        id = sc_attempt_at(planner, id)->before;
    /* Enough to fill the free cores, or half of a long queue. */
    if (planner->recalled_cores >= planner->idle_cores &&
        planner->recalled_cores >= kept_cores - agent->is.free.cores)
        return false;
    *out = (struct sc_action){SC_RECALL, id / SC_MAX_ATTEMPTS, from};
    return sc_bulk_has_place(planner, &planner->tasks[out->task], SC_IDLE);
}

static bool choose_recall(const struct sc_planner *planner, struct sc_action *out)
{
    for (uint32_t slot = 0; planner->setup.is_remote && planner->idle_cores && slot < planner->n_agents;
         slot++)
        if (choose_recall_from(planner, slot, out))
            return true;
    return false;
}

/* ---- Reviews */

static void give_up_on_frozen(struct sc_planner *planner, const struct job *job)
{
    SC_FOR_TASKS (task, planner, job->held) {
        for (struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS;
             attempt++) {
            const struct agent *agent = attempt->agent == SC_NONE ? NULL : &planner->agents[attempt->agent];
            if (!agent || agent->pace > 0 || attempt->stopped)
                continue;

            float unsaved_s = (sc_attempt_done_s(planner, attempt) - task->is.saved_s) / attempt->speed;
            if (planner->now_s - fmax(agent->changed_s, attempt->start_s) >
                fmaxf(job->is.resumes ? SC_RESUMING_FROZEN_MAX_S : FROZEN_MAX_S, unsaved_s))
                sc_order(planner, SC_EVICT, sc_task_slot(planner, task), attempt->agent);
        }
    }
}

/* An agent that was given up for lost can come back with its attempt. If the task must not run twice at once,
 * only the attempt that has got furthest goes on. */
static void cancel_stand_ins(struct sc_planner *planner, const struct job *job)
{
    SC_FOR_TASKS (task, planner, job->held) {
        const struct attempt *furthest = NULL, *end = task->attempts + SC_MAX_ATTEMPTS;
        bool may_copy = job->is.copying == SC_COPY_SEALED;

        for (const struct attempt *attempt = task->attempts; attempt < end; attempt++) {
            if (attempt->agent == SC_NONE)
                continue;
            may_copy &= !planner->agents[attempt->agent].is.is_open;
            furthest = !furthest || sc_attempt_done_s(planner, attempt) > sc_attempt_done_s(planner, furthest)
                           ? attempt
                           : furthest;
        }
        for (const struct attempt *attempt = task->attempts; !may_copy && attempt < end; attempt++)
            if (attempt->agent != SC_NONE && attempt != furthest)
                sc_order(planner, SC_CANCEL, sc_task_slot(planner, task), attempt->agent);
    }
}

static void review(struct sc_planner *planner, struct job *job)
{
    bool is_due = planner->now_s >= job->review_s;

    start_orders(planner, job);
    if (job->is.ranks) {
        if (is_due)
            sc_gang_review(planner, job);
        return;
    }
    if (planner->setup.policy == SC_POLICY_REPLICATE && !job->n_ready)
        sc_baseline_order(planner, job);
    if (planner->setup.policy != SC_POLICY_DEFAULT)
        return;

    if (job->has_adopted && job->is.copying != SC_COPY_ANYWHERE)
        cancel_stand_ins(planner, job);
    job->has_adopted = planner->n_orders > 0;
    if (planner->n_orders)
        return;

    /* Between its times, a job is looked at only if it could gain or lose a copy. */
    if (!is_due && (job->reviewed == planner->epoch || !is_laid_out(planner, job) ||
                    (!planner->idle_cores && job->n_attempts == job->n_held)))
        return;
    if (!is_due && is_resting(planner, job))
        return;
    if (planner->budget <= 0 || sc_job_is_flood(job)) {
        job->review_s = planner->now_s + REVIEW_MIN_S;
        return;
    }
    sc_survey_take(planner, job);
    job->review_s = planner->now_s + review_interval_s(job);
    job->declined = 0;
    if (job->is.copying == SC_RUN_ONCE)
        return;
    if (is_due)
        give_up_on_frozen(planner, job);
    if (!planner->n_orders && sc_job_is_in_sight(job))
        lay_out(planner, job, is_laid_out(planner, job));
}

static bool choose_review(struct sc_planner *planner, struct sc_action *out)
{
    for (struct job *job = planner->jobs; job < planner->jobs + planner->n_jobs; job++) {
        if (!is_live(job) || !(job->n_ready + job->n_held))
            continue;
        if (!has_orders(planner, job))
            review(planner, job);
        if (take_order(planner, job, out))
            return true;
    }
    return false;
}

bool sc_planner_next(struct sc_planner *planner, struct sc_action *out_action)
{
    if (!(planner->is_run && take_order(planner, &planner->jobs[planner->ordering_job], out_action)) &&
        !choose_start(planner, SC_IDLE, out_action) && !choose_start(planner, SC_AHEAD, out_action) &&
        !choose_start(planner, SC_FETCHING, out_action) && !choose_recall(planner, out_action) &&
        !choose_review(planner, out_action))
        return false;

    struct task *task = &planner->tasks[out_action->task];
    if (out_action->kind == SC_ASSIGN) {
        sc_room_release(planner, sc_job_of(planner, task));
        sc_attempt_begin(planner, task, out_action->agent, 0);
    } else if (out_action->kind == SC_GANG) {
        sc_room_release(planner, sc_job_of(planner, task));
        sc_job_of(planner, task)->declined = planner->epoch;
        sc_job_of(planner, task)->moved_s = planner->now_s;
    } else if (out_action->kind == SC_CANCEL) {
        sc_attempt_cancel(planner, task, out_action->agent);
    } else if (out_action->kind == SC_EVICT) {
        sc_attempt_find(task, out_action->agent)->stopped = true;
    } else {
        sc_attempt_find(task, out_action->agent)->recalled = true;
        planner->agents[out_action->agent].recalled_cores += task->is.shape.cores;
        planner->recalled_cores += task->is.shape.cores;
    }
    return true;
}

double sc_planner_wake_s(const struct sc_planner *planner)
{
    double wake_s = INFINITY;

    for (const struct job *job = planner->jobs; job < planner->jobs + planner->n_jobs; job++)
        if (is_live(job) && job->n_ready + job->n_held && planner->setup.policy == SC_POLICY_DEFAULT)
            wake_s = fmin(wake_s, job->review_s);
    return wake_s;
}
