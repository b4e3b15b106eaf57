/* Giving attempts a cell: finding an idle one that fits or ordering one from the keeper, and sending it a
 * batch. */
#include <sys/socket.h>
#include <sys/stat.h>

#include "agentd/worker/cells/cell.h"
#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"

#define BATCH_MAX_TASKS 32

static void add_lent(GString *hashes, struct bytes inputs)
{
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);)
        if (input.blob.size >= AGENT_LEND_MIN_BYTES && !wire_input_is_outside(&input) &&
            hashes->len < (size_t)AGENT_MAX_LENT * WIRE_HASH_BYTES)
            bytes_append(hashes, bytes_at(input.blob.hash, WIRE_HASH_BYTES));
}

/* The job's own large inputs are the same for all its cells, and are left out. */
static GString *lent_for(const struct agent_attempt *attempt)
{
    GString *hashes = g_string_new(NULL);

    if (attempt->worker->options->trust == AGENT_SHARED && !agent_job_is_plugin(attempt->job))
        add_lent(hashes, attempt->task.inputs);
    return hashes;
}

static bool fits(const struct agent_cell *cell, const struct agent_attempt *attempt)
{
    if (cell->job != attempt->job || cell->cores != attempt->cores || cell->is_single || attempt->bundles ||
        attempt->task.has_gang)
        return false;
    if (!attempt->task.inputs.size)
        return !cell->lent->len;

    g_autoptr(GString) lent = lent_for(attempt);
    return g_string_equal(lent, cell->lent);
}

struct agent_cell *agent_cell_find(const struct agent_attempt *attempt)
{
    const GPtrArray *cells = attempt->worker->cells;

    for (guint i = 0; i < cells->len; i++) {
        struct agent_cell *cell = cells->pdata[i];
        if (!cell->busy && fits(cell, attempt))
            return cell;
    }
    return NULL;
}

static int send_order(const struct agent_cell *cell, const struct agent_attempt *attempt, int launcher_fd)
{
    const msg_JobBrief *brief = &cell->job->brief;
    struct agent_cell_order order = {cell->number, brief->user, cell->cores, cell->limits};
    g_autoptr(GString) lent = bytes_copy(bytes_of(cell->lent));
    g_autofree char *cache = g_strdup_printf(AGENT_CACHE_DIR "/%u", brief->user);

    /* The launcher can open these files by name, but cannot list them. */
    mkdir(cache, 0711);
    if (cell->worker->options->trust == AGENT_SHARED)
        add_lent(lent, brief->inputs);
    order.n_lent = (uint32_t)(lent->len / WIRE_HASH_BYTES);
    memcpy(order.lent, lent->str, lent->len);
    if (agent_software_order(attempt, &order) < 0)
        return -E2BIG;
    if (brief->spec.folder.size)
        memcpy(order.folder, brief->spec.folder.data, MIN(brief->spec.folder.size, sizeof order.folder));
    order.n_seats = wire_gang_size(&attempt->task.gang);
    order.place = order.n_seats ? (uint32_t)attempt->task.attempt.task : 0;
    return base_send_fd(cell->worker->keeper_fd, bytes_at(&order, sizeof order), launcher_fd);
}

static int open_cell(const struct agent_attempt *attempt, struct agent_cell **out_cell, char **out_why)
{
    struct agent_worker *worker = attempt->worker;
    struct agent_limits limits;
    int sockets[2];

    agent_cells_close_idle(worker, attempt->cores);
    msg_Shape shape = wire_task_shape(&attempt->job->brief.spec, &attempt->task.traits);
    if (agent_limits_choose(worker, &shape, attempt->cores, &limits, out_why) < 0)
        return -ENOSPC;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return base_fail(out_why, -errno, "cannot order a cell: %s", g_strerror(errno));

    AUTO_CLOSE int launcher_fd = sockets[1];
    struct agent_cell *cell = g_new(struct agent_cell, 1);
    *cell = (struct agent_cell){worker,
                                attempt->job,
                                ++worker->last_cell,
                                attempt->cores,
                                limits,
                                .lent = lent_for(attempt),
                                .is_single = attempt->bundles || attempt->task.has_gang};
    cell->link =
        wire_link_new(worker->loop, sockets[0], NULL, WIRE_FRAME_MAX_BYTES, &agent_launcher_handler, cell);
    g_ptr_array_add(worker->cells, cell);

    int error = send_order(cell, attempt, launcher_fd);
    if (error < 0) {
        agent_cell_close(cell);
        return base_fail(out_why, error, "cannot order a cell: %s", g_strerror(-error));
    }
    agent_mesh_attach(attempt->mesh, cell->link, sockets[0]);
    wire_link_send(cell->link, &(msg_Message){msg_Message_job_brief_tag, .job_brief = attempt->job->brief});
    wire_timer_start(worker->loop, &worker->beat, AGENT_BEAT_MS);
    *out_cell = cell;
    return 0;
}

void agent_cell_start(struct agent_cell *cell, struct agent_attempt *attempt)
{
    g_autofree char *why = NULL;

    if (!cell)
        open_cell(attempt, &cell, &why);
    if (!cell) {
        agent_attempt_fault(attempt, "%s", why);
        return;
    }

    struct agent_worker *worker = cell->worker;
    float run_s = attempt->job->last_run_s;
    /* No cell takes more than half of its even share, so that a job's last tasks are spread. */
    guint most = run_s > 0 ? (guint)MIN(AGENT_BATCH_S / run_s, agent_job_is_plugin(attempt->job)
                                                                   ? AGENT_PLUGIN_BATCH_MAX_TASKS
                                                                   : BATCH_MAX_TASKS)
                           : 1;
    most = MIN(most, worker->waiting.length / (2 * worker->options->cores));
    /* Which tasks of a stopped batch have run is unknown, and one in place must not run again. Snapshots name
     * no task. */
    if (attempt->job->brief.spec.in_place ? cell->limits.time_s > 0 : attempt->job->brief.spec.has_saves)
        most = 1;
    g_autoptr(GString) tasks = g_string_new(NULL);

    do {
        struct agent_attempt *next = attempt->node.next ? attempt->node.next->data : NULL;
        wire_list_add(tasks, bytes_at(attempt->encoded, attempt->encoded_size));
        agent_attempt_begin(attempt, cell, &cell->batch);
        attempt = next;
    } while (attempt && cell->batch.length < most && tasks->len < WIRE_BATCH_BYTES && fits(cell, attempt) &&
             agent_need_is_met(&attempt->need));
    agent_cell_start_clock(cell);
    cell->busy = true;
    worker->busy_cores += cell->cores;
    wire_link_send(cell->link, WIRE_MESSAGE(task_batch, bytes_of(tasks)));
}
