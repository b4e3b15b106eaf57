/* Where a job's software may lie, by rules that its submitter, the coordinator and agents share. */
#pragma once

#include "wire/format/message.h"

#define WIRE_MAX_BUNDLES 128
/* Of each of a spec's two lists. */
#define WIRE_SOFTWARE_MAX_BYTES (16 * KIB)

/* A guest's PATH ends with these. */
#define WIRE_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Whether an absolute, canonical path is in a folder where tasks find the machine's own software. */
bool wire_path_is_system(const char *path);

/* Whether a bundle may be shown there: it would hide nothing that a sandbox is made of. */
bool wire_path_takes_bundle(const char *path);

/* The new, canonical path of the program that `name` means with this PATH, or NULL. Relative entries start at
 * `folder`; with NULL, only the system's folders count. */
char *wire_path_search(const char *search_path, const char *name, const char *folder);

bool wire_software_is_valid(const msg_JobSpec *spec);
