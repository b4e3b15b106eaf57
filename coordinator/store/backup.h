/* Copying a store whole, from outside the coordinator and while it may run. A backup has the layout of a
 * state folder. Failures return a negative errno, with a phrase. */
#pragma once

#include <stdint.h>

struct coord_copy {
    uint64_t n_jobs, n_members, n_files, size_bytes;
};

/* `to` must not exist. Every file is checked against its hash, and all is durable on return. */
int coord_store_copy(const char *from, const char *to, struct coord_copy *out_copy, char **out_why);

/* Parts a restored copy from all that the pool did after the backup was made. */
int coord_store_renew(const char *folder, char **out_why);
