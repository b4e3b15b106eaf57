/* A bundle is a file, a link or a whole folder packed into one file: a list of Piece, whose paths start with
 * WIRE_BUNDLE_TOP. All these calls block. */
#pragma once

#include "wire/format/message.h"

#define WIRE_BUNDLE_TOP "top"
#define WIRE_BUNDLE_MAX_ENTRIES 1000000

/* Digests of what stat() tells of a tree. Python's compiled files are left out: using a tree adds them. */
struct wire_stamps {
    uint8_t likeness[WIRE_HASH_BYTES]; /* names, modes, sizes and times: the same for a faithful copy */
    uint8_t
        identity[WIRE_HASH_BYTES]; /* with inodes and change times: the same only if nothing was touched */
};

/* Data, unlike software, goes whole and with its links followed. `divert` is asked about the top and about
 * each link: if it returns a new string, a link with that target stands there instead. */
struct wire_bundle_data {
    char *(*divert)(void *context, const char *path);
    void *context;
};

/* In both, `data` is NULL for software: a `path` that is a link then stands for the link, unless it ends with
 * a slash. */
int wire_bundle_stamp(const char *path, const struct wire_bundle_data *data, struct wire_stamps *out_stamps,
                      char **out_why);
int wire_bundle_pack(const char *path, const struct wire_bundle_data *data, int to_fd, char **out_why);

/* Takes an untrusted bundle, and writes only below `dir_fd`. Anyone may read and run what its owner could. */
int wire_bundle_unpack(int from_fd, int dir_fd);
