#include "sim/agent.h"

#include <math.h>

#include "sched-core/forecast/forecaster.h"

/* A live agent sends a week's outlook every slot. To save time a simulated one looks less far ahead, and
 * while the job has tasks to spare, when only the next outage matters, less often. */
#define N_STEPS (36 * SC_HOUR_SLOTS)
#define BULK_STALE_S (6 * 3600)
/* Agents that one thread takes at a time. */
#define PORTION 16

struct agent {
    const struct sim_machine *machine;
    int64_t next_slot; /* to learn */
    double told_s;     /* when it last gave an outlook, */
    float load;        /* with this load */
    struct sc_step steps[N_STEPS];
    struct sc_forecaster forecaster;
};

struct sim_agents {
    uint32_t n_due;
    uint32_t *due;
    struct agent all[];
};

static int64_t slot_at(const struct sim_machine *machine, double time_s)
{
    return (int64_t)floor((time_s + machine->offset_s) / SC_SLOT_S);
}

struct sim_agents *sim_agents_new(const struct sim_world *world)
{
    uint32_t count = world->machines->len;
    struct sim_agents *agents = g_malloc(sizeof *agents + count * (sizeof(struct agent) + sizeof(uint32_t)));

    agents->n_due = 0;
    agents->due = (uint32_t *)(agents->all + count);
    for (uint32_t i = 0; i < count; i++) {
        struct agent *agent = &agents->all[i];
        agent->machine = sim_machine_at(world, i);
        agent->next_slot =
            MAX(agent->machine->first_slot, slot_at(agent->machine, world->start_s) - SC_HISTORY_SLOTS);
        agent->told_s = -INFINITY;
        sc_forecaster_init(&agent->forecaster, SC_METHOD_BLEND);
    }
    return agents;
}

void sim_agents_check(struct sim_agents *agents, uint32_t machine, double now_s, float load, bool is_ending)
{
    struct agent *agent = &agents->all[machine];

    if (agent->told_s > -INFINITY &&
        (load == SIM_OFF ||
         (is_ending ? slot_at(agent->machine, now_s) == slot_at(agent->machine, agent->told_s)
                    : now_s - agent->told_s < BULK_STALE_S)))
        return;
    agent->told_s = now_s;
    agent->load = load;
    agents->due[agents->n_due++] = machine;
}

static void forecast(struct agent *agent)
{
    const struct sim_machine *machine = agent->machine;
    int64_t now_slot = slot_at(machine, agent->told_s);

    for (; agent->next_slot < MIN(now_slot, machine->first_slot + machine->slots->len); agent->next_slot++)
        sc_forecaster_observe(&agent->forecaster, agent->next_slot,
                              machine->slots->data[agent->next_slot - machine->first_slot]);

    g_autofree struct sc_forecaster *copy = g_memdup2(&agent->forecaster, sizeof *copy);
    sc_forecaster_observe(copy, now_slot, agent->load == SIM_OFF ? SC_OFF : sc_value_of(agent->load));
    sc_forecaster_outlook(copy, N_STEPS, agent->steps);
}

static void forecast_portion(void *first, void *context)
{
    struct sim_agents *agents = context;

    for (const uint32_t *due = first; due < (uint32_t *)first + PORTION && due < agents->due + agents->n_due;
         due++)
        forecast(&agents->all[*due]);
}

void sim_agents_tell(struct sim_agents *agents, struct sc_planner *planner)
{
    if (agents->n_due > PORTION) {
        GThreadPool *threads =
            g_thread_pool_new(forecast_portion, agents, (int)g_get_num_processors(), FALSE, NULL);
        for (uint32_t i = 0; i < agents->n_due; i += PORTION)
            g_thread_pool_push(threads, agents->due + i, NULL);
        g_thread_pool_free(threads, FALSE, TRUE);
    } else {
        forecast_portion(agents->due, agents);
    }

    for (uint32_t i = 0; i < agents->n_due; i++) {
        const struct agent *agent = &agents->all[agents->due[i]];
        int64_t start_s = (slot_at(agent->machine, agent->told_s) + 1) * SC_SLOT_S - agent->machine->offset_s;
        sc_planner_apply(planner, &(struct sc_event){SC_FORECAST, agents->due[i],
                                                     .outlook = {(double)start_s, N_STEPS, agent->steps}});
    }
    agents->n_due = 0;
}
