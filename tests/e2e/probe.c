/* A plugin for test_plugins.py. Task n of the job answers n, and its data reversed; each round prints the sum
 * so far. */
#include <fallow/task.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct order {
    int64_t number, n_naps;
    char fate[8];
};

struct answer {
    int64_t number, n_before, first_nap; /* tasks that its process had run; where it resumed */
};

struct state {
    int64_t next, sum, most_before, first_nap;
};

static void meet(struct fallow_task *task, const char *fate)
{
    if (strcmp(fate, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(fate, "exit") == 0)
        _exit(0);
    if (strcmp(fate, "fail") == 0)
        task->fail(task, "no luck with %d", 7);
    if (strcmp(fate, "sleep") == 0)
        pause();
    if (strcmp(fate, "read") == 0 && access("table.dat", R_OK) == 0)
        printf("found the table\n");
}

static void work(struct fallow_task *task)
{
    static int64_t n_run;
    const struct order *order = task->data;
    int64_t *n_before = task->kept ? task->kept : &n_run;
    struct answer answer = {order->number, task->kept ? *n_before : 0,
                            task->saved ? *(const int64_t *)task->saved : 0};

    ++*n_before;
    task->kept = n_before;
    meet(task, order->fate);
    for (int64_t nap = answer.first_nap; nap < order->n_naps; nap++) {
        usleep(10000);
        if (fallow_plugin.saves)
            task->save(task, &nap, sizeof nap);
    }
    task->reply(task, &answer, sizeof answer);
    for (size_t i = task->size; i-- > sizeof *order;)
        task->reply(task, (const char *)task->data + i, 1);
}

static char filling(int64_t number, size_t place)
{
    return (char)(number + (int64_t)(place % 251));
}

static void next_round(struct fallow_job *job)
{
    struct state *state = job->state;
    size_t size = (size_t)job->integer(job, "bytes", 0, 1 << 30);
    int64_t n_tasks = (int64_t)job->round < job->integer(job, "rounds", 0, 1000000)
                          ? job->integer(job, "tasks", 1, 1000000)
                          : 0;
    struct order *order = calloc(1, sizeof *order + size);

    printf("round %lu sum %ld\n", job->round, state->sum);
    for (int64_t i = 0; i < n_tasks; i++, state->next++) {
        *order = (struct order){state->next, state->next % job->integer(job, "every", 1, 1000000)
                                                 ? 0
                                                 : job->integer(job, "naps", 0, 10000)};
        if (state->next == job->integer(job, "victim", -1, 1000000))
            strncpy(order->fate, job->text(job, "fate"), sizeof order->fate - 1);
        for (size_t place = 0; place < size; place++)
            ((char *)(order + 1))[place] = filling(state->next, place);
        job->emit(job, order, sizeof *order + size, 0, job->cores[(size_t)i % job->n_cores].agent);
    }
    free(order);
    if (n_tasks == 0)
        fprintf(stderr, "cores %zu before %ld resumed %ld\n", job->n_cores, state->most_before,
                state->first_nap);
    if (n_tasks == 0 && *job->text(job, "file"))
        job->write(job, job->text(job, "file"), "new\n", 4);
}

static void take(struct fallow_job *job, const struct fallow_result *result)
{
    struct state *state = job->state;
    const struct answer *answer = result->data;
    size_t size = (size_t)job->integer(job, "bytes", 0, 1 << 30);

    if (result->size != sizeof *answer + size ||
        answer->number != state->next - job->integer(job, "tasks", 1, 1000000) + (int64_t)result->index)
        job->fail(job, "result %zu is another's", result->index);
    for (size_t place = 0; place < size; place++)
        if (((const char *)(answer + 1))[size - 1 - place] != filling(answer->number, place))
            job->fail(job, "result %zu is damaged", result->index);
    state->sum += answer->number;
    state->most_before = answer->n_before > state->most_before ? answer->n_before : state->most_before;
    state->first_nap += answer->first_nap;
}

static const struct fallow_key keys[] = {
    {"rounds", "1"},
    {"tasks", "1"},
    {"bytes", "0"},
    {"naps", "0", "of 10 ms"},
    {"every", "1", "so many tasks naps"},
    {"victim", "-1"},
    {"fate", ""},
    {"file", ""},
    {0},
};

const struct fallow_plugin fallow_plugin = {
    FALLOW_TASK_VERSION, "a probe",    keys,         sizeof(struct state), SAVES,
    .round = next_round, .take = take, .work = work,
};
