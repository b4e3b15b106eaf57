/* The meter for machines without the probe. /proc/stat cannot tell whose time it counts, but it counts niced
 * user time apart, and guests are niced. Their system time is taken to be in proportion. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "agentd/meter/meter.h"
#include "base/clock.h"

enum column {
    USER,
    NICE,
    SYSTEM,
    IDLE,
    IOWAIT,
    IRQ,
    SOFTIRQ,
    N_COLUMNS
};

struct ticks {
    uint64_t of[N_COLUMNS];
};

struct stat_meter {
    struct agent_meter meter;
    struct ticks *last;
};

static void add_ticks(struct stat_meter *stat, uint32_t cpu, struct ticks now)
{
    msg_CpuTime *time = &stat->meter.cpus[cpu];
    uint64_t ns[N_COLUMNS];

    for (int column = 0; column < N_COLUMNS; column++) {
        /* iowait is known to step back. */
        now.of[column] = MAX(now.of[column], stat->last[cpu].of[column]);
        ns[column] = (now.of[column] - stat->last[cpu].of[column]) * (uint64_t)stat->meter.grain_ns;
    }
    stat->last[cpu] = now;

    double guest_part = ns[NICE] ? (double)ns[NICE] / (double)(ns[NICE] + ns[USER]) : 0;
    uint64_t guest_system_ns = (uint64_t)(guest_part * (double)ns[SYSTEM]);
    time->owner_ns += ns[USER] + ns[SYSTEM] - guest_system_ns;
    time->guest_ns += ns[NICE] + guest_system_ns;
    time->system_ns += ns[IRQ] + ns[SOFTIRQ];
    time->idle_ns += ns[IDLE] + ns[IOWAIT];
}

static void read_stat(struct agent_meter *meter)
{
    g_autofree char *text = NULL;

    if (!g_file_get_contents("/proc/stat", &text, NULL, NULL))
        return;
    for (char *next = text; (next = strstr(next, "\ncpu"));) {
        uint64_t cpu = strtoull(next + strlen("\ncpu"), &next, 10);
        struct ticks now;
        for (int column = 0; column < N_COLUMNS; column++)
            now.of[column] = strtoull(next, &next, 10);
        if (cpu < meter->n_cpus)
            add_ticks((struct stat_meter *)meter, (uint32_t)cpu, now);
    }
}

static void set_no_alarm(struct agent_meter *meter, int64_t threshold_ns, uint32_t leak_permille)
{
}

struct agent_meter *agent_meter_open_stat(void)
{
    struct stat_meter *stat = g_new0(struct stat_meter, 1);

    stat->meter = (struct agent_meter){
        .n_cpus = (uint32_t)get_nprocs_conf(),
        .grain_ns = NS_PER_S / sysconf(_SC_CLK_TCK),
        .alarm_fd = -1,
        .read = read_stat,
        .set_alarm = set_no_alarm,
    };
    stat->last = g_new0(struct ticks, stat->meter.n_cpus);
    return &stat->meter;
}
