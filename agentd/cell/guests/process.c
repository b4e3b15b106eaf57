/* Running one command: starting it, carrying its output, and seeing its whole process tree end. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "agentd/cell/saves/saves.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "wire/format/shell.h"

#define READ_BYTES (64 * KIB)
/* Processes that outlive the command, such as the gzip of `tee >(gzip >out.gz)`, may go on while they
 * compute; once they have been idle for a while they are daemons, and are stopped. Time is counted in looks,
 * so that a freeze does not count. */
#define LOOK_MS CELL_LOOK_MS
#define IDLE_LOOKS 20
#define TERM_GRACE_LOOKS 10
/* A task that has missed one file goes on for this long, so that its failure can name the next ones too. */
#define MISS_GRACE_MS 300
/* As a shell reports them. */
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

enum {
    POLL_STDOUT,
    POLL_STDERR,
    POLL_SIGNALS,
    POLL_WORKER,
    POLL_SAVES,
    POLL_STANDINS,
    POLL_APPENDS,
    POLL_AIDE,
    N_POLLED
};

struct run {
    pid_t pid; /* 0 once the command itself has ended */
    int status;
    struct cell_stopwatch watch;
    uint64_t ticks;
    int n_idle_looks;
    int64_t next_look_mono_ns;
    int64_t miss_mono_ns; /* when it read a file that stayed at home, or 0 */
};

void cell_runner_init(struct cell_runner *runner, bool gentle)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGPIPE);
    /* The first process of a pid namespace is deaf to its guests' signals as long as it asks for none. */
    if (getpid() != 1)
        sigaddset(&signals, SIGTERM);
    /* What the agent's starter ignored, guests must not. */
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    *runner = (struct cell_runner){.gentle = gentle};
    runner->signal_fd = cell_must(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch signals");
    /* The pipes serve every task. Their writing ends stay open here, so an exit wakes the launcher once. */
    for (size_t stream = 0; stream < G_N_ELEMENTS(runner->pipes); stream++) {
        cell_must(pipe2(runner->pipes[stream], O_CLOEXEC), "make a pipe");
        fcntl(runner->pipes[stream][0], F_SETFL, O_NONBLOCK);
    }
    /* Only read at the end, so a full one must not stop the line. */
    fcntl(runner->pipes[2][1], F_SETFL, O_NONBLOCK);
}

/* ---- Ending */

/* Returns whether any descendant is left. */
static bool reap(struct run *run)
{
    struct rusage usage;
    int status;
    pid_t pid;

    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        cell_stopwatch_add_usage(&run->watch, &usage);
        if (pid == run->pid) {
            run->pid = 0;
            run->status = status;
        }
    }
    return pid == 0;
}

static void stop_all(const struct cell_runner *runner, struct run *run)
{
    uint64_t ticks;

    if (runner->gentle && reap(run))
        cell_tree_visit(SIGTERM, &ticks);
    for (int look = 0; runner->gentle && look < 10 * TERM_GRACE_LOOKS && reap(run); look++)
        poll(NULL, 0, LOOK_MS / 10);
    for (; reap(run); poll(NULL, 0, 1)) {
        if (getpid() == 1)
            kill(-1, SIGKILL);
        else
            cell_tree_visit(SIGKILL, &ticks);
    }
}

void cell_runner_stop(const struct cell_runner *runner)
{
    stop_all(runner, &(struct run){0});
}

void cell_runner_mind_end(const struct cell_runner *runner, bool has_hung_up)
{
    struct signalfd_siginfo caught[4];
    ssize_t size = read(runner->signal_fd, caught, sizeof caught);

    for (ssize_t i = 0; i < size / (ssize_t)sizeof *caught; i++)
        has_hung_up |= caught[i].ssi_signo == SIGTERM;
    if (has_hung_up) {
        cell_runner_stop(runner);
        _exit(BASE_EXIT_DONE);
    }
}

msg_Result cell_result_of(int status)
{
    return (msg_Result){
        .outcome = WIFSIGNALED(status) ? msg_OUTCOME_SIGNALLED : msg_OUTCOME_EXITED,
        .status = (uint32_t)(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)),
    };
}

static void mind_leftovers(const struct cell_runner *runner, struct run *run, struct cell_output *output)
{
    uint64_t ticks;

    if (base_mono_ns() < run->next_look_mono_ns)
        return;
    unsigned count = cell_tree_visit(0, &ticks);
    run->n_idle_looks = ticks == run->ticks ? run->n_idle_looks + 1 : 0;
    run->ticks = ticks;
    run->next_look_mono_ns = base_mono_ns() + LOOK_MS * NS_PER_MS;
    if (run->n_idle_looks >= IDLE_LOOKS) {
        stop_all(runner, run);
        cell_output_say(output,
                        "stopped %u idle process%s that the task left behind; `wait` would wait for %s.",
                        count, count == 1 ? "" : "es", count == 1 ? "it" : "them");
    }
}

/* ---- Starting */

/* posix_spawn() would cost a few percent of the task rate: it maps a stack and resets every signal for each
 * child. */
static int spawn(const struct cell_runner *runner, const char *path, char **argv, pid_t *out_pid)
{
    static const sigset_t none;
    static volatile int child_error; /* the child shares this memory until it has become the program */

    child_error = 0;
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): the launcher has one
     * thread, its timer is not inherited, and the child makes only system calls. */
    pid_t pid = vfork();
    if (pid == 0) {
        if (dup2(runner->pipes[0][1], STDOUT_FILENO) >= 0 && dup2(runner->pipes[1][1], STDERR_FILENO) >= 0 &&
            (!runner->is_shell || dup2(runner->pipes[2][1], WIRE_SHELL_FAILURE_FD) >= 0) &&
            setpgid(0, 0) == 0 &&
            (!runner->saver || fcntl(runner->saver->watch_fd, F_SETOWN, -getpid()) == 0) &&
            sigprocmask(SIG_SETMASK, &none, NULL) == 0)
            execve(path, argv, environ);
        child_error = errno;
        _exit(STATUS_CANNOT_RUN);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    if (pid < 0)
        return -errno;
    if (child_error)
        waitpid(pid, NULL, 0);
    *out_pid = pid;
    return -child_error;
}

static const char *find_program(struct cell_runner *runner, const char *name)
{
    if (strchr(name, '/'))
        return name;
    if (!runner->program_path || strcmp(name, runner->program_name) != 0) {
        g_free(runner->program_name);
        g_free(runner->program_path);
        runner->program_name = g_strdup(name);
        runner->program_path = g_find_program_in_path(name);
    }
    return runner->program_path;
}

static int start(struct cell_runner *runner, char **argv, pid_t *out_pid)
{
    const char *path = argv[0] ? find_program(runner, argv[0]) : NULL;

    /* The last task may have made them non-blocking. */
    fcntl(runner->pipes[0][1], F_SETFL, 0);
    fcntl(runner->pipes[1][1], F_SETFL, 0);
    int error = path ? spawn(runner, path, argv, out_pid) : -ENOENT;
    if (error != -ENOEXEC)
        return error;

    /* A script with no #! line, as a shell runs it. */
    guint count = g_strv_length(argv);
    g_autofree char **by_shell = g_new(char *, count + 2);
    by_shell[0] = "bash";
    by_shell[1] = (char *)path;
    memcpy(by_shell + 2, argv + 1, count * sizeof *argv);
    return spawn(runner, "/bin/bash", by_shell, out_pid);
}

/* ---- Running */

/* Returns whether there was anything. */
static bool carry(const struct cell_runner *runner, int stream, struct cell_output *output)
{
    uint8_t data[READ_BYTES];
    ssize_t size = read(runner->pipes[stream][0], data, sizeof data);

    if (size > 0)
        cell_output_add(output, &(msg_Piece){stream ? msg_PIECE_STDERR : msg_PIECE_STDOUT,
                                             .data = bytes_at(data, (size_t)size)});
    return size > 0;
}

void cell_runner_drain(const struct cell_runner *runner, struct cell_output *output)
{
    carry(runner, POLL_STDOUT, output);
    carry(runner, POLL_STDERR, output);
}

static void mind_files(const struct cell_runner *runner, struct run *run, struct pollfd fds[N_POLLED])
{
    if (fds[POLL_STANDINS].revents && cell_standins_listen(&runner->folder->standins) && !run->miss_mono_ns) {
        run->miss_mono_ns = base_mono_ns();
        /* What it prints from now on comes of a stand-in's content. */
        fds[POLL_STDOUT] = fds[POLL_STDERR] = (struct pollfd){.fd = -1};
    }
    if (fds[POLL_APPENDS].revents & POLLIN)
        cell_appends_take(runner->folder);
    if (run->miss_mono_ns && base_mono_ns() - run->miss_mono_ns > MISS_GRACE_MS * NS_PER_MS)
        stop_all(runner, run);
}

static void follow(const struct cell_runner *runner, struct run *run, struct cell_output *output)
{
    struct pollfd fds[N_POLLED] = {
        {runner->pipes[0][0], POLLIN},
        {runner->pipes[1][0], POLLIN},
        {runner->signal_fd, POLLIN},
        {AGENT_WORKER_FD, runner->saver ? POLLIN | POLLRDHUP : POLLRDHUP},
        {runner->saver ? runner->saver->watch_fd : -1, POLLIN},
        {runner->folder ? runner->folder->standins.watch_fd : -1, POLLIN},
        {runner->folder ? runner->folder->appends_fd : -1, POLLIN},
        {runner->aide.attend ? runner->aide.fd : -1, POLLIN},
    };

    for (bool alive = true; alive;) {
        bool holds_up = output->batch.size || output->frames->len;
        if (holds_up && base_mono_ns() - run->watch.start_mono_ns >= CELL_BATCH_PATIENCE_MS * NS_PER_MS)
            cell_output_flush(output);
        cell_output_share_tail(output, run->watch.start_mono_ns);
        int patience_ms = holds_up ? CELL_BATCH_PATIENCE_MS
                          : run->pid && cell_lower_autogroup() && !runner->saver && !runner->aide.attend
                              ? INT_MAX
                              : LOOK_MS;
        int look_ms = cell_stopwatch_tend(&run->watch);
        /* The pulse's timer can interrupt every wait, so an interruption is only a wait with no events. */
        poll(fds, N_POLLED, MIN(run->miss_mono_ns ? CELL_BATCH_PATIENCE_MS : patience_ms, look_ms));
        if (fds[POLL_SIGNALS].revents || fds[POLL_WORKER].revents & ~POLLIN)
            cell_runner_mind_end(runner, fds[POLL_WORKER].revents & ~POLLIN);
        mind_files(runner, run, fds);
        for (int stream = POLL_STDOUT; stream <= POLL_STDERR; stream++)
            if (fds[stream].revents)
                carry(runner, stream, output);
        if (!run->pid)
            mind_leftovers(runner, run, output);
        if (fds[POLL_SIGNALS].revents || !run->pid)
            alive = reap(run);
        if (alive && runner->saver && !run->miss_mono_ns)
            cell_saver_tend(runner->saver, fds[POLL_SAVES].revents, fds[POLL_WORKER].revents);
        if (alive && runner->aide.attend && !run->miss_mono_ns)
            runner->aide.attend(runner->aide.context, fds[POLL_AIDE].revents);
    }
    while (!run->miss_mono_ns && (carry(runner, POLL_STDOUT, output) || carry(runner, POLL_STDERR, output)))
        ;
}

/* A line that succeeded takes the status of the first stage that failed in it. */
static void mind_stages(const struct cell_runner *runner, struct run *run, struct cell_output *output)
{
    char statuses[PIPE_BUF] = "", later[PIPE_BUF];

    if (read(runner->pipes[2][0], statuses, sizeof statuses - 1) <= 0)
        return;
    while (read(runner->pipes[2][0], later, sizeof later) > 0)
        ;
    long status = strtol(statuses, NULL, 10);
    if (run->status == 0) {
        run->status = W_EXITCODE((int)CLAMP(status, 1, 255), 0);
        cell_output_say(
            output, "a command inside a pipeline failed; if that is fine, write it as { COMMAND || true; }.");
    }
}

msg_Result cell_runner_run(struct cell_runner *runner, char **argv, struct cell_output *output)
{
    struct run run = {0};

    cell_stopwatch_start(&run.watch, runner->cores);
    int error = start(runner, argv, &run.pid);
    if (error < 0) {
        g_autofree char *name = base_text_printable(bytes_of_text(argv[0] ? argv[0] : ""));
        cell_output_say(output, "cannot run \"%s\": %s.", name,
                        error == -ENOENT ? "it, or its interpreter, is not on the machine that got the task"
                                         : g_strerror(-error));
        return (msg_Result){.status = error == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN};
    }
    follow(runner, &run, output);
    if (runner->is_shell)
        mind_stages(runner, &run, output);

    msg_Result result = cell_result_of(run.status);
    cell_stopwatch_stop(&run.watch, &result);
    return result;
}
