/* π as the integral of 4 / (1 + x²) from 0 to 1, by the midpoint rule. Its time is proportional to the number
 * of intervals, which makes it a good test of a pool. It shows a round that is sized by the offer, and
 * checkpoints. */
#include <fallow/task.h>
#include <stdio.h>

#define INTERVAL_COST_S 1.5e-9
#define ROUND_S 60
/* Summing in blocks keeps rounding errors small. */
#define BLOCK (1 << 16)

struct stretch {
    int64_t n_intervals; /* in all */
    int64_t next, end;
    long double sum; /* of those before `next` */
};

static void work(struct fallow_task *task)
{
    struct stretch stretch = *(const struct stretch *)(task->saved ? task->saved : task->data);
    double width = 1 / (double)stretch.n_intervals;

    while (stretch.next < stretch.end) {
        int64_t end = stretch.end - stretch.next > BLOCK ? stretch.next + BLOCK : stretch.end;
        double sum = 0;
        for (; stretch.next < end; stretch.next++) {
            double x = ((double)stretch.next + 0.5) * width;
            sum += 4 / (1 + x * x);
        }
        stretch.sum += sum;
        task->save(task, &stretch, sizeof stretch);
    }
    task->reply(task, &stretch.sum, sizeof stretch.sum);
}

static void start(struct fallow_job *job)
{
    struct stretch *all = job->state;
    all->n_intervals = all->end = job->integer(job, "intervals", 1, INT64_C(1) << 52);
}

static void next_round(struct fallow_job *job)
{
    struct stretch *all = job->state;
    double speed = 0, left = (double)(all->end - all->next);

    if (all->next == all->end)
        printf("%.15Lf\n", all->sum / all->n_intervals);
    for (size_t i = 0; i < job->n_cores; i++)
        speed += job->cores[i].speed;

    double round_s = left * INTERVAL_COST_S / speed < ROUND_S ? left * INTERVAL_COST_S / speed : ROUND_S;
    for (size_t i = 0; i < job->n_cores && all->next < all->end; i++) {
        int64_t count = 1 + (int64_t)(round_s * job->cores[i].speed / INTERVAL_COST_S);
        struct stretch stretch = {all->n_intervals, all->next,
                                  all->end - all->next > count ? all->next + count : all->end};
        job->emit(job, &stretch, sizeof stretch, (double)count * INTERVAL_COST_S, job->cores[i].agent);
        all->next = stretch.end;
    }
    job->progress(job, (double)all->next / (double)all->end);
}

static void take(struct fallow_job *job, const struct fallow_result *result)
{
    if (result->size != sizeof(long double))
        job->fail(job, "a result came back with the wrong size.");
    ((struct stretch *)job->state)->sum += *(const long double *)result->data;
}

static const struct fallow_key keys[] = {{"intervals", "1e9", "how many to sum"}, {0}};

const struct fallow_plugin fallow_plugin = {
    FALLOW_TASK_VERSION, "pi by numerical integration", keys,         sizeof(struct stretch), .saves = 1,
    .start = start,      .round = next_round,           .take = take, .work = work,
};
