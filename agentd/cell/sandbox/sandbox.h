/* Building a cell: what its guests see, and what they may do. */
#pragma once

#include "agentd/agent.h"
#include "base/files.h"

#define CELL_HOME "/guest"

/* Where things are, as a launcher and its guests see them. */
struct cell_places {
    char *work, *home, *tmp;
    const char *shm; /* NULL if it is not the cell's own */
    int cache_fd;    /* the job's user's cached files */
};

/* Ends the launcher with a message if a system call of its set-up failed. Returns `result` otherwise. */
int cell_must(long result, const char *what);

/* ---- mounts.c: as root */

/* Makes the scratch folder, and enters a root that holds only it, the system's programs and `folders`. */
void cell_mounts_enter(const struct agent_cell_plan *plan, char **folders, struct cell_places *out_places);

/* A personal agent's version, with no mounts. */
void cell_places_make(const struct agent_cell_plan *plan, struct cell_places *out_places);

/* The job's user's cached files, or a negative errno. */
int cell_cache_open(const struct agent_cell_plan *plan);

/* ---- bundles.c: all but the last as root */

int cell_bundle_open(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES]);

/* Takes a detached mount for each bundle of the plan. */
void cell_bundles_show(const struct agent_cell_plan *plan, const int *tree_fds, const char *work);

/* Whether a path in the working folder is a bundle's, and so neither an input nor an output. */
bool cell_bundles_hold(const char *path);

/* ---- fences.c */

void cell_lower_priority(void);

/* Priority counts only within a session's autogroup, so that is lowered too. The kernel takes only ten such
 * changes a second from users other than root: while this returns false, call it again later. */
bool cell_lower_autogroup(void);

/* Brings up the loopback, becomes the cell's uid, and raises Landlock and seccomp. */
void cell_fences_raise(const struct agent_cell_plan *plan, const struct cell_places *places);
