/* The thread between the meter and the gate. It decides nothing: sched-core does. */
#include <fcntl.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "agentd/keeper/keeper.h"
#include "base/clock.h"
#include "base/files.h"

struct watch {
    struct agent_keeper *keeper;
    struct sc_yield yield;
    uint16_t core_of[SC_MAX_CPUS];
    int64_t owner_ns[SC_MAX_CPUS];
    struct agent_share told;
};

/* A core is known by the first of its CPUs. */
static uint16_t core_of(uint32_t cpu)
{
    g_autofree char *path =
        g_strdup_printf("/sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu);
    return (uint16_t)base_read_number(AT_FDCWD, path, "", SC_CPU_OFFLINE);
}

static struct sc_yield_sample take_sample(struct watch *watch, bool alarm)
{
    struct agent_meter *meter = watch->keeper->meter;

    meter->read(meter);
    for (uint32_t cpu = 0; cpu < MIN(meter->n_cpus, SC_MAX_CPUS); cpu++)
        watch->owner_ns[cpu] = (int64_t)meter->cpus[cpu].owner_ns;
    return (struct sc_yield_sample){base_mono_ns(), watch->owner_ns, alarm,
                                    agent_gate_has_cells(&watch->keeper->gate), watch->keeper->present};
}

static void tell(struct watch *watch, const struct sc_yield_action *action)
{
    struct agent_keeper *keeper = watch->keeper;
    struct agent_share share = {action->offered_cores, action->thawed_cores, action->beside_job};
    bool holding = watch->yield.state == SC_YIELD_HOLD;

    if ((share.offered_cores != watch->told.offered_cores || share.thawed_cores != watch->told.thawed_cores ||
         share.beside_job != watch->told.beside_job) &&
        agent_keeper_tell(keeper, (struct agent_notice){AGENT_SHARE, .share = share}))
        watch->told = share;
    /* Whether anyone is there matters from now on. */
    if (!atomic_exchange(&keeper->holding, holding) && holding)
        eventfd_write(keeper->wake_surroundings_fd, 1);
}

void *agent_watch_run(void *context)
{
    static struct watch watch;
    struct agent_keeper *keeper = context;
    struct agent_meter *meter = keeper->meter;
    struct sc_yield_machine machine = {keeper->options->cores, MIN(meter->n_cpus, SC_MAX_CPUS), watch.core_of,
                                       meter->grain_ns};

    watch = (struct watch){keeper, .told = {UINT32_MAX}};
    for (uint32_t cpu = 0; cpu < machine.n_cpus; cpu++)
        watch.core_of[cpu] = core_of(cpu);
    /* An owner who fills every core must not delay the freeze. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) < 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);

    for (bool alarm = false, armed = false;;) {
        /* At the start, and after a reload. */
        if (watch.yield.policy != keeper->options->policy)
            sc_yield_init(&watch.yield, keeper->options->policy, machine, take_sample(&watch, false));

        struct sc_yield_action action = sc_yield_step(&watch.yield, take_sample(&watch, alarm));

        agent_gate_follow(&keeper->gate, &action);
        if (armed || action.alarm_ns)
            meter->set_alarm(meter, action.alarm_ns, action.alarm_leak_permille);
        armed = action.alarm_ns != 0;
        tell(&watch, &action);
        alarm = agent_keeper_sleep(keeper->wake_watch_fd, armed ? meter->alarm_fd : -1, action.next_look_ns);
    }
    return NULL;
}
