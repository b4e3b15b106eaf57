/* The simulation's loop: from one change of load, end of an attempt or wish of the planner to the next. */
#include <assert.h>
#include <math.h>

#include "sim/agent.h"

/* With at most this many tasks left for each machine, forecasts are kept as fresh as a live pool's. */
#define ENDING_TASKS 4

/* Of one machine. */
struct state {
    float load;
    guint next_change;
    uint32_t attempt; /* in the result's list, or SC_NONE */
    double done_s, as_of_s, end_s;
    double next_s; /* of its next change, or of its attempt's end */
};

struct run {
    const struct sim_world *world;
    struct sc_planner *planner;
    struct state *states;
    struct sim_agents *agents; /* NULL if the policy uses no forecast */
    uint32_t *order;           /* the tasks, by round */
    uint32_t n_released, n_left;
    double now_s, round_start_s;
    struct sim_result result;
};

static void tell(const struct run *run, struct sc_event event)
{
    sc_planner_apply(run->planner, &event);
}

static struct sim_attempt *attempt_on(const struct run *run, uint32_t machine)
{
    return &g_array_index(run->result.attempts, struct sim_attempt, run->states[machine].attempt);
}

/* ---- Machines */

static double rate_of(const struct run *run, uint32_t machine)
{
    float load = run->states[machine].load;
    return load == SIM_OFF ? 0 : sim_machine_at(run->world, machine)->index * (1.0 - load);
}

static void catch_up(const struct run *run, uint32_t machine)
{
    struct state *state = &run->states[machine];

    state->done_s += rate_of(run, machine) * (run->now_s - state->as_of_s);
    state->as_of_s = run->now_s;
}

static void look_ahead(const struct run *run, uint32_t index)
{
    const struct sim_machine *machine = sim_machine_at(run->world, index);
    struct state *state = &run->states[index];

    state->end_s = INFINITY;
    if (state->attempt != SC_NONE && rate_of(run, index) > 0)
        state->end_s =
            run->now_s +
            fmax(sim_task_at(run->world, attempt_on(run, index)->task)->cost_s - state->done_s, 0) /
                rate_of(run, index);
    state->next_s = state->end_s;
    if (state->next_change < machine->changes->len)
        state->next_s = fmin(state->end_s, sim_change_at(machine, state->next_change)->time_s);
}

/* Returns its task. */
static uint32_t end_attempt(struct run *run, uint32_t machine, enum sim_outcome outcome)
{
    struct sim_attempt *attempt = attempt_on(run, machine);

    catch_up(run, machine);
    attempt->end_s = run->now_s;
    attempt->outcome = outcome;
    run->result.wasted_s += outcome == SIM_DONE ? 0 : run->states[machine].done_s;
    run->states[machine].attempt = SC_NONE;
    look_ahead(run, machine);
    return attempt->task;
}

static void take_back(struct run *run, uint32_t machine, enum sim_outcome outcome)
{
    tell(run, (struct sc_event){SC_TASK_BACK, machine, .task = end_attempt(run, machine, outcome)});
}

static void finish(struct run *run, uint32_t machine)
{
    uint32_t task = attempt_on(run, machine)->task, holders[SC_MAX_ATTEMPTS];
    double run_s = sim_task_at(run->world, task)->cost_s / sim_machine_at(run->world, machine)->index;

    for (uint32_t i = sc_planner_holders(run->planner, task, holders); i-- > 0;)
        end_attempt(run, holders[i], holders[i] == machine ? SIM_DONE : SIM_CANCELLED);
    tell(run, (struct sc_event){SC_TASK_GONE, machine, .task = task, .run_s = (float)run_s});
    run->n_left--;
}

static void follow_trace(struct run *run, uint32_t index)
{
    const struct sim_machine *machine = sim_machine_at(run->world, index);
    struct state *state = &run->states[index];

    catch_up(run, index);
    state->next_change = sim_machine_seek(machine, run->now_s);
    state->load = state->next_change ? sim_change_at(machine, state->next_change - 1)->load : SIM_OFF;
    if (state->load == SIM_OFF && state->attempt != SC_NONE)
        take_back(run, index, SIM_LOST);
    look_ahead(run, index);
    tell(
        run,
        (struct sc_event){
            SC_AGENT_SET, index,
            .agent_is = {
                {1}, {1}, fmaxf(state->load, 0), machine->index, SC_NONE, .is_off = state->load == SIM_OFF}});
}

/* ---- The job */

static void release_round(struct run *run)
{
    const struct sim_world *world = run->world;
    uint32_t round = run->result.rounds->len;

    for (; run->n_released < world->tasks->len; run->n_released++, run->n_left++) {
        uint32_t index = run->order[run->n_released];
        if (sim_task_at(world, index)->round != round)
            break;
        tell(run, (struct sc_event){SC_TASK_READY, .task = index,
                                    .task_is = {index, sim_task_at(world, index)->estimate_s, .shape = {1},
                                                .preferred_agent = SC_NONE}});
    }
    run->round_start_s = run->now_s;
    g_array_set_size(run->result.rounds, round + 1);
}

static struct sim_round *this_round(const struct run *run)
{
    return &g_array_index(run->result.rounds, struct sim_round, run->result.rounds->len - 1);
}

static void refresh_forecasts(const struct run *run)
{
    uint32_t n_machines = run->world->machines->len;

    for (uint32_t i = 0; i < n_machines; i++)
        sim_agents_check(run->agents, i, run->now_s, run->states[i].load,
                         run->n_left <= ENDING_TASKS * n_machines);
    sim_agents_tell(run->agents, run->planner);
}

static void carry_out(struct run *run)
{
    if (run->agents)
        refresh_forecasts(run);
    for (struct sc_action action; sc_planner_next(run->planner, &action);) {
        struct state *state = &run->states[action.agent];
        if (action.kind == SC_CANCEL)
            end_attempt(run, action.agent, SIM_CANCELLED);
        else if (action.kind != SC_ASSIGN)
            take_back(run, action.agent, SIM_CANCELLED);
        if (action.kind != SC_ASSIGN)
            continue;
        assert(state->attempt == SC_NONE && state->load != SIM_OFF);
        state->attempt = run->result.attempts->len;
        state->done_s = 0;
        state->as_of_s = run->now_s;
        g_array_append_vals(run->result.attempts,
                            &(struct sim_attempt){action.task, action.agent, run->now_s}, 1);
        look_ahead(run, action.agent);
    }
}

/* Moves on to the next event. False if the traces have ended. */
static bool advance(struct run *run)
{
    uint32_t n_machines = run->world->machines->len;
    double next_s = INFINITY;

    for (uint32_t i = 0; i < n_machines; i++)
        next_s = run->states[i].next_s < next_s ? run->states[i].next_s : next_s;
    if (next_s == INFINITY)
        return false;
    run->now_s = fmin(next_s, sc_planner_wake_s(run->planner));
    tell(run, (struct sc_event){SC_TIME, .now_s = run->now_s});
    for (uint32_t i = 0; i < n_machines; i++) {
        if (run->states[i].end_s <= run->now_s)
            finish(run, i);
        if (run->states[i].next_s <= run->now_s)
            follow_trace(run, i);
    }
    return true;
}

static int by_round(const void *a, const void *b, void *world)
{
    uint32_t first = sim_task_at(world, *(const uint32_t *)a)->round,
             second = sim_task_at(world, *(const uint32_t *)b)->round;
    return (first > second) - (first < second);
}

static bool has_estimates(const struct sim_world *world)
{
    for (uint32_t i = 0; i < world->tasks->len; i++)
        if (sim_task_at(world, i)->estimate_s != (float)sim_task_at(world, i)->cost_s)
            return true;
    return false;
}

static void set_up(struct run *run)
{
    const struct sim_world *world = run->world;

    for (uint32_t i = 0; i < world->tasks->len; i++)
        run->order[i] = i;
    g_qsort_with_data(run->order, (int)world->tasks->len, sizeof *run->order, by_round, (void *)world);
    tell(run, (struct sc_event){SC_TIME, .now_s = run->now_s});
    tell(run, (struct sc_event){SC_JOB_OPEN,
                                .job_is = {.copying = world->copies ? SC_COPY_ANYWHERE : SC_COPY_NEVER,
                                           .doubt = has_estimates(world) ? SC_STATED_DOUBT : 0}});
    for (uint32_t i = 0; i < world->machines->len; i++) {
        run->states[i] = (struct state){SIM_OFF, .attempt = SC_NONE};
        follow_trace(run, i);
    }
}

struct sim_result sim_run(const struct sim_world *world, enum sc_policy policy)
{
    struct sc_planner_setup setup = {world->machines->len, 1, 1, world->tasks->len, policy, world->seed};
    g_autofree void *arena = g_malloc(sc_planner_bytes(&setup));
    g_autofree struct state *states = g_new0(struct state, setup.agents);
    g_autofree struct sim_agents *agents = policy <= SC_POLICY_PAPER ? sim_agents_new(world) : NULL;
    g_autofree uint32_t *order = g_new(uint32_t, setup.tasks);
    struct run run = {world,
                      sc_planner_init(arena, &setup),
                      states,
                      agents,
                      order,
                      .now_s = world->start_s,
                      .result = {.attempts = g_array_new(FALSE, FALSE, sizeof(struct sim_attempt)),
                                 .rounds = g_array_new(FALSE, TRUE, sizeof(struct sim_round))}};

    set_up(&run);
    while (!run.n_left && run.n_released < setup.tasks) {
        release_round(&run);
        carry_out(&run);
        if (policy == SC_POLICY_DEFAULT) {
            struct sc_prospect prospect = sc_planner_prospect(run.planner, 0, NULL);
            *this_round(&run) = (struct sim_round){0, prospect.low_s, prospect.left_s, prospect.high_s};
        }
        while (advance(&run) && run.n_left)
            carry_out(&run);
        this_round(&run)->took_s = run.now_s - run.round_start_s;
    }
    run.result.is_complete = !run.n_left;
    run.result.makespan_s = run.now_s - world->start_s;
    return run.result;
}

void sim_result_fini(struct sim_result *result)
{
    g_array_unref(result->attempts);
    g_array_unref(result->rounds);
}
