/* The receiving side of file transfer. It asks for chunks only as fast as it can hash and write them,
 * which is the back-pressure, and gives a file its name only once its hash is right. */
#pragma once

#include "wire/net/lane.h"
#include "wire/net/link.h"

struct wire_fetcher;

struct wire_fetch_order {
    uint64_t job;
    msg_Blob blob;
    const char *path; /* NULL: into memory, for at most one chunk */
    bool durable;     /* the content is synced before it gets its name */
    /* Called once, never from inside wire_fetch(). Besides the disk's errors: -ENODATA, the peer lacks it;
     * -EBADMSG, the hash is wrong; -ECANCELED, the fetch or its link was given up. */
    void (*done)(void *context, int error, struct bytes content);
    void *context;
    time_t mtime_unix_s; /* for the file, unless 0 */
};

/* With two lanes, one chunk is hashed while another is written. */
struct wire_fetcher *wire_fetcher_new(struct wire_link *link, struct wire_lane *hasher,
                                      struct wire_lane *disk);

/* Cancels every fetch; call it before letting go of the link. */
void wire_fetcher_free(struct wire_fetcher *fetcher);

void wire_fetch(struct wire_fetcher *fetcher, const struct wire_fetch_order *order);
void wire_fetcher_cancel(struct wire_fetcher *fetcher, uint64_t job);

/* -EBADMSG if the chunk was not asked for. */
int wire_fetcher_take(struct wire_fetcher *fetcher, const msg_Chunk *chunk);

/* A phrase for an error of `done`. */
const char *wire_fetch_explain(int error);
