/* Stand-ins for the files that stayed at home. Each has its file's name, size, mode and time, so listings and
 * stat() find what they would at home. Its content is a hole between two marks, and inotify tells who reads
 * it. A task that wants none of them pays for none. */
#pragma once

#include <sys/stat.h>

#include "wire/format/message.h"

#define CELL_MISSES_NAMED 8

struct cell_standin {
    char *path; /* "" for the working folder */
    struct cell_standin *above;
    GPtrArray *children; /* NULL for a file */
    struct stat status;  /* as it was made */
    uint32_t mode;
    int64_t mtime_unix_ns;
    off_t size;
    int watch_id;
    bool is_present;
    bool is_written, is_reread; /* a file, by the running task */
    bool is_stirred;            /* a folder whose entries may have changed */
    bool is_partial, has_input; /* a folder that shows only some of its entries; the task was sent some */
};

struct cell_standins {
    int fd, watch_fd; /* the working folder; inotify, or -1 if the job has no stand-ins */
    GHashTable *by_path, *by_watch;
    GPtrArray *absent, *stirred, *partial;
    GPtrArray *missed; /* paths that the running task wanted: the first few */
    bool is_surveyed;  /* the launcher itself lists and reads while a task runs */
};

enum cell_change {
    CELL_UNCHANGED,
    CELL_GROWN,    /* all after `size` is the task's */
    CELL_REPLACED, /* all of it is */
    CELL_MISSED
};

/* Takes the stand-ins among a job's inputs, and appends the others to `out_inputs`. */
void cell_standins_init(struct cell_standins *all, int folder_fd, struct bytes inputs, GString *out_inputs);
struct cell_standin *cell_standin_find(const struct cell_standins *all, const char *path);

/* Removes a stand-in, with all that it holds, until a cell_standins_make() finds its path free. */
void cell_standin_withdraw(struct cell_standins *all, struct cell_standin *standin);

/* Makes those that are absent, unless their path is a key of `taken`. */
int cell_standins_make(struct cell_standins *all, GHashTable *taken, char **out_why);

/* Starts to watch; the last step before a task. */
int cell_standins_arm(struct cell_standins *all, char **out_why);

/* Takes what inotify has to tell. Returns whether the task has missed a file. */
bool cell_standins_listen(struct cell_standins *all);

/* After a task: leaves `stirred` with outer folders first. Returns as cell_standins_listen(). */
bool cell_standins_conclude(struct cell_standins *all);

/* What the task did to a file of a stirred folder. Unless it is unchanged, the caller then removes it. */
enum cell_change cell_standin_judge(struct cell_standins *all, struct cell_standin *standin);

/* Whether a file's content starts as a stand-in's does. */
bool cell_standin_is_in(struct bytes content);

/* Why the task failed, as a new string. */
char *cell_standins_explain(const struct cell_standins *all);
