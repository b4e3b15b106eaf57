/* How long a task would have run with its cores to itself.
 *
 * That is the time in which it wanted no core, plus its CPU time spread over as many cores as it wanted. The
 * kernel counts the CPU time; the rest is sampled. Subtracting the kernel's count of time in the run queue
 * would not do: it is lost with each thread that ends, and a guest can wait fifty times as long as it runs.
 */
#include <sys/resource.h>

#include "agentd/cell/guests/guests.h"
#include "base/clock.h"

/* A shorter task is never looked at, and so pays nothing. */
#define FIRST_LOOK_NS (20 * NS_PER_MS)
/* Looks are this share of the time so far apart, within bounds. */
#define PAUSE_DIVISOR 64
#define PAUSE_MIN_NS (10 * NS_PER_MS)
#define PAUSE_MAX_NS NS_PER_S

void cell_stopwatch_start(struct cell_stopwatch *watch, unsigned cores)
{
    int64_t now_mono_ns = base_mono_ns();

    *watch = (struct cell_stopwatch){MAX(cores, 1), .start_mono_ns = now_mono_ns, .look_mono_ns = now_mono_ns,
                                     .due_mono_ns = now_mono_ns + FIRST_LOOK_NS};
}

/* The time since the last look is taken to have passed with `n_wanted` cores wanted. */
static void count_until(struct cell_stopwatch *watch, int64_t now_mono_ns)
{
    double passed_s = (double)(now_mono_ns - watch->look_mono_ns) / NS_PER_S;

    watch->wanting_s += watch->n_wanted ? passed_s : 0;
    watch->wanted_core_s += watch->n_wanted * passed_s;
    watch->look_mono_ns = now_mono_ns;
}

int cell_stopwatch_tend(struct cell_stopwatch *watch)
{
    int64_t now_mono_ns = base_mono_ns();

    if (now_mono_ns >= watch->due_mono_ns) {
        int64_t pause_ns = (now_mono_ns - watch->start_mono_ns) / PAUSE_DIVISOR;
        watch->n_wanted = cell_tree_count_runnable(watch->cores);
        count_until(watch, now_mono_ns);
        watch->due_mono_ns = now_mono_ns + CLAMP(pause_ns, PAUSE_MIN_NS, PAUSE_MAX_NS);
    }
    return (int)((watch->due_mono_ns - now_mono_ns + NS_PER_MS - 1) / NS_PER_MS);
}

void cell_stopwatch_add_usage(struct cell_stopwatch *watch, const struct rusage *usage)
{
    watch->cpu_s += (double)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) +
                    (double)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) / 1e6;
    watch->peak_bytes = MAX(watch->peak_bytes, (uint64_t)usage->ru_maxrss * KIB);
}

void cell_stopwatch_stop(struct cell_stopwatch *watch, msg_Result *result)
{
    count_until(watch, base_mono_ns());

    double run_s = (double)(watch->look_mono_ns - watch->start_mono_ns) / NS_PER_S;
    result->run_s = (float)run_s;
    result->start_unix_s = base_unix_s() - run_s;
    result->peak_memory_bytes = watch->peak_bytes;
    if (watch->wanting_s > 0)
        result->alone_s =
            (float)(run_s - watch->wanting_s + watch->cpu_s * watch->wanting_s / watch->wanted_core_s);
}
