/* Letting the pool tell a shutdown from a crash, which counts against the tasks that ran. A mark stands on
 * the disk while the agent runs, and on a shutdown it says farewell. */
#include "agentd/worker/worker.h"
#include "base/files.h"

#define MARK_FILE "running"
#define FAREWELL_MS 1000

static void stop(void *worker)
{
    wire_loop_stop(((struct agent_worker *)worker)->loop);
}

void agent_parting_init(struct agent_worker *worker)
{
    worker->uplink.farewell = (struct wire_timer){stop, worker};
    if (worker->options->trust == AGENT_EMBEDDED)
        return;
    worker->uplink.has_crashed = access(MARK_FILE, F_OK) == 0;
    if (!worker->uplink.has_crashed)
        base_save_private(MARK_FILE, bytes_of_text(""));
}

void agent_parting_begin(struct agent_worker *worker)
{
    bool is_heard = worker->uplink.registered && worker->options->trust != AGENT_EMBEDDED;

    unlink(MARK_FILE);
    if (!is_heard) {
        stop(worker);
        return;
    }
    /* Guests that the shutdown kills must not be reported as failures. */
    agent_terms_review(worker);
    wire_link_send(worker->uplink.link, WIRE_MESSAGE(farewell, 0));
    wire_timer_start(worker->loop, &worker->uplink.farewell, FAREWELL_MS);
}
