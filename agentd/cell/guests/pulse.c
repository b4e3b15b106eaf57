/* The last guard: if the keeper's pulse stops while guests run, as when both of the agent's processes are
 * stopped, the launcher stops its guests, and lets them go on when the pulse is back. A signal handler does
 * it, so that it happens whatever the launcher is waiting for. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "agentd/cell/guests/guests.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "base/clock.h"

#define LOOK_US 100000

static const struct agent_pulse *pulse;

bool cell_pulse_is_silent(void)
{
    return pulse && base_mono_ns() - pulse->mono_ns > AGENT_STALLED_NS;
}

static void look(int number)
{
    static volatile sig_atomic_t stopped;
    int saved_errno = errno;
    bool silent = cell_pulse_is_silent();

    /* As the first process of its namespace, the launcher reaches exactly its guests. */
    if (silent || stopped)
        kill(-1, silent ? SIGSTOP : SIGCONT);
    stopped = silent;
    errno = saved_errno;
}

void cell_pulse_follow(void)
{
    const struct timeval period = {.tv_usec = LOOK_US};

    pulse = mmap(NULL, sizeof *pulse, PROT_READ, MAP_SHARED, AGENT_PULSE_FD, 0);
    cell_must(pulse == MAP_FAILED || getpid() != 1 ? -1 : 0, "follow the keeper's pulse");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = look, .sa_flags = SA_RESTART}, NULL);
    cell_must(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), "set a timer");
}
