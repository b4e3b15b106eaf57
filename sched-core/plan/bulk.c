/* The default policy while a job has tasks to spare, or too little is known to lay it out: a free core takes
 * the heaviest task that it is likely to finish before its machine goes off. */
#include "sched-core/plan/odds.h"

/* Of the agents with room, this many are compared; and of the tasks, this many for their inputs. */
#define MAX_AGENTS_SEEN 32
#define MAX_TASKS_SEEN 16
/* Brief tasks go to an agent in runs of up to so many, which spares it a cell for each. */
#define MAX_RUN 32
/* A window ends where the chance of having gone off is about this. */
#define WINDOW_HAZARD 0.2F
/* A machine slower than most takes nothing that would outlast this share of the job. */
#define SLOW_HORIZON 0.5F
/* Below this chance of losing it, a task that fits no window starts anyway. */
#define RISK_WORTH_WAITING 0.4F
#define EVEN_HAZARD 0.7F
/* Inputs that take this share of a task's time are fetched while the one before it runs. */
#define FETCH_AHEAD_SHARE 0.02F

/* Whether the machine's next window, after an outage, suits the task clearly better than this one. */
static bool is_better_later(const struct sc_planner *planner, const struct agent *agent, float run_s)
{
    const struct sc_curve *curve = &agent->curve;
    float now_s = sc_curve_now_s(planner, agent), p_failure = sc_agent_run(planner, agent, run_s).p_failure;

    if (p_failure < RISK_WORTH_WAITING)
        return false;
    float later_s =
        sc_curve_next_on(curve, sc_curve_reach(curve, SC_SUM_HAZARD, now_s, EVEN_HAZARD) + SC_REOPEN_S);
    return sc_curve_run(curve, later_s, run_s).p_failure < p_failure / 2;
}

static struct task *fit_window(const struct sc_planner *planner, const struct job *job,
                               const struct agent *agent, float speed, struct task *heaviest)
{
    const struct sc_curve *curve = &agent->curve;
    float cost_s = sc_guess_cost_s(planner, heaviest);

    if (cost_s < SC_BRIEF_S || job->is.resumes || job->is.copying == SC_RUN_ONCE)
        return heaviest;

    float now_s = sc_curve_now_s(planner, agent);
    float end_s = fminf(sc_curve_reach(curve, SC_SUM_HAZARD, now_s, WINDOW_HAZARD),
                        now_s + 2 * cost_s / speed + SC_VISIT_S);
    if (speed < job->survey.speed)
        end_s = fminf(end_s, now_s + job->survey.horizon_s * SLOW_HORIZON);
    float window_s =
        speed * (sc_curve_at(curve, SC_SUM_FREE, end_s) - sc_curve_at(curve, SC_SUM_FREE, now_s));
    if (cost_s <= window_s ||
        (speed >= job->survey.speed && !is_better_later(planner, agent, cost_s / speed)))
        return heaviest;

    struct task *task = NULL;
    if (heaviest->weight == heaviest->is.cost_s)
        task = sc_ladder_heaviest(planner, job->ready, window_s * heaviest->weight / cost_s);
    if (task)
        return task;
    task = job->is.in_order ? heaviest : sc_ladder_lightest(planner, job->ready);
    return is_better_later(planner, agent, sc_guess_cost_s(planner, task) / speed) ? NULL : task;
}

/* Of the tasks from `first` on, the one whose inputs the agent has most of. */
static struct task *find_nearest(const struct sc_planner *planner, const struct job *job, uint32_t agent,
                                 struct task *first)
{
    struct task *best = first, *task = first;
    float least_s = INFINITY;

    for (int n = 0; task && n < MAX_TASKS_SEEN; n++, task = sc_ladder_next(planner, job->ready, task)) {
        float s_per_byte = sc_fit_of(planner, task->job, sc_task_slot(planner, task), agent).fetch_s /
                           (task->is.input_bytes + 1);
        if (s_per_byte < least_s / 2) {
            least_s = s_per_byte;
            best = task;
        }
    }
    return best;
}

static bool takes(const struct sc_planner *planner, const struct task *task, uint32_t slot,
                  enum sc_hunger hunger)
{
    const struct agent *agent = &planner->agents[slot];
    struct sc_shape room = {UINT32_MAX, agent->is.free.memory_mib, agent->is.free.disk_mib};

    if (sc_task_shuns(planner, task, slot))
        return false;
    if (hunger == SC_IDLE)
        return sc_room_admits(planner, task, slot);
    if (!sc_agent_suits(agent, sc_job_of(planner, task), task->is.shape) ||
        !sc_shape_count(room, agent->used, task->is.shape) || sc_room_is_reserved(planner, task, slot))
        return false;
    if (hunger == SC_AHEAD)
        return sc_agent_takes_ahead(agent, task->is.shape);
    if (task->is.shape.cores > agent->is.free.cores ||
        agent->used.cores + task->is.shape.cores > 2 * agent->is.free.cores)
        return false;

    struct sc_fit fit = sc_fit_of(planner, task->job, sc_task_slot(planner, task), slot);
    return fit.fetch_s > FETCH_AHEAD_SHARE * sc_guess_cost_s(planner, task) / fit.speed;
}

bool sc_bulk_has_place(const struct sc_planner *planner, const struct task *task, enum sc_hunger hunger)
{
    const struct hungry *hungry = &planner->hungry[hunger];

    if (hunger == SC_FETCHING && task->is.input_bytes <= SC_NOTABLE_BYTES)
        return false;
    for (uint32_t i = 0; i < hungry->count; i++)
        if (takes(planner, task, hungry->agents[i], hunger))
            return true;
    return false;
}

/* Looking no further also keeps a machine that fails a job's tasks from going through all of them. */
struct task *sc_bulk_first(const struct sc_planner *planner, const struct job *job, enum sc_hunger hunger)
{
    struct task *heaviest = sc_ladder_heaviest(planner, job->ready, INFINITY), *task = heaviest;

    for (int n = 0; task && n < MAX_TASKS_SEEN; n++, task = sc_ladder_next(planner, job->ready, task))
        if (!task->is.is_picky || sc_bulk_has_place(planner, task, hunger))
            return task;
    return heaviest;
}

static bool is_plain(const struct task *task)
{
    return !task->is.is_picky && task->is.preferred_agent == SC_NONE &&
           task->is.input_bytes <= SC_NOTABLE_BYTES && task->is.shape.cores == 1 &&
           !task->is.shape.memory_mib && !task->is.shape.disk_mib;
}

/* Fills the queue of the first agent that takes the task. */
static void order_run(struct sc_planner *planner, const struct job *job, struct task *task,
                      enum sc_hunger hunger)
{
    const struct hungry *hungry = &planner->hungry[hunger];
    uint32_t i = 0;

    while (i < hungry->count && !takes(planner, task, hungry->agents[i], hunger))
        i++;
    if (i == hungry->count)
        return;

    const struct agent *agent = &planner->agents[hungry->agents[i]];
    float appetite_s = sc_agent_appetite_s(agent), run_s = job->mean_cost_s / agent->is.index + SC_SHORTEST_S;
    planner->is_run = true;
    do {
        sc_order(planner, SC_ASSIGN, sc_task_slot(planner, task), agent->slot);
        appetite_s -= run_s;
    } while (appetite_s > 0 && planner->n_orders < MAX_RUN &&
             (task = sc_ladder_next(planner, job->ready, task)) && is_plain(task));
}

void sc_bulk_order(struct sc_planner *planner, struct job *job, enum sc_hunger hunger)
{
    struct task *heaviest = sc_bulk_first(planner, job, hunger), *chosen = NULL;
    uint32_t preferred = heaviest->is.preferred_agent, best = SC_NONE;
    float cost_s = fmaxf(sc_guess_cost_s(planner, heaviest), 1e-3F), best_s = INFINITY;

    if (planner->setup.is_remote && sc_job_is_flood(job) && !job->is.max_running && is_plain(heaviest)) {
        order_run(planner, job, heaviest, hunger);
        return;
    }
    if (preferred < planner->n_agents && takes(planner, heaviest, preferred, SC_IDLE)) {
        sc_order(planner, SC_ASSIGN, sc_task_slot(planner, heaviest), preferred);
        return;
    }
    for (uint32_t i = 0, n_seen = 0; i < planner->hungry[hunger].count && n_seen < MAX_AGENTS_SEEN; i++) {
        uint32_t slot = planner->hungry[hunger].agents[i];
        const struct agent *agent = &planner->agents[slot];
        if (!takes(planner, heaviest, slot, hunger))
            continue;

        struct sc_fit fit = sc_fit_of(planner, heaviest->job, sc_task_slot(planner, heaviest), slot);
        float turns = hunger != SC_IDLE ? 1 + (float)agent->used.cores / (float)agent->is.free.cores : 1;
        float end_s = fit.fetch_s + turns * cost_s / (fit.speed * (1 - agent->is.load));
        n_seen += chosen != NULL;
        struct task *task = end_s < best_s ? fit_window(planner, job, agent, fit.speed, heaviest) : NULL;
        if (task) {
            chosen = task;
            best = slot;
            best_s = end_s;
        }
    }
    if (chosen && chosen->is.input_bytes > SC_NOTABLE_BYTES && !job->is.in_order)
        chosen = find_nearest(planner, job, best, chosen);
    /* The tasks of a job need not all have one shape. */
    if (chosen && !takes(planner, chosen, best, hunger))
        chosen = heaviest;
    if (chosen)
        sc_order(planner, SC_ASSIGN, sc_task_slot(planner, chosen), best);
}
