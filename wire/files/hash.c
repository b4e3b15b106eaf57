#include "wire/files/hash.h"

#include "base/files.h"

/* Looking the algorithm up costs more than hashing a small input, so it is done once. */
static const EVP_MD *sha256(void)
{
    static EVP_MD *algorithm;

    if (g_once_init_enter(&algorithm)) {
        OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL);
        g_once_init_leave(&algorithm, EVP_MD_fetch(NULL, "SHA256", NULL));
    }
    return algorithm;
}

void wire_hash_bytes(struct bytes content, uint8_t out_hash[WIRE_HASH_BYTES])
{
    EVP_Digest(content.data, content.size, out_hash, NULL, sha256(), NULL);
}

EVP_MD_CTX *wire_hash_begin(void)
{
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    EVP_DigestInit_ex(hash, sha256(), NULL);
    return hash;
}

void wire_hash_add(EVP_MD_CTX *hash, struct bytes more)
{
    EVP_DigestUpdate(hash, more.data, more.size);
}

void wire_hash_end(EVP_MD_CTX *hash, uint8_t out_hash[WIRE_HASH_BYTES])
{
    EVP_DigestFinal_ex(hash, out_hash, NULL);
    EVP_MD_CTX_free(hash);
}

/* GLib's SHA-256 is slower by the byte, but spares a short run the time that OpenSSL takes to start. */
uint64_t wire_hash_key(struct bytes content)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t hash[WIRE_HASH_BYTES];
    uint64_t key;

    g_checksum_update(checksum, content.data, (gssize)content.size);
    g_checksum_get_digest(checksum, hash, &(gsize){sizeof hash});
    memcpy(&key, hash, sizeof key);
    return GUINT64_FROM_BE(key);
}

int wire_hash_file(int fd, msg_Blob *out_blob)
{
    EVP_MD_CTX *hash = wire_hash_begin();
    uint8_t block[WIRE_CHUNK_BYTES];
    msg_Blob blob = {0};
    ssize_t size;

    do {
        size = base_read_all(fd, block, sizeof block);
        wire_hash_add(hash, bytes_at(block, (size_t)MAX(size, 0)));
        blob.size += (size_t)MAX(size, 0);
    } while (size == sizeof block);
    wire_hash_end(hash, blob.hash);
    if (size < 0)
        return (int)size;
    *out_blob = blob;
    return 0;
}

guint wire_hash_table_hash(const void *key)
{
    guint part;
    memcpy(&part, key, sizeof part);
    return part;
}

gboolean wire_hash_table_equal(const void *a, const void *b)
{
    return memcmp(a, b, WIRE_HASH_BYTES) == 0;
}
