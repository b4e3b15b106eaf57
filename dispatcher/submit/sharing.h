/* The folders that the pool's agents declare shared, and which of them a job needs. The pool is asked only
 * once a path could lie in one, so other jobs pay no round trip. Paths are absolute and canonical. */
#pragma once

#include "dispatcher/pool/client.h"

/* It lasts as long as the process. */
struct disp_sharing *disp_sharing_new(const struct disp_client *pool);

/* Whether tasks can find `path` in a shared folder, which the job then needs. With `must_be_open`, only if it
 * exists here and anyone may read it, as a guest would have to. */
bool disp_sharing_use(struct disp_sharing *sharing, const char *path, bool must_be_open);

/* The same for a path with no link in it, which must be open. Returns the new path that tasks know it by, or
 * NULL. */
char *disp_sharing_reach(struct disp_sharing *sharing, const char *real_path);

/* The same for where any path leads, unless that is the working folder or the system. */
char *disp_sharing_follow(struct disp_sharing *sharing, const char *path);

/* Whether the pool has any agent but personal ones, whose tasks can open their machine's files. */
bool disp_sharing_has_sandboxes(struct disp_sharing *sharing);

void disp_sharing_need_sandbox(struct disp_sharing *sharing);

/* Gives the spec its site. For later lines of stdin, only the folders in that count as shared. */
void disp_sharing_settle(struct disp_sharing *sharing, msg_JobSpec *spec);
