/* The thread between the meter and the gate. It decides nothing: sched-core does. */
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agentd/keeper/keeper.h"
#include "base/clock.h"
#include "base/log.h"
#include "sched-core/yield.h"

static struct sc_yield_sample take_sample(struct agent_keeper *keeper, bool alarm)
{
    return (struct sc_yield_sample){
        .owner_ns = agent_meter_read_owner_ns(keeper->meter),
        .now_mono_ns = base_mono_ns(),
        .alarm = alarm,
        .has_guests = agent_gate_has_cells(&keeper->gate),
    };
}

/* Returns whether the alarm rang. */
static bool wait_for(const struct agent_keeper *keeper, struct sc_yield_action action)
{
    struct pollfd fds[] = {{action.alarm_ns ? keeper->meter->alarm_fd : -1, POLLIN},
                           {keeper->wake_watch_fd, POLLIN}};
    struct timespec timeout = base_timespec_of(action.next_look_ns);
    eventfd_t count;

    ppoll(fds, G_N_ELEMENTS(fds), &timeout, NULL);
    if (fds[1].revents)
        eventfd_read(keeper->wake_watch_fd, &count);
    return fds[0].revents != 0;
}

static void *watch(void *context)
{
    struct agent_keeper *keeper = context;
    struct agent_share told = {UINT32_MAX};
    struct sc_yield yield;
    bool alarm = false, armed = false;

    /* An owner who fills every core must not delay the freeze. */
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) < 0)
        setpriority(PRIO_PROCESS, 0, PRIO_MIN);
    sc_yield_init(&yield, keeper->options->cores, keeper->meter->grain_ns, take_sample(keeper, false));

    for (;;) {
        struct sc_yield_action action = sc_yield_step(&yield, take_sample(keeper, alarm));
        struct agent_share share = {action.offered_cores, action.thawed_cores};

        agent_gate_allow(&keeper->gate, action.thawed_cores);
        if (armed || action.alarm_ns)
            keeper->meter->set_alarm(keeper->meter, action.alarm_ns, action.alarm_leak_permille);
        armed = action.alarm_ns != 0;
        if (memcmp(&share, &told, sizeof share) != 0 &&
            send(keeper->worker_fd, &share, sizeof share, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof share)
            told = share;
        alarm = wait_for(keeper, action);
    }
    return NULL;
}

void agent_watch_start(struct agent_keeper *keeper)
{
    keeper->wake_watch_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    g_thread_unref(g_thread_new("watch", watch, keeper));
}

void agent_watch_wake(const struct agent_keeper *keeper)
{
    if (keeper->wake_watch_fd >= 0)
        eventfd_write(keeper->wake_watch_fd, 1);
}
