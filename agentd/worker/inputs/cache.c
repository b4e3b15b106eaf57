/* Input files by user and hash, bounded by evicting the least recently used.
 *
 * Nothing here is synced, so a file from before this start is hashed again before its first use. So is
 * one that a launcher finds written to, and one that comes back into use long after its last check.
 *
 * A file comes from the coordinator, or is copied from a shared folder. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"
#include "wire/files/hash.h"

#define CACHE_MAX_BYTES (20 * GIB)
#define CACHE_MAX_FILES 200000
/* The cache takes at most this part of the disk space that is free without it. */
#define CACHE_DISK_DIVISOR 4
#define REVIEW_MS 60000
#define TRUST_S 3600

enum state {
    ABSENT,
    UNCHECKED,
    COMING,
    PRESENT
};

struct file {
    msg_Blob blob; /* its hash comes first, as the table's key */
    uint32_t user;
    struct agent_worker *worker;
    enum state state;
    int error; /* of the last fetch, until a need has heard of it */
    unsigned n_pins;
    bool is_fleeting; /* it goes with its last pin */
    uint64_t job;     /* in whose name it was last asked for */
    int64_t checked_mono_ns;
    GList node; /* in `unused`, without pins */
};

struct chore {
    struct wire_work work;
    struct file *file;         /* for a check */
    struct agent_cache *cache; /* for a removal, */
    uint64_t size_bytes;       /* of so much */
    char *path;
    char *source; /* for a copy, which is then checked */
    bool intact;
    int error;
};

static gboolean is_same(const void *a, const void *b)
{
    const struct file *first = a, *second = b;
    return first->user == second->user && first->blob.size == second->blob.size &&
           wire_hash_table_equal(a, b);
}

static char *path_of(const struct file *file)
{
    return g_strdup_printf(AGENT_CACHE_DIR "/%u/%s", file->user, wire_hex_of(file->blob.hash).text);
}

static void start_chore(const struct file *about, struct chore chore)
{
    chore.path = path_of(about);
    wire_lane_submit(chore.source ? about->worker->unpacker : about->worker->disk,
                     g_memdup2(&chore, sizeof chore));
}

/* ---- Eviction */

static void run_removal(struct wire_work *work)
{
    g_autofree char *tree = g_strconcat(((struct chore *)work)->path, AGENT_TREE_SUFFIX, NULL);

    unlink(((struct chore *)work)->path);
    base_remove_tree(AT_FDCWD, tree);
}

static void free_chore(struct wire_work *work)
{
    g_free(((struct chore *)work)->path);
    g_free(((struct chore *)work)->source);
    g_free(work);
}

static void on_removed(struct wire_work *work)
{
    ((struct chore *)work)->cache->leaving_bytes -= ((struct chore *)work)->size_bytes;
    free_chore(work);
}

static void evict_oldest(struct agent_cache *cache)
{
    struct file *file = g_queue_pop_head_link(&cache->unused)->data;

    start_chore(file,
                (struct chore){{run_removal, on_removed}, .cache = cache, .size_bytes = file->blob.size});
    cache->size_bytes -= file->blob.size;
    cache->leaving_bytes += file->blob.size;
    g_hash_table_remove(cache->files, file);
}

static void evict(struct agent_cache *cache)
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

static bool make_room(struct agent_cache *cache, uint64_t size_bytes)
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
    evict(cache);
    agent_outlook_measure(worker);
    agent_uplink_tell_outlook(worker);
    wire_timer_start(worker->loop, &cache->review, REVIEW_MS);
}

static struct file *pin(struct agent_worker *worker, uint32_t user, const msg_Blob *blob)
{
    struct agent_cache *cache = &worker->cache;
    struct file key = {*blob, user, worker}, *file = g_hash_table_lookup(cache->files, &key);

    if (!file) {
        file = g_memdup2(&key, sizeof key);
        file->node.data = file;
        cache->size_bytes += blob->size;
        g_hash_table_add(cache->files, file);
    } else if (file->n_pins == 0) {
        g_queue_unlink(&cache->unused, &file->node);
        if (base_seconds_since(file->checked_mono_ns) > TRUST_S)
            file->state = UNCHECKED;
    }
    file->n_pins++;
    return file;
}

static void unpin(void *memory)
{
    struct file *file = memory;
    struct agent_cache *cache = &file->worker->cache;

    if (--file->n_pins)
        return;
    if (file->state != ABSENT && file->is_fleeting) {
        g_queue_push_head_link(&cache->unused, &file->node);
        evict_oldest(cache);
        return;
    }
    if (file->state != ABSENT) {
        g_queue_push_tail_link(&cache->unused, &file->node);
        return;
    }
    cache->size_bytes -= file->blob.size;
    g_hash_table_remove(cache->files, file);
}

/* ---- Arrival */

static void arrive(struct file *file, bool present, int error)
{
    struct agent_worker *worker = file->worker;

    file->state = present ? PRESENT : ABSENT;
    file->error = error;
    file->checked_mono_ns = base_mono_ns();
    worker->cache.generation += !present;
    unpin(file);
    agent_worker_pump(worker);
}

static void report_damage(const struct file *file)
{
    if (file->worker->uplink.registered)
        wire_link_send(file->worker->uplink.link, WIRE_MESSAGE(damage, file->job, true, file->blob));
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct file *file = context;

    agent_gauge_end(&file->worker->cache.gauge, base_mono_ns(), file->blob.size, error == 0);
    agent_uplink_tell_outlook(file->worker);
    if (error == -EBADMSG || error == -ENODATA)
        report_damage(file);
    /* A lost link or a job that has ended is no fault: whoever else needs the file asks again. */
    arrive(file, error == 0, error == -ECANCELED ? 0 : error);
}

static void run_check(struct wire_work *work)
{
    struct chore *chore = (struct chore *)work;
    AUTO_CLOSE int fd = open(chore->path, O_RDONLY | O_CLOEXEC);
    msg_Blob found;

    chore->intact =
        fd >= 0 && wire_hash_file(fd, &found) == 0 && wire_hash_table_equal(found.hash, chore->file) &&
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {AGENT_CACHE_MTIME_UNIX_S}}) == 0;
    if (!chore->intact)
        unlink(chore->path);
}

/* A user chose the path, so it must not lead out of the folders that guests can read anyway. */
static int open_source(const struct agent_options *options, const char *source)
{
    const char *folder = wire_folder_holding((const char *const *)options->folders, source);
    AUTO_CLOSE int dir_fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;

    return dir_fd < 0 ? -ENOENT
                      : base_open_beneath(dir_fd, base_path_within(folder, source), O_RDONLY | O_NONBLOCK, 0);
}

static int copy_source(const struct chore *chore)
{
    g_autofree char *folder = g_path_get_dirname(chore->path);
    AUTO_CLOSE int from_fd = open_source(chore->file->worker->options, chore->source);
    struct stat status;

    if (from_fd < 0 || fstat(from_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != chore->file->blob.size)
        return -ESTALE;
    mkdir(folder, 0711);
    unlink(chore->path);

    AUTO_CLOSE int to_fd = open(chore->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return to_fd < 0 ? -errno : base_copy(from_fd, to_fd);
}

static void run_copy(struct wire_work *work)
{
    struct chore *chore = (struct chore *)work;
    int error = copy_source(chore);

    run_check(work);
    chore->error = chore->intact ? 0 : error < 0 ? error : -ESTALE;
}

static void on_copied(struct wire_work *work)
{
    const struct chore *chore = (struct chore *)work;

    arrive(chore->file, chore->intact, chore->error);
    free_chore(work);
}

/* A cell goes on sharing the content of a lent file, even once the cache has a good one. */
static void close_borrowers(void *id, void *job, void *context)
{
    const struct file *file = context;

    if (((const struct agent_job *)job)->brief.user == file->user)
        agent_cells_close_job(file->worker, job);
}

static void on_checked(struct wire_work *work)
{
    struct file *file = ((struct chore *)work)->file;

    if (!((struct chore *)work)->intact && file->checked_mono_ns && file->blob.size >= AGENT_LEND_MIN_BYTES)
        g_hash_table_foreach(file->worker->jobs, close_borrowers, file);
    arrive(file, ((struct chore *)work)->intact, 0);
    free_chore(work);
}

static const char *source_of(const struct agent_need *need, const struct file *file)
{
    return need->sources ? g_hash_table_lookup(need->sources, file) : NULL;
}

static void bring(struct file *file, const char *source, uint64_t job)
{
    g_autofree char *path = path_of(file);

    file->job = job;
    if (file->state == UNCHECKED) {
        start_chore(file, (struct chore){{run_check, on_checked}, file});
    } else if (!make_room(&file->worker->cache, file->blob.size)) {
        file->error = -ENOSPC;
        return;
    } else if (source) {
        start_chore(file, (struct chore){{run_copy, on_copied}, file, .source = g_strdup(source)});
    } else {
        agent_gauge_begin(&file->worker->cache.gauge, base_mono_ns(), file->blob.size);
        wire_fetch(file->worker->uplink.fetcher,
                   &(struct wire_fetch_order){job, file->blob, path, .done = on_fetched, .context = file,
                                              .mtime_unix_s = AGENT_CACHE_MTIME_UNIX_S});
    }
    file->state = COMING;
    file->n_pins++;
}

/* ---- Needs */

void agent_need_add(struct agent_worker *worker, struct agent_need *need, uint32_t user, const msg_Blob *blob)
{
    if (!need->files)
        need->files = g_ptr_array_new_with_free_func(unpin);
    g_ptr_array_add(need->files, pin(worker, user, blob));
}

void agent_need_init(struct agent_worker *worker, struct agent_need *need, uint32_t user, struct bytes inputs)
{
    *need = (struct agent_need){0};
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);) {
        if (!input.has_blob)
            continue;
        agent_need_add(worker, need, user, &input.blob);
        if (input.source.size && !need->sources)
            need->sources = g_hash_table_new_full(NULL, NULL, NULL, g_free);
        if (input.source.size)
            g_hash_table_insert(need->sources, need->files->pdata[need->files->len - 1],
                                bytes_to_text(input.source));
    }
    evict(&worker->cache);
}

void agent_need_make_fleeting(const struct agent_need *need)
{
    for (guint i = 0; need->files && i < need->files->len; i++)
        ((struct file *)need->files->pdata[i])->is_fleeting = true;
}

void agent_need_fini(struct agent_worker *worker, struct agent_need *need)
{
    g_clear_pointer(&need->files, g_ptr_array_unref);
    g_clear_pointer(&need->sources, g_hash_table_unref);
    evict(&worker->cache);
}

void agent_need_ask(struct agent_worker *worker, struct agent_need *need, uint64_t job)
{
    if (!need->files || !worker->uplink.registered || need->generation == worker->cache.generation)
        return;
    need->generation = worker->cache.generation;
    for (guint i = need->n_present; i < need->files->len; i++) {
        struct file *file = need->files->pdata[i];
        if (file->state == UNCHECKED || (file->state == ABSENT && !file->error))
            bring(file, source_of(need, file), job);
    }
}

bool agent_need_is_met(struct agent_need *need)
{
    for (; need->files && need->n_present < need->files->len; need->n_present++)
        if (((const struct file *)need->files->pdata[need->n_present])->state != PRESENT)
            return false;
    return true;
}

int agent_need_check(struct agent_worker *worker, struct agent_need *need, uint64_t job)
{
    agent_need_ask(worker, need, job);
    if (agent_need_is_met(need))
        return 1;

    struct file *file = need->files->pdata[need->n_present];
    int error = file->error;
    /* The next to need it tries again. */
    file->error = 0;
    worker->cache.generation += error != 0;
    return error;
}

const char *agent_need_source(const struct agent_need *need)
{
    return need->sources && need->n_present < need->files->len
               ? source_of(need, need->files->pdata[need->n_present])
               : NULL;
}

static void doubt(const struct agent_need *need)
{
    for (guint i = 0; need->files && i < need->files->len; i++) {
        struct file *file = need->files->pdata[i];
        file->state = file->state == PRESENT ? UNCHECKED : file->state;
    }
}

static void recount(void *serial, void *value, void *unused)
{
    ((struct agent_attempt *)value)->need.n_present = 0;
}

static void recount_job(void *id, void *value, void *unused)
{
    ((struct agent_job *)value)->need.n_present = 0;
}

void agent_cache_doubt(struct agent_attempt *attempt)
{
    doubt(&attempt->need);
    doubt(&attempt->job->need);
    g_hash_table_foreach(attempt->worker->attempts, recount, NULL);
    g_hash_table_foreach(attempt->worker->jobs, recount_job, NULL);
    attempt->worker->cache.generation++;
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
        struct file *file = pin(worker, (uint32_t)g_ascii_strtoull(user, NULL, 10), &blob);
        file->state = UNCHECKED;
        unpin(file);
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
