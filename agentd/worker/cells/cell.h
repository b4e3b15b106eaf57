/* The inside of a cell, which only this folder sees. */
#pragma once

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"

/* Short tasks go to a cell this much work at a time, which spares each a round trip to the worker. */
#define AGENT_BATCH_S 0.008F

struct agent_cell {
    struct agent_worker *worker;
    const struct agent_job *job;
    uint64_t number;
    uint32_t cores;
    struct agent_limits limits;
    enum agent_verdict verdict;
    int64_t start_run_ns; /* of the running attempt, on the cell's own clock */
    int64_t start_mono_ns;
    int64_t frozen_ns, frozen_run_ns;     /* in its own freezes that have ended; when this one began */
    uint64_t streams_bytes, output_bytes; /* that it has sent */
    GString *lent;                        /* the hashes of its large inputs */
    struct wire_link *link;
    GQueue batch; /* the attempts that it has been given, the running one first */
    bool busy, frozen;
    bool is_single; /* it shows one task's own bundles, or is in a gang */
    int64_t idle_mono_ns;
    GString *end;          /* an encoded TaskEnd that waits for the spool */
    size_t backlog_bytes;  /* of that spool */
    int64_t grace_mono_ns; /* when the grace of its evicted attempt ends, or 0 */
};

/* The running attempt's, or NULL. */
static inline struct agent_saving *agent_cell_saving(const struct agent_cell *cell)
{
    return cell->batch.head && !cell->end ? ((const struct agent_attempt *)cell->batch.head->data)->saving
                                          : NULL;
}

/* ---- launcher.c */

/* For the link to a launcher, with its cell as the context. */
extern const struct wire_link_handler agent_launcher_handler;

/* ---- clock.c */

/* The next attempt of the batch begins to run. */
void agent_cell_start_clock(struct agent_cell *cell);

/* Of its running attempt, in whole milliseconds: the two clocks are not read at one instant. */
float agent_cell_frozen_s(const struct agent_cell *cell);

/* ---- ending.c */

/* Keeps the first `count` attempts of the batch; with none left, the cell is idle. */
void agent_cell_shorten_batch(struct agent_cell *cell, guint count);

/* Closes idle cells until all cells, and `more_cores`, fit the machine's share; and those long idle. */
void agent_cells_close_idle(struct agent_worker *worker, uint32_t more_cores);

/* Ends the cell and its running attempt: as that task's failure, or as an eviction that costs it nothing. */
void agent_cell_stop(struct agent_cell *cell, enum agent_verdict verdict);
