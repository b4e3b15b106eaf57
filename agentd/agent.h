/* What the agent's three programs agree on: the keeper, the worker, and each cell's launcher.
 *
 * The state folder is the keeper's working folder, and the worker's is `worker` inside it:
 *
 *     cells/N/                  a cell's scratch space
 *     root/                     empty: where a cell assembles its root
 *     worker/identity           the credential
 *     worker/cache/USER/HASH    input files
 *     worker/spool/             large outputs, until the coordinator has committed them
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "wire/format/message.h"

#define AGENT_CELLS_DIR "cells"
#define AGENT_ROOT_DIR "root"
#define AGENT_WORKER_DIR "worker"
#define AGENT_IDENTITY_FILE "identity"
#define AGENT_CACHE_DIR "cache"
#define AGENT_SPOOL_DIR "spool"

/* From the range that systemd leaves unassigned. The worker has the first; each agent on a machine takes
 * a block after it, with a uid for each cell. */
#define AGENT_WORKER_UID 0x70FA0000U
#define AGENT_MAX_CELLS 1024
#define AGENT_MAX_INSTANCES 256

/* An input this large is lent to a cell through an overlay rather than copied into it. */
#define AGENT_LEND_MIN_BYTES (8 * MIB)
#define AGENT_MAX_LENT 256
#define AGENT_LENT_PREFIX ".fallow-lent-"

/* While there are cells, the worker shows the keeper this often that it is alive. */
#define AGENT_BEAT_MS 250

enum agent_trust {
    AGENT_SHARED,   /* root, and every guard */
    AGENT_PERSONAL, /* its starter's rights; files are shipped */
    AGENT_EMBEDDED, /* its starter's rights; tasks run in place */
};

struct agent_options {
    enum agent_trust trust;
    const char *name;
    uint32_t cores;
    bool dedicated;
    msg_Ticket identity; /* with the credential; for an embedded agent, unused */
    const char *address;
    bool is_new; /* the coordinator has not accepted this credential yet */
    bool has_invitation;
    uint8_t invitation[WIRE_SECRET_BYTES];
};

/* What a cell is built for. The worker sends it to the keeper with the launcher's end of a socket, and
 * closes its own end to have the cell destroyed. A message of one byte is a beat. */
struct agent_cell_order {
    uint32_t user, cores;
    char folder[PATH_MAX];
    uint32_t n_lent;
    uint8_t lent[AGENT_MAX_LENT][WIRE_HASH_BYTES];
};

/* What a launcher reads from AGENT_PLAN_FD when it starts. */
struct agent_cell_plan {
    enum agent_trust trust;
    uid_t uid;
    uint64_t number; /* names its scratch folder */
    struct agent_cell_order order;
};

#define AGENT_WORKER_FD 3
#define AGENT_PLAN_FD 4

/* The keeper to the worker, whenever it changes. */
struct agent_share {
    uint32_t offered_cores, thawed_cores;
};
