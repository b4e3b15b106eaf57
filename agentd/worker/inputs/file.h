/* A file of the cache, which only this folder sees. */
#pragma once

#include "agentd/worker/worker.h"

enum agent_file_state {
    AGENT_FILE_ABSENT,
    AGENT_FILE_UNCHECKED,
    AGENT_FILE_COMING,
    AGENT_FILE_PRESENT
};

struct agent_file {
    msg_Blob blob; /* its hash comes first, as the table's key */
    uint32_t user;
    struct agent_worker *worker;
    enum agent_file_state state;
    int error; /* of the last fetch, until a need has heard of it */
    unsigned n_pins;
    bool is_fleeting; /* it goes with its last pin */
    uint64_t job;     /* in whose name it was last asked for */
    int64_t checked_mono_ns;
    GList node; /* in `unused`, without pins */
};

/* ---- cache.c */

/* A new string. */
char *agent_file_path(const struct agent_file *file);

/* Finds the file or notes it as absent, and keeps it from eviction. */
struct agent_file *agent_file_pin(struct agent_worker *worker, uint32_t user, const msg_Blob *blob);
void agent_file_unpin(void *file);

/* Both remove unpinned files: until the cache is within its bounds, and until the disk has room for so much
 * more, which may not be enough. */
void agent_cache_evict(struct agent_cache *cache);
bool agent_cache_make_room(struct agent_cache *cache, uint64_t size_bytes);

/* ---- arrival.c */

/* Checks an unchecked file. An absent one is copied from `source`, or with NULL fetched in the name of `job`.
 */
void agent_file_bring(struct agent_file *file, const char *source, uint64_t job);
