#include "agentd/keeper/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include "agentd/options.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/priority.h"
#include "wire/net/socket.h"

/* A worker that stays silent this long has its frozen guests killed. */
#define DEAD_NS (10 * NS_PER_S)
#define STOP_GRACE_MS 3000

enum {
    POLL_SIGNALS,
    POLL_RELOAD,
    POLL_WORKER,
    POLL_CELLS
};

static void rehearse(struct agent_keeper *keeper)
{
    static const struct agent_cell_order order = {AGENT_REHEARSAL_CELL, .cores = 1,
                                                  .limits = {GIB, GIB, GIB, 64}, .folder = "/rehearsal"};
    struct agent_keeper_cell *cell = NULL;
    int sockets[2];
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0 ? -errno : 0;

    if (error == 0) {
        close(sockets[0]);
        error = agent_cell_spawn(keeper, &order, sockets[1], &cell);
    }
    /* A launcher that finds no work leaves with 0, and one that fails has said why. */
    if (!cell || agent_cell_reap(keeper, cell) != 0) {
        agent_cgroup_release(&keeper->cgroup);
        base_die(
            BASE_EXIT_USAGE,
            "cannot build a sandbox%s%s.\nA shared agent needs Linux 5.19 or later with namespaces, Landlock "
            "and seccomp. For one user's jobs, a token from `invite agent --for USER` needs none of these.",
            error ? ": " : "", error ? g_strerror(-error) : "");
    }
}

static void set_up_guards(struct agent_keeper *keeper)
{
    g_autofree char *why = NULL;

    if (agent_cgroup_claim(&keeper->cgroup, &why) < 0)
        base_die(
            BASE_EXIT_USAGE,
            "%s.\nA shared agent needs cgroup v2 to freeze its guests. For one user's jobs, a token from "
            "`invite agent --for USER` does not.",
            why);
    agent_gate_init(&keeper->gate, keeper->cgroup.fd);
    rehearse(keeper);
    keeper->meter = agent_meter_open(agent_cgroup_slice_id(), &why);
    agent_meter_pin(keeper->meter, keeper->cgroup.instance);
    if (why)
        base_warn("cannot load the probe: %s.\nThe owner is measured through /proc/stat, which is slower to "
                  "notice.",
                  why);
}

/* Sealed, so that only this mapping can write it. The worker does not inherit the mapping. */
static void open_pulse(struct agent_keeper *keeper)
{
    size_t size = sizeof *keeper->pulse;
    int fd = keeper->pulse_fd = memfd_create("pulse", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        (keeper->pulse = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED ||
        madvise(keeper->pulse, size, MADV_DONTFORK) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK) < 0)
        base_die(BASE_EXIT_FAILED, "cannot share memory with cells: %s.", g_strerror(errno));
}

bool agent_keeper_tell(const struct agent_keeper *keeper, struct agent_notice notice)
{
    return send(keeper->worker_fd, &notice, sizeof notice, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof notice;
}

bool agent_keeper_sleep(int wake_fd, int other_fd, int64_t duration_ns)
{
    struct pollfd fds[] = {{wake_fd, POLLIN}, {other_fd, POLLIN}};
    struct timespec timeout = base_timespec_of(duration_ns);
    eventfd_t count;

    ppoll(fds, G_N_ELEMENTS(fds), duration_ns < 0 ? NULL : &timeout, NULL);
    if (fds[0].revents)
        eventfd_read(wake_fd, &count);
    return fds[1].revents != 0;
}

void agent_keeper_init(struct agent_keeper *keeper, struct agent_options *options)
{
    *keeper =
        (struct agent_keeper){options, base_path_program("fallow-cell"), .worker_fd = -1, .is_lending = true};
    int *wake_fds[] = {&keeper->wake_watch_fd, &keeper->wake_warden_fd, &keeper->wake_surroundings_fd};
    for (size_t i = 0; i < G_N_ELEMENTS(wake_fds); i++)
        *wake_fds[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    open_pulse(keeper);
    if (access(keeper->launcher_path, X_OK) < 0)
        base_die(BASE_EXIT_USAGE, "%s is missing.\nInstall all of fallow's programs in one folder.",
                 keeper->launcher_path);
    if (options->allows_mpi && options->trust != AGENT_SHARED)
        base_die(BASE_EXIT_USAGE, "a personal agent has no sandbox to keep MPI ranks in.\nLeave out --mpi.");
    if (options->allows_mpi && access(AGENT_TUNNEL_DEVICE, R_OK | W_OK) < 0)
        base_die(BASE_EXIT_USAGE,
                 "MPI ranks need " AGENT_TUNNEL_DEVICE ": %s.\nRun `modprobe tun`, or leave out --mpi.",
                 g_strerror(errno));
    if (options->trust == AGENT_SHARED)
        set_up_guards(keeper);
    else
        agent_gate_init(&keeper->gate, -1);
}

int agent_keeper_open_owner_socket(struct agent_keeper *keeper)
{
    g_autofree char *why = NULL;

    if (!keeper->meter)
        return -1;
    keeper->owner_socket_path = g_strdup_printf(BASE_RUN_DIR "/agent-%u", keeper->cgroup.instance);
    g_mkdir_with_parents(BASE_RUN_DIR, 0755);

    int fd = wire_listen(keeper->owner_socket_path, &why);
    if (fd < 0 || chmod(keeper->owner_socket_path, 0666) < 0)
        base_warn("`fallow load` will not see this agent: cannot make %s.", keeper->owner_socket_path);
    return MAX(fd, -1);
}

static void start_cell(struct agent_keeper *keeper, const struct agent_cell_order *order, int socket_fd)
{
    struct agent_keeper_cell *cell;
    int error = agent_cell_spawn(keeper, order, socket_fd, &cell);

    if (error < 0)
        base_warn("cannot start a cell: %s.", g_strerror(-error));
    if (keeper->gate.cells->len == 1)
        eventfd_write(keeper->wake_watch_fd, 1);
    eventfd_write(keeper->wake_warden_fd, 1);
}

static void take_standing(struct agent_keeper *keeper, struct agent_standing standing)
{
    struct agent_options *options = keeper->options;

    if (standing.is_in_pool && options->is_enrolling) {
        unlink(AGENT_TOKEN_FILE);
        options->is_enrolling = false;
    }
    if (options->trust != AGENT_EMBEDDED)
        sd_notifyf(0, "STATUS=%s the pool at %s", standing.is_in_pool ? "In" : "Trying to reach",
                   options->address);
}

static void reload(struct agent_keeper *keeper, int reload_fd)
{
    struct agent_notice notice = {AGENT_RELOAD};
    struct signalfd_siginfo caught;

    if (read(reload_fd, &caught, sizeof caught) != sizeof caught || !agent_options_reload(&notice.reload))
        return;
    if (!agent_keeper_tell(keeper, notice)) {
        base_warn("the worker is behind, so the settings stay as they were.\nReload again.");
        return;
    }
    agent_options_adopt(keeper->options, &notice.reload);
    eventfd_write(keeper->wake_watch_fd, 1);
    eventfd_write(keeper->wake_surroundings_fd, 1);
}

/* Returns false if the worker has gone. */
static bool take_order(struct agent_keeper *keeper)
{
    struct agent_cell_order order;
    AUTO_CLOSE int fd = -1;
    ssize_t size = base_receive_fd(keeper->worker_fd, &order, sizeof order, &fd);

    if (size == sizeof(struct agent_beat)) {
        struct agent_beat beat;
        memcpy(&beat, &order, sizeof beat);
        keeper->is_lending = beat.cores > 0;
        agent_gate_allow(&keeper->gate, AGENT_BY_WORKER, beat.cores);
    } else if (size == sizeof(struct agent_standing)) {
        struct agent_standing standing;
        memcpy(&standing, &order, sizeof standing);
        take_standing(keeper, standing);
    } else if (size == sizeof(struct agent_grace)) {
        struct agent_grace grace;
        memcpy(&grace, &order, sizeof grace);
        if (keeper->options->dedicated || !keeper->options->policy->needs_absence)
            agent_gate_grant_grace(&keeper->gate, grace.cell);
    } else if (size == sizeof order && fd >= 0) {
        start_cell(keeper, &order, g_steal_fd(&fd));
    }
    return size > 0;
}

static void kill_cells(const struct agent_keeper *keeper)
{
    for (guint i = 0; i < keeper->gate.cells->len; i++)
        agent_cell_kill(keeper, keeper->gate.cells->pdata[i], AGENT_UNWATCHED);
}

static void mind_pulse(struct agent_keeper *keeper, int64_t heard_mono_ns)
{
    int64_t now_mono_ns = base_mono_ns();
    int64_t silence_ns = keeper->meter && keeper->gate.cells->len ? now_mono_ns - heard_mono_ns : 0;

    keeper->pulse->mono_ns = now_mono_ns;
    agent_gate_allow(&keeper->gate, AGENT_BY_PULSE, silence_ns > AGENT_STALLED_NS ? 0 : UINT32_MAX);
    if (silence_ns > DEAD_NS)
        kill_cells(keeper);
}

/* Until the worker has gone; or until a signal comes, which is left unread, and the worker has then had its
 * time to send checkpoints. */
static void serve(struct agent_keeper *keeper, pid_t worker, int signal_fd, int reload_fd)
{
    static struct pollfd fds[POLL_CELLS + 2 * AGENT_MAX_CELLS];
    const GPtrArray *cells = keeper->gate.cells;
    int64_t heard_mono_ns = base_mono_ns(), stop_mono_ns = 0;

    fds[POLL_SIGNALS] = (struct pollfd){signal_fd, POLLIN};
    fds[POLL_RELOAD] = (struct pollfd){reload_fd, POLLIN};
    fds[POLL_WORKER] = (struct pollfd){keeper->worker_fd, POLLIN};
    for (;;) {
        for (guint i = 0; i < cells->len; i++) {
            const struct agent_keeper_cell *cell = cells->pdata[i];
            fds[POLL_CELLS + 2 * i] = (struct pollfd){cell->pid_fd, POLLIN};
            fds[POLL_CELLS + 2 * i + 1] = (struct pollfd){cell->dying ? -1 : cell->socket_fd, POLLRDHUP};
        }
        if (poll(fds, POLL_CELLS + 2 * cells->len, cells->len || stop_mono_ns ? AGENT_BEAT_MS / 2 : -1) < 0)
            continue;

        /* Cells go before new ones come, so that no core serves two jobs. */
        for (guint i = cells->len; i-- > 0;) {
            if (fds[POLL_CELLS + 2 * i].revents)
                agent_cell_reap(keeper, cells->pdata[i]);
            else if (fds[POLL_CELLS + 2 * i + 1].revents)
                agent_cell_kill(keeper, cells->pdata[i], AGENT_NO_VERDICT);
        }
        if (fds[POLL_RELOAD].revents)
            reload(keeper, reload_fd);
        if (fds[POLL_SIGNALS].revents) {
            fds[POLL_SIGNALS].fd = -1;
            stop_mono_ns = heard_mono_ns = base_mono_ns();
            kill(worker, SIGTERM);
        }
        if (fds[POLL_WORKER].revents && !take_order(keeper))
            return;
        if (fds[POLL_WORKER].revents)
            heard_mono_ns = base_mono_ns();
        mind_pulse(keeper, heard_mono_ns);
        if (stop_mono_ns && base_mono_ns() > MIN(heard_mono_ns, stop_mono_ns + AGENT_STOP_MS * NS_PER_MS) +
                                                 STOP_GRACE_MS * NS_PER_MS)
            return;
    }
}

static int stop_worker(pid_t worker, int signal_fd)
{
    struct signalfd_siginfo caught;
    bool asked = read(signal_fd, &caught, sizeof caught) == sizeof caught;
    int status = 0;

    AUTO_CLOSE int worker_fd = pidfd_open(worker, 0);
    if (poll(&(struct pollfd){worker_fd, POLLIN}, 1, STOP_GRACE_MS) <= 0)
        kill(worker, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(worker, &status, 0));
    if (WIFSIGNALED(status) && !asked)
        base_warn("the worker died of SIG%s, so its guests were stopped.", sigabbrev_np(WTERMSIG(status)));
    return WIFEXITED(status) ? WEXITSTATUS(status) : asked ? BASE_EXIT_DONE : BASE_EXIT_FAILED;
}

static void tidy_up(void *cell_number, void *unused)
{
    base_lower_priority();
    agent_cell_remove_scratch(GPOINTER_TO_SIZE(cell_number));
}

static int catch_signals(int one, int other)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, one);
    sigaddset(&signals, other);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

int agent_keeper_run(struct agent_keeper *keeper, pid_t worker, int worker_fd)
{
    struct agent_share all = {keeper->options->cores, keeper->options->cores};
    AUTO_CLOSE int signal_fd = catch_signals(SIGINT, SIGTERM);
    AUTO_CLOSE int reload_fd = agent_options_have_file() ? catch_signals(SIGHUP, SIGHUP) : -1;

    keeper->worker_fd = worker_fd;
    keeper->janitor = g_thread_pool_new(tidy_up, NULL, 1, TRUE, NULL);
    if (keeper->meter && !keeper->options->dedicated)
        g_thread_unref(g_thread_new("watch", agent_watch_run, keeper));
    else
        agent_keeper_tell(keeper, (struct agent_notice){AGENT_SHARE, .share = all});
    if (keeper->meter) {
        g_thread_unref(g_thread_new("warden", agent_warden_run, keeper));
        g_thread_unref(g_thread_new("surroundings", agent_surroundings_run, keeper));
    }
    /* Ready means that every guard stands. A boot does not wait for the pool. */
    if (keeper->options->trust != AGENT_EMBEDDED)
        sd_notify(0, "READY=1");
    serve(keeper, worker, signal_fd, reload_fd);

    /* The worker goes first, or it would report its guests' deaths as this machine's faults. */
    int status = stop_worker(worker, signal_fd);
    kill_cells(keeper);
    while (keeper->gate.cells->len)
        agent_cell_reap(keeper, keeper->gate.cells->pdata[0]);
    g_thread_pool_free(keeper->janitor, FALSE, TRUE);
    if (keeper->meter)
        agent_meter_unpin(keeper->cgroup.instance);
    if (keeper->owner_socket_path)
        unlink(keeper->owner_socket_path);
    /* Held for good: the watch must not write to a cgroup that is gone. */
    pthread_mutex_lock(&keeper->gate.mutex);
    if (keeper->options->trust == AGENT_SHARED)
        agent_cgroup_release(&keeper->cgroup);
    return status;
}
