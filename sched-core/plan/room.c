/* Room for a task's cores, memory and disk. Small tasks would fill every gap that a large one waits to see
 * grow, so its job reserves the machine that should have room first. Until then, others may start there only
 * what ends in time. */
#include "sched-core/plan/odds.h"

/* After a job has found no machine to reserve. */
#define LOOK_AGAIN_S 1

bool sc_job_is_full(const struct sc_planner *planner, const struct job *job)
{
    /* If the pool could not run more at once than the job allows, queueing more is harmless. */
    return job->is.max_running && job->n_attempts >= job->is.max_running &&
           planner->all_cores > job->is.max_running;
}

bool sc_room_is_reserved(const struct sc_planner *planner, const struct task *task, uint32_t slot)
{
    const struct agent *agent = &planner->agents[slot];
    const struct job *job = sc_job_of(planner, task);

    if (agent->reserver == SC_NONE || agent->reserver == task->job)
        return false;

    const struct job *reserver = &planner->jobs[agent->reserver];
    /* The task that it waited for has ended, or turned out to be running. */
    if (!reserver->n_ready)
        return false;

    float run_s = job->n_timed ? sc_guess_cost_s(planner, task) / agent->is.index : INFINITY;
    if (job->is.limit_s > 0)
        run_s = fminf(run_s, job->is.limit_s);
    return planner->now_s + run_s > reserver->reserved_until_s && !sc_share_prefers(planner, job, reserver);
}

bool sc_room_admits(const struct sc_planner *planner, const struct task *task, uint32_t slot)
{
    const struct agent *agent = &planner->agents[slot];

    return agent->used.cores < agent->is.free.cores &&
           sc_agent_suits(agent, sc_job_of(planner, task), task->is.shape) &&
           sc_shape_count(agent->is.free, agent->used, task->is.shape) &&
           !sc_room_is_reserved(planner, task, slot);
}

void sc_room_release(struct sc_planner *planner, struct job *job)
{
    if (job->is.ranks)
        sc_gang_release(planner, job);
    if (job->reserved != SC_NONE)
        planner->agents[job->reserved].reserver = SC_NONE;
    job->reserved = SC_NONE;
    job->reserved_until_s = 0;
}

static bool would_fit(const struct agent *agent, const struct job *job, struct sc_shape shape)
{
    return sc_agent_suits(agent, job, shape) && sc_shape_count(agent->is.free, (struct sc_shape){0}, shape);
}

float sc_room_drained_s(const struct sc_planner *planner, const struct agent *agent)
{
    float end_s = 0;

    for (uint32_t id = agent->first; id != agent->first_queued; id = sc_attempt_at(planner, id)->after)
        end_s = fmaxf(end_s, sc_odds_end_s(planner, &planner->tasks[id / SC_MAX_ATTEMPTS]));
    return end_s;
}

bool sc_room_reserve(struct sc_planner *planner, struct job *job, const struct task *task)
{
    struct sc_shape shape = task->is.shape;
    float best_s = INFINITY;

    if (job->reserved != SC_NONE && would_fit(&planner->agents[job->reserved], job, shape))
        return false;
    if (job->reserved == SC_NONE && planner->now_s < job->reserved_until_s)
        return false;
    sc_room_release(planner, job);
    if (shape.cores == 1 && !shape.memory_mib && !shape.disk_mib)
        return false;

    for (uint32_t slot = 0; slot < planner->n_agents; slot++) {
        const struct agent *agent = &planner->agents[slot];
        if (!would_fit(agent, job, shape) ||
            (agent->reserver != SC_NONE && !sc_share_prefers(planner, job, &planner->jobs[agent->reserver])))
            continue;

        float end_s = sc_room_drained_s(planner, agent);
        if (end_s < best_s) {
            best_s = end_s;
            job->reserved = slot;
        }
    }
    job->reserved_until_s = planner->now_s + LOOK_AGAIN_S;
    if (job->reserved == SC_NONE)
        return false;

    struct agent *agent = &planner->agents[job->reserved];
    if (agent->reserver != SC_NONE)
        sc_room_release(planner, &planner->jobs[agent->reserver]);
    agent->reserver = sc_job_slot(planner, job);
    job->reserved_until_s = planner->now_s + best_s;
    return true;
}
