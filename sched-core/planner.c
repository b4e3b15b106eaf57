#include "sched-core/planner.h"

/* Work queued for each core: several round trips of a campus network, plus the agent's batching. */
#define AHEAD_S 0.1f
/* Caps the queue of very short tasks at AHEAD_S / SHORTEST_S a core. */
#define SHORTEST_S 0.0004f
/* A job's mean run time follows about this many of its latest tasks. */
#define MEAN_SPAN 64

struct list {
    uint32_t first, last;
};

struct agent {
    struct sc_agent is;
    struct list tasks; /* in the order assigned */
    uint32_t load_cores, recalled_cores;
    float load_s;
};

struct job {
    struct sc_job is;
    bool open;
    struct list ready; /* heaviest first */
    uint32_t n_assigned, assigned_cores, n_timed;
    float mean_core_s;
};

struct task {
    struct sc_task is;
    uint32_t job, agent; /* agent is SC_NONE while it is ready */
    uint32_t before, after;
    float expected_core_s;
    bool recalled;
};

struct sc_planner {
    struct task *tasks;
    struct agent *agents;
    struct job *jobs;
    uint32_t n_agents, n_jobs; /* slots ever used */
    uint32_t recalled_cores;   /* since the last event */
};

static const struct list empty = {SC_NONE, SC_NONE};

size_t sc_planner_bytes(struct sc_planner_limits limits)
{
    return sizeof(struct sc_planner) + limits.tasks * sizeof(struct task) +
           limits.agents * sizeof(struct agent) + limits.jobs * sizeof(struct job);
}

struct sc_planner *sc_planner_init(void *arena, struct sc_planner_limits limits)
{
    struct sc_planner *planner = arena;

    *planner = (struct sc_planner){.tasks = (struct task *)(planner + 1)};
    planner->agents = (struct agent *)(planner->tasks + limits.tasks);
    planner->jobs = (struct job *)(planner->agents + limits.agents);
    return planner;
}

/* ---- Where a task stands */

static void insert_after(struct task *tasks, struct list *list, uint32_t before, uint32_t slot)
{
    uint32_t *from_before = before == SC_NONE ? &list->first : &tasks[before].after;
    uint32_t after = *from_before;

    tasks[slot].before = before;
    tasks[slot].after = after;
    *from_before = slot;
    *(after == SC_NONE ? &list->last : &tasks[after].before) = slot;
}

static void unlink_task(struct task *tasks, struct list *list, const struct task *task)
{
    *(task->before == SC_NONE ? &list->first : &tasks[task->before].after) = task->after;
    *(task->after == SC_NONE ? &list->last : &tasks[task->after].before) = task->before;
}

static bool goes_before(const struct sc_task *a, const struct sc_task *b)
{
    return a->cost_s != b->cost_s ? a->cost_s > b->cost_s : a->number < b->number;
}

static void make_ready(struct sc_planner *planner, uint32_t slot)
{
    struct task *tasks = planner->tasks;
    struct list *ready = &planner->jobs[tasks[slot].job].ready;
    uint32_t before = ready->last;

    while (before != SC_NONE && goes_before(&tasks[slot].is, &tasks[before].is))
        before = tasks[before].before;
    tasks[slot].agent = SC_NONE;
    insert_after(tasks, ready, before, slot);
}

static void take_out(struct sc_planner *planner, uint32_t slot)
{
    const struct task *task = &planner->tasks[slot];
    struct job *job = &planner->jobs[task->job];

    if (task->agent == SC_NONE) {
        unlink_task(planner->tasks, &job->ready, task);
        return;
    }

    struct agent *agent = &planner->agents[task->agent];
    unlink_task(planner->tasks, &agent->tasks, task);
    agent->load_cores -= task->is.cores;
    agent->recalled_cores -= task->recalled ? task->is.cores : 0;
    /* Starting again from zero keeps rounding errors from piling up. */
    agent->load_s = agent->load_cores ? agent->load_s - task->expected_core_s : 0;
    job->n_assigned--;
    job->assigned_cores -= task->is.cores;
}

static void assign(struct sc_planner *planner, uint32_t slot, uint32_t agent_slot)
{
    struct task *task = &planner->tasks[slot];
    struct job *job = &planner->jobs[task->job];
    struct agent *agent = &planner->agents[agent_slot];

    take_out(planner, slot);
    task->agent = agent_slot;
    task->recalled = false;
    task->expected_core_s = job->n_timed ? job->mean_core_s + SHORTEST_S : AHEAD_S * (float)task->is.cores;
    insert_after(planner->tasks, &agent->tasks, agent->tasks.last, slot);
    agent->load_cores += task->is.cores;
    agent->load_s += task->expected_core_s;
    job->n_assigned++;
    job->assigned_cores += task->is.cores;
}

static void learn(struct sc_planner *planner, const struct task *task, float run_s)
{
    struct job *job = &planner->jobs[task->job];

    if (!(run_s > 0 && run_s < 1e9f))
        return;
    job->n_timed += job->n_timed < MEAN_SPAN;
    job->mean_core_s += (run_s * (float)task->is.cores - job->mean_core_s) / (float)job->n_timed;
}

void sc_planner_apply(struct sc_planner *planner, const struct sc_event *event)
{
    planner->recalled_cores = 0;
    switch (event->kind) {
    case SC_AGENT_SET:
        while (planner->n_agents <= event->agent)
            planner->agents[planner->n_agents++] = (struct agent){.tasks = empty};
        planner->agents[event->agent].is = event->agent_is;
        break;
    case SC_JOB_OPEN:
        while (planner->n_jobs <= event->job)
            planner->jobs[planner->n_jobs++] = (struct job){.ready = empty};
        planner->jobs[event->job] = (struct job){.is = event->job_is, .open = true, .ready = empty};
        break;
    case SC_JOB_CLOSE:
        planner->jobs[event->job].open = false;
        break;
    case SC_TASK_READY:
        planner->tasks[event->task] = (struct task){.is = event->task_is, .job = event->job};
        make_ready(planner, event->task);
        break;
    case SC_TASK_HELD:
        assign(planner, event->task, event->agent);
        break;
    case SC_TASK_BACK:
        take_out(planner, event->task);
        make_ready(planner, event->task);
        break;
    case SC_TASK_GONE:
        learn(planner, &planner->tasks[event->task], event->run_s);
        take_out(planner, event->task);
        break;
    }
}

/* ---- Decisions */

static bool serves(const struct agent *agent, const struct job *job)
{
    return agent->is.cores && (agent->is.only_user == SC_NONE || agent->is.only_user == job->is.user);
}

static bool could_run(const struct sc_planner *planner, const struct agent *agent, const struct task *task)
{
    return serves(agent, &planner->jobs[task->job]) && task->is.cores <= agent->is.free_cores;
}

static bool has_free_core_for(const struct agent *agent, const struct task *task)
{
    return agent->load_cores + task->is.cores <= agent->is.free_cores;
}

/* One task for each core is always queued, so that its files arrive while the one before it runs. */
static bool has_room_in_queue(const struct agent *agent)
{
    return agent->load_cores < 2 * agent->is.free_cores ||
           agent->load_s < AHEAD_S * (float)agent->is.free_cores;
}

/* Higher is better: any free core beats any queue; then the preferred agent; then the fastest free core,
 * or the shortest queue. 0 is no place at all. */
static float merit(const struct sc_planner *planner, uint32_t slot, const struct task *task, bool may_queue)
{
    const struct agent *agent = &planner->agents[slot];

    if (!could_run(planner, agent, task))
        return 0;

    float preference = slot == task->is.preferred_agent ? 1 : 0;
    if (has_free_core_for(agent, task))
        return 2 + preference + agent->is.index / (1 + agent->is.index);
    if (!may_queue || !has_room_in_queue(agent))
        return 0;

    float speed = agent->is.index * (float)agent->is.free_cores;
    return preference + speed / (speed + (float)agent->load_cores);
}

static uint32_t best_agent(const struct sc_planner *planner, const struct task *task, bool may_queue)
{
    uint32_t best = SC_NONE;
    float best_merit = 0;

    for (uint32_t slot = 0; slot < planner->n_agents; slot++) {
        float its_merit = merit(planner, slot, task, may_queue);
        if (its_merit > best_merit) {
            best = slot;
            best_merit = its_merit;
        }
    }
    return best;
}

/* Whether the pool could run more of the job at once than the job allows. If not, queueing is harmless. */
static bool is_capped(const struct sc_planner *planner, const struct job *job)
{
    uint32_t cores = 0;

    for (uint32_t slot = 0; job->is.max_running && slot < planner->n_agents; slot++)
        cores += serves(&planner->agents[slot], job) ? planner->agents[slot].is.cores : 0;
    return cores > job->is.max_running;
}

static bool choose_assignment(const struct sc_planner *planner, struct sc_action *out)
{
    const struct job *chosen = NULL;

    for (const struct job *job = planner->jobs; job < planner->jobs + planner->n_jobs; job++) {
        if (!job->open || job->ready.first == SC_NONE ||
            (chosen && chosen->assigned_cores <= job->assigned_cores))
            continue;
        if (job->n_assigned >= job->is.max_running && is_capped(planner, job))
            continue;

        uint32_t agent = best_agent(planner, &planner->tasks[job->ready.first], true);
        if (agent != SC_NONE) {
            *out = (struct sc_action){SC_ASSIGN, job->ready.first, agent};
            chosen = job;
        }
    }
    return chosen != NULL;
}

static bool choose_recall_from(const struct sc_planner *planner, uint32_t from, struct sc_action *out)
{
    const struct agent *agent = &planner->agents[from];
    uint32_t kept_cores = agent->load_cores - agent->recalled_cores;
    uint32_t slot = agent->tasks.last;

    if (!agent->is.cores || kept_cores <= agent->is.free_cores)
        return false;
    while (planner->tasks[slot].recalled)
        slot = planner->tasks[slot].before;

    uint32_t to = best_agent(planner, &planner->tasks[slot], false);
    if (to == SC_NONE)
        return false;
    /* Enough to fill the free cores, or half of a long queue. */
    uint32_t idle_cores = planner->agents[to].is.free_cores - planner->agents[to].load_cores;
    if (planner->recalled_cores >= idle_cores && planner->recalled_cores >= kept_cores - agent->is.free_cores)
        return false;
    *out = (struct sc_action){SC_RECALL, slot, from};
    return true;
}

static bool has_idle_core(const struct sc_planner *planner)
{
    for (uint32_t slot = 0; slot < planner->n_agents; slot++)
        if (planner->agents[slot].load_cores < planner->agents[slot].is.free_cores)
            return true;
    return false;
}

bool sc_planner_next(struct sc_planner *planner, struct sc_action *out_action)
{
    if (choose_assignment(planner, out_action)) {
        assign(planner, out_action->task, out_action->agent);
        return true;
    }
    if (!has_idle_core(planner))
        return false;

    for (uint32_t slot = 0; slot < planner->n_agents; slot++) {
        if (choose_recall_from(planner, slot, out_action)) {
            struct task *task = &planner->tasks[out_action->task];
            task->recalled = true;
            planner->agents[slot].recalled_cores += task->is.cores;
            planner->recalled_cores += task->is.cores;
            return true;
        }
    }
    return false;
}

/* ---- Reports */

/* Agents start tasks in the order assigned, so those at the head of the list are the running ones. */
static uint32_t count_running(const struct sc_planner *planner, const struct agent *agent, uint32_t job)
{
    uint32_t cores = 0, count = 0;

    for (uint32_t slot = agent->tasks.first; slot != SC_NONE; slot = planner->tasks[slot].after) {
        cores += planner->tasks[slot].is.cores;
        if (cores > agent->is.cores)
            break;
        count += job == SC_NONE || planner->tasks[slot].job == job;
    }
    return count;
}

uint32_t sc_planner_running_on(const struct sc_planner *planner, uint32_t agent)
{
    return count_running(planner, &planner->agents[agent], SC_NONE);
}

struct sc_prospect sc_planner_prospect(const struct sc_planner *planner, uint32_t job_slot,
                                       uint64_t tasks_left)
{
    const struct job *job = &planner->jobs[job_slot];
    struct sc_prospect prospect = {0};
    uint32_t running_cores = 0;

    for (const struct agent *agent = planner->agents; agent < planner->agents + planner->n_agents; agent++) {
        if (!serves(agent, job))
            continue;
        prospect.agents++;
        prospect.free_cores += agent->is.free_cores;
        prospect.running += count_running(planner, agent, job_slot);
    }
    if (job->n_assigned)
        running_cores = prospect.running * (job->assigned_cores / job->n_assigned);
    /* The tasks that are running are half done, on average. */
    if (running_cores && prospect.free_cores && tasks_left >= prospect.running)
        prospect.left_s =
            job->mean_core_s * ((float)tasks_left - (float)prospect.running / 2) / (float)running_cores;
    return prospect;
}
