/* The memory that a launcher shares with the process that hosts its plugin. Tasks and results pass through it
 * a batch at a time, so a short task costs no system call; and it outlives the host, so a crash loses only
 * the task that was running. */
#pragma once

#include <fallow/task.h>
#include <stdatomic.h>

#include "agentd/agent.h"

/* The host starts no more tasks of a batch once so much of the slate is in use. */
#define CELL_SLATE_BATCH_BYTES (16 * MIB)

/* One byte on their socket. The launcher answers CELL_CUE_SAVED in kind, once it has copied the checkpoint.
 */
enum cell_cue {
    CELL_CUE_GO = 'g',
    CELL_CUE_ENDED = 'e',
    CELL_CUE_SAVED = 's'
};

struct cell_span {
    size_t at, size; /* in `bytes` */
};

struct cell_slate {
    uint32_t n_tasks;
    _Atomic uint32_t n_started; /* the launcher sets it past `n_tasks` to keep the rest from starting */
    _Atomic uint32_t n_done;
    size_t used_bytes, checkpoint_bytes;
    struct cell_slot {
        struct cell_span data, saved, reply;
        float run_s;
    } slots[AGENT_PLUGIN_BATCH_MAX_TASKS];
    /* Only what is touched takes memory. */
    _Alignas(64) uint8_t bytes[3 * FALLOW_MAX_BYTES + 2 * CELL_SLATE_BATCH_BYTES];
    uint8_t checkpoint[FALLOW_MAX_BYTES];
};

/* Starts a span after those in use, aligned for any type. */
static inline struct cell_span cell_slate_next(struct cell_slate *slate)
{
    slate->used_bytes = (slate->used_bytes + 63) & ~(size_t)63;
    return (struct cell_span){slate->used_bytes};
}

/* host.c: loads the plugin, and runs a batch at each CELL_CUE_GO. */
_Noreturn void cell_host_serve(const char *plugin_path, struct cell_slate *slate, int cue_fd);
