/* How long an agent stays, if it was told to leave when idle or by a certain time, as a pilot job is. */
#include <signal.h>

#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#define REVIEW_MS 250
/* For checkpoints and the farewell. A short stay gives up only a part of itself. */
#define PACKING_S (AGENT_STOP_MS / 1000.0 + 5)
#define PACKING_MAX_SHARE 0.25

/* Until it stops its guests. */
static double left_s(const struct agent_worker *worker)
{
    double stay_s = worker->options->leave_within_s;

    return stay_s - MIN(PACKING_S, stay_s * PACKING_MAX_SHARE) -
           base_seconds_since(worker->tenure.start_mono_ns);
}

/* Files on their way are work only while there is a pool to exchange them with. */
static bool has_work(const struct agent_worker *worker)
{
    return worker->busy_cores || (worker->uplink.registered && g_hash_table_size(worker->attempts));
}

static void review(void *context)
{
    struct agent_worker *worker = context;
    const struct agent_options *options = worker->options;

    if (has_work(worker))
        agent_tenure_note_work(worker);
    if (worker->stop_mono_ns)
        return;
    if (options->leave_within_s > 0 && left_s(worker) <= 0) {
        base_log("leaving, since its time is nearly up.");
        agent_worker_stop(worker);
    } else if (options->leave_idle_s > 0 &&
               base_seconds_since(worker->tenure.work_mono_ns) >= options->leave_idle_s) {
        g_autofree char *idle = base_text_duration(options->leave_idle_s);
        base_log("leaving after %s without %s.", idle, worker->uplink.registered ? "a task" : "the pool");
        agent_worker_stop(worker);
    } else {
        wire_timer_start(worker->loop, &worker->tenure.review, REVIEW_MS);
    }
}

void agent_tenure_init(struct agent_worker *worker)
{
    worker->tenure = (struct agent_tenure){base_mono_ns(), base_mono_ns(), {review, worker}};
    if (worker->options->leave_idle_s > 0 || worker->options->leave_within_s > 0)
        wire_timer_start(worker->loop, &worker->tenure.review, REVIEW_MS);
}

void agent_tenure_note_work(struct agent_worker *worker)
{
    worker->tenure.work_mono_ns = base_mono_ns();
}

bool agent_tenure_is_too_short(const struct agent_attempt *attempt)
{
    const struct agent_job *job = attempt->job;

    return attempt->worker->options->leave_within_s > 0 && !job->brief.spec.has_saves &&
           job->last_run_s > left_s(attempt->worker);
}

bool agent_tenure_may_have_killed(const struct agent_worker *worker, const msg_Result *result)
{
    uint32_t by_signal = result->outcome == msg_OUTCOME_EXITED ? BASE_EXIT_BY_SIGNAL + SIGTERM : SIGTERM;

    return worker->options->leave_within_s > 0 && result->outcome <= msg_OUTCOME_SIGNALLED &&
           result->status == by_signal;
}
