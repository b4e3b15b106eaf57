/* The worker's loop: its share of the machine, and which attempt starts next. */
#include "agentd/worker/worker.h"

#include <sys/socket.h>

#include "agentd/options.h"
#include "agentd/worker/cells/cells.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "wire/net/socket.h"

/* A cell costs as much as several short tasks, so an attempt lets later ones with a cell pass for this long.
 */
#define PATIENCE_NS (250 * NS_PER_MS)
#define LOOK_AHEAD 32
/* These keep a machine that fails or evicts everything from swallowing the queue. */
#define FAULT_REST_MS 5000
#define SHORTAGE_REST_MS 15000
/* What guests have let go of takes a moment to show as free. */
#define RELEASE_MS 1000

void agent_worker_pump(struct agent_worker *worker)
{
    wire_timer_start(worker->loop, &worker->pump, 0);
}

/* Starts the attempt, or one behind it that fits an idle cell. */
static void start_next(struct agent_attempt *first)
{
    bool patient = base_mono_ns() - first->arrived_mono_ns < PATIENCE_NS;
    const GList *node = &first->node;

    for (int n = 0; node && n < (patient ? LOOK_AHEAD : 1); n++, node = node->next) {
        struct agent_attempt *attempt = node->data;
        struct agent_cell *cell = attempt->cores <= first->cores ? agent_cell_find(attempt) : NULL;
        if (cell && agent_attempt_check_inputs(attempt) > 0) {
            agent_cell_start(cell, attempt);
            return;
        }
    }
    agent_cell_start(NULL, first);
}

/* Returns whether anything changed. */
static bool advance(struct agent_worker *worker)
{
    uint32_t cores = agent_terms_limit(worker, worker->share.thawed_cores);

    for (const GList *node = worker->waiting.head; node; node = node->next) {
        struct agent_attempt *attempt = node->data;
        if (agent_tenure_is_too_short(attempt)) {
            agent_attempt_finish(attempt, (msg_Result){.outcome = msg_OUTCOME_RETURNED, .is_unfit = true});
            return true;
        }

        int ready = agent_attempt_check_inputs(attempt);
        if (ready < 0) {
            agent_attempt_miss(attempt, ready);
            return true;
        }
        /* Other machines wait for it, so nothing passes it. */
        if (attempt->mesh && !(ready && agent_mesh_is_whole(attempt->mesh)))
            return false;
        if (ready && worker->busy_cores + attempt->cores > cores)
            return false;
        if (ready) {
            start_next(attempt);
            return true;
        }
    }
    return false;
}

static void pump(void *worker)
{
    while (advance(worker))
        ;
}

int64_t agent_worker_run_ns(const struct agent_worker *worker)
{
    return (worker->frozen_mono_ns ? worker->frozen_mono_ns : base_mono_ns()) - worker->frozen_ns;
}

static void take_holdings(struct agent_worker *worker, struct agent_holdings holdings)
{
    worker->holdings = holdings;
    wire_timer_start(worker->loop, &worker->cache.review, RELEASE_MS);
}

void agent_worker_hear_keeper(void *context)
{
    struct agent_worker *worker = context;
    struct agent_notice notice;
    ssize_t size;

    while ((size = recv(worker->keeper_fd, &notice, sizeof notice, MSG_DONTWAIT)) == sizeof notice) {
        if (notice.kind == AGENT_SHARE)
            worker->share = notice.share;
        else if (notice.kind == AGENT_SURROUNDINGS)
            worker->surroundings = notice.surroundings;
        else if (notice.kind == AGENT_HOLDINGS)
            take_holdings(worker, notice.holdings);
        else if (notice.kind == AGENT_RELOAD)
            agent_options_adopt(worker->options, &notice.reload);
        else
            agent_cells_hear(worker, &notice);
    }
    if (size == 0)
        base_die(BASE_EXIT_FAILED, "the keeper has stopped.");
    wire_timer_start(worker->loop, &worker->terms.review, 0);
}

void agent_worker_rest(struct agent_worker *worker, msg_Reason reason)
{
    worker->resting = reason;
    agent_cache_review(worker);
    agent_uplink_tell_outlook(worker);
    wire_timer_start(worker->loop, &worker->rest,
                     reason == msg_REASON_FAULT ? FAULT_REST_MS : SHORTAGE_REST_MS);
}

static void end_rest(void *worker)
{
    ((struct agent_worker *)worker)->resting = msg_REASON_NONE;
    agent_terms_review(worker);
}

/* Ends the loop once no checkpoint is on its way to the pool. */
static void try_to_stop(void *context)
{
    struct agent_worker *worker = context;

    if (!worker->uplink.registered || !agent_attempts_are_saving(worker) ||
        base_mono_ns() - worker->stop_mono_ns > AGENT_STOP_MS * NS_PER_MS) {
        agent_parting_begin(worker);
        return;
    }
    agent_terms_review(worker);
    agent_terms_tell_keeper(worker);
    wire_timer_start(worker->loop, &worker->stop, AGENT_BEAT_MS);
}

void agent_worker_stop(struct agent_worker *worker)
{
    if (!worker->stop_mono_ns)
        worker->stop_mono_ns = base_mono_ns();
    try_to_stop(worker);
}

static void on_signal(void *worker, int number)
{
    agent_worker_stop(worker);
}

int agent_worker_run(struct agent_options *options, int keeper_fd, int owner_fd, struct agent_meter *meter)
{
    static struct agent_worker worker;

    worker = (struct agent_worker){
        .options = options,
        .loop = wire_loop_new(),
        .keeper_fd = keeper_fd,
        .meter = meter,
        .facts = agent_facts_measure(options),
        .cells = g_ptr_array_new(),
        .last_cell = AGENT_REHEARSAL_CELL,
        .pump = {pump, &worker},
        .beat = {agent_cells_beat, &worker},
        .rest = {end_rest, &worker},
        .stop = {try_to_stop, &worker},
    };
    base_raise_file_limit();
    worker.hasher = wire_lane_new(worker.loop, "hash");
    worker.disk = wire_lane_new(worker.loop, "disk");
    worker.unpacker = wire_lane_new(worker.loop, "unpack");
    if (!options->dedicated && options->trust == AGENT_SHARED) {
        wire_lane_lower(worker.hasher);
        wire_lane_lower(worker.disk);
        wire_lane_lower(worker.unpacker);
    }
    agent_cache_open(&worker);
    agent_spools_init(&worker);
    agent_attempts_init(&worker);
    if (options->allows_mpi)
        agent_meshes_init(&worker);
    if (options->trust != AGENT_EMBEDDED)
        worker.history = agent_history_open(&worker);
    agent_terms_init(&worker);
    wire_loop_watch(worker.loop, keeper_fd, agent_worker_hear_keeper, &worker);
    if (owner_fd >= 0)
        wire_accept_all(worker.loop, owner_fd, agent_owner_accept, &worker);
    wire_loop_catch_signals(worker.loop, on_signal, &worker);
    agent_parting_init(&worker);
    agent_tenure_init(&worker);
    agent_uplink_start(&worker);
    wire_loop_run(worker.loop);
    return BASE_EXIT_DONE;
}
