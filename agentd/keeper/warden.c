/* Holds each cell to its limits, and all of them to what the owner leaves of memory, disk, CPUs and cache.
 * Where the kernel can enforce a limit it does, and this only looks; it sleeps while there are no cells. */
#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "agentd/keeper/keeper.h"
#include "base/clock.h"
#include "base/files.h"
#include "sched-core/memory.h"

#define LOOK_NS (100 * NS_PER_MS)
#define FROZEN_LOOK_NS (250 * NS_PER_MS)
/* Reading a large process's page tables takes time, and gets at most this part of a core. */
#define PROBE_REST_FACTOR 50
/* Below this a launcher could not even start, and the cell would be killed rather than evicted. */
#define CEILING_MIN_BYTES (32 * MIB)

struct warden {
    struct agent_keeper *keeper;
    struct agent_gate_view view;
    struct sc_memory memory;
    uint64_t ceiling_bytes;
    uint64_t free_bytes, free_files; /* of the disk, at the last look */
    uint64_t cache_bytes;
    struct agent_holdings told;
    cpu_set_t own_cpus;
};

static struct agent_keeper_cell *cell_at(const struct warden *warden, guint index)
{
    return warden->view.cells->pdata[index];
}

/* ---- Memory and processes */

static int64_t stall_ns_in(int dir_fd, const char *path)
{
    return (int64_t)base_read_number(dir_fd, path, "total=", 0) * 1000;
}

static void mind_memory(struct warden *warden)
{
    const struct agent_cgroup *cgroup = &warden->keeper->cgroup;
    g_autofree char *meminfo = base_read_text(AT_FDCWD, "/proc/meminfo");
    struct agent_keeper_cell *largest = cell_at(warden, 0);
    struct sc_memory_sample sample = {
        .now_mono_ns = base_mono_ns(),
        .total_bytes = base_number_after(meminfo, "MemTotal:", 0) * KIB,
        .available_bytes = base_number_after(meminfo, "MemAvailable:", 0) * KIB,
        /* Guests that wait at their own limits are no sign of the owner's need. */
        .stall_ns =
            stall_ns_in(AT_FDCWD, "/proc/pressure/memory") - stall_ns_in(cgroup->slice_fd, "memory.pressure"),
    };

    for (guint i = 0; i < warden->view.cells->len; i++) {
        struct agent_keeper_cell *cell = cell_at(warden, i);
        cell->memory_bytes = agent_usage_memory(cell, cgroup->has_memory);
        if (cell->memory_bytes > cell->limits.memory_bytes)
            agent_cell_kill(warden->keeper, cell, AGENT_OVER_MEMORY);
        sample.guest_bytes += cell->memory_bytes;
        largest = cell->memory_bytes > largest->memory_bytes ? cell : largest;
    }

    struct sc_memory_action action = sc_memory_step(&warden->memory, sample);
    uint64_t ceiling_bytes = MAX(action.ceiling_bytes, CEILING_MIN_BYTES);
    warden->keeper->gate.is_short_of_memory = warden->memory.short_mono_ns || action.evict;
    if (action.evict)
        agent_cell_kill(warden->keeper, largest, AGENT_SHORT_OF_MEMORY);
    if (!cgroup->has_memory || action.evict)
        return;
    if (action.reclaim_bytes)
        agent_cgroup_set(cgroup->fd, "memory.reclaim", action.reclaim_bytes);
    /* Never below what guests hold: that is for reclaiming and eviction, in their order. */
    ceiling_bytes = MAX(ceiling_bytes, sample.guest_bytes + CEILING_MIN_BYTES);
    if (ceiling_bytes / 16 * 17 < warden->ceiling_bytes || ceiling_bytes > warden->ceiling_bytes / 16 * 17)
        agent_cgroup_set(cgroup->fd, "memory.max", warden->ceiling_bytes = ceiling_bytes);
}

static void mind_processes(const struct warden *warden, struct agent_keeper_cell *cell)
{
    g_autoptr(GArray) threads = agent_usage_list(cell, "cgroup.threads");

    if (threads->len > cell->limits.threads)
        agent_cell_kill(warden->keeper, cell, AGENT_OVER_THREADS);
}

/* ---- Disk */

static uint64_t loss(uint64_t before, uint64_t now)
{
    return before > now ? before - now : 0;
}

/* A scratch folder is measured only when the disk has lost enough for it to be near its limit. */
static void mind_disk(struct warden *warden)
{
    struct agent_keeper_cell *largest = cell_at(warden, 0);
    struct statvfs disk;

    if (statvfs(AGENT_CELLS_DIR, &disk) < 0)
        return;

    uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
    uint64_t lost_bytes =
        loss(warden->free_bytes, free_bytes) + loss(warden->free_files, disk.f_ffree) * 4 * KIB;
    bool is_short = agent_disk_spare_bytes(&disk) == 0;
    warden->free_bytes = free_bytes;
    warden->free_files = disk.f_ffree;

    for (guint i = 0; i < warden->view.cells->len; i++) {
        struct agent_keeper_cell *cell = cell_at(warden, i);
        cell->filled_bytes += lost_bytes;
        if (is_short || cell->scratch_bytes + cell->filled_bytes > cell->limits.disk_bytes ||
            cell->filled_bytes > cell->limits.disk_bytes / 2) {
            cell->scratch_bytes = agent_usage_scratch(cell);
            cell->filled_bytes = 0;
        }
        if (cell->scratch_bytes > cell->limits.disk_bytes)
            agent_cell_kill(warden->keeper, cell, AGENT_OVER_DISK);
        largest = cell->scratch_bytes > largest->scratch_bytes ? cell : largest;
    }
    if (is_short)
        agent_cell_kill(warden->keeper, largest, AGENT_SHORT_OF_DISK);
}

/* ---- Beside a steady job */

/* Done at every look, since a guest can change its own affinity. */
static void confine(const struct warden *warden, struct agent_keeper_cell *cell)
{
    cpu_set_t cpus = warden->own_cpus;

    if (!warden->view.beside_job && !cell->is_confined)
        return;
    for (uint32_t cpu = 0; cpu < SC_MAX_CPUS; cpu++)
        if (sc_cpu_set_has(&warden->view.avoided, cpu))
            CPU_CLR(cpu, &cpus);

    g_autoptr(GArray) threads = agent_usage_list(cell, "cgroup.threads");
    for (guint i = 0; i < threads->len; i++)
        sched_setaffinity(g_array_index(threads, pid_t, i), sizeof cpus, &cpus);
    cell->is_confined = warden->view.beside_job;
}

/* Lets the cell run for a moment with its pages marked untouched, and then counts those that it touched. */
static void probe_cache_use(const struct warden *warden, struct agent_keeper_cell *cell)
{
    int64_t now_mono_ns = base_mono_ns();

    if (now_mono_ns < cell->probe_mono_ns)
        return;
    cell->is_probed = !cell->is_probed;
    if (cell->is_probed) {
        agent_usage_untouch(cell);
        cell->sweeps_cache = false;
        cell->probe_mono_ns = now_mono_ns + SC_SWEEP_PROBE_NS;
    } else {
        cell->sweeps_cache = sc_yield_sweeps_cache(agent_usage_touched(cell), cell->cores,
                                                   warden->cache_bytes, (uint32_t)get_nprocs());
        int64_t took_ns = base_mono_ns() - now_mono_ns;
        cell->probe_mono_ns =
            now_mono_ns + (cell->sweeps_cache ? SC_SWEEP_PAUSE_NS : PROBE_REST_FACTOR * took_ns);
    }
    agent_gate_refresh(&warden->keeper->gate);
}

static void tell_freeze(const struct warden *warden, struct agent_keeper_cell *cell)
{
    struct agent_notice notice = {AGENT_CELL_NEWS, .cell = cell->number, .frozen = cell->frozen};

    if (notice.frozen != cell->told_frozen && agent_keeper_tell(warden->keeper, notice))
        cell->told_frozen = notice.frozen;
}

static bool has_moved(uint64_t told_bytes, uint64_t now_bytes)
{
    return loss(told_bytes, now_bytes) + loss(now_bytes, told_bytes) >= AGENT_HOLDINGS_STEP_BYTES ||
           (told_bytes && !now_bytes);
}

static void tell_holdings(struct warden *warden)
{
    struct agent_holdings held = {0};

    for (guint i = 0; i < warden->view.cells->len; i++) {
        held.memory_bytes += cell_at(warden, i)->memory_bytes;
        held.disk_bytes += cell_at(warden, i)->scratch_bytes;
    }
    if ((has_moved(warden->told.memory_bytes, held.memory_bytes) ||
         has_moved(warden->told.disk_bytes, held.disk_bytes)) &&
        agent_keeper_tell(warden->keeper, (struct agent_notice){AGENT_HOLDINGS, .holdings = held}))
        warden->told = held;
}

static uint64_t last_cache_bytes(void)
{
    long size = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return (uint64_t)MAX(size, 0);
}

void *agent_warden_run(void *context)
{
    struct warden warden = {context, .cache_bytes = last_cache_bytes()};
    struct agent_keeper *keeper = context;

    sched_getaffinity(0, sizeof warden.own_cpus, &warden.own_cpus);
    for (int64_t rest_ns = -1;; agent_keeper_sleep(keeper->wake_warden_fd, -1, rest_ns)) {
        warden.view = agent_gate_look(&keeper->gate);
        g_autoptr(GPtrArray) cells = warden.view.cells;

        rest_ns = cells->len == 0 ? -1 : warden.view.frozen ? FROZEN_LOOK_NS : LOOK_NS;
        if (cells->len == 0) {
            warden.memory = (struct sc_memory){0};
            tell_holdings(&warden);
            continue;
        }
        mind_memory(&warden);
        mind_disk(&warden);
        tell_holdings(&warden);
        for (guint i = 0; i < cells->len; i++) {
            confine(&warden, cells->pdata[i]);
            tell_freeze(&warden, cells->pdata[i]);
            if (warden.view.frozen)
                continue;
            mind_processes(&warden, cells->pdata[i]);
            if (warden.view.beside_job && keeper->options->policy->guards_cache)
                probe_cache_use(&warden, cells->pdata[i]);
        }
    }
    return NULL;
}
