/* The worker's end of each cell. */
#pragma once

#include "agentd/worker/attempts/attempts.h"

/* ---- starting.c */

/* An idle cell that fits the attempt, or NULL. */
struct agent_cell *agent_cell_find(const struct agent_attempt *attempt);

/* Runs the attempt, and if the job's tasks are short those behind it, in `cell`; or with NULL in a new one,
 * for which idle cells make room. */
void agent_cell_start(struct agent_cell *cell, struct agent_attempt *attempt);

/* ---- launcher.c */

/* Stops or resumes reading from the launcher, by what is still to be written. */
void agent_cell_throttle(struct agent_cell *cell);

/* ---- clock.c */

/* Of its running attempt, freezes apart. */
float agent_cell_run_s(const struct agent_cell *cell);

/* Takes the keeper's word that a cell is frozen, thawed or past a limit. */
void agent_cells_hear(struct agent_worker *worker, const struct agent_notice *news);

/* Has every running attempt send a checkpoint, if it can. */
void agent_cells_save(struct agent_worker *worker);

/* Looks at every cell's clock, and again every AGENT_BEAT_MS while there are any. */
void agent_cells_beat(void *worker);

/* Appends a Guest for each running attempt. */
void agent_cells_list(const struct agent_worker *worker, GString *out_list);

/* ---- ending.c */

/* Destroys the cell with whatever runs in it; its attempts wait again. */
void agent_cell_close(struct agent_cell *cell);
void agent_cells_close_job(struct agent_worker *worker, const struct agent_job *job);

/* As agent_attempt_fault(), for an attempt that may be running. */
void agent_cell_fault(struct agent_attempt *attempt, const char *cause);

/* Hands the youngest running attempts back to the pool, until the rest fit in `cores`. */
void agent_cells_evict(struct agent_worker *worker, uint32_t cores);

/* Hands the attempt back, after a grace if it is the running one and saves on a signal. */
void agent_cell_evict(struct agent_cell *cell, const struct agent_attempt *attempt);
bool agent_cells_have_grace(const struct agent_worker *worker);

/* ---- limits.c */

/* -ENOSPC if this machine cannot give what the shape asks for. */
int agent_limits_choose(const struct agent_worker *worker, const msg_Shape *shape, uint32_t cores,
                        struct agent_limits *out_limits, char **out_why);

/* A new phrase for the researcher, about an AGENT_OVER_ verdict. */
char *agent_limits_explain(const struct agent_limits *limits, enum agent_verdict verdict);
