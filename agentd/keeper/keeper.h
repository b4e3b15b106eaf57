/* The keeper: the agent's privileged half. It reads nothing from the network, and has four threads:
 *
 *     main          starts and destroys cells, and minds the worker's pulse
 *     watch         real-time: carries out the yield policy
 *     warden        holds cells to their limits, and to what the owner leaves of memory, disk and CPUs
 *     surroundings  power, heat and logind, which can be slow to answer
 *
 * A personal agent's keeper only starts and destroys cells. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "agentd/agent.h"
#include "agentd/meter/meter.h"

/* agent-N, with a cgroup for each cell below it. Its parent is fallow.slice or, for the machine's service,
 * the part of that which systemd has delegated. */
struct agent_cgroup {
    int slice_fd, parent_fd, fd;
    unsigned instance; /* N: no other agent on this machine has it */
    bool has_memory;   /* the memory controller is in force */
};

/* Counted by reference (g_atomic_rc_box): the warden may hold one past its end. */
struct agent_keeper_cell {
    unsigned slot; /* gives its uid */
    uint64_t number;
    uint32_t cores;
    struct agent_limits limits;
    int pid_fd, socket_fd, cgroup_fd, freeze_fd;
    atomic_bool frozen, dying;
    atomic_bool sweeps_cache;
    _Atomic enum agent_verdict verdict;
    int64_t grace_mono_ns; /* when its grace ends, or 0; under the gate's mutex */

    /* The warden's own. */
    uint64_t memory_bytes, scratch_bytes;
    uint64_t filled_bytes; /* what the disk has lost since the scratch was measured */
    int64_t probe_mono_ns; /* when the next step of judging its use of the cache is due */
    bool is_probed, is_confined, told_frozen;
};

/* What each party allows. Guests get the least. */
enum agent_allowance {
    AGENT_BY_POLICY,
    AGENT_BY_SURROUNDINGS,
    AGENT_BY_WORKER,
    AGENT_BY_PULSE,
    AGENT_N_ALLOWANCES
};

/* Decides which cells are frozen. Every thread uses it. */
struct agent_gate {
    pthread_mutex_t mutex;
    int freeze_fd;    /* of the agent's cgroup */
    GPtrArray *cells; /* oldest first; changed only by the main thread */
    uint32_t allowed_cores[AGENT_N_ALLOWANCES];
    atomic_bool frozen;
    bool beside_job;
    struct sc_cpu_set avoided;
    atomic_bool is_hot, is_short_of_memory; /* either suspends every grace */
};

struct agent_keeper {
    struct agent_options *options;
    char *launcher_path;
    struct agent_cgroup cgroup;
    struct agent_meter *meter; /* NULL unless shared */
    struct agent_gate gate;
    char *owner_socket_path;
    int worker_fd;
    int pulse_fd;
    struct agent_pulse *pulse;
    int wake_watch_fd, wake_warden_fd, wake_surroundings_fd;
    uint64_t last_cell;
    atomic_bool holding, present, is_lending;
    GThreadPool *janitor;
};

/* ---- keeper.c */

/* Sets up every guard and rehearses a cell, or ends the process saying what is missing. */
void agent_keeper_init(struct agent_keeper *keeper, struct agent_options *options);

/* The socket on which the worker answers the owner's commands, or -1 if this agent has none. */
int agent_keeper_open_owner_socket(struct agent_keeper *keeper);

/* Serves the worker until it ends or a signal comes, cleans up, and returns the exit status. */
int agent_keeper_run(struct agent_keeper *keeper, pid_t worker, int worker_fd);

/* Never waits: returns false if the worker is too far behind to take it. */
bool agent_keeper_tell(const struct agent_keeper *keeper, struct agent_notice notice);

/* For the other threads: sleeps until the time has passed (-1: never) or `wake_fd` is written. Returns
 * whether `other_fd`, which may be -1, is readable. */
bool agent_keeper_sleep(int wake_fd, int other_fd, int64_t duration_ns);

/* ---- spawn.c */

/* Starts a launcher for the order, and takes over `socket_fd` whether or not it succeeds. */
int agent_cell_spawn(struct agent_keeper *keeper, const struct agent_cell_order *order, int socket_fd,
                     struct agent_keeper_cell **out_cell);

/* The first verdict stands, and is told to the worker when the cell has gone. */
void agent_cell_kill(const struct agent_keeper *keeper, struct agent_keeper_cell *cell,
                     enum agent_verdict verdict);

/* Waits for the launcher, lets go of the cell, and has its scratch removed. Returns the exit status. */
int agent_cell_reap(struct agent_keeper *keeper, struct agent_keeper_cell *cell);
void agent_cell_release(void *cell);

void agent_cell_remove_scratch(uint64_t number);

/* ---- cgroup.c */

int agent_cgroup_claim(struct agent_cgroup *cgroup, char **out_why);
void agent_cgroup_release(struct agent_cgroup *cgroup);

/* Makes a cell's cgroup and returns its descriptor. */
int agent_cgroup_add_cell(const struct agent_cgroup *cgroup, uint64_t number,
                          const struct agent_limits *limits);
void agent_cgroup_remove_cell(const struct agent_cgroup *cgroup, uint64_t number);

/* What the kernel's OOM killer did to a cell, if anything. */
enum agent_verdict agent_cgroup_verdict(int cell_fd);

int agent_cgroup_set(int fd, const char *name, uint64_t value);

/* The id of fallow.slice, or 0 if there is none. */
uint64_t agent_cgroup_slice_id(void);

/* ---- gate.c */

void agent_gate_init(struct agent_gate *gate, int cgroup_fd);
void agent_gate_add(struct agent_gate *gate, struct agent_keeper_cell *cell);
void agent_gate_remove(struct agent_gate *gate, struct agent_keeper_cell *cell);
bool agent_gate_has_cells(struct agent_gate *gate);
void agent_gate_allow(struct agent_gate *gate, enum agent_allowance by, uint32_t cores);
void agent_gate_follow(struct agent_gate *gate, const struct sc_yield_action *action);

/* Lets a cell run for AGENT_GRACE_MS whatever the owner does. The keeper's next pulse after that ends it. */
void agent_gate_grant_grace(struct agent_gate *gate, uint64_t number);

/* A cell's `sweeps_cache` has changed. */
void agent_gate_refresh(struct agent_gate *gate);

/* How things stand, with a new array of references to the cells that are not dying. */
struct agent_gate_view {
    GPtrArray *cells;
    bool frozen, beside_job;
    struct sc_cpu_set avoided;
};
struct agent_gate_view agent_gate_look(struct agent_gate *gate);

/* ---- usage.c: what a cell's processes use. All of it tolerates processes that vanish meanwhile. */

/* A new array of pid_t, from "cgroup.procs" or "cgroup.threads". */
GArray *agent_usage_list(const struct agent_keeper_cell *cell, const char *list_name);

/* Memory that cannot simply be dropped. Without the controller, pages that processes share are counted
 * exactly only once the rough sum passes the cell's limit. */
uint64_t agent_usage_memory(const struct agent_keeper_cell *cell, bool has_controller);

/* Its scratch folder, and deleted files that it holds open. Stops counting past the cell's limit. */
uint64_t agent_usage_scratch(const struct agent_keeper_cell *cell);

/* The memory that it has touched since agent_usage_untouch(). */
void agent_usage_untouch(const struct agent_keeper_cell *cell);
uint64_t agent_usage_touched(const struct agent_keeper_cell *cell);

/* ---- The bodies of the other threads, each in its own file. */

void *agent_watch_run(void *keeper);
void *agent_warden_run(void *keeper);
void *agent_surroundings_run(void *keeper);

/* ---- logind.c: for the surroundings' thread. With no logind, nobody is present and sleep is not held off.
 */

struct agent_logind;
struct agent_logind *agent_logind_new(void);
bool agent_logind_is_present(struct agent_logind *logind);

/* Holds off idle sleep, or lets it come. A suspend that someone asks for is never blocked. */
void agent_logind_keep_awake(struct agent_logind *logind, bool awake);
