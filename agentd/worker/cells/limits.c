/* What a task may use, and what its researcher is told when it wants more. */
#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/log.h"
#include "base/text.h"
#include "sched-core/memory.h"

#define MEMORY_FLOOR_BYTES (2 * GIB)
#define DISK_DEFAULT_BYTES (10 * GIB)
#define DISK_FLOOR_BYTES (16 * MIB)
#define STREAMS_DEFAULT_BYTES GIB
#define THREADS_PER_CORE 1024

int agent_limits_choose(const struct agent_worker *worker, const msg_Shape *shape, uint32_t cores,
                        struct agent_limits *out_limits, char **out_why)
{
    uint64_t total_bytes = worker->facts.memory_bytes;
    uint64_t even_bytes = total_bytes / 4 * 3 / g_get_num_processors() * cores;
    uint64_t most_bytes = sc_memory_most(total_bytes);
    struct statvfs disk;
    uint64_t spare_bytes = statvfs(".", &disk) == 0 ? agent_disk_spare_bytes(&disk) : 0;

    if (worker->options->trust != AGENT_SHARED) {
        *out_limits = (struct agent_limits){UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT32_MAX, shape->time_s};
        return 0;
    }
    bool of_memory = shape->memory_bytes > most_bytes;
    if (of_memory || MAX(shape->disk_bytes, DISK_FLOOR_BYTES) > spare_bytes) {
        g_autofree char *size = base_text_size(of_memory ? most_bytes : spare_bytes);
        return base_fail(out_why, -ENOSPC, "it has only %s of %s", size,
                         of_memory ? "memory for guests" : "disk to spare");
    }

    /* A default leaves room, so that a runaway meets its own limit and is told, rather than evicted. */
    *out_limits = (struct agent_limits){
        .memory_bytes = shape->memory_bytes ? shape->memory_bytes
                                            : MIN(MAX(even_bytes, MEMORY_FLOOR_BYTES), total_bytes / 2),
        .disk_bytes = shape->disk_bytes ? shape->disk_bytes : MIN(spare_bytes / 3, DISK_DEFAULT_BYTES),
        .threads = THREADS_PER_CORE * cores,
        .time_s = shape->time_s,
        .is_cramped = !shape->disk_bytes && spare_bytes / 3 < DISK_DEFAULT_BYTES,
    };
    out_limits->streams_bytes =
        shape->disk_bytes ? shape->disk_bytes : MIN(out_limits->disk_bytes, STREAMS_DEFAULT_BYTES);
    return 0;
}

char *agent_limits_explain(const struct agent_limits *limits, enum agent_verdict verdict)
{
    g_autofree char *size = base_text_size(verdict == AGENT_OVER_MEMORY ? limits->memory_bytes
                                           : verdict == AGENT_OVER_DISK ? limits->disk_bytes
                                                                        : limits->streams_bytes);

    if (verdict == AGENT_OVER_TIME) {
        g_autofree char *time = base_text_duration(limits->time_s);
        return g_strdup_printf("it passed its time limit of %s; ask for more with --time-limit", time);
    }
    if (verdict == AGENT_OVER_MEMORY)
        return g_strdup_printf("it passed its memory limit of %s; ask for more with --mem", size);
    if (verdict == AGENT_OVER_DISK)
        return g_strdup_printf("it passed its disk limit of %s; ask for more with --disk", size);
    if (verdict == AGENT_OVER_STREAMS)
        return g_strdup_printf("it printed past its output limit of %s; ask for more with --disk", size);
    return g_strdup_printf(
        "it passed its limit of %u processes and threads; ask for more with --cores, which gives %d each",
        limits->threads, THREADS_PER_CORE);
}
