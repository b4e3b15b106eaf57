/* Outputs too large for a message, kept on disk until the coordinator has them. They do not survive a
 * restart: their tasks run again. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/worker/worker.h"
#include "base/auto.h"
#include "base/files.h"
#include "wire/files/hash.h"

struct agent_spool {
    struct wire_work removal;
    msg_Blob blob;
    struct agent_worker *worker;
    char *path;
    void (*progress)(void *context, size_t backlog_bytes); /* NULL once freed by its owner */
    void *context;
    size_t backlog_bytes;
    bool sealed;

    /* The lane's own while there is a backlog. */
    int fd, error;
    EVP_MD_CTX *hash;
};

struct part {
    struct wire_work work;
    struct agent_spool *spool;
    size_t size;
    uint8_t data[];
};

static void write_part(struct wire_work *work)
{
    const struct part *part = (const struct part *)work;
    struct agent_spool *spool = part->spool;

    if (spool->fd < 0 && !spool->error &&
        (spool->fd = open(spool->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        spool->error = -errno;
    if (!spool->error)
        spool->error = base_write_all(spool->fd, bytes_at(part->data, part->size));
    wire_hash_add(spool->hash, bytes_at(part->data, part->size));
}

static void on_written(struct wire_work *work)
{
    g_autofree struct part *part = (struct part *)work;
    struct agent_spool *spool = part->spool;

    spool->backlog_bytes -= part->size;
    if (spool->progress)
        spool->progress(spool->context, spool->backlog_bytes);
}

size_t agent_spool_add(struct agent_spool *spool, struct bytes data)
{
    if (data.size) {
        struct part *part = g_malloc(sizeof *part + data.size);
        *part = (struct part){{write_part, on_written}, spool, data.size};
        memcpy(part->data, data.data, data.size);
        spool->blob.size += data.size;
        spool->backlog_bytes += data.size;
        wire_lane_submit(spool->worker->disk, &part->work);
    }
    return spool->backlog_bytes;
}

int agent_spool_seal(struct agent_spool *spool, msg_Blob *out_blob)
{
    GHashTable *spools = spool->worker->spools;

    base_close(&spool->fd);
    if (spool->error < 0)
        return spool->error;
    wire_hash_end(g_steal_pointer(&spool->hash), spool->blob.hash);

    GPtrArray *twins = g_hash_table_lookup(spools, spool->blob.hash);
    if (!twins)
        g_hash_table_insert(spools, g_memdup2(spool->blob.hash, WIRE_HASH_BYTES), twins = g_ptr_array_new());
    g_ptr_array_add(twins, spool);
    spool->sealed = true;
    *out_blob = spool->blob;
    return 0;
}

void agent_spool_locate(void *worker, struct wire_read *read, const msg_Want *want)
{
    const GPtrArray *twins = g_hash_table_lookup(((struct agent_worker *)worker)->spools, want->hash);
    wire_read_file(read, twins ? ((const struct agent_spool *)twins->pdata[0])->path : NULL);
}

static void run_removal(struct wire_work *work)
{
    struct agent_spool *spool = (struct agent_spool *)work;
    base_close(&spool->fd);
    unlink(spool->path);
}

static void on_removed(struct wire_work *work)
{
    g_autofree struct agent_spool *spool = (struct agent_spool *)work;
    EVP_MD_CTX_free(spool->hash);
    g_free(spool->path);
}

struct agent_spool *agent_spool_new(struct agent_worker *worker,
                                    void (*progress)(void *context, size_t backlog_bytes), void *context)
{
    struct agent_spool *spool = g_new(struct agent_spool, 1);

    *spool = (struct agent_spool){
        .removal = {run_removal, on_removed},
        .worker = worker,
        .path = g_strdup_printf(AGENT_SPOOL_DIR "/%lu", ++worker->last_spool),
        .progress = progress,
        .context = context,
        .fd = -1,
        .hash = wire_hash_begin(),
    };
    return spool;
}

void agent_spool_free(struct agent_spool *spool)
{
    GPtrArray *twins = spool->sealed ? g_hash_table_lookup(spool->worker->spools, spool->blob.hash) : NULL;

    if (twins && g_ptr_array_remove(twins, spool) && twins->len == 0)
        g_hash_table_remove(spool->worker->spools, spool->blob.hash);
    spool->progress = NULL;
    /* The lane keeps order, so writes and reads that are under way come first. */
    wire_lane_submit(spool->worker->disk, &spool->removal);
}

void agent_spools_init(struct agent_worker *worker)
{
    worker->spools = g_hash_table_new_full(wire_hash_table_hash, wire_hash_table_equal, g_free,
                                           (GDestroyNotify)g_ptr_array_unref);
    base_remove_tree(AT_FDCWD, AGENT_SPOOL_DIR);
    mkdir(AGENT_SPOOL_DIR, 0700);
}
