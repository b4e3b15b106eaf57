/* A cell's process, from its birth in new namespaces to the removal of its scratch folder. */
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agentd/keeper/keeper.h"
#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWCGROUP)

static bool is_shared(const struct agent_keeper *keeper)
{
    return keeper->options->trust == AGENT_SHARED;
}

static bool has_valid_bundles(const struct agent_cell_order *order)
{
    const char *path = order->bundle_paths, *end = path + sizeof order->bundle_paths;

    for (uint32_t i = 0; i < order->n_bundles; i++, path += strlen(path) + 1)
        if (!memchr(path, '\0', (size_t)(end - path)) || !wire_path_takes_bundle(path))
            return false;
    return order->n_bundles <= WIRE_MAX_BUNDLES;
}

/* The worker talks to the network, so root takes nothing in its orders on trust. */
static bool is_valid(const struct agent_keeper *keeper, const struct agent_cell_order *order)
{
    size_t length = strnlen(order->folder, sizeof order->folder);

    return order->number > keeper->last_cell && order->cores >= 1 && order->cores <= WIRE_MAX_CORES &&
           order->n_seats <= (keeper->options->allows_mpi ? WIRE_MAX_SEATS : 1) &&
           order->place < MAX(order->n_seats, 1) && order->n_lent <= AGENT_MAX_LENT &&
           has_valid_bundles(order) && length < sizeof order->folder && order->folder[0] == '/' &&
           (length == 1 || base_path_is_beneath(bytes_at(order->folder + 1, length - 1)));
}

/* A slot, and so a uid, is free only once its last process is gone. */
static unsigned free_slot(const GPtrArray *cells)
{
    bool used[AGENT_MAX_CELLS + 1] = {false};
    unsigned slot = 0;

    for (guint i = 0; i < cells->len; i++)
        used[((const struct agent_keeper_cell *)cells->pdata[i])->slot] = true;
    while (used[slot])
        slot++;
    return slot;
}

/* The child of a raw clone in a threaded process: system calls only. */
_Noreturn static void become_launcher(const struct agent_keeper *keeper, int socket_fd, int plan_fd)
{
    char *argv[AGENT_MAX_FOLDERS + 2] = {"fallow-cell"}, *const environment[] = {NULL};
    int fds[] = {socket_fd, plan_fd, keeper->pulse_fd}; /* from AGENT_WORKER_FD on */
    bool moved = true;

    prctl(PR_SET_PDEATHSIG, is_shared(keeper) ? SIGKILL : SIGTERM);
    memcpy(argv + 1, keeper->options->folders, sizeof keeper->options->folders);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        fds[i] = fcntl(fds[i], F_DUPFD, AGENT_PULSE_FD + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        moved &= dup2(fds[i], AGENT_WORKER_FD + (int)i) >= 0;
    if (moved && close_range(AGENT_PULSE_FD + 1, ~0U, 0) == 0)
        execve(keeper->launcher_path, argv, environment);
    _exit(BASE_EXIT_FAILED);
}

static int start_launcher(const struct agent_keeper *keeper, struct agent_keeper_cell *cell,
                          const struct agent_cell_order *order)
{
    struct agent_cell_plan plan = {
        .trust = keeper->options->trust,
        .uid = AGENT_WORKER_UID + (keeper->cgroup.instance + 1) * AGENT_MAX_CELLS + cell->slot,
        .order = *order,
    };
    struct clone_args how = {.flags = CLONE_PIDFD, .pidfd = (uintptr_t)&cell->pid_fd, .exit_signal = SIGCHLD};
    AUTO_CLOSE int plan_fd = memfd_create("plan", MFD_CLOEXEC);

    if (plan_fd < 0 || pwrite(plan_fd, &plan, sizeof plan, 0) != sizeof plan)
        return -errno;
    if (is_shared(keeper)) {
        if ((cell->cgroup_fd = agent_cgroup_add_cell(&keeper->cgroup, cell->number, &cell->limits)) < 0)
            return cell->cgroup_fd;
        if ((cell->freeze_fd = openat(cell->cgroup_fd, "cgroup.freeze", O_WRONLY | O_CLOEXEC)) < 0)
            return -errno;
        /* Born there, because moving a process between cgroups stalls every fork on the machine. */
        how.flags |= NAMESPACES | CLONE_INTO_CGROUP;
        how.cgroup = (uint64_t)cell->cgroup_fd;
    }

    /* Containers often refuse clone3, which a personal agent can do without. */
    long pid = is_shared(keeper) ? syscall(SYS_clone3, &how, sizeof how) : _Fork();
    if (pid == 0)
        become_launcher(keeper, cell->socket_fd, plan_fd);
    if (pid > 0 && !is_shared(keeper))
        cell->pid_fd = pidfd_open((pid_t)pid, 0);
    return pid < 0 || cell->pid_fd < 0 ? -errno : 0;
}

static void clear(void *memory)
{
    struct agent_keeper_cell *cell = memory;

    base_close(&cell->pid_fd);
    base_close(&cell->freeze_fd);
    base_close(&cell->cgroup_fd);
}

void agent_cell_release(void *cell)
{
    g_atomic_rc_box_release_full(cell, clear);
}

static void end_cell(const struct agent_keeper *keeper, struct agent_keeper_cell *cell)
{
    /* A newborn sibling may still hold a copy of the socket, which would hide a mere close. */
    shutdown(cell->socket_fd, SHUT_RDWR);
    base_close(&cell->socket_fd);
    if (cell->cgroup_fd >= 0)
        agent_cgroup_remove_cell(&keeper->cgroup, cell->number);
    agent_cell_release(cell);
}

int agent_cell_spawn(struct agent_keeper *keeper, const struct agent_cell_order *order, int socket_fd,
                     struct agent_keeper_cell **out_cell)
{
    struct agent_keeper_cell *cell = g_atomic_rc_box_new(struct agent_keeper_cell);

    *cell = (struct agent_keeper_cell){
        .slot = free_slot(keeper->gate.cells),
        .number = order->number,
        .cores = order->cores,
        .limits = order->limits,
        .pid_fd = -1,
        .socket_fd = socket_fd,
        .cgroup_fd = -1,
        .freeze_fd = -1,
    };
    int error = !is_valid(keeper, order)        ? -EINVAL
                : cell->slot == AGENT_MAX_CELLS ? -EBUSY
                                                : start_launcher(keeper, cell, order);
    if (error < 0) {
        end_cell(keeper, cell);
        return error;
    }
    keeper->last_cell = cell->number;
    agent_gate_add(&keeper->gate, cell);
    *out_cell = cell;
    return 0;
}

void agent_cell_kill(const struct agent_keeper *keeper, struct agent_keeper_cell *cell,
                     enum agent_verdict verdict)
{
    enum agent_verdict none = AGENT_NO_VERDICT;

    atomic_compare_exchange_strong(&cell->verdict, &none, verdict);
    cell->dying = true;
    /* This reaches every process at once, frozen or not. Without a cgroup, the launcher has to live long
     * enough to stop its guests itself. */
    if (!is_shared(keeper) || base_write_at(cell->cgroup_fd, "cgroup.kill", "1") < 0)
        pidfd_send_signal(cell->pid_fd, is_shared(keeper) ? SIGKILL : SIGTERM, NULL, 0);
}

int agent_cell_reap(struct agent_keeper *keeper, struct agent_keeper_cell *cell)
{
    siginfo_t info = {0};

    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)cell->pid_fd, &info, WEXITED));
    agent_gate_remove(&keeper->gate, cell);

    enum agent_verdict verdict = cell->verdict;
    if (!verdict && keeper->cgroup.has_memory)
        verdict = agent_cgroup_verdict(cell->cgroup_fd);
    if (verdict)
        agent_keeper_tell(keeper,
                          (struct agent_notice){AGENT_CELL_NEWS, .cell = cell->number, .verdict = verdict});
    if (keeper->janitor)
        g_thread_pool_push(keeper->janitor, GSIZE_TO_POINTER(cell->number), NULL);
    else
        agent_cell_remove_scratch(cell->number);
    end_cell(keeper, cell);
    return info.si_status;
}

void agent_cell_remove_scratch(uint64_t number)
{
    g_autofree char *path = g_strdup_printf(AGENT_CELLS_DIR "/%lu", number);

    int error = base_remove_tree(AT_FDCWD, path);
    if (error < 0)
        base_warn("cannot remove %s from the state folder: %s.", path, g_strerror(-error));
}
