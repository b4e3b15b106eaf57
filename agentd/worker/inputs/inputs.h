/* Getting what a task needs onto this machine: its files, and its software. */
#pragma once

#include "agentd/agent.h"
#include "agentd/outlook/gauge.h"
#include "wire/files/fetch.h"

struct agent_attempt;
struct agent_software;
struct agent_worker;

/* The cached files that a job or a task needs, pinned against eviction. */
struct agent_need {
    GPtrArray *files;
    GHashTable *sources; /* by file: the paths of those that lie in shared folders; or NULL */
    guint n_present;     /* the first so many have arrived */
    uint64_t generation; /* of the cache, when the others were last asked for */
};

struct agent_cache {
    GHashTable *files;
    GQueue unused; /* least recently used first */
    uint64_t size_bytes, max_bytes;
    uint64_t leaving_bytes;   /* of removals under way */
    struct agent_gauge gauge; /* of fetches */
    struct wire_timer review;
    uint64_t generation; /* changes when a fetch is given up */
};

/* ---- cache.c */

void agent_cache_open(struct agent_worker *worker);

/* Fits the cache to the room that the disk has now, and the outlook to both disk and memory. */
void agent_cache_review(void *worker);

/* ---- need.c */

void agent_need_init(struct agent_worker *worker, struct agent_need *need, uint32_t user,
                     struct bytes inputs);
void agent_need_add(struct agent_worker *worker, struct agent_need *need, uint32_t user,
                    const msg_Blob *blob);
void agent_need_fini(struct agent_worker *worker, struct agent_need *need);

/* Its files will not be wanted again, and leave the cache once they have been used. */
void agent_need_make_fleeting(const struct agent_need *need);

/* Has the attempt's files hashed again before their next use. */
void agent_cache_doubt(struct agent_attempt *attempt);

/* Whether all its files are here. */
bool agent_need_is_met(struct agent_need *need);

/* Fetches, in the name of `job`, what is not here or on its way. */
void agent_need_ask(struct agent_worker *worker, struct agent_need *need, uint64_t job);

/* 1 if all its files are here; 0 if some are on their way, which this sees to; or why one cannot come. */
int agent_need_check(struct agent_worker *worker, struct agent_need *need, uint64_t job);

/* Where in a shared folder the file that has failed to come should be, or NULL. */
const char *agent_need_source(const struct agent_need *need);

/* ---- software.c */

/* For a job, or with `task` for that alone. NULL, which all but agent_software_free() take, if it needs none.
 * The job's spec must be valid. */
struct agent_software *agent_software_new(struct agent_worker *worker, const msg_JobBrief *brief,
                                          const msg_Task *task);
void agent_software_free(struct agent_software *software);

/* As agent_need_check(). If this machine lacks a program, the job's waiting attempts are handed back.
 * -EOPNOTSUPP for inputs that need a sandbox, on an agent that has none. */
int agent_software_check(struct agent_software *software);

/* Adds the bundles of the attempt and its job to an order that has none. -E2BIG if they do not fit. */
int agent_software_order(const struct agent_attempt *attempt, struct agent_cell_order *order);
