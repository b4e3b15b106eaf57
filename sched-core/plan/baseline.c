/* The policies that use no forecast, for comparison in the simulator. */
#include "sched-core/plan/books.h"

/* Numerical Recipes' linear congruential generator, of which only the high bits are used. */
static uint32_t random_below(struct sc_planner *planner, uint32_t count)
{
    planner->random = planner->random * 1664525 + 1013904223;
    return (uint32_t)((uint64_t)planner->random * count >> 32);
}

static uint32_t choose_agent(struct sc_planner *planner, const struct task *task)
{
    enum sc_policy policy = planner->setup.policy;
    uint32_t best = SC_NONE, n_seen = 0;

    for (uint32_t i = 0; i < planner->hungry[SC_IDLE].count; i++) {
        uint32_t slot = planner->hungry[SC_IDLE].agents[i];
        const struct agent *agent = &planner->agents[slot];
        if (!sc_room_admits(planner, task, slot) ||
            (policy == SC_POLICY_REPLICATE && sc_agent_is_frozen(agent)))
            continue;
        if (policy == SC_POLICY_RANDOM ? random_below(planner, ++n_seen) == 0
                                       : best == SC_NONE || agent->is.index > planner->agents[best].is.index)
            best = slot;
    }
    return best;
}

/* The task that would end last if loads stayed as they are, of those that may have another copy. */
static struct task *find_latest(const struct sc_planner *planner, const struct job *job)
{
    struct task *latest = NULL;
    float latest_s = -1;

    if (job->is.copying >= SC_COPY_NEVER)
        return NULL;
    SC_FOR_TASKS (task, planner, job->held) {
        float cost_s = sc_guess_cost_s(planner, task), end_s = INFINITY;
        for (const struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS;
             attempt++)
            if (attempt->agent != SC_NONE)
                end_s =
                    fminf(end_s, (cost_s - sc_attempt_done_s(planner, attempt)) /
                                     (attempt->speed * fmaxf(planner->agents[attempt->agent].pace, 0.02F)));
        if (task->n_attempts < SC_MAX_ATTEMPTS && end_s > latest_s) {
            latest = task;
            latest_s = end_s;
        }
    }
    return latest;
}

void sc_baseline_order(struct sc_planner *planner, struct job *job)
{
    /* A ladder hangs from any of its tasks with equal chance. */
    struct task *task = !job->n_ready ? (planner->idle_cores ? find_latest(planner, job) : NULL)
                        : planner->setup.policy == SC_POLICY_RANDOM
                            ? &planner->tasks[job->ready]
                            : sc_ladder_heaviest(planner, job->ready, INFINITY);
    uint32_t agent = task ? choose_agent(planner, task) : SC_NONE;

    if (agent != SC_NONE && !sc_attempt_find(task, agent))
        sc_order(planner, SC_ASSIGN, sc_task_slot(planner, task), agent);
}
