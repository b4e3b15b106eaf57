/* A short benchmark of three kinds of work. Each is the best of a few runs, in CPU time, so that a busy owner
 * does not spoil it. The reference core is defined by the three step times here. */
#include <math.h>

#include "agentd/worker/worker.h"
#include "base/clock.h"

#define RUNS 5
#define STEPS 400000
#define MEMORY_WORDS (48 * MIB / sizeof(uint64_t))
#define LINE_WORDS 8

#define REFERENCE_INTEGER_NS 2.0F
#define REFERENCE_FLOATING_NS 2.7F
#define REFERENCE_MEMORY_NS 6.0F

/* Six dependent operations a step. */
static void integer_work(volatile uint64_t *words, size_t run)
{
    uint64_t state = words[0] | 1;

    for (int step = 0; step < STEPS; step++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
    }
    words[0] = state;
}

/* A dependent multiplication and addition. */
static void floating_work(volatile uint64_t *words, size_t run)
{
    double state = (double)(words[0] & 0xff);

    for (int step = 0; step < STEPS; step++)
        state = state * 0.999 + 1;
    words[0] = (uint64_t)state;
}

/* A cache line a step, none of them touched recently. */
static void memory_work(volatile uint64_t *words, size_t run)
{
    for (size_t step = run * STEPS; step < (run + 1) * STEPS; step++)
        words[step * LINE_WORDS % MEMORY_WORDS]++;
}

static float speed_at(void (*work)(volatile uint64_t *words, size_t run), uint64_t *words, float reference_ns)
{
    int64_t best_ns = INT64_MAX;

    for (size_t run = 0; run < RUNS; run++) {
        int64_t start_ns = base_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        work(words, run);
        int64_t run_ns = base_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        best_ns = MIN(best_ns, run_ns);
    }
    return CLAMP(reference_ns * STEPS / (float)MAX(best_ns, 1), 0.01F, 100.0F);
}

msg_Speed agent_speed_measure(void)
{
    g_autofree uint64_t *words = memset(g_new(uint64_t, MEMORY_WORDS), 1, MEMORY_WORDS * sizeof(uint64_t));

    return (msg_Speed){speed_at(integer_work, words, REFERENCE_INTEGER_NS),
                       speed_at(floating_work, words, REFERENCE_FLOATING_NS),
                       speed_at(memory_work, words, REFERENCE_MEMORY_NS)};
}

void agent_speed_adopt(msg_Facts *facts, msg_Speed speed)
{
    facts->has_speed = true;
    facts->speed = speed;
    facts->index = cbrtf(speed.integer * speed.floating * speed.memory);
}
