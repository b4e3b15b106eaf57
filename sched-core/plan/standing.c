/* How a job stands, and what it waits for. */
#include "sched-core/plan/odds.h"

static uint32_t copies_of(const struct job *job)
{
    return job->n_attempts - job->n_held;
}

static uint32_t without_copies(const struct job *job, uint32_t n_started)
{
    if (job->is.ranks)
        return n_started > 0;
    return n_started > copies_of(job) ? n_started - copies_of(job) : 0;
}

static void count_attempts(const struct sc_planner *planner, const struct job *job,
                           struct sc_standing *standing)
{
    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++) {
        for (uint32_t id = agent->first; id != agent->first_queued; id = sc_attempt_at(planner, id)->after) {
            const struct task *task = &planner->tasks[id / SC_MAX_ATTEMPTS];
            standing->running += sc_job_of(planner, task) == job;
            standing->frozen += sc_job_of(planner, task) == job && agent->pace == 0;
        }
    }
    standing->copies = copies_of(job);
    standing->frozen = job->is.ranks ? standing->frozen > 0 : standing->frozen;
    standing->running = without_copies(job, standing->running);
}

void sc_planner_count_running(const struct sc_planner *planner, uint32_t n_jobs, uint32_t *out_running)
{
    for (uint32_t job = 0; job < n_jobs; job++)
        out_running[job] = 0;
    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++)
        for (uint32_t id = agent->first; id != agent->first_queued; id = sc_attempt_at(planner, id)->after)
            out_running[sc_job_of(planner, &planner->tasks[id / SC_MAX_ATTEMPTS]) - planner->jobs]++;
    for (uint32_t job = 0; job < n_jobs; job++)
        out_running[job] = out_running[job] ? without_copies(&planner->jobs[job], out_running[job]) : 0;
}

/* Who has the cores that the job could use. */
static enum sc_wait find_rival(const struct sc_planner *planner, const struct job *job)
{
    enum sc_wait wait = SC_WAIT_OWN_TASKS;

    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++) {
        if (!agent->is.free.cores || !sc_agent_suits(agent, job, job->shape))
            continue;
        for (uint32_t id = agent->first; id != agent->first_queued; id = sc_attempt_at(planner, id)->after) {
            const struct job *rival = sc_job_of(planner, &planner->tasks[id / SC_MAX_ATTEMPTS]);
            if (rival->is.user != job->is.user)
                return SC_WAIT_OTHER_USERS;
            wait = rival != job ? SC_WAIT_OWN_JOBS : wait;
        }
    }
    return wait;
}

static void find_wait(const struct sc_planner *planner, const struct job *job, struct sc_standing *standing)
{
    bool is_any_on = false, has_idle = false, has_room = false;

    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++) {
        is_any_on |=
            !agent->is.is_off &&
            sc_agent_suits(agent, &(struct job){.is = {job->is.user, .may_travel = job->is.may_travel}},
                           (struct sc_shape){1});
        if (agent->is.is_off || !sc_agent_suits(agent, job, job->shape))
            continue;
        standing->agents++;
        standing->free_cores += agent->is.free.cores;
        has_idle |= agent->used.cores < agent->is.free.cores;
        has_room |= sc_shape_count(agent->is.free, agent->used, job->shape) > 0;
    }

    if (!standing->agents)
        standing->wait = is_any_on ? SC_WAIT_MATCH : SC_WAIT_AGENT;
    else if (!standing->free_cores)
        standing->wait = SC_WAIT_OWNERS;
    else if (job->is.ranks)
        standing->wait = job->n_held ? SC_WAIT_NOTHING : SC_WAIT_RANKS;
    else if (job->n_ready + job->is.n_unshown + job->n_held <= standing->running)
        standing->wait = SC_WAIT_NOTHING;
    else if (job->is.max_running && job->n_attempts >= job->is.max_running)
        standing->wait = SC_WAIT_LIMIT;
    else if (has_idle && (has_room || !standing->running))
        standing->wait = has_room ? SC_WAIT_BETTER : SC_WAIT_ROOM;
    else
        standing->wait = find_rival(planner, job);
}

struct sc_standing sc_planner_standing(const struct sc_planner *planner, uint32_t job)
{
    struct sc_standing standing = {0};

    count_attempts(planner, &planner->jobs[job], &standing);
    find_wait(planner, &planner->jobs[job], &standing);
    return standing;
}

struct sc_capacity sc_planner_capacity(const struct sc_planner *planner, uint32_t job, uint32_t slot,
                                       struct sc_shape shape, float horizon_s)
{
    const struct agent *agent = &planner->agents[slot];

    if (agent->is.is_off || !sc_agent_suits(agent, &planner->jobs[job], shape))
        return (struct sc_capacity){0};

    /* Over a shorter time, the curve's sums differ by less than their rounding. */
    float span_s = fmaxf(horizon_s, 1), now_s = sc_curve_now_s(planner, agent);
    float free_s = sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s + span_s) -
                   sc_curve_at(&agent->curve, SC_SUM_SUPPLY, now_s);
    return (struct sc_capacity){
        sc_shape_count(agent->is.free, (struct sc_shape){0}, shape),
        sc_shape_count(agent->is.free, agent->used, shape),
        agent->is.index,
        fminf(fmaxf(free_s / span_s, 0.01F), 1),
    };
}

uint32_t sc_planner_spare_cores(const struct sc_planner *planner)
{
    uint32_t cores = 0;

    for (uint32_t i = 0; i < planner->hungry[SC_IDLE].count; i++) {
        const struct agent *agent = &planner->agents[planner->hungry[SC_IDLE].agents[i]];
        if (agent->is.only_user == SC_NONE && !agent->is.is_foreign && !agent->is.is_closed &&
            (agent->reserver == SC_NONE || !planner->jobs[agent->reserver].n_ready))
            cores += agent->is.free.cores - agent->used.cores;
    }
    return cores;
}
