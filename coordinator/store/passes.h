/* Ways into the dashboard. A pass has the rights of the credential that asked for it, and ends with that.
 * Only hashes of their secrets are stored. */
#pragma once

#include "coordinator/store/store.h"

/* Hexadecimal, with its NUL. */
#define COORD_PASS_BYTES (2 * WIRE_SECRET_BYTES + 1)
/* Of links, and of sessions, for one credential; the oldest goes first. */
#define COORD_MAX_PASSES 16

/* 0 for as long as its credential. */
uint32_t coord_pass_life_s(msg_PassKind kind);

void coord_store_add_pass(struct coord_store *store, uint32_t member, msg_PassKind kind, double now_unix_s,
                          char out_secret[COORD_PASS_BYTES]);

/* False if it is unknown, of another kind, expired or revoked. */
bool coord_store_find_pass(struct coord_store *store, const char *secret, msg_PassKind kind,
                           double now_unix_s, struct coord_member *out_member);
void coord_store_drop_pass(struct coord_store *store, const char *secret);
