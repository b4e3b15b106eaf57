/* The worker's loop: its share of the machine, and which attempt starts next. */
#include "agentd/worker/worker.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "wire/net/socket.h"

/* A cell costs as much as several short tasks, so an attempt lets later ones with a cell pass for this long.
 */
#define PATIENCE_NS (250 * NS_PER_MS)
#define LOOK_AHEAD 32

uint32_t agent_worker_free_cores(const struct agent_worker *worker)
{
    return worker->resting ? 0 : worker->share.offered_cores;
}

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
    uint32_t cores = worker->resting ? 0 : worker->share.thawed_cores;

    for (const GList *node = worker->waiting.head; node; node = node->next) {
        struct agent_attempt *attempt = node->data;
        int ready = agent_attempt_check_inputs(attempt);
        if (ready < 0) {
            agent_attempt_fault(attempt, "an input file did not arrive: %s", wire_fetch_explain(ready));
            return true;
        }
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

static void on_share(void *context)
{
    struct agent_worker *worker = context;
    struct agent_share share;
    ssize_t size;

    while ((size = recv(worker->keeper_fd, &share, sizeof share, MSG_DONTWAIT)) == sizeof share)
        worker->share = share;
    if (size == 0)
        base_die(BASE_EXIT_FAILED, "the keeper has stopped.");
    agent_uplink_tell_outlook(worker);
    agent_worker_pump(worker);
}

static void end_rest(void *context)
{
    struct agent_worker *worker = context;

    worker->resting = false;
    agent_uplink_tell_outlook(worker);
    agent_worker_pump(worker);
}

static void on_signal(void *worker, int number)
{
    wire_loop_stop(((struct agent_worker *)worker)->loop);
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
        .pump = {pump, &worker},
        .beat = {agent_cells_beat, &worker},
        .rest = {end_rest, &worker},
    };
    base_raise_file_limit();
    worker.hasher = wire_lane_new(worker.loop, "hash");
    worker.disk = wire_lane_new(worker.loop, "disk");
    agent_cache_open(&worker);
    agent_spools_init(&worker);
    agent_attempts_init(&worker);
    wire_loop_watch(worker.loop, keeper_fd, on_share, &worker);
    if (owner_fd >= 0)
        wire_accept_all(worker.loop, owner_fd, agent_owner_accept, &worker);
    wire_loop_catch_signals(worker.loop, on_signal, &worker);
    agent_uplink_start(&worker);
    wire_loop_run(worker.loop);
    return BASE_EXIT_DONE;
}
