/* Ending a job early, once as many of its tasks have failed as its submitter would bear. */
#include "coordinator/peers/agent.h"
#include "coordinator/queue/queue.h"

bool coord_job_is_halting(const struct coord_job *job)
{
    return job->spec.tolerance.halt_at && job->n_failed >= job->spec.tolerance.halt_at;
}

void coord_halt_count_failure(struct coord_job *job)
{
    if (++job->n_failed != job->spec.tolerance.halt_at)
        return;
    coord_plan_job(job, SC_JOB_SET);

    GHashTableIter each;
    g_hash_table_iter_init(&each, job->tasks);
    for (void *task; g_hash_table_iter_next(&each, NULL, &task);)
        coord_task_recall(task);
}

static void store_halt(struct coord_request *request, struct coord_store *store)
{
    coord_store_halt_job(store, request->job);
    coord_store_get_status(store, request->job, COORD_COUNTS, NULL, &request->status);
}

void coord_halt_review(struct coord_job *job)
{
    bool waits = job->spec.tolerance.halts_now ? job->status.failed < job->spec.tolerance.halt_at
                                               : g_hash_table_size(job->tasks) > job->n_ready;

    if (waits || job->is_halted)
        return;
    job->is_halted = true;
    coord_result_commit_all(job->pool);

    struct coord_request *request = coord_request_new(sizeof *request, job->pool, NULL, NULL);
    request->job = job->status.id;
    coord_request_submit(request, store_halt, NULL);
}
