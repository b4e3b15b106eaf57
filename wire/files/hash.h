/* Content hashes: SHA-256, so that `sha256sum` names any of fallow's files. */
#pragma once

#include <openssl/evp.h>

#include "wire/format/message.h"

void wire_hash_bytes(struct bytes content, uint8_t out_hash[WIRE_HASH_BYTES]);

/* The first 64 bits of that hash. */
uint64_t wire_hash_key(struct bytes content);

/* Hashes from the position of `fd` to its end. Blocks. */
int wire_hash_file(int fd, msg_Blob *out_blob);

/* A running hash. wire_hash_end() frees it. */
EVP_MD_CTX *wire_hash_begin(void);
void wire_hash_add(EVP_MD_CTX *hash, struct bytes more);
void wire_hash_end(EVP_MD_CTX *hash, uint8_t out_hash[WIRE_HASH_BYTES]);

/* For a GHashTable whose keys point to hashes. */
guint wire_hash_table_hash(const void *key);
gboolean wire_hash_table_equal(const void *a, const void *b);
