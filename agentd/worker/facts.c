/* What the pool is told about this machine. */
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agentd/worker/worker.h"
#include "base/clock.h"

/* The reference core takes 2 ns for a step of xorshift: six dependent operations at 3 GHz. */
#define REFERENCE_STEP_NS 2.0F
#define STEPS 500000
#define RUNS 5

/* The best of a few runs, in CPU time, so that a busy owner does not spoil it. */
static float measure_index(void)
{
    volatile uint64_t seed = 1;
    int64_t best_ns = INT64_MAX;

    for (int run = 0; run < RUNS; run++) {
        int64_t start_ns = base_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        uint64_t state = seed;
        for (int step = 0; step < STEPS; step++) {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
        }
        seed = state;
        int64_t run_ns = base_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        best_ns = MIN(best_ns, run_ns);
    }
    return CLAMP(REFERENCE_STEP_NS * STEPS / (float)MAX(best_ns, 1), 0.01F, 100.0F);
}

msg_Facts agent_facts_measure(const struct agent_options *options)
{
    msg_Facts facts = {
        .cores = options->cores,
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        /* An embedded agent is compared with no other, and its user is waiting. */
        .index = options->trust == AGENT_EMBEDDED ? 1 : measure_index(),
    };
    struct statvfs disk;
    struct utsname system;

    if (statvfs(".", &disk) == 0)
        facts.disk_bytes = disk.f_bavail * disk.f_frsize;
    if (uname(&system) == 0)
        g_strlcpy(facts.architecture, system.machine, sizeof facts.architecture);
    snprintf(facts.libc, sizeof facts.libc, "glibc %s", gnu_get_libc_version());
    return facts;
}
