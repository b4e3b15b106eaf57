/* A task's files: putting its inputs in place, and finding what it has made. */
#pragma once

#include <sys/stat.h>

#include "agentd/agent.h"
#include "agentd/cell/files/standin.h"
#include "base/files.h"

struct cell_output;
struct cell_places;

/* A scratch folder that is emptied after each task. */
struct cell_scratch {
    DIR *dir;           /* NULL if there is nothing to empty */
    GHashTable *spared; /* what was there from the start: the ways to other mounts */
    int64_t stamp;
};

/* An input as it was put into the working folder. */
struct cell_placed {
    uint8_t hash[WIRE_HASH_BYTES];
    uint32_t offset; /* in a pack */
    struct stat status;
    uint64_t round; /* in which it was last needed, or last seen intact */
    bool lent;
};

struct cell_folder {
    int64_t stamp;
    int fd, cache_fd;
    GHashTable *placed; /* by path */
    uint64_t round;
    char *path;
    struct cell_standins standins;
    int appends_fd;       /* from cell_appends_watch() */
    GHashTable *appended; /* paths that the running task has opened to append to */
    char **wanted;        /* its globs of --out, or NULL */
    bool spent;           /* a lent file is gone, and only a new cell can have it without a copy */
    struct {
        msg_Blob blob;
        uint8_t data[WIRE_PACK_MAX_BYTES];
    } pack; /* the last one that was read */
};

/* ---- folder.c */

/* Takes the stand-ins out of the job's inputs. */
void cell_folder_init(struct cell_folder *folder, const struct cell_places *places, msg_JobBrief *job);

/* -EUCLEAN if the cached file has been written to since the worker hashed it. */
int cell_cached_check(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES]);

/* The same for all lent inputs, which share their content with the cache while a task runs. */
bool cell_folder_has_sound_loans(const struct cell_folder *folder);

/* Makes the working folder hold exactly these inputs. */
int cell_folder_prepare(struct cell_folder *folder, struct bytes job_inputs, struct bytes task_inputs,
                        char **out_why);

/* Adds an empty folder to the inputs, instead of whatever has its path. */
int cell_folder_make_empty(struct cell_folder *folder, const char *path);

/* ---- appends.c */

/* From now on a guest that opens a file to append to it waits for cell_appends_take(), which the returned
 * descriptor asks for by being readable. Negative if the kernel cannot do this. */
int cell_appends_watch(void);
void cell_appends_take(struct cell_folder *folder);

/* ---- collect.c */

bool cell_file_is_intact(const struct stat *then, const struct stat *now);

/* Whether this is an input that the task has left alone. */
bool cell_folder_has_placed(const struct cell_folder *folder, const char *path, const struct stat *status);

/* Whether --out lets it come home. */
bool cell_folder_wants(const struct cell_folder *folder, const char *path);

/* Moves what the task created or changed into its output. Fails if it missed a file that stayed at home. */
int cell_folder_collect(struct cell_folder *folder, struct cell_output *output, char **out_why);

/* ---- scratch.c */

/* False for a folder that a task has removed, or locked itself out of. */
bool cell_folder_is_usable(int fd);

/* `path` may be NULL. */
void cell_scratch_init(struct cell_scratch *scratch, const char *path, const char *work);
int cell_scratch_empty(struct cell_scratch *scratch);
