/* The keeper: the agent's privileged half. It watches the owner, starts and destroys cells, and freezes them.
 * It reads nothing from the network. A personal agent's keeper only starts and destroys cells. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "agentd/agent.h"
#include "agentd/meter/meter.h"

/* fallow.slice/agent-N, with a cgroup for each cell below it. */
struct agent_cgroup {
    int slice_fd, fd;
    unsigned instance; /* N: no other agent on this machine has it */
    bool is_idle;      /* cpu.idle is in force */
};

struct agent_keeper_cell {
    unsigned slot; /* gives its uid */
    uint64_t number;
    uint32_t cores;
    int pid_fd, socket_fd, cgroup_fd, freeze_fd;
    bool frozen;
    atomic_bool dying;
};

/* Decides which cells are frozen. Both of the keeper's threads use it. */
struct agent_gate {
    pthread_mutex_t mutex;
    int freeze_fd;    /* of the agent's cgroup */
    GPtrArray *cells; /* oldest first */
    uint32_t thawed_cores;
    bool stalled, frozen;
};

struct agent_keeper {
    const struct agent_options *options;
    char *launcher_path;
    struct agent_cgroup cgroup;
    struct agent_meter *meter; /* NULL unless shared */
    struct agent_gate gate;
    char *owner_socket_path;
    int worker_fd;
    int wake_watch_fd;
    uint64_t last_cell;
    GThreadPool *janitor;
};

/* ---- keeper.c */

/* Sets up every guard and rehearses a cell, or ends the process saying what is missing. */
void agent_keeper_init(struct agent_keeper *keeper, const struct agent_options *options);

/* The socket on which the worker answers `fallow load`, or -1 if this agent has none. */
int agent_keeper_open_owner_socket(struct agent_keeper *keeper);

/* Serves the worker until it ends or a signal comes, cleans up, and returns the exit status. */
int agent_keeper_run(struct agent_keeper *keeper, pid_t worker, int worker_fd);

/* ---- spawn.c */

/* Starts a launcher for the order, and takes over `socket_fd` whether or not it succeeds. */
int agent_cell_spawn(struct agent_keeper *keeper, const struct agent_cell_order *order, int socket_fd,
                     struct agent_keeper_cell **out_cell);
void agent_cell_kill(const struct agent_keeper *keeper, struct agent_keeper_cell *cell);

/* Waits for the launcher, frees the cell, and has its scratch removed. Returns the launcher's exit status. */
int agent_cell_reap(struct agent_keeper *keeper, struct agent_keeper_cell *cell);

/* The janitor's job: removes the scratch folder of the cell whose number the pointer holds. */
void agent_cell_remove_scratch(void *number, void *unused);

/* ---- cgroup.c */

int agent_cgroup_claim(struct agent_cgroup *cgroup, char **out_why);
void agent_cgroup_release(struct agent_cgroup *cgroup);

/* Makes a cell's cgroup and returns its descriptor. */
int agent_cgroup_add_cell(const struct agent_cgroup *cgroup, uint64_t number);
void agent_cgroup_remove_cell(const struct agent_cgroup *cgroup, uint64_t number);

/* The id of fallow.slice, or 0 if there is none. */
uint64_t agent_cgroup_slice_id(void);

/* ---- gate.c */

void agent_gate_init(struct agent_gate *gate, int cgroup_fd, uint32_t cores);
void agent_gate_add(struct agent_gate *gate, struct agent_keeper_cell *cell);
void agent_gate_remove(struct agent_gate *gate, struct agent_keeper_cell *cell);
bool agent_gate_has_cells(struct agent_gate *gate);
void agent_gate_allow(struct agent_gate *gate, uint32_t thawed_cores);
void agent_gate_set_stalled(struct agent_gate *gate, bool stalled);

/* ---- watch.c */

/* Starts the real-time thread that carries out the yield policy and tells the worker its share. */
void agent_watch_start(struct agent_keeper *keeper);

/* The first cell has come. */
void agent_watch_wake(const struct agent_keeper *keeper);
