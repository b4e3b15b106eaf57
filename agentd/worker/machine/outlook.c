/* What guests could have of this machine now, and when that has changed enough to tell the pool. */
#include <fcntl.h>

#include "agentd/worker/worker.h"
#include "base/files.h"
#include "sched-core/memory.h"

#define MARKED_DIVISOR 16
/* Transfers vary more than that by themselves. */
#define MARKED_LINK_DIVISOR 4

/* On the wire, 0 is unknown. */
static uint64_t known(uint64_t size_bytes)
{
    return MAX(size_bytes, 1);
}

static msg_Shape measure_shared(const struct agent_holdings *held, uint64_t available_bytes,
                                uint64_t total_bytes, const struct statvfs *disk)
{
    struct sc_memory_sample sample = {
        .total_bytes = total_bytes, .available_bytes = available_bytes, .guest_bytes = held->memory_bytes};

    return (msg_Shape){.memory_bytes = sc_memory_step(&(struct sc_memory){0}, sample).ceiling_bytes,
                       .disk_bytes = agent_disk_spare_bytes(disk) + held->disk_bytes};
}

void agent_outlook_measure(struct agent_worker *worker)
{
    g_autofree char *meminfo = base_read_text(AT_FDCWD, "/proc/meminfo");
    uint64_t available_bytes = base_number_after(meminfo, "MemAvailable:", 0) * KIB;
    struct statvfs disk = {0};
    bool has_disk = statvfs(".", &disk) == 0;
    msg_Shape room = {.memory_bytes = available_bytes, .disk_bytes = disk.f_bavail * disk.f_frsize};

    if (worker->options->trust == AGENT_SHARED) {
        room = measure_shared(&worker->holdings, available_bytes, worker->facts.memory_bytes, &disk);
    } else if (worker->busy_cores) {
        /* Nothing tells its guests from their user's other programs, so a loss is put down to the guests. */
        room.memory_bytes = MAX(room.memory_bytes, worker->room.memory_bytes);
        room.disk_bytes = MAX(room.disk_bytes, worker->room.disk_bytes);
    }
    worker->room = (msg_Shape){.memory_bytes = available_bytes ? known(room.memory_bytes) : 0,
                               .disk_bytes = has_disk ? known(room.disk_bytes) : 0};
    /* The coordinator stores the facts anew with each change. */
    if (room.disk_bytes > worker->facts.disk_bytes + worker->facts.disk_bytes / MARKED_DIVISOR)
        worker->facts.disk_bytes = room.disk_bytes;
}

msg_Outlook agent_outlook_of(const struct agent_worker *worker)
{
    return (msg_Outlook){agent_terms_limit(worker, worker->share.offered_cores),
                         worker->cache.gauge.bytes_per_s, worker->room.memory_bytes, worker->room.disk_bytes};
}

static bool differ(uint64_t a, uint64_t b, uint64_t divisor, uint64_t least)
{
    return MAX(a, b) - MIN(a, b) > MAX(MAX(a, b) / divisor, least);
}

bool agent_outlook_is_news(const msg_Outlook *now, const msg_Outlook *told)
{
    return now->free_cores != told->free_cores ||
           differ(now->link_bytes_per_s, told->link_bytes_per_s, MARKED_LINK_DIVISOR, 0) ||
           differ(now->memory_bytes, told->memory_bytes, MARKED_DIVISOR, AGENT_HOLDINGS_STEP_BYTES) ||
           differ(now->disk_bytes, told->disk_bytes, MARKED_DIVISOR, AGENT_HOLDINGS_STEP_BYTES);
}
