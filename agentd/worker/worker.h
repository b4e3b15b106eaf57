/* The worker: the agent's unprivileged half. It talks to the coordinator, keeps the cache, feeds cells, and
 * holds results until they are committed. It never opens a guest's files: launchers send it their content. */
#pragma once

#include "agentd/meter/meter.h"
#include "agentd/worker/inputs/inputs.h"
#include "agentd/worker/machine/machine.h"
#include "agentd/worker/mesh.h"
#include "agentd/worker/uplink.h"

struct agent_worker {
    struct agent_options *options;
    struct wire_loop *loop;
    struct wire_lane *hasher, *disk, *unpacker;
    int keeper_fd;
    struct agent_meter *meter;
    struct agent_share share;
    struct agent_surroundings surroundings;
    struct agent_holdings holdings;
    msg_Shape room; /* the memory and disk of its Outlook */
    struct agent_terms terms;
    struct agent_tenure tenure;
    msg_Facts facts;
    struct agent_uplink uplink;
    struct agent_mpi mpi; /* if it is allowed */
    struct agent_cache cache;
    struct agent_history *history; /* NULL for an embedded agent, which is compared with no other */

    GHashTable *jobs;     /* by id */
    GHashTable *attempts; /* by serial */
    GHashTable *spools;   /* by hash: a GPtrArray of those with that content */
    GQueue waiting, unsent;
    GPtrArray *cells;
    uint32_t busy_cores;
    msg_Reason resting;                /* after a fault or an eviction, it offers nothing for a while */
    int64_t frozen_ns, frozen_mono_ns; /* in all freezes that have ended; when this one began, or 0 */
    uint64_t last_spool, last_cell;
    GQueue visitors;
    bool measuring;       /* the speed, for some of them */
    bool expects_off;     /* by the latest forecast */
    int64_t stop_mono_ns; /* when it was told to stop, or 0 */
    struct wire_timer pump, report, beat, rest, stop;
};

/* Runs until a signal comes, and returns the exit status. `meter` is NULL and `owner_fd` -1 unless shared. */
int agent_worker_run(struct agent_options *options, int keeper_fd, int owner_fd, struct agent_meter *meter);

/* Takes what the keeper has sent. */
void agent_worker_hear_keeper(void *worker);

void agent_worker_rest(struct agent_worker *worker, msg_Reason reason);

/* A clock that stands still while guests are frozen. */
int64_t agent_worker_run_ns(const struct agent_worker *worker);

/* Has waiting attempts looked at when the events in hand have been handled. */
void agent_worker_pump(struct agent_worker *worker);

/* Hands its attempts back, after their checkpoints, and ends the loop. */
void agent_worker_stop(struct agent_worker *worker);
