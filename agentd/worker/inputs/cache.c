/* Input files by user and hash, bounded by evicting the least recently used.
 *
 * Nothing here is synced, so a file from before this start is hashed again before its first use. So is
 * one that a launcher finds written to, and one that comes back into use long after its last check. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/worker/inputs/file.h"
#include "base/clock.h"
#include "base/files.h"
#include "wire/files/hash.h"

#define CACHE_MAX_BYTES (20 * GIB)
#define CACHE_MAX_FILES 200000
/* The cache takes at most this part of the disk space that is free without it. */
#define CACHE_DISK_DIVISOR 4
#define REVIEW_MS 60000
#define TRUST_S 3600

struct removal {
    struct wire_work work;
    struct agent_cache *cache;
    uint64_t size_bytes;
    char *path;
};

static gboolean is_same(const void *a, const void *b)
{
    const struct agent_file *first = a, *second = b;
    return first->user == second->user && first->blob.size == second->blob.size &&
           wire_hash_table_equal(a, b);
}

char *agent_file_path(const struct agent_file *file)
{
    return g_strdup_printf(AGENT_CACHE_DIR "/%u/%s", file->user, wire_hex_of(file->blob.hash).text);
}

/* ---- Eviction */

static void run_removal(struct wire_work *work)
{
    const struct removal *removal = (struct removal *)work;
    g_autofree char *tree = g_strconcat(removal->path, AGENT_TREE_SUFFIX, NULL);

    unlink(removal->path);
    base_remove_tree(AT_FDCWD, tree);
}

static void on_removed(struct wire_work *work)
{
    g_autofree struct removal *removal = (struct removal *)work;

    removal->cache->leaving_bytes -= removal->size_bytes;
    g_free(removal->path);
}

static void evict_oldest(struct agent_cache *cache)
{
    struct agent_file *file = g_queue_pop_head_link(&cache->unused)->data;
    struct removal removal = {{run_removal, on_removed}, cache, file->blob.size, agent_file_path(file)};

    wire_lane_submit(file->worker->disk, g_memdup2(&removal, sizeof removal));
    cache->size_bytes -= file->blob.size;
    cache->leaving_bytes += file->blob.size;
    g_hash_table_remove(cache->files, file);
}

void agent_cache_evict(struct agent_cache *cache)
{
    while (cache->unused.length &&
           (cache->size_bytes > cache->max_bytes || g_hash_table_size(cache->files) > CACHE_MAX_FILES))
        evict_oldest(cache);
}

static uint64_t spare_bytes(void)
{
    struct statvfs disk;
    return statvfs(".", &disk) == 0 ? agent_disk_spare_bytes(&disk) : 0;
}

bool agent_cache_make_room(struct agent_cache *cache, uint64_t size_bytes)
{
    uint64_t room_bytes = spare_bytes();

    while (room_bytes + cache->leaving_bytes < cache->gauge.coming_bytes + size_bytes) {
        if (cache->unused.length == 0)
            return false;
        evict_oldest(cache);
    }
    return true;
}

void agent_cache_review(void *context)
{
    struct agent_worker *worker = context;
    struct agent_cache *cache = &worker->cache;
    uint64_t room_bytes = spare_bytes();

    cache->max_bytes =
        room_bytes ? MIN(CACHE_MAX_BYTES, (room_bytes + cache->size_bytes) / CACHE_DISK_DIVISOR) : 0;
    agent_cache_evict(cache);
    agent_outlook_measure(worker);
    agent_uplink_tell_outlook(worker);
    wire_timer_start(worker->loop, &cache->review, REVIEW_MS);
}

struct agent_file *agent_file_pin(struct agent_worker *worker, uint32_t user, const msg_Blob *blob)
{
    struct agent_cache *cache = &worker->cache;
    struct agent_file key = {*blob, user, worker}, *file = g_hash_table_lookup(cache->files, &key);

    if (!file) {
        file = g_memdup2(&key, sizeof key);
        file->node.data = file;
        cache->size_bytes += blob->size;
        g_hash_table_add(cache->files, file);
    } else if (file->n_pins == 0) {
        g_queue_unlink(&cache->unused, &file->node);
        if (base_seconds_since(file->checked_mono_ns) > TRUST_S)
            file->state = AGENT_FILE_UNCHECKED;
    }
    file->n_pins++;
    return file;
}

void agent_file_unpin(void *memory)
{
    struct agent_file *file = memory;
    struct agent_cache *cache = &file->worker->cache;

    if (--file->n_pins)
        return;
    if (file->state != AGENT_FILE_ABSENT && file->is_fleeting) {
        g_queue_push_head_link(&cache->unused, &file->node);
        evict_oldest(cache);
        return;
    }
    if (file->state != AGENT_FILE_ABSENT) {
        g_queue_push_tail_link(&cache->unused, &file->node);
        return;
    }
    cache->size_bytes -= file->blob.size;
    g_hash_table_remove(cache->files, file);
}

/* ---- Start-up */

static bool parse_hash(const char *name, uint8_t out_hash[WIRE_HASH_BYTES])
{
    return strlen(name) == 2 * (size_t)WIRE_HASH_BYTES &&
           OPENSSL_hexstr2buf_ex(out_hash, WIRE_HASH_BYTES, NULL, name, '\0');
}

static void scan_user(struct agent_worker *worker, int cache_fd, const char *user)
{
    g_autoptr(DIR) dir = base_dir_open(cache_fd, user);
    struct stat status;
    msg_Blob blob;

    for (const char *name; dir && (name = base_dir_next(dir));) {
        if (!parse_hash(name, blob.hash) || fstatat(dirfd(dir), name, &status, 0) < 0) {
            base_remove_tree(dirfd(dir), name);
            continue;
        }
        blob.size = (uint64_t)status.st_size;
        struct agent_file *file = agent_file_pin(worker, (uint32_t)g_ascii_strtoull(user, NULL, 10), &blob);
        file->state = AGENT_FILE_UNCHECKED;
        agent_file_unpin(file);
    }
}

void agent_cache_open(struct agent_worker *worker)
{
    struct agent_cache *cache = &worker->cache;

    *cache = (struct agent_cache){g_hash_table_new_full(wire_hash_table_hash, is_same, g_free, NULL),
                                  .generation = 1};
    mkdir(AGENT_CACHE_DIR, 0700);

    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, AGENT_CACHE_DIR);
    for (const char *user; dir && (user = base_dir_next(dir));)
        scan_user(worker, dirfd(dir), user);
    cache->review = (struct wire_timer){agent_cache_review, worker};
    agent_cache_review(worker);
}
