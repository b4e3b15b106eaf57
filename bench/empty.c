/* A plugin whose tasks do nothing, so that all of its time is fallow's. */
#include <fallow/task.h>
#include <stdio.h>

static void next_round(struct fallow_job *job)
{
    const uint64_t *n_taken = job->state;

    if ((int64_t)job->round == job->integer(job, "rounds", 1, INT64_MAX))
        printf("%lu\n", *n_taken);
    else
        for (int64_t n = job->integer(job, "tasks", 1, INT64_MAX); n > 0; n--)
            job->emit(job, NULL, 0, 0, FALLOW_ANY_AGENT);
}

static void take(struct fallow_job *job, const struct fallow_result *result)
{
    ++*(uint64_t *)job->state;
}

static void work(struct fallow_task *task)
{
}

static const struct fallow_key keys[] = {{"rounds", "1", "how many"}, {"tasks", "1", "in each"}, {0}};

const struct fallow_plugin fallow_plugin = {
    FALLOW_TASK_VERSION, "empty tasks", keys,         sizeof(uint64_t),
    .round = next_round, .take = take,  .work = work,
};
