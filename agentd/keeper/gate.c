/* Freezing. Every guest stops by one write to the agent's cgroup; while only some cores are allowed, the
 * youngest cells stay frozen by their own. A write only starts a freeze, and nobody waits for its end. */
#include <fcntl.h>
#include <unistd.h>

#include "agentd/keeper/keeper.h"
#include "base/clock.h"
#include "base/log.h"

static void set_frozen(int fd, atomic_bool *frozen, bool wanted)
{
    if (fd < 0 || *frozen == wanted)
        return;
    /* Dying takes every guest along, which is the safe way to fail. */
    if (pwrite(fd, wanted ? "1" : "0", 1, 0) < 0)
        base_die(BASE_EXIT_FAILED, "cannot freeze or thaw guests: %s.", g_strerror(errno));
    *frozen = wanted;
}

static bool has_grace(const struct agent_gate *gate, const struct agent_keeper_cell *cell)
{
    return cell->grace_mono_ns && cell->grace_mono_ns > base_mono_ns() && !cell->dying && !gate->is_hot &&
           !gate->is_short_of_memory && gate->allowed_cores[AGENT_BY_PULSE];
}

static void apply_and_unlock(struct agent_gate *gate)
{
    uint32_t allowed_cores = UINT32_MAX, cores = 0;
    bool any_grace = false;

    for (int by = 0; by < AGENT_N_ALLOWANCES; by++)
        allowed_cores = MIN(allowed_cores, gate->allowed_cores[by]);
    for (guint i = 0; i < gate->cells->len; i++)
        any_grace |= has_grace(gate, gate->cells->pdata[i]);
    for (guint i = 0; (allowed_cores || any_grace) && i < gate->cells->len; i++) {
        struct agent_keeper_cell *cell = gate->cells->pdata[i];
        bool harmful = gate->beside_job && cell->sweeps_cache;
        cores += cell->dying || harmful ? 0 : cell->cores;
        set_frozen(cell->freeze_fd, &cell->frozen,
                   (harmful || cores > allowed_cores) && !has_grace(gate, cell));
    }
    set_frozen(gate->freeze_fd, &gate->frozen, allowed_cores == 0 && !any_grace);
    pthread_mutex_unlock(&gate->mutex);
}

void agent_gate_init(struct agent_gate *gate, int cgroup_fd)
{
    pthread_mutexattr_t attributes;

    *gate = (struct agent_gate){.freeze_fd = -1, .cells = g_ptr_array_new()};
    memset(gate->allowed_cores, 0xff, sizeof gate->allowed_cores);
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

void agent_gate_allow(struct agent_gate *gate, enum agent_allowance by, uint32_t cores)
{
    pthread_mutex_lock(&gate->mutex);
    gate->allowed_cores[by] = cores;
    apply_and_unlock(gate);
}

void agent_gate_follow(struct agent_gate *gate, const struct sc_yield_action *action)
{
    pthread_mutex_lock(&gate->mutex);
    gate->allowed_cores[AGENT_BY_POLICY] = action->thawed_cores;
    gate->beside_job = action->beside_job;
    gate->avoided = action->avoided;
    apply_and_unlock(gate);
}

void agent_gate_grant_grace(struct agent_gate *gate, uint64_t number)
{
    pthread_mutex_lock(&gate->mutex);
    for (guint i = 0; i < gate->cells->len; i++) {
        struct agent_keeper_cell *cell = gate->cells->pdata[i];
        if (cell->number == number && !cell->grace_mono_ns)
            cell->grace_mono_ns = base_mono_ns() + AGENT_GRACE_MS * NS_PER_MS;
    }
    apply_and_unlock(gate);
}

void agent_gate_refresh(struct agent_gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    apply_and_unlock(gate);
}

struct agent_gate_view agent_gate_look(struct agent_gate *gate)
{
    GPtrArray *cells = g_ptr_array_new_with_free_func(agent_cell_release);

    pthread_mutex_lock(&gate->mutex);
    struct agent_gate_view view = {cells, gate->frozen, gate->beside_job, gate->avoided};
    for (guint i = 0; i < gate->cells->len; i++)
        if (!((const struct agent_keeper_cell *)gate->cells->pdata[i])->dying)
            g_ptr_array_add(cells, g_atomic_rc_box_acquire(gate->cells->pdata[i]));
    pthread_mutex_unlock(&gate->mutex);
    return view;
}
