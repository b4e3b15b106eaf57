/* fallow-agentd: lends this machine's idle cores to a pool. It splits into the keeper and the worker. */
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agentd/enrol.h"
#include "agentd/keeper/keeper.h"
#include "agentd/options.h"
#include "agentd/state.h"
#include "agentd/worker/worker.h"
#include "base/files.h"
#include "base/log.h"

static struct agent_options settings;

/* Leaves the child with its socket to the keeper, the owner's socket, and no privilege. */
static void become_worker(const struct agent_options *options, int keeper_fd, int owner_fd)
{
    pid_t keeper = getppid();
    uid_t uid = AGENT_WORKER_UID;
    int kept[] = {MIN(keeper_fd, owner_fd), MAX(keeper_fd, owner_fd)};
    unsigned next = STDERR_FILENO + 1;

    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (kept[i] < 0)
            continue;
        if ((unsigned)kept[i] > next)
            close_range(next, (unsigned)kept[i] - 1, 0);
        next = (unsigned)kept[i] + 1;
    }
    close_range(next, ~0U, 0);

    if (chdir(AGENT_WORKER_DIR) < 0 ||
        (options->trust == AGENT_SHARED &&
         (setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 || setresuid(uid, uid, uid) < 0 ||
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)))
        base_die(BASE_EXIT_FAILED, "cannot drop privileges: %s.", g_strerror(errno));
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != keeper)
        _exit(BASE_EXIT_FAILED);
    /* The keeper reloads for both. */
    if (agent_options_have_file())
        signal(SIGHUP, SIG_IGN);
}

/* Until the keeper listens for it, so that an agent that is stopped as it starts still tidies up. */
static void defer_termination(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static void remove_temporary(void)
{
    int error = settings.is_temporary ? base_remove_tree(AT_FDCWD, settings.state) : 0;

    if (error < 0)
        base_warn("cannot remove %s: %s.", settings.state, g_strerror(-error));
}

int main(int argc, char **argv)
{
    static struct agent_keeper keeper;
    struct agent_options *options = &settings;
    int sockets[2];

    if (argc > 1 && g_strv_contains((const char *[]){"enrol", "enroll", NULL}, argv[1]))
        return agent_enrol_main(argc - 1, argv + 1);
    agent_options_load(options, argc, argv);

    umask(0022);
    if (options->is_temporary) {
        defer_termination();
        options->state = agent_state_make_temporary(options->state);
        base_before_death = remove_temporary;
    }
    agent_state_enter(options->state);
    if (options->trust != AGENT_EMBEDDED)
        agent_state_identify(options);
    agent_state_prepare(options);
    agent_keeper_init(&keeper, options);

    int owner_fd = agent_keeper_open_owner_socket(&keeper);
    pid_t worker = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0 ? -1 : fork();
    if (worker < 0)
        base_die(BASE_EXIT_FAILED, "cannot start the worker: %s.", g_strerror(errno));
    /* From here on there may be guests, whose end must not wait for a disk. */
    base_before_death = NULL;
    if (worker == 0) {
        become_worker(options, sockets[1], owner_fd);
        return agent_worker_run(options, sockets[1], owner_fd, keeper.meter);
    }
    close(sockets[1]);
    if (owner_fd >= 0)
        close(owner_fd);

    int status = agent_keeper_run(&keeper, worker, sockets[0]);
    remove_temporary();
    return status;
}
