/* Where fallow keeps things, and which paths are safe to act on. Returned strings are the caller's. */
#pragma once

#include "base/bytes.h"

/* Where this machine's shared agents answer their owner. */
#define BASE_RUN_DIR "/run/fallow"

/* In a coordinator's state folder: where it answers its own user. */
#define BASE_SOCKET_NAME "socket"

/* `name` in the user's configuration or state folder: $FALLOW_HOME if set, else the XDG one. */
char *base_path_config(const char *name);
char *base_path_state(const char *name);

/* Whom the coordinator's service runs as. */
#define BASE_SERVICE_USER "fallow-coordinator"

/* Whether a daemon keeps to /etc and /var: as root or that user, with no $FALLOW_HOME. */
bool base_path_is_system_daemon(void);

/* A daemon's default state folder: under /var/lib/fallow if so, else in the user's state. */
char *base_path_daemon_state(const char *name);

/* Another of fallow's programs, beside the running one. */
char *base_path_program(const char *name);

/* True for a relative path with no NUL and no empty, "." or ".." part. */
bool base_path_is_beneath(struct bytes path);

/* What follows `folder` in the absolute, canonical `path`: "" for the folder itself, NULL for outside. */
const char *base_path_within(const char *folder, const char *path);
