/* Events: who holds what, and how far it has got. */
#include "sched-core/plan/books.h"

#include <string.h>

#define LEAST_COST_S 1e-9F
/* Without a cost, a task with more input is taken to be heavier. Only the order matters. */
#define GUESSED_BYTES_PER_S 1e8F
/* A step of laying out takes about a nanosecond: it gets a twentieth of the time, and 20 ms at once. */
#define BUDGET_PER_S 5e7
#define BUDGET_MAX 2e7

const char sc_policy_names[SC_N_POLICIES][10] = {"default", "paper", "replicate", "index", "random"};

/* Lays the tables out from `base`, and returns their size. */
static size_t carve(struct sc_planner *planner, uintptr_t base, const struct sc_planner_setup *setup)
{
    uintptr_t next = base + sizeof *planner;

#define CARVE(table, count) (planner->table = (void *)next, next += (count) * sizeof *planner->table)
    CARVE(tasks, setup->tasks);
    CARVE(agents, setup->agents);
    CARVE(users, setup->users);
    CARVE(jobs, setup->jobs);
    for (int hunger = 0; hunger < SC_N_HUNGERS; hunger++)
        CARVE(hungry[hunger].agents, setup->agents);
    CARVE(rows, setup->agents);
    CARVE(times_s, setup->policy == SC_POLICY_PAPER ? SC_PAPER_MAX : 0);
    return next - base;
}

size_t sc_planner_bytes(const struct sc_planner_setup *setup)
{
    return carve(&(struct sc_planner){0}, 0, setup);
}

struct sc_planner *sc_planner_init(void *arena, const struct sc_planner_setup *setup)
{
    struct sc_planner *planner = arena;

    *planner = (struct sc_planner){*setup, .epoch = 1, .budget = BUDGET_MAX, .random = setup->seed};
    carve(planner, (uintptr_t)arena, setup);
    return planner;
}

struct sc_fit sc_fit_of(const struct sc_planner *planner, uint32_t job, uint32_t task, uint32_t agent)
{
    struct sc_fit fit = planner->setup.fit ? planner->setup.fit(planner->setup.context, job, task, agent)
                                           : (struct sc_fit){planner->agents[agent].is.index};

    return (struct sc_fit){fit.speed > SC_LEAST_SPEED ? fit.speed : SC_LEAST_SPEED,
                           fit.fetch_s < SC_MOST_COST_S ? fit.fetch_s : SC_MOST_COST_S};
}

/* ---- Agents. Whatever changes one stands between open_books() and close_books(). */

static double clock_of(const struct sc_planner *planner, const struct agent *agent)
{
    return agent->clock_s + (planner->now_s - agent->clock_at_s) * agent->pace;
}

static uint32_t idle_cores_of(const struct agent *agent)
{
    return sc_shape_count(agent->is.free, agent->used, (struct sc_shape){.cores = 1});
}

static uint32_t cores_for_brief(const struct agent *agent)
{
    uint32_t long_cores = agent->used.cores - agent->brief_cores;
    return agent->is.free.cores > long_cores ? agent->is.free.cores - long_cores : 0;
}

float sc_agent_appetite_s(const struct agent *agent)
{
    return (SC_AHEAD_S + SC_AHEAD_TRIPS * agent->is.trip_s) * (float)cores_for_brief(agent) - agent->brief_s;
}

bool sc_agent_takes_ahead(const struct agent *agent, struct sc_shape shape)
{
    uint32_t cores = cores_for_brief(agent);

    return shape.cores <= cores && (agent->brief_cores < 2 * cores || sc_agent_appetite_s(agent) > 0);
}

static void open_books(struct sc_planner *planner, struct agent *agent)
{
    agent->clock_s = clock_of(planner, agent);
    agent->clock_at_s = planner->now_s;
    planner->idle_cores -= idle_cores_of(agent);
    planner->all_cores -= agent->is.most.cores;
}

static void start_queued(struct sc_planner *planner, struct agent *agent)
{
    while (agent->first_queued != SC_NONE) {
        struct attempt *attempt = sc_attempt_at(planner, agent->first_queued);
        uint32_t cores = planner->tasks[agent->first_queued / SC_MAX_ATTEMPTS].is.shape.cores;
        if (agent->running_cores + cores >
            (agent->is.free.cores ? agent->is.free.cores : agent->is.most.cores))
            return;
        agent->recalled_cores -= attempt->recalled ? cores : 0;
        attempt->recalled = false;
        attempt->is_running = true;
        attempt->clock_s = agent->clock_s + fmax(attempt->fetch_s - (planner->now_s - attempt->start_s), 0);
        attempt->start_s = planner->now_s - attempt->ran_s;
        agent->n_running++;
        agent->running_cores += cores;
        agent->first_queued = attempt->after;
    }
}

static void set_hunger(struct sc_planner *planner, struct agent *agent, enum sc_hunger hunger, bool is_hungry)
{
    struct hungry *hungry = &planner->hungry[hunger];
    uint32_t *place = &agent->places[hunger];

    if (is_hungry && *place == SC_NONE) {
        *place = hungry->count++;
        hungry->agents[*place] = (uint32_t)(agent - planner->agents);
    } else if (!is_hungry && *place != SC_NONE) {
        uint32_t moved = hungry->agents[*place] = hungry->agents[--hungry->count];
        planner->agents[moved].places[hunger] = *place;
        *place = SC_NONE;
    }
}

static void close_books(struct sc_planner *planner, struct agent *agent)
{
    uint32_t free_cores = agent->is.free.cores;

    start_queued(planner, agent);
    agent->pace = 1 - agent->is.load;
    if (free_cores == 0 || agent->running_cores > free_cores)
        agent->pace *= free_cores ? (float)free_cores / (float)agent->running_cores : 0;
    planner->idle_cores += idle_cores_of(agent);
    planner->all_cores += agent->is.most.cores;

    set_hunger(planner, agent, SC_IDLE, agent->used.cores < free_cores);
    if (!planner->setup.is_remote)
        return;
    set_hunger(planner, agent, SC_AHEAD,
               agent->brief_cores && sc_agent_takes_ahead(agent, (struct sc_shape){.cores = 1}));
    set_hunger(planner, agent, SC_FETCHING, agent->used.cores < 2 * free_cores);
}

static void set_agent(struct sc_planner *planner, uint32_t slot, struct sc_agent is)
{
    /* Not by assignment, which would touch every page of its curve. */
    for (; planner->n_agents <= slot; planner->n_agents++) {
        struct agent *fresh = &planner->agents[planner->n_agents];
        memset(fresh, 0, offsetof(struct agent, lanes_s));
        fresh->slot = planner->n_agents;
        fresh->first = fresh->last = fresh->first_queued = fresh->reserver = SC_NONE;
        fresh->places[SC_IDLE] = fresh->places[SC_AHEAD] = fresh->places[SC_FETCHING] = SC_NONE;
    }

    struct agent *agent = &planner->agents[slot];
    bool was_frozen = sc_agent_is_frozen(agent), was_off = agent->is.is_off, is_new = !agent->is.most.cores;
    if (is_new)
        sc_curve_init(&agent->curve, (struct sc_outlook){0});
    if (is.is_off || !is.most.cores)
        is.free.cores = 0;
    open_books(planner, agent);
    agent->is = is;
    close_books(planner, agent);
    if (is_new || was_off != is.is_off || was_frozen != sc_agent_is_frozen(agent)) {
        agent->changed_s = planner->now_s;
        agent->overdue_since_s = INFINITY;
    }
}

static void set_forecast(const struct sc_planner *planner, struct agent *agent, struct sc_outlook outlook)
{
    sc_curve_init(&agent->curve, outlook);
    agent->forecast_s = planner->now_s;
    agent->overdue_since_s = sc_agent_is_frozen(agent) && sc_curve_load(&agent->curve, 0) < SC_FROZEN_LOAD
                                 ? fmin(agent->overdue_since_s, outlook.start_s)
                                 : INFINITY;
}

/* ---- Attempts */

struct attempt *sc_attempt_find(struct task *task, uint32_t agent)
{
    for (struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS; attempt++)
        if (attempt->agent == agent)
            return attempt;
    return NULL;
}

float sc_attempt_done_s(const struct sc_planner *planner, const struct attempt *attempt)
{
    double ran_s =
        attempt->is_running ? clock_of(planner, &planner->agents[attempt->agent]) - attempt->clock_s : 0;
    return attempt->saved_s + attempt->speed * (attempt->ran_s + (float)fmax(ran_s, 0));
}

float sc_task_done_s(const struct sc_planner *planner, const struct task *task)
{
    float done_s = task->is.saved_s;

    for (int i = 0; task->n_attempts && i < SC_MAX_ATTEMPTS; i++)
        if (task->attempts[i].agent != SC_NONE)
            done_s = fmaxf(done_s, sc_attempt_done_s(planner, &task->attempts[i]));
    return done_s;
}

/* `sign` is 1 or -1. */
static void count_attempt(struct sc_planner *planner, struct task *task, const struct attempt *attempt,
                          int sign)
{
    struct agent *agent = &planner->agents[attempt->agent];
    struct job *job = sc_job_of(planner, task);
    struct user *user = &planner->users[job->is.user];
    uint32_t cores = (uint32_t)sign * task->is.shape.cores;
    float signed_cores = (float)sign * (float)task->is.shape.cores;
    /* A queue of very short tasks stands for one core, however many they are. */
    float claim_cores = signed_cores * fminf(attempt->run_s / SC_AHEAD_S, 1);

    task->n_attempts += (uint32_t)sign;
    job->n_attempts += (uint32_t)sign;
    agent->used.cores += cores;
    agent->used.memory_mib += (uint32_t)sign * task->is.shape.memory_mib;
    agent->used.disk_mib += (uint32_t)sign * task->is.shape.disk_mib;
    if (attempt->run_s < SC_BRIEF_S) {
        agent->brief_cores += cores;
        /* Starting again from zero keeps rounding errors from piling up. */
        agent->brief_s = agent->brief_cores ? agent->brief_s + signed_cores * attempt->run_s : 0;
    }
    user->claim_cores -= job->claim_cores;
    job->claim_cores = job->n_attempts ? fmaxf(job->claim_cores + claim_cores, 0) : 0;
    user->claim_cores = fmaxf(user->claim_cores + job->claim_cores, 0);
}

/* Puts the task on the ladder that its attempts call for, or with -1 takes it off. */
static void count_task(struct sc_planner *planner, struct task *task, int sign)
{
    struct job *job = sc_job_of(planner, task);
    uint32_t *ladder = task->n_attempts ? &job->held : &job->ready;

    if (sign > 0) {
        task->weight = job->is.in_order      ? 0
                       : task->is.cost_s > 0 ? task->is.cost_s
                                             : task->is.input_bytes / GUESSED_BYTES_PER_S;
        sc_ladder_add(planner, ladder, task);
    } else {
        sc_ladder_remove(planner, ladder, task);
    }
    *(task->n_attempts ? &job->n_held : &job->n_ready) += (uint32_t)sign;
    if (task->n_attempts)
        return;
    *(task->is.is_learned ? &job->ready_learned_s : &job->ready_stated_s) += (float)sign * task->is.cost_s;
    job->ready_saved_s += (float)sign * task->is.saved_s;
    job->n_ready_unknown += task->is.cost_s > 0 ? 0 : (uint32_t)sign;
    if (job->n_ready == 0)
        job->ready_learned_s = job->ready_stated_s = job->ready_saved_s = 0;
}

void sc_attempt_begin(struct sc_planner *planner, struct task *task, uint32_t slot, float ran_s)
{
    struct attempt *held = sc_attempt_find(task, slot), *attempt = sc_attempt_find(task, SC_NONE);

    /* The agent has dialled again, and may never have heard that it was to give the task up. */
    if (held)
        held->stopped = false;
    if (held || !attempt)
        return;

    struct agent *agent = &planner->agents[slot];
    struct job *job = sc_job_of(planner, task);
    uint32_t id = sc_task_slot(planner, task) * SC_MAX_ATTEMPTS + (uint32_t)(attempt - task->attempts);
    struct sc_fit fit = sc_fit_of(planner, task->job, sc_task_slot(planner, task), slot);
    float cost_s = sc_job_is_brief(job) ? job->mean_cost_s : sc_guess_cost_s(planner, task);

    count_task(planner, task, -1);
    open_books(planner, agent);
    *attempt = (struct attempt){.agent = slot,
                                .before = agent->last,
                                .after = SC_NONE,
                                .speed = fit.speed,
                                .fetch_s = ran_s > 0 ? 0 : fit.fetch_s,
                                .ran_s = ran_s > 0 && ran_s < 1e9F ? ran_s : 0,
                                .saved_s = task->is.saved_s,
                                .run_s = job->n_timed ? cost_s / fit.speed + SC_SHORTEST_S : INFINITY,
                                .start_s = planner->now_s};
    *(agent->last == SC_NONE ? &agent->first : &sc_attempt_at(planner, agent->last)->after) = id;
    agent->last = id;
    if (agent->first_queued == SC_NONE)
        agent->first_queued = id;
    count_attempt(planner, task, attempt, 1);
    close_books(planner, agent);
    count_task(planner, task, 1);
    job->served_s = planner->now_s;
}

/* The task is on no ladder. */
static void end_attempt(struct sc_planner *planner, struct task *task, struct attempt *attempt, float run_s)
{
    struct agent *agent = &planner->agents[attempt->agent];
    uint32_t *from_before =
        attempt->before == SC_NONE ? &agent->first : &sc_attempt_at(planner, attempt->before)->after;

    if (!(run_s > 0))
        run_s = (sc_attempt_done_s(planner, attempt) - attempt->saved_s) / attempt->speed;
    sc_share_charge(planner, &planner->users[sc_job_of(planner, task)->is.user], task->is.shape.cores, run_s);
    open_books(planner, agent);
    if (agent->first_queued == *from_before)
        agent->first_queued = attempt->after;
    *from_before = attempt->after;
    *(attempt->after == SC_NONE ? &agent->last : &sc_attempt_at(planner, attempt->after)->before) =
        attempt->before;
    agent->n_running -= attempt->is_running;
    agent->running_cores -= attempt->is_running ? task->is.shape.cores : 0;
    agent->recalled_cores -= attempt->recalled ? task->is.shape.cores : 0;
    count_attempt(planner, task, attempt, -1);
    close_books(planner, agent);
    attempt->agent = SC_NONE;
}

/* ---- Tasks */

static struct sc_task bounded(struct sc_task is)
{
    is.cost_s = is.cost_s > 0 ? fminf(fmaxf(is.cost_s, LEAST_COST_S), SC_MOST_COST_S) : 0;
    is.saved_s = fminf(is.saved_s, SC_MOST_COST_S);
    return is;
}

static void learn(struct sc_planner *planner, const struct task *task, const struct attempt *attempt,
                  float run_s)
{
    struct agent *agent = &planner->agents[attempt->agent];

    sc_guess_learn(sc_job_of(planner, task), task,
                   fmaxf(attempt->saved_s + run_s * attempt->speed, LEAST_COST_S));
    agent->n_timed = agent->timed_job == task->job ? agent->n_timed + 1 : 1;
    agent->timed_job = task->job;
    agent->mean_run_s += (run_s - agent->mean_run_s) / (float)agent->n_timed;
}

static void apply_to_task(struct sc_planner *planner, struct task *task, const struct sc_event *event)
{
    count_task(planner, task, -1);
    if (event->kind == SC_TASK_SET)
        task->is = bounded(event->task_is);
    for (struct attempt *attempt = task->attempts; attempt < task->attempts + SC_MAX_ATTEMPTS; attempt++) {
        bool is_named = attempt->agent == event->agent, is_gone = event->kind == SC_TASK_GONE;
        float run_s = is_gone && is_named && event->run_s < 1e9F ? event->run_s : 0;
        if (attempt->agent == SC_NONE)
            continue;
        if (run_s > 0)
            learn(planner, task, attempt, run_s);
        if (is_gone || (is_named && event->kind == SC_TASK_BACK))
            end_attempt(planner, task, attempt, run_s);
    }
    if (event->kind != SC_TASK_GONE)
        count_task(planner, task, 1);
}

void sc_attempt_cancel(struct sc_planner *planner, struct task *task, uint32_t agent)
{
    planner->epoch++;
    apply_to_task(planner, task, &(struct sc_event){SC_TASK_BACK, agent});
}

static void add_task(struct sc_planner *planner, struct task *task, const struct sc_event *event)
{
    *task = (struct task){bounded(event->task_is), .job = event->job};
    for (int i = 0; i < SC_MAX_ATTEMPTS; i++)
        task->attempts[i].agent = SC_NONE;
    planner->jobs[event->job].shape = task->is.shape;
    count_task(planner, task, 1);
}

static void set_user(struct sc_planner *planner, uint32_t slot, struct sc_user is)
{
    struct user *user = sc_user_at(planner, slot);

    if (is.usage_cores >= 0)
        *user = (struct user){.usage_cores = is.usage_cores, .at_s = planner->now_s - is.age_s};
    user->weight = is.weight;
}

static void open_job(struct sc_planner *planner, uint32_t slot, struct sc_job is)
{
    while (planner->n_jobs <= slot)
        planner->jobs[planner->n_jobs++].open = false;
    sc_user_at(planner, is.user);
    planner->jobs[slot] = (struct job){.is = is,
                                       .open = true,
                                       .ready = SC_NONE,
                                       .held = SC_NONE,
                                       .shape = {.cores = 1},
                                       .opened_s = planner->now_s,
                                       .served_s = planner->now_s,
                                       .moved_s = planner->now_s,
                                       .reserved = SC_NONE};
}

void sc_planner_apply(struct sc_planner *planner, const struct sc_event *event)
{
    if (event->kind == SC_TIME) {
        planner->budget = fmin(planner->budget + (event->now_s - planner->now_s) * BUDGET_PER_S, BUDGET_MAX);
        planner->now_s = event->now_s;
        return;
    }

    planner->epoch++;
    planner->recalled_cores = planner->n_orders = 0;
    switch (event->kind) {
    case SC_AGENT_SET:
        set_agent(planner, event->agent, event->agent_is);
        break;
    case SC_FORECAST:
        set_forecast(planner, &planner->agents[event->agent], event->outlook);
        break;
    case SC_USER_SET:
        set_user(planner, event->user, event->user_is);
        break;
    case SC_JOB_OPEN:
        open_job(planner, event->job, event->job_is);
        break;
    case SC_JOB_SET:
        planner->jobs[event->job].is = event->job_is;
        break;
    case SC_JOB_CLOSE:
        sc_room_release(planner, &planner->jobs[event->job]);
        planner->jobs[event->job].open = false;
        break;
    case SC_TASK_READY:
        add_task(planner, &planner->tasks[event->task], event);
        break;
    case SC_TASK_HELD:
        sc_attempt_begin(planner, &planner->tasks[event->task], event->agent, event->run_s);
        sc_job_of(planner, &planner->tasks[event->task])->has_adopted |=
            planner->tasks[event->task].n_attempts > 1;
        break;
    default:
        apply_to_task(planner, &planner->tasks[event->task], event);
    }
}

uint32_t sc_planner_holders(const struct sc_planner *planner, uint32_t task,
                            uint32_t out_agents[SC_MAX_ATTEMPTS])
{
    uint32_t count = 0;

    for (int i = 0; i < SC_MAX_ATTEMPTS; i++)
        if (planner->tasks[task].attempts[i].agent != SC_NONE)
            out_agents[count++] = planner->tasks[task].attempts[i].agent;
    return count;
}

bool sc_planner_could_run(const struct sc_planner *planner, uint32_t task, uint32_t agent)
{
    struct sc_shape shape = planner->tasks[task].is.shape;

    return sc_agent_suits(&planner->agents[agent], sc_job_of(planner, &planner->tasks[task]), shape) &&
           sc_shape_count(planner->agents[agent].is.free, (struct sc_shape){0}, shape);
}

uint32_t sc_planner_running_on(const struct sc_planner *planner, uint32_t agent)
{
    return planner->agents[agent].n_running;
}
