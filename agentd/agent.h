/* What the agent's three programs agree on: the keeper, the worker, and each cell's launcher.
 *
 * The state folder is the keeper's working folder, and the worker's is `worker` inside it:
 *
 *     cells/N/                  a cell's scratch space
 *     root/                     empty: where a cell assembles its root
 *     token                     left by `enrol`, until the pool has let the agent in
 *     worker/identity           the credential
 *     worker/terms.1            the owner's pause, cap and quiet hours
 *     worker/history.db         when the machine was free, and its speed
 *     worker/mpi.pem            the key by which other agents of a gang know this one
 *     worker/cache/USER/HASH    input files
 *     worker/cache/USER/HASH.d  those that are bundles, unpacked
 *     worker/spool/             large outputs and snapshots, until the coordinator has committed them
 */
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include "base/hours.h"
#include "sched-core/yield.h"
#include "wire/format/message.h"
#include "wire/format/software.h"

#define AGENT_SERVICE "fallow-agentd.service"

#define AGENT_TOKEN_FILE "token"
#define AGENT_CELLS_DIR "cells"
#define AGENT_ROOT_DIR "root"
#define AGENT_WORKER_DIR "worker"
#define AGENT_IDENTITY_FILE "identity"
#define AGENT_CACHE_DIR "cache"
#define AGENT_TREE_SUFFIX ".d"
#define AGENT_SPOOL_DIR "spool"
#define AGENT_LENT_DIR "lent" /* in a cell's scratch space: links to the cache */

/* From the range that systemd leaves unassigned. The worker has the first; each agent on a machine takes
 * a block after it, with a uid for each cell. */
#define AGENT_WORKER_UID 0x70FA0000U
#define AGENT_MAX_CELLS 1024
#define AGENT_MAX_INSTANCES 256

/* An input this large is lent to a cell through an overlay rather than copied into it. */
#define AGENT_LEND_MIN_BYTES (8 * MIB)
#define AGENT_MAX_LENT 256
#define AGENT_LENT_PREFIX ".fallow-lent-"
/* A cached file gets this time once its hash is found right, so that any later write shows at a glance. */
#define AGENT_CACHE_MTIME_UNIX_S 1000000000

/* While there are cells, the worker shows the keeper this often that it is alive, and the keeper shows the
 * launchers. After a silence of AGENT_STALLED_NS, guests are stopped. */
#define AGENT_BEAT_MS 200
#define AGENT_STALLED_NS INT64_C(700000000)

/* An evicted guest that saves on a signal may run this long to do so, even while others are frozen. */
#define AGENT_GRACE_MS 10000
/* An agent that is told to stop waits this long at most for its guests' checkpoints to reach the pool. */
#define AGENT_STOP_MS 25000

#define AGENT_PLUGIN_BATCH_MAX_TASKS 512
#define AGENT_MAX_FOLDERS 32
#define AGENT_REHEARSAL_CELL 1

#define AGENT_TUNNEL_DEVICE "/dev/net/tun"
#define AGENT_TUNNEL_NAME "gang"

/* Of a gang's cell, in 10.74.0.0/16. The cell has no other network, so nothing can clash with it. */
static inline uint32_t agent_seat_address(uint32_t place)
{
    return (10U << 24 | 74U << 16) + place + 1;
}

enum agent_trust {
    AGENT_SHARED,   /* root, and every guard */
    AGENT_PERSONAL, /* its starter's rights; files are shipped */
    AGENT_EMBEDDED, /* its starter's rights; tasks run in place */
};

struct agent_options {
    enum agent_trust trust;
    const char *state, *token, *name;
    uint32_t cores;
    bool dedicated;
    bool is_temporary;                   /* its state folder goes when it does */
    double leave_idle_s, leave_within_s; /* 0 for never */
    atomic_bool keeps_awake;             /* a reload changes these two under the keeper's threads */
    const struct sc_yield_policy *_Atomic policy;
    const char *hours_text; /* NULL for always */
    struct base_hours hours;
    char *folders[AGENT_MAX_FOLDERS + 1]; /* that guests may read; ends with NULL */
    GString *folder_list;                 /* the same, as a list */
    bool allows_mpi;
    uint16_t mpi_port;   /* 0 for any */
    const char *site;    /* NULL for the subnet */
    msg_Ticket identity; /* with the credential; for an embedded agent, unused */
    const char *address;
    bool is_new; /* the coordinator has not accepted this credential yet */
    bool has_invitation;
    uint8_t invitation[WIRE_SECRET_BYTES];
    bool is_enrolling; /* the invitation is from AGENT_TOKEN_FILE, and nobody waits at a terminal */
    bool is_clone;     /* it asks for this credential to be accepted on the strength of `original` */
    uint8_t original[WIRE_SECRET_BYTES];
    bool is_unsaved; /* the identity differs from the stored one */
};

/* What a reload can change. */
struct agent_reload {
    const struct sc_yield_policy *policy; /* the worker is a fork, so it has this at the same address */
    bool keeps_awake;
    char hours[BASE_HOURS_MAX_LENGTH + 1];
};

struct agent_limits {
    uint64_t memory_bytes, disk_bytes;
    uint64_t streams_bytes; /* of stdout and stderr together */
    uint32_t threads;
    float time_s;    /* 0 for none */
    bool is_cramped; /* the disk limits are below their defaults, for lack of room on this machine */
};

/* The kernel refuses threads a little past the limit, so that the warden gets to see it passed. */
#define AGENT_THREADS_HARD_LIMIT(threads) ((uint64_t)(threads) / 4 * 5)

/* Why a cell was stopped. */
enum agent_verdict {
    AGENT_NO_VERDICT,
    AGENT_OVER_MEMORY, /* the task's own doing */
    AGENT_OVER_DISK,
    AGENT_OVER_STREAMS,
    AGENT_OVER_THREADS,
    AGENT_OVER_TIME,
    AGENT_SHORT_OF_MEMORY, /* evictions */
    AGENT_SHORT_OF_DISK,
    AGENT_UNWATCHED,
};

/* ---- The worker to the keeper, which tells these apart by their size */

struct agent_standing {
    uint8_t is_in_pool;
};

struct agent_beat {
    uint32_t cores; /* that the owner's and the admin's terms allow */
};

/* Granted once for each cell. */
struct agent_grace {
    uint64_t cell;
};

/* What a cell is built for. It comes with the launcher's end of a socket; the worker closes its own end to
 * have the cell destroyed. */
struct agent_cell_order {
    uint64_t number; /* greater than any before it; names its cgroup and its scratch folder */
    uint32_t user, cores;
    struct agent_limits limits;
    char folder[PATH_MAX];
    uint32_t place, n_seats; /* in a gang; with several, the launcher first sends the worker its tunnel */
    uint32_t n_lent;
    uint8_t lent[AGENT_MAX_LENT][WIRE_HASH_BYTES];
    uint32_t n_bundles;
    uint8_t bundles[WIRE_MAX_BUNDLES][WIRE_HASH_BYTES];
    char bundle_paths[WIRE_SOFTWARE_MAX_BYTES]; /* each ends with NUL */
};

/* ---- The keeper to the worker */

struct agent_share {
    uint32_t offered_cores, thawed_cores;
    bool beside_job;
};

struct agent_surroundings {
    bool on_battery, hot, present, has_slept;
};

/* What all guests hold, told when it has moved by a step. */
#define AGENT_HOLDINGS_STEP_BYTES (64 * MIB)
struct agent_holdings {
    uint64_t memory_bytes, disk_bytes;
};

struct agent_notice {
    enum {
        AGENT_SHARE,
        AGENT_SURROUNDINGS,
        AGENT_HOLDINGS,
        AGENT_RELOAD,
        AGENT_CELL_NEWS
    } kind;
    struct agent_share share;
    struct agent_surroundings surroundings;
    struct agent_holdings holdings;
    struct agent_reload reload;
    uint64_t cell; /* a verdict comes before the end of its cell's socket */
    enum agent_verdict verdict;
    bool frozen; /* by itself, while others may run */
};

/* ---- The keeper to a launcher, whose arguments are the folders that guests may read */

#define AGENT_WORKER_FD 3
#define AGENT_PLAN_FD 4
#define AGENT_PULSE_FD 5

struct agent_cell_plan {
    enum agent_trust trust;
    uid_t uid;
    struct agent_cell_order order;
};

struct agent_pulse {
    _Atomic int64_t mono_ns;
};

/* What guests may fill of a disk: all but a twentieth of it, or 5 GiB if that is less; and of its inodes. */
static inline uint64_t agent_disk_spare_bytes(const struct statvfs *disk)
{
    uint64_t free_bytes = disk->f_bavail * disk->f_frsize;
    uint64_t reserve_bytes = MIN(disk->f_blocks * disk->f_frsize / 20, 5 * GIB);

    return free_bytes > reserve_bytes && disk->f_favail >= disk->f_files / 20 ? free_bytes - reserve_bytes
                                                                              : 0;
}
