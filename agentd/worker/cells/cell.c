/* The worker's end of each cell: ordering it from the keeper, and the talk with its launcher, which shares a
 * uid with the guests and is trusted no further than they are. */
#include <sys/socket.h>
#include <sys/stat.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"

#define IDLE_LIFE_NS (2 * NS_PER_S)
/* A plugin keeps data between rounds. */
#define PLUGIN_IDLE_LIFE_NS (300 * NS_PER_S)
/* Short tasks go to a cell this much work at a time, which spares each a round trip to the worker. */
#define BATCH_S 0.008F
#define BATCH_MAX_TASKS 32

struct agent_cell {
    struct agent_worker *worker;
    const struct agent_job *job;
    uint64_t number;
    uint32_t cores;
    struct agent_limits limits;
    enum agent_verdict verdict;
    int64_t start_run_ns; /* of the running attempt, by run_ns_of() */
    int64_t start_mono_ns;
    int64_t frozen_ns, frozen_run_ns;     /* in its own freezes that have ended; when this one began */
    uint64_t streams_bytes, output_bytes; /* that it has sent */
    GString *lent;                        /* the hashes of its large inputs */
    struct wire_link *link;
    GQueue batch; /* the attempts that it has been given, the running one first */
    bool busy, frozen;
    bool is_single; /* it shows one task's own bundles, or is in a gang */
    int64_t idle_mono_ns;
    GString *end;          /* an encoded TaskEnd that waits for the spool */
    size_t backlog_bytes;  /* of that spool */
    int64_t grace_mono_ns; /* when the grace of its evicted attempt ends, or 0 */
};

/* A clock that stands still while the cell is frozen, alone or with all others. */
static int64_t run_ns_of(const struct agent_cell *cell)
{
    return (cell->frozen ? cell->frozen_run_ns : agent_worker_run_ns(cell->worker)) - cell->frozen_ns;
}

/* Of its running attempt. */
float agent_cell_run_s(const struct agent_cell *cell)
{
    return (float)(run_ns_of(cell) - cell->start_run_ns) / NS_PER_S;
}

/* Of its running attempt, in whole milliseconds: the two clocks are not read at one instant. */
static float frozen_s_of(const struct agent_cell *cell)
{
    if (!cell->frozen && !cell->frozen_ns && !cell->worker->frozen_mono_ns && !cell->worker->frozen_ns)
        return 0;

    int64_t frozen_ms =
        (base_mono_ns() - cell->start_mono_ns - (run_ns_of(cell) - cell->start_run_ns)) / NS_PER_MS;
    return (float)MAX(frozen_ms, 0) / 1000;
}

/* What its checkpoint stands for, at this machine's speed. */
static float resumed_s_of(const struct agent_attempt *attempt)
{
    return attempt->task.saved_s / attempt->worker->facts.index;
}

static bool hosts_plugin(const struct agent_job *job)
{
    return job->brief.spec.kind == msg_TASK_OPAQUE;
}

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

    if (attempt->worker->options->trust == AGENT_SHARED && !hosts_plugin(attempt->job))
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

/* ---- Ending */

/* Keeps the first `count` attempts of the batch; with none left, the cell is idle. */
static void shorten_batch(struct agent_cell *cell, guint count)
{
    while (cell->batch.length > count)
        agent_attempt_put_back(g_queue_peek_tail(&cell->batch));
    if (cell->busy && cell->batch.length == 0) {
        cell->busy = false;
        cell->worker->busy_cores -= cell->cores;
        cell->idle_mono_ns = base_mono_ns();
    }
}

void agent_cell_close(struct agent_cell *cell)
{
    shorten_batch(cell, 0);
    if (cell->grace_mono_ns)
        wire_timer_start(cell->worker->loop, &cell->worker->terms.review, 0);
    if (cell->link)
        wire_link_close(cell->link);
    g_ptr_array_remove(cell->worker->cells, cell);
    buffer_free(cell->lent);
    buffer_free(cell->end);
    g_free(cell);
}

void agent_cells_close_job(struct agent_worker *worker, const struct agent_job *job)
{
    for (guint i = worker->cells->len; i-- > 0;)
        if (((const struct agent_cell *)worker->cells->pdata[i])->job == job)
            agent_cell_close(worker->cells->pdata[i]);
}

/* Closes idle cells until all cells, and `more_cores`, fit the machine's share; and those long idle. */
static void close_idle(struct agent_worker *worker, uint32_t more_cores)
{
    uint32_t cores = more_cores + worker->busy_cores;

    for (guint i = worker->cells->len; i-- > 0;) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (cell->busy)
            continue;
        if (cores + cell->cores > MIN(worker->share.offered_cores, worker->terms.cores) ||
            base_mono_ns() - cell->idle_mono_ns >
                (hosts_plugin(cell->job) ? PLUGIN_IDLE_LIFE_NS : IDLE_LIFE_NS))
            agent_cell_close(cell);
        else
            cores += cell->cores;
    }
}

/* Ends the cell and its running attempt: as that task's failure, or as an eviction that costs it nothing. */
static void stop(struct agent_cell *cell, enum agent_verdict verdict)
{
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    bool evicted = verdict == AGENT_NO_VERDICT || verdict >= AGENT_SHORT_OF_MEMORY;
    g_autofree char *reason = evicted ? g_strdup("") : agent_limits_explain(&cell->limits, verdict);

    if (verdict == AGENT_OVER_TIME && hosts_plugin(cell->job)) {
        g_autofree char *cause = reason;
        reason = g_strdup_printf("it got %s, as %s", cell->job->brief.spec.in_place ? "SIGTERM" : "SIGKILL",
                                 cause);
    }
    if (verdict == AGENT_SHORT_OF_MEMORY || verdict == AGENT_SHORT_OF_DISK)
        agent_worker_rest(cell->worker, verdict == AGENT_SHORT_OF_MEMORY ? msg_REASON_SHORT_OF_MEMORY
                                                                         : msg_REASON_SHORT_OF_DISK);
    if (attempt)
        attempt->lacked_memory = verdict == AGENT_SHORT_OF_MEMORY;
    /* Another machine may have the usual room. */
    if (attempt && cell->limits.is_cramped &&
        (verdict == AGENT_OVER_DISK ||
         (verdict == AGENT_OVER_STREAMS && cell->limits.streams_bytes == cell->limits.disk_bytes)))
        agent_attempt_fault(attempt, "%s", reason);
    else if (attempt && evicted)
        agent_attempt_leave(attempt);
    else if (attempt)
        agent_attempt_finish(
            attempt, (msg_Result){.outcome = msg_OUTCOME_STOPPED,
                                  .run_s = agent_cell_run_s(cell),
                                  .detail = bytes_of_text(reason),
                                  .start_unix_s = base_unix_s() - base_seconds_since(cell->start_mono_ns),
                                  .frozen_s = frozen_s_of(cell)});
    agent_cell_close(cell);
}

void agent_cell_fault(struct agent_attempt *attempt, const char *cause)
{
    struct agent_cell *cell = attempt->cell;

    /* One that has ended gives its result. */
    if (cell && cell->end)
        return;
    agent_attempt_fault(attempt, "%s", cause);
    if (cell)
        agent_cell_close(cell);
}

/* The running attempt's, or NULL. */
static struct agent_saving *saving_of(const struct agent_cell *cell)
{
    return cell->batch.head && !cell->end ? ((const struct agent_attempt *)cell->batch.head->data)->saving
                                          : NULL;
}

static void ask_to_save(struct agent_cell *cell)
{
    agent_saving_want(saving_of(cell), agent_cell_run_s(cell));
    if (cell->job->brief.spec.saves.signal)
        wire_link_send(cell->link, WIRE_MESSAGE(save, 0));
}

void agent_cells_save(struct agent_worker *worker)
{
    for (guint i = 0; i < worker->cells->len; i++)
        if (saving_of(worker->cells->pdata[i]))
            ask_to_save(worker->cells->pdata[i]);
}

/* Returns whether the cell is still there, in its grace. */
static bool evict(struct agent_cell *cell)
{
    struct agent_worker *worker = cell->worker;

    if (cell->grace_mono_ns)
        return true;
    if (!saving_of(cell) || !cell->job->brief.spec.saves.signal || worker->surroundings.hot ||
        worker->resting == msg_REASON_SHORT_OF_MEMORY) {
        stop(cell, AGENT_NO_VERDICT);
        return false;
    }
    cell->grace_mono_ns = base_mono_ns() + AGENT_GRACE_MS * NS_PER_MS;
    send(worker->keeper_fd, &(struct agent_grace){cell->number}, sizeof(struct agent_grace), MSG_NOSIGNAL);
    wire_link_send(cell->link, WIRE_MESSAGE(save, 0));
    wire_timer_start(worker->loop, &worker->terms.review, 0);
    return true;
}

void agent_cell_evict(struct agent_cell *cell, const struct agent_attempt *attempt)
{
    /* One that has ended gives its result. One that waits takes the batch along, whose first has only just
     * begun. */
    if (attempt != g_queue_peek_head(&cell->batch) || !cell->end)
        evict(cell);
}

void agent_cells_evict(struct agent_worker *worker, uint32_t cores)
{
    uint32_t leaving_cores = 0;

    for (guint i = worker->cells->len;
         i-- > 0 && (cores == 0 || worker->busy_cores > cores + leaving_cores);) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (evict(cell))
            leaving_cores += cell->cores;
    }
}

bool agent_cells_have_grace(const struct agent_worker *worker)
{
    for (guint i = 0; i < worker->cells->len; i++)
        if (((const struct agent_cell *)worker->cells->pdata[i])->grace_mono_ns)
            return true;
    return false;
}

static void mind_clock(struct agent_cell *cell)
{
    const struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);

    if (!attempt || cell->end)
        return;
    if (cell->limits.time_s > 0 && resumed_s_of(attempt) + agent_cell_run_s(cell) > cell->limits.time_s)
        stop(cell, AGENT_OVER_TIME);
    else if (cell->grace_mono_ns && base_mono_ns() > cell->grace_mono_ns)
        stop(cell, AGENT_NO_VERDICT);
    else if (!cell->grace_mono_ns && attempt->saving &&
             agent_saving_is_due(attempt->saving, agent_cell_run_s(cell)))
        ask_to_save(cell);
}

void agent_cells_beat(void *context)
{
    struct agent_worker *worker = context;

    agent_terms_tell_keeper(worker);
    for (guint i = worker->cells->len; i-- > 0;)
        mind_clock(worker->cells->pdata[i]);
    close_idle(worker, 0);
    if (worker->cells->len)
        wire_timer_start(worker->loop, &worker->beat, AGENT_BEAT_MS);
}

void agent_cells_hear(struct agent_worker *worker, const struct agent_notice *news)
{
    for (guint i = 0; i < worker->cells->len; i++) {
        struct agent_cell *cell = worker->cells->pdata[i];
        if (cell->number == news->cell && !cell->verdict) {
            int64_t now_run_ns = agent_worker_run_ns(worker);
            cell->frozen_ns += cell->frozen ? now_run_ns - cell->frozen_run_ns : 0;
            cell->frozen_run_ns = now_run_ns;
            cell->verdict = news->verdict;
            cell->frozen = news->frozen;
        }
    }
}

void agent_cells_list(const struct agent_worker *worker, GString *out_list)
{
    for (guint i = 0; i < worker->cells->len; i++) {
        const struct agent_cell *cell = worker->cells->pdata[i];
        if (!cell->batch.head)
            continue;

        const msg_JobBrief *job = &cell->job->brief;
        const struct agent_attempt *attempt = cell->batch.head->data;
        msg_Guest guest = {job->user_name,
                           true,
                           {job->job, attempt->task.attempt.task},
                           true,
                           {job->spec.kind, job->spec.words},
                           cell->cores,
                           agent_cell_run_s(cell),
                           cell->frozen || worker->frozen_mono_ns};
        WIRE_LIST_ADD(out_list, Guest, &guest);
    }
}

/* ---- The launcher's messages */

static void start_clock(struct agent_cell *cell)
{
    cell->start_run_ns = run_ns_of(cell);
    cell->start_mono_ns = base_mono_ns();
    cell->streams_bytes = cell->output_bytes = 0;
}

static void conclude(struct agent_cell *cell, msg_Result result, bool is_spent)
{
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    int error = attempt->spool ? agent_spool_seal(attempt->spool, &result.stored) : 0;
    g_autofree char *detail = bytes_to_text(result.detail);

    /* Time frozen is not run time. The worker's clock knows freezes, but is too coarse for a batch. */
    if (result.run_s > BATCH_S)
        result.run_s = MIN(result.run_s, MAX(agent_cell_run_s(cell), BATCH_S));
    attempt->job->last_run_s = result.run_s;
    result.frozen_s = frozen_s_of(cell);
    result.resumed_s = resumed_s_of(attempt);
    result.alone_s += result.alone_s > 0 ? result.resumed_s : 0;
    result.run_s += result.resumed_s;
    start_clock(cell);
    result.has_stored = attempt->spool != NULL;
    if (result.has_stored)
        result.output.size = 0;
    if (result.outcome == msg_OUTCOME_HOST_FAULT)
        agent_cache_doubt(attempt);
    if (error < 0)
        agent_attempt_fault(attempt, "cannot keep its output: %s", g_strerror(-error));
    else if ((uint32_t)result.outcome >= msg_OUTCOME_RETURNED)
        agent_attempt_fault(attempt, "%s", detail);
    else
        agent_attempt_finish(attempt, result);
    shorten_batch(cell, cell->batch.length);
    if (is_spent || cell->is_single || !cell->link || cell->grace_mono_ns)
        agent_cell_close(cell);
}

void agent_cell_throttle(struct agent_cell *cell)
{
    /* The next task's messages wait until this one has ended. */
    bool is_behind = cell->backlog_bytes > (cell->end ? 0 : AGENT_SPOOL_BACKLOG_MAX_BYTES);

    if (cell->link)
        wire_link_pause(cell->link,
                        is_behind || (saving_of(cell) && agent_saving_is_behind(saving_of(cell))));
}

static void on_spooled(void *context, size_t backlog_bytes)
{
    struct agent_cell *cell = context;

    cell->backlog_bytes = backlog_bytes;
    agent_cell_throttle(cell);
    if (backlog_bytes || !cell->end)
        return;

    g_autoptr(GString) encoded = g_steal_pointer(&cell->end);
    msg_TaskEnd end;
    msg_Result result;
    WIRE_DECODE(bytes_of(encoded), TaskEnd, &end);
    WIRE_DECODE(end.result, Result, &result);
    conclude(cell, result, end.spent);
}

static void spool(struct agent_cell *cell, struct agent_attempt *attempt, struct bytes pieces)
{
    if (!attempt->spool)
        attempt->spool = agent_spool_new(cell->worker, on_spooled, cell);
    on_spooled(cell, agent_spool_add(attempt->spool, pieces));
}

static enum agent_verdict weigh_output(struct agent_cell *cell, struct bytes pieces)
{
    cell->output_bytes += pieces.size;
    for (msg_Piece piece; WIRE_LIST_NEXT(&pieces, Piece, &piece);)
        cell->streams_bytes += piece.kind <= msg_PIECE_STDERR ? piece.data.size : 0;
    if (cell->streams_bytes > cell->limits.streams_bytes)
        return AGENT_OVER_STREAMS;
    /* Sparse files take more room here than they did in the scratch folder. */
    return (cell->output_bytes - cell->streams_bytes) / 9 * 8 > cell->limits.disk_bytes ? AGENT_OVER_DISK
                                                                                        : AGENT_NO_VERDICT;
}

static void take_snapshot(struct agent_cell *cell, const msg_Snapshot *part)
{
    uint64_t files_bytes = MIN(cell->limits.disk_bytes, WIRE_CHECKPOINT_MAX_BYTES) / 8 * 9;
    uint64_t max_bytes =
        MIN(files_bytes + cell->output_bytes + 2 * WIRE_BATCH_BYTES, WIRE_CHECKPOINT_MAX_BYTES);

    if (agent_saving_take_part(saving_of(cell), part, agent_cell_run_s(cell), max_bytes) < 0)
        stop(cell, AGENT_OVER_DISK);
}

static int on_message(void *context, const msg_Message *message)
{
    struct agent_cell *cell = context;
    struct agent_attempt *attempt = g_queue_peek_head(&cell->batch);
    const msg_TaskEnd *end = &message->task_end;
    msg_Result result;

    if (!attempt)
        return -EBADMSG;

    bool is_output = message->which_body == msg_Message_output_tag;
    enum agent_verdict verdict = is_output ? weigh_output(cell, message->output.pieces) : AGENT_NO_VERDICT;
    if (verdict) {
        stop(cell, verdict);
    } else if (message->which_body == msg_Message_handback_tag) {
        shorten_batch(cell, 1);
    } else if (message->which_body == msg_Message_snapshot_tag && saving_of(cell)) {
        take_snapshot(cell, &message->snapshot);
    } else if (message->which_body == msg_Message_save_tag) {
        if (cell->grace_mono_ns)
            stop(cell, AGENT_NO_VERDICT);
    } else if (message->which_body == msg_Message_tail_tag) {
        return agent_attempt_keep_tail(attempt, &message->tail);
    } else if (is_output) {
        spool(cell, attempt, message->output.pieces);
    } else if (message->which_body != msg_Message_task_end_tag ||
               !WIRE_DECODE(end->result, Result, &result) || result.payload.size) {
        return -EBADMSG;
    } else if (!attempt->spool && result.output.size <= WIRE_INLINE_OUTPUT_MAX_BYTES) {
        conclude(cell, result, end->spent);
    } else {
        cell->end = g_string_new(NULL);
        wire_encode(cell->end, &msg_TaskEnd_msg, end);
        spool(cell, attempt, result.output);
    }
    return 0;
}

static void on_ended(void *context, int error)
{
    struct agent_cell *cell = context;

    cell->link = NULL;
    if (cell->end)
        return;
    agent_worker_hear_keeper(cell->worker);
    if (cell->verdict || cell->grace_mono_ns) {
        stop(cell, cell->verdict);
        return;
    }
    /* Any task of the batch may have run, and one in place must not run again. */
    for (bool blame = true; blame && cell->batch.length; blame = cell->job->brief.spec.in_place)
        agent_attempt_fault(g_queue_peek_head(&cell->batch), "its cell ended unexpectedly");
    agent_cell_close(cell);
}

/* ---- Starting */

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
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct agent_worker *worker = attempt->worker;
    struct agent_limits limits;
    int sockets[2];

    close_idle(worker, attempt->cores);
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
    cell->link = wire_link_new(worker->loop, sockets[0], NULL, WIRE_FRAME_MAX_BYTES, &handler, cell);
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
    guint most = run_s > 0
                     ? (guint)MIN(BATCH_S / run_s,
                                  hosts_plugin(attempt->job) ? AGENT_PLUGIN_BATCH_MAX_TASKS : BATCH_MAX_TASKS)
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
    start_clock(cell);
    cell->busy = true;
    worker->busy_cores += cell->cores;
    wire_link_send(cell->link, WIRE_MESSAGE(task_batch, bytes_of(tasks)));
}
