/* TLS 1.3 with a pinned key instead of authorities. Clients prove themselves inside, with a Hello. */
#pragma once

#include <openssl/ssl.h>

#include "wire/format/message.h"

/* The server's side, with the key and certificate in `path`, which are made if the file is absent.
 * Stores the pin that clients need. */
int wire_tls_server(const char *path, SSL_CTX **out_tls, uint8_t out_pin[WIRE_HASH_BYTES], char **out_why);

/* A client's side, which talks only to the holder of the key with this pin. `pin` is borrowed. */
SSL_CTX *wire_tls_client(const uint8_t pin[WIRE_HASH_BYTES]);

/* Fills `out` with secret random bytes. */
void wire_random(void *out, size_t size);

/* For an admin's own PEM files: -EINVAL if the certificate cannot be read, -ENOKEY if its key cannot. */
int wire_tls_try_pair(const char *cert_path, const char *key_path);
