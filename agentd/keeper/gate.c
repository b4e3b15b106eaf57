/* Freezing. Every guest stops by one write to the agent's cgroup; while only some cores are allowed, the
 * youngest cells stay frozen by their own. A write only starts a freeze, and nobody waits for its end. */
#include <fcntl.h>
#include <unistd.h>

#include "agentd/keeper/keeper.h"
#include "base/log.h"

static void set_frozen(int fd, bool *frozen, bool wanted)
{
    if (fd < 0 || *frozen == wanted)
        return;
    /* Dying takes every guest along, which is the safe way to fail. */
    if (pwrite(fd, wanted ? "1" : "0", 1, 0) < 0)
        base_die(BASE_EXIT_FAILED, "cannot freeze or thaw guests: %s.", g_strerror(errno));
    *frozen = wanted;
}

static void apply_and_unlock(struct agent_gate *gate)
{
    bool all = gate->stalled || gate->thawed_cores == 0;
    uint32_t cores = 0;

    for (guint i = 0; !all && i < gate->cells->len; i++) {
        struct agent_keeper_cell *cell = gate->cells->pdata[i];
        cores += cell->dying ? 0 : cell->cores;
        set_frozen(cell->freeze_fd, &cell->frozen, cores > gate->thawed_cores);
    }
    set_frozen(gate->freeze_fd, &gate->frozen, all);
    pthread_mutex_unlock(&gate->mutex);
}

void agent_gate_init(struct agent_gate *gate, int cgroup_fd, uint32_t cores)
{
    pthread_mutexattr_t attributes;

    *gate = (struct agent_gate){.freeze_fd = -1, .cells = g_ptr_array_new(), .thawed_cores = cores};
    if (cgroup_fd >= 0 && (gate->freeze_fd = openat(cgroup_fd, "cgroup.freeze", O_WRONLY | O_CLOEXEC)) < 0)
        base_die(BASE_EXIT_USAGE, "cannot open cgroup.freeze: %s.", g_strerror(errno));
    /* The real-time thread must not wait for a holder that the owner's programs keep off the CPU. */
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&gate->mutex, &attributes);
}

void agent_gate_add(struct agent_gate *gate, struct agent_keeper_cell *cell)
{
    pthread_mutex_lock(&gate->mutex);
    g_ptr_array_add(gate->cells, cell);
    apply_and_unlock(gate);
}

void agent_gate_remove(struct agent_gate *gate, struct agent_keeper_cell *cell)
{
    pthread_mutex_lock(&gate->mutex);
    g_ptr_array_remove(gate->cells, cell);
    apply_and_unlock(gate);
}

bool agent_gate_has_cells(struct agent_gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    bool has_cells = gate->cells->len > 0;
    pthread_mutex_unlock(&gate->mutex);
    return has_cells;
}

void agent_gate_allow(struct agent_gate *gate, uint32_t thawed_cores)
{
    pthread_mutex_lock(&gate->mutex);
    gate->thawed_cores = thawed_cores;
    apply_and_unlock(gate);
}

void agent_gate_set_stalled(struct agent_gate *gate, bool stalled)
{
    pthread_mutex_lock(&gate->mutex);
    gate->stalled = stalled;
    apply_and_unlock(gate);
}
