/* The sending side of file transfer: answers each Want with a Chunk, in order, as the link has room. */
#pragma once

#include "wire/net/lane.h"
#include "wire/net/link.h"

struct wire_server;
struct wire_read;

/* Finds what is wanted and ends the read, now or later, with exactly one of the two calls below.
 * `want` lives until then. */
typedef void wire_locate(void *context, struct wire_read *read, const msg_Want *want);

/* The content is the file at `path`; NULL if there is none, or none for this peer. */
void wire_read_file(struct wire_read *read, const char *path);
/* It starts at `offset` in that file. */
void wire_read_part(struct wire_read *read, const char *path, uint64_t offset);
void wire_read_memory(struct wire_read *read, struct bytes content);

struct wire_server *wire_server_new(struct wire_link *link, struct wire_lane *disk, wire_locate *locate,
                                    void *context);

/* Call it before letting go of the link. Reads under way still have to be ended. */
void wire_server_free(struct wire_server *server);

/* -EBADMSG if the peer asks for more than its window allows. */
int wire_server_take(struct wire_server *server, const msg_Want *want);
