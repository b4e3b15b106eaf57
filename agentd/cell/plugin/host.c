/* The process in which a plugin's worker half stays loaded. It is a guest like any other. */
#include <stdio.h>
#include <unistd.h>

#include "agentd/cell/plugin/slate.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "wire/format/plugin.h"

/* Checkpoints are at least this far apart, and take at most this part of a task's time. */
#define SAVE_PAUSE_NS NS_PER_S
#define SAVE_REST_FACTOR 50

static struct {
    const struct fallow_plugin *plugin;
    struct cell_slate *slate;
    struct cell_slot *slot; /* of the running task */
    int cue_fd;
    int64_t next_save_mono_ns;
} host;

G_GNUC_PRINTF(2, 3) G_GNUC_NORETURN static void fail(struct fallow_task *task, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(NULL);
    _exit(BASE_EXIT_FAILED);
}

static void cue(char what)
{
    if (base_write_all(host.cue_fd, bytes_at(&what, 1)) < 0)
        _exit(BASE_EXIT_DONE);
}

static void await_cue(void)
{
    char what;

    if (base_read_all(host.cue_fd, &what, 1) != 1)
        _exit(BASE_EXIT_DONE);
}

static void reply(struct fallow_task *task, const void *data, size_t size)
{
    struct cell_span *span = &host.slot->reply;

    if (size > FALLOW_MAX_BYTES - span->size)
        fail(task, "fallow: a task's result can take at most 1 GiB; split the task.");
    if (size)
        memcpy(host.slate->bytes + span->at + span->size, data, size);
    span->size += size;
}

static void save(struct fallow_task *task, const void *data, size_t size)
{
    int64_t start_mono_ns = base_mono_ns();

    if (!host.plugin->saves)
        fail(task, "fallow: the plugin calls save(), so its fallow_plugin needs .saves = 1.");
    if (size > FALLOW_MAX_BYTES)
        fail(task, "fallow: a checkpoint can take at most 1 GiB.");
    if (start_mono_ns < host.next_save_mono_ns || size == 0)
        return;
    memcpy(host.slate->checkpoint, data, size);
    host.slate->checkpoint_bytes = size;
    cue(CELL_CUE_SAVED);
    await_cue();
    host.next_save_mono_ns =
        base_mono_ns() + MAX(SAVE_PAUSE_NS, SAVE_REST_FACTOR * (base_mono_ns() - start_mono_ns));
}

static void run_slot(struct cell_slot *slot, void **kept)
{
    struct cell_slate *slate = host.slate;
    int64_t start_mono_ns = base_mono_ns();
    struct fallow_task task = {
        .data = slate->bytes + slot->data.at,
        .size = slot->data.size,
        .saved = slot->saved.size ? slate->bytes + slot->saved.at : NULL,
        .saved_size = slot->saved.size,
        .kept = *kept,
        .reply = reply,
        .save = save,
        .fail = fail,
    };

    host.slot = slot;
    host.next_save_mono_ns = start_mono_ns + SAVE_PAUSE_NS;
    slot->reply = cell_slate_next(slate);
    host.plugin->work(&task);
    fflush(stdout);
    *kept = task.kept;
    slate->used_bytes += slot->reply.size;
    slot->run_s = (float)MAX(base_mono_ns() - start_mono_ns, 1) / NS_PER_S;
}

void cell_host_serve(const char *plugin_path, struct cell_slate *slate, int cue_fd)
{
    char *why = NULL;
    void *kept = NULL;

    host.slate = slate;
    host.cue_fd = cue_fd;
    /* What a task printed before its crash is the best clue to it. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (wire_plugin_load(plugin_path, &host.plugin, &why) < 0)
        fail(NULL, "fallow: cannot load the plugin on this machine: %s.", why);
    for (;; cue(CELL_CUE_ENDED)) {
        await_cue();
        for (uint32_t index; (index = slate->n_started++) < slate->n_tasks;) {
            run_slot(&slate->slots[index], &kept);
            slate->n_done++;
            if (slate->used_bytes > CELL_SLATE_BATCH_BYTES)
                break;
        }
    }
}
