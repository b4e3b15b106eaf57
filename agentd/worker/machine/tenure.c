/* What an agent has been granted, if it is to leave when idle or by a certain time, as a pilot job is. */
#include <fcntl.h>
#include <signal.h>

#include "agentd/worker/worker.h"
#include "base/clock.h"
#include "base/files.h"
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

/* The lowest that `file` sets in this process's cgroup or above, in the hierarchy whose line has `label`. */
static uint64_t cgroup_limit_bytes(const char *label, const char *root, const char *file)
{
    g_autofree char *all = base_read_text(AT_FDCWD, "/proc/self/cgroup");
    const char *line = strstr(all, label), *own = line ? strchr(line, '/') : "";
    g_autofree char *group = g_strndup(own, strcspn(own, "\n"));
    uint64_t limit_bytes = UINT64_MAX;

    for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
        *end = 0;
        g_autofree char *path = g_strconcat(root, group, file, NULL);
        uint64_t here_bytes = base_read_number(AT_FDCWD, path, "", UINT64_MAX);
        limit_bytes = MIN(limit_bytes, here_bytes);
    }
    return limit_bytes;
}

/* 0 if it is not set. */
static uint64_t variable(const char *name)
{
    const char *value = g_getenv(name);
    return value ? base_number_after(value, "", 0) : 0;
}

uint64_t agent_tenure_granted_bytes(const struct agent_options *options)
{
    if (options->leave_within_s == 0 || options->trust != AGENT_PERSONAL)
        return UINT64_MAX;

    /* Slurm may enforce its grant by polling, with no cgroup. To it, 0 is the whole node. */
    uint64_t node_mib = variable("SLURM_MEM_PER_NODE"), cpus = variable("SLURM_CPUS_ON_NODE");
    uint64_t slurm_mib = node_mib ? node_mib : variable("SLURM_MEM_PER_CPU") * (cpus ? cpus : options->cores);
    uint64_t v2_bytes = cgroup_limit_bytes("0::/", "/sys/fs/cgroup", "/memory.max");
    uint64_t v1_bytes = cgroup_limit_bytes(":memory:/", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes");
    uint64_t cgroup_bytes = MIN(v1_bytes, v2_bytes);

    return slurm_mib ? MIN(slurm_mib * MIB, cgroup_bytes) : cgroup_bytes;
}
