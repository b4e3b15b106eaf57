/* Small files travel in packs: their contents end to end, as one file of the pool. That spares each its own
 * request, row and cache entry. A pack ends after certain names, so a changed, new or deleted file changes
 * few packs, and the rest are not sent again. */
#pragma once

#include "wire/files/serve.h"

#define DISP_PACKED_MAX_BYTES (16 * KIB)

struct disp_pack {
    msg_Blob blob; /* its hash is set once it is sealed */
    uint64_t spool_offset;
};

struct disp_packer {
    struct disp_pack *open; /* or NULL */
    GString *content;       /* of that one */
    GHashTable *sealed;     /* by hash */
    char *spool_path;       /* of a nameless file with all of those */
    int spool_fd;
    uint64_t spool_bytes;
};

void disp_packer_init(struct disp_packer *packer);

/* Adds what `fd` holds, up to DISP_PACKED_MAX_BYTES, to the open pack. */
int disp_packer_add(struct disp_packer *packer, int fd, const struct disp_pack **out_pack,
                    msg_Slice *out_slice);

/* Whether the open pack should end after the file that has just been added. */
bool disp_packer_is_due(const struct disp_packer *packer, const char *path);
void disp_packer_seal(struct disp_packer *packer);

/* False if `want` is for no pack. */
bool disp_packer_serve(const struct disp_packer *packer, struct wire_read *read, const msg_Want *want);
