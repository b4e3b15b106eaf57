/* What a cell uses, from its cgroup where the kernel counts it there, and else from /proc. */
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agentd/keeper/keeper.h"
#include "base/files.h"

/* An empty file still takes an inode and a directory entry. */
#define FILE_MIN_BYTES (4 * KIB)

GArray *agent_usage_list(const struct agent_keeper_cell *cell, const char *list_name)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autofree char *text = base_read_text(cell->cgroup_fd, list_name);
    pid_t pid;

    for (char *next = text; (pid = (pid_t)g_ascii_strtoll(next, &next, 10)) > 0;)
        g_array_append_val(pids, pid);
    return pids;
}

static char *read_about(const GArray *pids, guint index, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", g_array_index(pids, pid_t, index), name);
    return base_read_text(AT_FDCWD, path);
}

/* Sums two fields, in KiB, of one of each process's files. */
static uint64_t sum_fields(const GArray *pids, const char *name, const char *first, const char *second)
{
    uint64_t total_kib = 0;

    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *text = read_about(pids, i, name);
        total_kib += base_number_after(text, first, 0) + base_number_after(text, second, 0);
    }
    return total_kib * KIB;
}

uint64_t agent_usage_memory(const struct agent_keeper_cell *cell, bool has_controller)
{
    if (has_controller) {
        g_autofree char *text = base_read_text(cell->cgroup_fd, "memory.stat");
        return base_number_after(text, "anon ", 0) + base_number_after(text, "\nshmem ", 0);
    }

    g_autoptr(GArray) pids = agent_usage_list(cell, "cgroup.procs");
    uint64_t rough_bytes = sum_fields(pids, "status", "\nRssAnon:", "\nRssShmem:");
    return rough_bytes <= cell->limits.memory_bytes
               ? rough_bytes
               : sum_fields(pids, "smaps_rollup", "\nPss_Anon:", "\nPss_Shmem:");
}

static uint64_t size_on_disk(const struct stat *status)
{
    uint64_t n_names = S_ISREG(status->st_mode) ? MAX(status->st_nlink, 1) : 1;
    return MAX((uint64_t)status->st_blocks * 512 / n_names, FILE_MIN_BYTES);
}

/* `list_path` is a folder of links to a process's files. Those in memory count as memory. */
static uint64_t deleted_in(const char *list_path, GHashTable *seen_inodes)
{
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, list_path);
    uint64_t total_bytes = 0;
    struct stat status;
    struct statfs home;

    for (const char *name; dir && (name = base_dir_next(dir));) {
        g_autofree char *path = g_build_filename(list_path, name, NULL);
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 &&
            status.st_uid > AGENT_WORKER_UID && statfs(path, &home) == 0 && home.f_type != TMPFS_MAGIC &&
            g_hash_table_add(seen_inodes, GSIZE_TO_POINTER(status.st_ino)))
            total_bytes += size_on_disk(&status);
    }
    return total_bytes;
}

static uint64_t deleted_but_open(const struct agent_keeper_cell *cell)
{
    g_autoptr(GArray) pids = agent_usage_list(cell, "cgroup.procs");
    g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
    uint64_t total_bytes = 0;

    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *opened = g_strdup_printf("/proc/%d/fd", g_array_index(pids, pid_t, i));
        g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files", g_array_index(pids, pid_t, i));
        total_bytes += deleted_in(opened, inodes) + deleted_in(mapped, inodes);
    }
    return total_bytes;
}

uint64_t agent_usage_scratch(const struct agent_keeper_cell *cell)
{
    g_autofree char *path = g_strdup_printf(AGENT_CELLS_DIR "/%lu", cell->number);
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    uint64_t total_bytes = deleted_but_open(cell);

    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (total_bytes > cell->limits.disk_bytes ||
            (entry->fts_level == 1 && strcmp(entry->fts_name, AGENT_LENT_DIR) == 0))
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_errno == ENAMETOOLONG)
            total_bytes = UINT64_MAX; /* what cannot be measured could be anything */
        else if (entry->fts_info != FTS_DP && !entry->fts_errno)
            total_bytes += size_on_disk(entry->fts_statp);
    }
    if (tree)
        fts_close(tree);
    return total_bytes;
}

void agent_usage_untouch(const struct agent_keeper_cell *cell)
{
    g_autoptr(GArray) pids = agent_usage_list(cell, "cgroup.procs");

    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *path = g_strdup_printf("/proc/%d/clear_refs", g_array_index(pids, pid_t, i));
        base_write_at(AT_FDCWD, path, "1");
        /* This one also flushes the TLB, where a huge page could stay for good and never be marked again. */
        base_write_at(AT_FDCWD, path, "4");
    }
}

uint64_t agent_usage_touched(const struct agent_keeper_cell *cell)
{
    g_autoptr(GArray) pids = agent_usage_list(cell, "cgroup.procs");
    uint64_t total_kib = 0;

    for (guint i = 0; i < pids->len; i++) {
        g_autofree char *text = read_about(pids, i, "smaps_rollup");
        /* Libraries that the owner maps too count only by this process's part. */
        total_kib += MIN(base_number_after(text, "\nReferenced:", 0), base_number_after(text, "\nPss:", 0));
    }
    return total_kib * KIB;
}
