/* The launcher's side of a plugin's job: it puts tasks on the slate, sends results on, and sees the host
 * crash or hang. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agentd/cell/files/files.h"
#include "agentd/cell/guests/guests.h"
#include "agentd/cell/plugin/plugin.h"
#include "agentd/cell/plugin/slate.h"
#include "agentd/cell/sandbox/sandbox.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"

#define CUE_FD 3
#define LOOK_MS 1000
/* Without --time-limit, a task has hung if it sleeps this long and several times its cost, or computes far
 * beyond its cost. Sleep is counted in looks, so that a freeze does not count. */
#define ASLEEP_LOOKS 30
#define ASLEEP_COSTS 3
#define SPINNING_S 600
#define SPINNING_COSTS 100
/* More of the slate than this is given back after a batch. */
#define KEPT_BYTES (64 * MIB)

struct cell_plugin {
    const msg_JobSpec *spec;
    char *path;
    struct cell_runner *runner;
    struct cell_output *output;
    int cache_fd;
    struct cell_slate *slate;
    pid_t pid; /* of the host, or 0 */
    int cue_fd;
};

/* The tasks that are on the slate. */
struct batch {
    uint32_t n_tasks, n_ended;
    struct bytes rests[AGENT_PLUGIN_BATCH_MAX_TASKS]; /* of the worker's list, after each */
    float costs_s[AGENT_PLUGIN_BATCH_MAX_TASKS];
    bool is_cut;                           /* the worker has had the rest back */
    int64_t start_mono_ns, look_mono_ns;   /* of the running task */
    uint64_t first_ticks, ticks, n_asleep; /* at its first look, and its latest; looks */
};

struct cell_plugin *cell_plugin_new(const msg_JobSpec *spec, struct cell_runner *runner,
                                    struct cell_output *output, int cache_fd)
{
    struct cell_slate *slate =
        mmap(NULL, sizeof *slate, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct cell_plugin plugin = {spec,        bytes_to_text(spec->plugin), runner, output, cache_fd, slate,
                                 .cue_fd = -1};

    cell_must(slate == MAP_FAILED ? -1 : madvise(slate, sizeof *slate, MADV_DONTDUMP),
              "map memory for a plugin");
    return g_memdup2(&plugin, sizeof plugin);
}

/* ---- The host */

static void start_host(struct cell_plugin *plugin)
{
    static const sigset_t none;
    int sockets[2];

    cell_must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), "make a socket");
    plugin->pid = cell_must(fork(), "start a plugin's process");
    if (plugin->pid == 0) {
        dup2(plugin->runner->pipes[0][1], STDOUT_FILENO);
        dup2(plugin->runner->pipes[1][1], STDERR_FILENO);
        dup3(sockets[1], CUE_FD, O_CLOEXEC);
        closefrom(CUE_FD + 1);
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "fallow-plugin");
        /* The warden reads its memory's size. */
        prctl(PR_SET_DUMPABLE, 1);
        signal(SIGALRM, SIG_DFL);
        sigprocmask(SIG_SETMASK, &none, NULL);
        cell_host_serve(plugin->path, plugin->slate, CUE_FD);
    }
    close(sockets[1]);
    plugin->cue_fd = sockets[0];
}

/* Returns whether it has ended, and then stops all that it had started. */
static bool reap_host(struct cell_plugin *plugin, int *out_status)
{
    for (pid_t pid; (pid = waitpid(-1, out_status, WNOHANG)) != plugin->pid;)
        if (pid <= 0)
            return false;
    plugin->pid = 0;
    base_close(&plugin->cue_fd);
    cell_runner_stop(plugin->runner);
    return true;
}

/* ---- Tasks */

static int put_cached(const struct cell_plugin *plugin, const msg_Blob *blob, struct cell_span *out_span)
{
    struct cell_slate *slate = plugin->slate;
    AUTO_CLOSE int fd = openat(plugin->cache_fd, wire_hex_of(blob->hash).text, O_RDONLY | O_CLOEXEC);

    *out_span = cell_slate_next(slate);
    if (blob->size > FALLOW_MAX_BYTES ||
        base_read_all(fd, slate->bytes + out_span->at, blob->size) != (ssize_t)blob->size)
        return -EIO;
    slate->used_bytes += out_span->size = blob->size;
    return cell_cached_check(plugin->cache_fd, blob->hash);
}

/* A task that is too large for a message has its data as its one input. */
static int put_task(const struct cell_plugin *plugin, msg_Task *task, struct cell_slot *slot)
{
    struct cell_slate *slate = plugin->slate;
    msg_Input input;

    *slot = (struct cell_slot){0};
    if (task->has_checkpoint && put_cached(plugin, &task->checkpoint, &slot->saved) < 0)
        return -EIO;
    if (WIRE_LIST_NEXT(&task->inputs, Input, &input))
        return put_cached(plugin, &input.blob, &slot->data);
    slot->data = cell_slate_next(slate);
    slate->used_bytes += slot->data.size = task->payload.size;
    if (task->payload.size)
        memcpy(slate->bytes + slot->data.at, task->payload.data, task->payload.size);
    return 0;
}

/* Stops before a task that cannot be read. */
static void fill_slate(const struct cell_plugin *plugin, struct batch *batch)
{
    struct cell_slate *slate = plugin->slate;
    struct bytes rest = plugin->output->batch;

    slate->used_bytes = 0;
    slate->n_started = 0;
    slate->n_done = 0;
    for (msg_Task task;
         batch->n_tasks < AGENT_PLUGIN_BATCH_MAX_TASKS && slate->used_bytes < CELL_SLATE_BATCH_BYTES / 2 &&
         WIRE_LIST_NEXT(&rest, Task, &task) && put_task(plugin, &task, &slate->slots[batch->n_tasks]) == 0;
         batch->n_tasks++) {
        batch->rests[batch->n_tasks] = rest;
        batch->costs_s[batch->n_tasks] = task.traits.cost_s;
    }
    slate->n_tasks = batch->n_tasks;
}

static void end_task(const struct cell_plugin *plugin, struct batch *batch, msg_Result result)
{
    if (!batch->is_cut)
        plugin->output->batch = batch->rests[batch->n_ended];
    result.start_unix_s = base_unix_s() - result.run_s;
    cell_output_end(plugin->output, result, false);
    batch->n_ended++;
    batch->start_mono_ns = batch->look_mono_ns = base_mono_ns();
    batch->first_ticks = batch->n_asleep = 0;
}

/* Ends the tasks that are done, up to the `count`th. A plugin's stray pointer can have written anything. */
static void take_results(const struct cell_plugin *plugin, struct batch *batch, uint32_t count)
{
    const struct cell_slate *slate = plugin->slate;

    count = MIN(count, MIN(slate->n_done, batch->n_tasks));
    cell_runner_drain(plugin->runner, plugin->output);
    while (batch->n_ended < count) {
        struct cell_slot slot = slate->slots[batch->n_ended];
        size_t end = MIN(slot.reply.at + MIN(slot.reply.size, FALLOW_MAX_BYTES), sizeof slate->bytes);
        for (size_t at = slot.reply.at; at < end; at += WIRE_BATCH_BYTES)
            cell_output_add(plugin->output,
                            &(msg_Piece){msg_PIECE_REPLY, .data = bytes_at(slate->bytes + at,
                                                                           MIN(end - at, WIRE_BATCH_BYTES))});
        end_task(plugin, batch, (msg_Result){.run_s = slot.run_s});
    }
}

/* A task is taking long: the worker gets the results before it, and the tasks behind it back. */
static void cut_batch(const struct cell_plugin *plugin, struct batch *batch)
{
    uint32_t n_started = plugin->slate->n_started;

    /* The worker leaves the cell one task, which must be one that has started. */
    if (batch->is_cut || n_started <= batch->n_ended || n_started > batch->n_tasks ||
        !atomic_compare_exchange_strong(&plugin->slate->n_started, &n_started, AGENT_PLUGIN_BATCH_MAX_TASKS))
        return;
    batch->n_tasks = n_started;
    take_results(plugin, batch, batch->n_tasks - 1);
    plugin->output->batch = batch->rests[batch->n_tasks - 1];
    cell_output_flush(plugin->output);
    batch->is_cut = true;
}

static void send_checkpoint(const struct cell_plugin *plugin)
{
    struct bytes rest =
        bytes_at(plugin->slate->checkpoint, MIN(plugin->slate->checkpoint_bytes, FALLOW_MAX_BYTES));

    while (rest.size && plugin->spec->has_saves && !plugin->spec->in_place) {
        struct bytes part = bytes_at(rest.data, MIN(rest.size, WIRE_BATCH_BYTES));
        rest = bytes_after(rest, part.size);
        wire_frame_write(AGENT_WORKER_FD, WIRE_MESSAGE(snapshot, part, !rest.size, !rest.size));
    }
    base_write_all(plugin->cue_fd, bytes_at((char[]){CELL_CUE_SAVED}, 1));
}

static void mind_hanging(const struct cell_plugin *plugin, struct batch *batch)
{
    if (plugin->spec->shape.time_s > 0 || base_mono_ns() < batch->look_mono_ns + LOOK_MS * NS_PER_MS)
        return;

    struct cell_tree tree = cell_tree_look();
    float cost_s = batch->costs_s[batch->n_ended];
    batch->look_mono_ns = base_mono_ns();
    batch->n_asleep =
        tree.ticks == batch->ticks && !tree.any_busy && !tree.any_stopped ? batch->n_asleep + 1 : 0;
    batch->ticks = tree.ticks;
    batch->first_ticks = batch->first_ticks ? batch->first_ticks : tree.ticks;

    double cpu_s = ((double)tree.ticks - (double)batch->first_ticks) / (double)sysconf(_SC_CLK_TCK) /
                   MAX(plugin->runner->cores, 1);
    bool sleeps = (float)batch->n_asleep >= MAX(ASLEEP_LOOKS, ASLEEP_COSTS * cost_s);
    if (!sleeps && !(cost_s > 0 && cpu_s > SPINNING_S + SPINNING_COSTS * cost_s))
        return;
    cell_output_say(plugin->output, "the task has hung: it %s; if that is fine, give it a --time-limit.",
                    sleeps ? "has slept for over " G_STRINGIFY(ASLEEP_LOOKS) " s"
                           : "has computed for " G_STRINGIFY(SPINNING_COSTS) " times its cost");
    kill(plugin->pid, SIGKILL);
}

static void blame_task(const struct cell_plugin *plugin, struct batch *batch, int status)
{
    msg_Result result = cell_result_of(status);

    if (!wire_result_failed(&result))
        result =
            (msg_Result){.outcome = msg_OUTCOME_STOPPED, .detail = bytes_of_text("its work() called exit()")};
    result.run_s = (float)base_seconds_since(batch->start_mono_ns);
    end_task(plugin, batch, result);
}

/* Returns once the host has ended the batch, or has itself ended. */
static void follow(struct cell_plugin *plugin, struct batch *batch)
{
    struct cell_runner *runner = plugin->runner;
    int status;

    for (char cue = 0; cue != CELL_CUE_ENDED;) {
        struct pollfd fds[] = {
            {plugin->cue_fd, POLLIN},      {runner->signal_fd, POLLIN},
            {AGENT_WORKER_FD, POLLRDHUP},  {runner->folder ? runner->folder->appends_fd : -1, POLLIN},
            {runner->pipes[0][0], POLLIN}, {runner->pipes[1][0], POLLIN},
        };
        poll(fds, G_N_ELEMENTS(fds), batch->is_cut ? CELL_LOOK_MS : CELL_BATCH_PATIENCE_MS);
        if (fds[1].revents || fds[2].revents)
            cell_runner_mind_end(runner, fds[2].revents);
        if (fds[3].revents & POLLIN)
            cell_appends_take(runner->folder);
        if (fds[1].revents && reap_host(plugin, &status)) {
            take_results(plugin, batch, UINT32_MAX);
            if (batch->n_ended < batch->n_tasks)
                blame_task(plugin, batch, status);
            return;
        }

        cue = 0;
        if (fds[0].revents && read(plugin->cue_fd, &cue, 1) == 0)
            poll(&fds[1], 1, CELL_LOOK_MS); /* for the signal that follows */
        if (cue == CELL_CUE_SAVED)
            send_checkpoint(plugin);
        take_results(plugin, batch, UINT32_MAX);
        if (cue != CELL_CUE_ENDED && batch->n_ended < batch->n_tasks &&
            base_mono_ns() - batch->start_mono_ns >= CELL_BATCH_PATIENCE_MS * NS_PER_MS) {
            cut_batch(plugin, batch);
            cell_lower_autogroup();
            cell_output_share_tail(plugin->output, batch->start_mono_ns);
            mind_hanging(plugin, batch);
        }
    }
}

void cell_plugin_run(struct cell_plugin *plugin)
{
    static struct batch batch;
    struct cell_slate *slate = plugin->slate;
    int status;

    while (plugin->output->batch.size) {
        batch.first_ticks = batch.n_asleep = batch.n_tasks = batch.n_ended = 0;
        batch.is_cut = false;
        batch.start_mono_ns = batch.look_mono_ns = base_mono_ns();
        fill_slate(plugin, &batch);
        if (batch.n_tasks == 0) {
            cell_output_end(plugin->output,
                            (msg_Result){.outcome = msg_OUTCOME_HOST_FAULT,
                                         .detail = bytes_of_text("the cached copy of its data is damaged")},
                            true);
            return;
        }
        if (!plugin->pid || reap_host(plugin, &status))
            start_host(plugin);
        base_write_all(plugin->cue_fd, bytes_at((char[]){CELL_CUE_GO}, 1));
        follow(plugin, &batch);
        if (slate->used_bytes > KEPT_BYTES)
            madvise(slate, sizeof *slate, MADV_REMOVE);
    }
}
