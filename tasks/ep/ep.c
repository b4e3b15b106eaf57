/* NAS Parallel Benchmarks' EP: pairs of uniform numbers become Gaussian ones by the polar method, and are
 * summed and counted by square annulus. The generator can jump, so any stretch of the pairs is a task. */
#include <fallow/task.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

/* x ← 5¹³ x mod 2⁴⁶ */
#define MULTIPLIER UINT64_C(1220703125)
#define SEED UINT64_C(271828183)
#define MODULUS (UINT64_C(1) << 46)

#define N_ANNULI 10
#define LOG2_TASK_PAIRS 20
#define PAIR_COST_S 1.2e-8

struct tally {
    double sum_x, sum_y, sum_abs_x, sum_abs_y;
    int64_t counts[N_ANNULI];
};

struct state {
    int log2_pairs;
    struct tally tally;
};

static uint64_t number_after(uint64_t n_steps)
{
    uint64_t x = SEED;

    for (uint64_t power = MULTIPLIER; n_steps; n_steps /= 2, power *= power)
        x *= n_steps % 2 ? power : 1;
    return x % MODULUS;
}

/* From -1 to 1. */
static double draw(uint64_t *x)
{
    *x = *x * MULTIPLIER % MODULUS;
    return (double)(int64_t)*x * (2.0 / (double)MODULUS) - 1;
}

static void work(struct fallow_task *task)
{
    const uint64_t *stretch = task->data;
    uint64_t generator = number_after(*stretch << (LOG2_TASK_PAIRS + 1));
    struct tally tally = {0};

    for (int pair = 0; pair < 1 << LOG2_TASK_PAIRS; pair++) {
        double u = draw(&generator), v = draw(&generator), square = u * u + v * v;
        if (square > 1)
            continue;

        double scale = sqrt(-2 * log(square) / square), x = u * scale, y = v * scale;
        int annulus = (int)(fabs(x) > fabs(y) ? fabs(x) : fabs(y));
        tally.counts[annulus < N_ANNULI ? annulus : N_ANNULI - 1]++;
        tally.sum_x += x;
        tally.sum_y += y;
        tally.sum_abs_x += fabs(x);
        tally.sum_abs_y += fabs(y);
    }
    task->reply(task, &tally, sizeof tally);
}

static void start(struct fallow_job *job)
{
    static const struct {
        const char *name;
        int log2_pairs;
    } classes[] = {{"S", 24}, {"W", 25}, {"A", 28}, {"B", 30}, {"C", 32}};
    struct state *state = job->state;

    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (strcasecmp(job->text(job, "class"), classes[i].name) == 0)
            state->log2_pairs = classes[i].log2_pairs;
    if (!state->log2_pairs)
        job->fail(job, "class takes S, W, A, B or C, not \"%s\".", job->text(job, "class"));
}

static void print(const struct state *state)
{
    const struct tally *tally = &state->tally;
    int64_t n_gaussian = 0;

    printf("log2_pairs,sum_x,sum_y,sum_abs_x,sum_abs_y,gaussian_pairs");
    for (int i = 0; i < N_ANNULI; i++) {
        printf(",q%d", i);
        n_gaussian += tally->counts[i];
    }
    printf("\n%d,%.15e,%.15e,%.15e,%.15e,%ld", state->log2_pairs, tally->sum_x, tally->sum_y,
           tally->sum_abs_x, tally->sum_abs_y, n_gaussian);
    for (int i = 0; i < N_ANNULI; i++)
        printf(",%ld", tally->counts[i]);
    printf("\n");
}

static void next_round(struct fallow_job *job)
{
    const struct state *state = job->state;

    if (job->round > 0)
        print(state);
    for (uint64_t stretch = 0;
         job->round == 0 && stretch < UINT64_C(1) << (state->log2_pairs - LOG2_TASK_PAIRS); stretch++)
        job->emit(job, &stretch, sizeof stretch, PAIR_COST_S * (1 << LOG2_TASK_PAIRS), FALLOW_ANY_AGENT);
}

static void take(struct fallow_job *job, const struct fallow_result *result)
{
    struct tally *all = &((struct state *)job->state)->tally;
    const struct tally *part = result->data;

    if (result->size != sizeof *part)
        job->fail(job, "a result came back with the wrong size.");
    all->sum_x += part->sum_x;
    all->sum_y += part->sum_y;
    all->sum_abs_x += part->sum_abs_x;
    all->sum_abs_y += part->sum_abs_y;
    for (int i = 0; i < N_ANNULI; i++)
        all->counts[i] += part->counts[i];
}

static const struct fallow_key keys[] = {{"class", "S", "the size: S, W, A, B or C"}, {0}};

const struct fallow_plugin fallow_plugin = {
    FALLOW_TASK_VERSION,
    "the EP kernel of the NAS Parallel Benchmarks",
    keys,
    sizeof(struct state),
    .start = start,
    .round = next_round,
    .take = take,
    .work = work,
};
