/* The files that a job or a task needs: pinning them, asking for them, and seeing whether all are here. */
#include "agentd/worker/inputs/file.h"

static const char *source_of(const struct agent_need *need, const struct agent_file *file)
{
    return need->sources ? g_hash_table_lookup(need->sources, file) : NULL;
}

void agent_need_add(struct agent_worker *worker, struct agent_need *need, uint32_t user, const msg_Blob *blob)
{
    if (!need->files)
        need->files = g_ptr_array_new_with_free_func(agent_file_unpin);
    g_ptr_array_add(need->files, agent_file_pin(worker, user, blob));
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
    agent_cache_evict(&worker->cache);
}

void agent_need_make_fleeting(const struct agent_need *need)
{
    for (guint i = 0; need->files && i < need->files->len; i++)
        ((struct agent_file *)need->files->pdata[i])->is_fleeting = true;
}

void agent_need_fini(struct agent_worker *worker, struct agent_need *need)
{
    g_clear_pointer(&need->files, g_ptr_array_unref);
    g_clear_pointer(&need->sources, g_hash_table_unref);
    agent_cache_evict(&worker->cache);
}

void agent_need_ask(struct agent_worker *worker, struct agent_need *need, uint64_t job)
{
    if (!need->files || !worker->uplink.registered || need->generation == worker->cache.generation)
        return;
    need->generation = worker->cache.generation;
    for (guint i = need->n_present; i < need->files->len; i++) {
        struct agent_file *file = need->files->pdata[i];
        if (file->state == AGENT_FILE_UNCHECKED || (file->state == AGENT_FILE_ABSENT && !file->error))
            agent_file_bring(file, source_of(need, file), job);
    }
}

bool agent_need_is_met(struct agent_need *need)
{
    for (; need->files && need->n_present < need->files->len; need->n_present++)
        if (((const struct agent_file *)need->files->pdata[need->n_present])->state != AGENT_FILE_PRESENT)
            return false;
    return true;
}

int agent_need_check(struct agent_worker *worker, struct agent_need *need, uint64_t job)
{
    agent_need_ask(worker, need, job);
    if (agent_need_is_met(need))
        return 1;

    struct agent_file *file = need->files->pdata[need->n_present];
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
        struct agent_file *file = need->files->pdata[i];
        file->state = file->state == AGENT_FILE_PRESENT ? AGENT_FILE_UNCHECKED : file->state;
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
