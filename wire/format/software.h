/* Where a job's software and its data from outside the working folder may lie, by rules that its submitter,
 * the coordinator and agents share. */
#pragma once

#include "wire/format/message.h"

#define WIRE_MAX_BUNDLES 128 /* of one task */
/* Of each of a spec's two lists. */
#define WIRE_SOFTWARE_MAX_BYTES (16 * KIB)
/* Of a list of shared folders. */
#define WIRE_FOLDERS_MAX_BYTES (4 * KIB)

/* A guest's PATH ends with these. */
#define WIRE_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Whether an absolute, canonical path is in a folder where tasks find the machine's own software. */
bool wire_path_is_system(const char *path);

/* Whether a bundle may be shown there: it would hide nothing that a sandbox is made of. */
bool wire_path_takes_bundle(const char *path);

/* The new, canonical path of the program that `name` means with this PATH, or NULL. Relative entries start at
 * `folder`; with NULL, only the system's folders count. */
char *wire_path_search(const char *search_path, const char *name, const char *folder);

/* The same for a path from the network. */
bool wire_bundle_path_is_valid(struct bytes path);

bool wire_folders_are_valid(struct bytes folders);

/* The one of a NULL-terminated array of folders that an absolute, canonical path is or lies in; or NULL. */
const char *wire_folder_holding(const char *const *folders, const char *path);

/* "a sandbox and the shared folder /data", as a new, printable string; NULL if any machine will do. */
char *wire_site_text(const msg_Site *site);

bool wire_software_is_valid(const msg_JobSpec *spec);
