/* Whose fault it is when an attempt gives no success: the task's, its host's, or nobody's. docs/faults.md has
 * the rules. All of this is in memory, so a restart gives tasks and hosts a clean record. */
#pragma once

#include "coordinator/pool.h"

struct coord_agent;
struct coord_task;

/* Each of these three notes what has happened to an attempt, before its task is put back or ended. */

/* True if the task is to run again. */
bool coord_blame_failure(struct coord_task *task, struct coord_agent *agent, const msg_Result *result);

/* The host could not run it. True as above. `agent` may be NULL. */
bool coord_blame_host_fault(struct coord_task *task, struct coord_agent *agent);
void coord_blame_success(const struct coord_task *task, struct coord_agent *agent);

/* So do these two, which return why the task must end, or NULL. */
const char *coord_blame_memory_eviction(struct coord_task *task, const struct coord_agent *agent);
const char *coord_blame_loss(struct coord_task *task, const struct coord_agent *agent);

/* An agent is back, and says whether it had crashed. */
void coord_blame_return(struct coord_agent *agent, bool crashed);
void coord_blame_forget(struct coord_task *task);

/* For the planner's setup. */
bool coord_blame_shuns(void *pool, uint32_t task_slot, uint32_t agent_slot);
