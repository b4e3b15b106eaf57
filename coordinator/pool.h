/* The coordinator's state. The loop owns all of it but the store, which belongs to the store's lane. */
#pragma once

#include "coordinator/options.h"
#include "coordinator/store/store.h"
#include "sched-core/plan/planner.h"
#include "wire/net/lane.h"
#include "wire/net/tls.h"

#define COORD_MAX_AGENTS 8192
#define COORD_MAX_USERS 100000
#define COORD_MAX_JOBS 4096
#define COORD_MAX_JOBS_PER_USER 1000
#define COORD_MAX_TASKS 262144 /* in the planner's window */
/* Neighbours' jobs are numbered from this times the count of the coordinator's starts. */
#define COORD_LENT_JOBS UINT64_C(1000000000)

/* Hands out the planner's slots, and remembers what stands in each. */
struct coord_slots {
    GPtrArray *items;
    GArray *free; /* of uint32_t */
};

struct coord_pool {
    struct wire_loop *loop;
    struct coord_options options;
    bool embedded;
    SSL_CTX *tls;
    msg_Ticket ticket;     /* the address and pin that tokens carry */
    struct coord_web *web; /* NULL if there is no dashboard */

    struct coord_store store;
    struct wire_lane *store_lane, *hash_lane, *disk_lane;
    struct wire_lane *check_lane; /* reads whole files, which would hold up the others */
    size_t store_backlog_bytes;
    struct wire_timer expiry;
    struct wire_timer quota_review;

    GQueue strangers, members; /* of coord_peer */
    GQueue twins;              /* agents that wait for the answer to a roll call */
    uint64_t n_roll_calls;
    bool has_paused_peers;
    struct wire_timer progress;
    GQueue events;
    GQueue peeks; /* questions about running tasks that agents have yet to answer */

    struct sc_planner *planner;
    struct coord_slots agent_slots, job_slots, task_slots;
    GHashTable *agents; /* by id: those that are connected, hold tasks, or are expected back */
    GHashTable *jobs;   /* by id: those that have not ended */
    uint64_t last_job, last_serial;
    uint64_t last_recovering_job; /* agents may still report attempts of jobs up to this one */
    struct wire_timer plan, recovered;
    GHashTable *awaited; /* ids of the agents that recovery waits for */
    GQueue troubled;     /* tasks that have a record */
    uint64_t n_events;   /* that the planner has been told */
    uint64_t last_spell;
    int64_t full_disk_quiet_mono_ns; /* until when that is not logged again */
    GHashTable *busy_users;          /* ids of those whose usage has changed since it was stored */
    struct wire_timer store_usages;

    GQueue neighbours; /* that it lends to */
    uint64_t last_lent_job;
    uint64_t n_arrivals; /* of agents */

    GHashTable *machines; /* by id: every agent as last seen, for peers/match.c */

    GHashTable *programs; /* by key: those that jobs run, or have just run */
    double allowance_s;   /* what the cost estimator may spend, as of allowance_mono_ns */
    int64_t allowance_mono_ns;
};

static inline uint32_t coord_slots_used(const struct coord_slots *slots)
{
    return slots->items->len - slots->free->len;
}

static inline void *coord_slot_item(const struct coord_slots *slots, uint32_t slot)
{
    return g_ptr_array_index(slots->items, slot);
}

static inline uint32_t coord_slot_take(struct coord_slots *slots, void *item)
{
    if (slots->free->len == 0) {
        g_ptr_array_add(slots->items, item);
        return slots->items->len - 1;
    }

    uint32_t slot = g_array_index(slots->free, uint32_t, slots->free->len - 1);
    g_array_set_size(slots->free, slots->free->len - 1);
    g_ptr_array_index(slots->items, slot) = item;
    return slot;
}

static inline void coord_slot_give(struct coord_slots *slots, uint32_t slot)
{
    g_ptr_array_index(slots->items, slot) = NULL;
    g_array_append_val(slots->free, slot);
}
