#include "wire/files/fetch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/queue.h"
#include "wire/files/hash.h"
#include "wire/files/window.h"

/* Files that are asked for by turns, so that a small one does not wait for the end of a large one. */
#define MAX_ACTIVE 8

struct wire_fetcher {
    struct wire_link *link; /* NULL once freed by its owner */
    struct wire_lane *hasher, *disk;
    GHashTable *fetches;    /* by tag */
    GQueue active, waiting; /* with chunks still to ask for */
    struct wire_window window;
    uint32_t last_tag;
};

struct fetch {
    struct wire_work finish;
    struct wire_fetcher *fetcher;
    struct wire_fetch_order order;
    uint32_t tag;
    GQueue *queue; /* that holds `node`, or NULL */
    GList node;
    uint64_t asked_bytes, arrived_bytes;
    unsigned n_storing;
    int error;
    bool finishing;

    /* The lanes' own. */
    EVP_MD_CTX *hash;
    char *draft_path;
    int draft_fd;
    GString *content;
};

struct store {
    struct wire_work work;
    struct fetch *fetch;
    int error;
    size_t size;
    uint8_t *data;
};

static size_t all_windows_bytes;

static size_t chunk_size_at(const struct fetch *fetch, uint64_t offset)
{
    return MIN(WIRE_CHUNK_BYTES, fetch->order.blob.size - offset);
}

/* ---- On the lanes */

static void run_hash(struct wire_work *work)
{
    const struct store *store = (const struct store *)work;
    wire_hash_add(store->fetch->hash, bytes_at(store->data, store->size));
}

static int begin_draft(struct fetch *fetch)
{
    if (fetch->draft_path || !fetch->order.path)
        return 0;

    g_autofree char *folder = g_path_get_dirname(fetch->order.path);
    fetch->draft_path = g_strconcat(fetch->order.path, ".part-XXXXXX", NULL);
    fetch->draft_fd = g_mkstemp_full(fetch->draft_path, O_WRONLY | O_CLOEXEC, 0444);
    if (fetch->draft_fd < 0 && errno == ENOENT) {
        g_mkdir_with_parents(folder, 0711);
        memset(strrchr(fetch->draft_path, '-') + 1, 'X', strlen("XXXXXX"));
        fetch->draft_fd = g_mkstemp_full(fetch->draft_path, O_WRONLY | O_CLOEXEC, 0444);
    }
    if (fetch->draft_fd < 0)
        return -errno;
    /* Finds a full disk before the transfer rather than after it. */
    if (fetch->order.blob.size > WIRE_CHUNK_BYTES &&
        fallocate(fetch->draft_fd, 0, 0, (off_t)fetch->order.blob.size) < 0 && errno != EOPNOTSUPP)
        return -errno;
    if (fetch->order.blob.size >= WIRE_DIRECT_MIN_BYTES)
        fcntl(fetch->draft_fd, F_SETFL, O_DIRECT);
    return 0;
}

static void run_store(struct wire_work *work)
{
    struct store *store = (struct store *)work;
    struct fetch *fetch = store->fetch;
    struct bytes data = bytes_at(store->data, store->size);

    if ((store->error = begin_draft(fetch)) < 0)
        return;
    if (fetch->order.blob.size >= WIRE_DIRECT_MIN_BYTES && data.size % WIRE_DIRECT_ALIGNMENT)
        fcntl(fetch->draft_fd, F_SETFL, 0);
    store->error = base_write_all(fetch->draft_fd, data);
}

static int complete_draft(struct fetch *fetch)
{
    int error = fetch->error ? fetch->error : begin_draft(fetch);
    uint8_t hash[WIRE_HASH_BYTES];

    wire_hash_end(fetch->hash ? fetch->hash : wire_hash_begin(), hash);
    if (error < 0)
        return error;
    if (!wire_hash_table_equal(hash, fetch->order.blob.hash))
        return -EBADMSG;
    if (fetch->order.mtime_unix_s &&
        futimens(fetch->draft_fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {fetch->order.mtime_unix_s}}) <
            0)
        return -errno;
    if (fetch->order.path && ((fetch->order.durable && fdatasync(fetch->draft_fd) < 0) ||
                              rename(fetch->draft_path, fetch->order.path) < 0))
        return -errno;
    return 0;
}

static void run_finish(struct wire_work *work)
{
    struct fetch *fetch = (struct fetch *)work;

    fetch->error = complete_draft(fetch);
    if (fetch->error < 0 && fetch->draft_fd >= 0)
        unlink(fetch->draft_path);
    base_close(&fetch->draft_fd);
}

/* ---- On the loop */

static void free_if_unused(struct wire_fetcher *fetcher)
{
    if (fetcher->link || g_hash_table_size(fetcher->fetches))
        return;
    g_hash_table_unref(fetcher->fetches);
    g_free(fetcher);
}

static void on_finished(struct wire_work *work)
{
    g_autofree struct fetch *fetch = (struct fetch *)work;
    struct wire_fetcher *fetcher = fetch->fetcher;

    fetch->order.done(fetch->order.context, fetch->error,
                      fetch->content ? bytes_of(fetch->content) : bytes_at(NULL, 0));
    g_hash_table_remove(fetcher->fetches, GUINT_TO_POINTER(fetch->tag));
    buffer_free(fetch->content);
    g_free(fetch->draft_path);
    g_free((char *)fetch->order.path);
    free_if_unused(fetcher);
}

static void move_to(struct fetch *fetch, GQueue *queue)
{
    base_queue_move(&fetch->node, &fetch->queue, queue);
}

/* Notes a first error, and finishes the fetch once nothing of it is under way. */
static void settle(struct fetch *fetch, int error)
{
    if (fetch->finishing)
        return;
    if (error < 0 && !fetch->error) {
        fetch->error = error;
        move_to(fetch, NULL);
    }
    if (!fetch->queue && fetch->arrived_bytes == fetch->asked_bytes && fetch->n_storing == 0) {
        fetch->finishing = true;
        wire_lane_submit(fetch->fetcher->disk, &fetch->finish);
    }
}

static void ask_more(struct wire_fetcher *fetcher)
{
    while (fetcher->link && wire_window_is_open(&fetcher->window)) {
        if (fetcher->active.length < MAX_ACTIVE && fetcher->waiting.length)
            move_to(g_queue_peek_head(&fetcher->waiting), &fetcher->active);
        struct fetch *fetch = g_queue_peek_head(&fetcher->active);
        if (!fetch)
            return;

        size_t size = chunk_size_at(fetch, fetch->asked_bytes);
        msg_Message *message = WIRE_MESSAGE(want, .job = fetch->order.job, .offset = fetch->asked_bytes,
                                            .size = (uint32_t)size, .tag = fetch->tag);
        memcpy(message->want.hash, fetch->order.blob.hash, WIRE_HASH_BYTES);
        wire_link_send(fetcher->link, message);
        wire_window_take(&fetcher->window, size);
        fetch->asked_bytes += size;
        move_to(fetch, fetch->asked_bytes < fetch->order.blob.size ? &fetcher->active : NULL);
    }
}

static void on_stored(struct wire_work *work)
{
    g_autofree struct store *store = (struct store *)work;
    struct fetch *fetch = store->fetch;

    fetch->n_storing--;
    wire_window_give(&fetch->fetcher->window, store->size);
    settle(fetch, store->error);
    ask_more(fetch->fetcher);
}

static void on_hashed(struct wire_work *work)
{
    const struct store *store = (const struct store *)work;
    struct fetch *fetch = store->fetch;

    if (fetch->order.path) {
        *work = (struct wire_work){run_store, on_stored};
        wire_lane_submit(fetch->fetcher->disk, work);
    } else {
        fetch->content = bytes_copy(bytes_at(store->data, store->size));
        on_stored(work);
    }
}

/* Accounts for the next chunk as lost. */
static void skip_chunk(struct fetch *fetch)
{
    size_t size = chunk_size_at(fetch, fetch->arrived_bytes);
    fetch->arrived_bytes += size;
    wire_window_give(&fetch->fetcher->window, size);
}

int wire_fetcher_take(struct wire_fetcher *fetcher, const msg_Chunk *chunk)
{
    struct fetch *fetch = g_hash_table_lookup(fetcher->fetches, GUINT_TO_POINTER(chunk->tag));

    if (!fetch || fetch->arrived_bytes == fetch->asked_bytes || chunk->offset != fetch->arrived_bytes ||
        (!chunk->missing && chunk->data.size != chunk_size_at(fetch, chunk->offset)))
        return -EBADMSG;
    if (chunk->missing || fetch->error) {
        skip_chunk(fetch);
        settle(fetch, -ENODATA);
        ask_more(fetcher);
        return 0;
    }

    struct store *store = g_malloc(sizeof *store + WIRE_DIRECT_ALIGNMENT + chunk->data.size);
    *store = (struct store){{run_hash, on_hashed}, fetch, .size = chunk->data.size};
    store->data = (uint8_t *)(store + 1) + -(uintptr_t)(store + 1) % WIRE_DIRECT_ALIGNMENT;
    memcpy(store->data, chunk->data.data, chunk->data.size);
    fetch->arrived_bytes += chunk->data.size;
    fetch->n_storing++;
    if (!fetch->hash)
        fetch->hash = wire_hash_begin();
    wire_lane_submit(fetcher->hasher, &store->work);
    return 0;
}

void wire_fetch(struct wire_fetcher *fetcher, const struct wire_fetch_order *order)
{
    struct fetch *fetch = g_new(struct fetch, 1);

    *fetch = (struct fetch){{run_finish, on_finished}, fetcher,         *order,
                            ++fetcher->last_tag,       .node = {fetch}, .draft_fd = -1};
    fetch->order.path = g_strdup(order->path);
    g_hash_table_insert(fetcher->fetches, GUINT_TO_POINTER(fetch->tag), fetch);
    if (order->blob.size)
        move_to(fetch, &fetcher->waiting);
    settle(fetch, 0);
    ask_more(fetcher);
}

static void cancel_if_of_job(void *tag, void *value, void *job)
{
    struct fetch *fetch = value;
    if (fetch->order.job == *(const uint64_t *)job)
        settle(fetch, -ECANCELED);
}

void wire_fetcher_cancel(struct wire_fetcher *fetcher, uint64_t job)
{
    g_hash_table_foreach(fetcher->fetches, cancel_if_of_job, &job);
}

static void abandon(void *tag, void *value, void *unused)
{
    struct fetch *fetch = value;
    bool incomplete = fetch->arrived_bytes < fetch->order.blob.size;

    while (fetch->arrived_bytes < fetch->asked_bytes)
        skip_chunk(fetch);
    settle(fetch, incomplete ? -ECANCELED : 0);
}

struct wire_fetcher *wire_fetcher_new(struct wire_link *link, struct wire_lane *hasher,
                                      struct wire_lane *disk)
{
    struct wire_fetcher *fetcher = g_new(struct wire_fetcher, 1);
    *fetcher = (struct wire_fetcher){link, hasher, disk, g_hash_table_new(NULL, NULL),
                                     .window = {WIRE_FETCH_WINDOW_BYTES, &all_windows_bytes}};
    return fetcher;
}

void wire_fetcher_free(struct wire_fetcher *fetcher)
{
    fetcher->link = NULL;
    g_hash_table_foreach(fetcher->fetches, abandon, NULL);
    free_if_unused(fetcher);
}

const char *wire_fetch_explain(int error)
{
    if (error == -ENODATA)
        return "its sender can no longer read it";
    return error == -EBADMSG ? "its content is not what its hash promised" : g_strerror(-error);
}
