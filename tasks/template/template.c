/* Finds the start below a limit whose Collatz sequence is the longest. Replace it with your own work. */
#include <fallow/task.h>
#include <stdio.h>

#define STRETCH 100000 /* starts in one task */

// clang-format off
struct range { int64_t from, to; };
struct best { int64_t start, steps; };
struct state { int64_t next; struct best best; };
// clang-format on

/* On the pool's machines: from a task's bytes to its result's. */
static void work(struct fallow_task *task)
{
    const struct range *range = task->data;
    struct best best = {0};

    for (int64_t start = range->from; start < range->to; start++) {
        int64_t steps = 0;
        for (int64_t n = start; n > 1; steps++)
            n = n % 2 ? 3 * n + 1 : n / 2;
        if (steps > best.steps)
            best = (struct best){start, steps};
    }
    task->reply(task, &best, sizeof best);
}

/* On your machine: a round's tasks. A round with none ends the job. */
static void next_round(struct fallow_job *job)
{
    struct state *state = job->state;
    int64_t limit = job->integer(job, "below", 2, 1000000000);

    if (state->next >= limit)
        printf("%ld takes %ld steps\n", state->best.start, state->best.steps);
    for (size_t i = 0; i < 8 * job->n_cores && state->next < limit; i++, state->next += STRETCH) {
        struct range range = {state->next, state->next + STRETCH < limit ? state->next + STRETCH : limit};
        job->emit(job, &range, sizeof range, 0, FALLOW_ANY_AGENT);
    }
    job->progress(job, (double)state->next / (double)limit);
}

/* On your machine: each result, in the order of the tasks. */
static void take(struct fallow_job *job, const struct fallow_result *result)
{
    struct state *state = job->state;
    const struct best *best = result->data;

    if (best->steps > state->best.steps)
        state->best = *best;
}

static const struct fallow_key keys[] = {{"below", "1000000", "the limit"}, {0}};

const struct fallow_plugin fallow_plugin = {FALLOW_TASK_VERSION,
                                            "the longest Collatz sequence",
                                            keys,
                                            sizeof(struct state),
                                            .round = next_round,
                                            .take = take,
                                            .work = work};
