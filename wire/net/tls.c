#include "wire/net/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    /* Both ends are fallow, so the system's TLS settings have no say. Lanes may hash while we exit. */
    OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                         OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS,
                     NULL);

    SSL_CTX *tls = SSL_CTX_new(method);
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256"))
        base_die(BASE_EXIT_FAILED, "OpenSSL offers no TLS 1.3.\nInstall OpenSSL 3.0 or later.");
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);
    return tls;
}

/* OpenSSL 3.0 cannot send a bare key, so it travels in a certificate whose other fields mean nothing. */
static int make_identity(const char *path)
{
    g_autoptr(EVP_PKEY) key = EVP_EC_gen("P-256");
    g_autoptr(X509) certificate = X509_new();
    g_autoptr(BIO) pem = BIO_new(BIO_s_mem());
    X509_NAME *name = X509_get_subject_name(certificate);
    char *text;

    if (!key || !X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"fallow", -1, -1, 0) ||
        !X509_set_issuer_name(certificate, name) ||
        !ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), 0) ||
        !ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") ||
        !X509_set_pubkey(certificate, key) || !X509_sign(certificate, key, EVP_sha256()) ||
        !PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(pem, certificate))
        return -EIO;
    size_t size = (size_t)BIO_get_mem_data(pem, &text);
    return base_save_private(path, bytes_at(text, size));
}

static bool get_pin(const X509 *certificate, uint8_t out_pin[WIRE_HASH_BYTES])
{
    return X509_pubkey_digest(certificate, EVP_sha256(), out_pin, NULL) == 1;
}

int wire_tls_server(const char *path, SSL_CTX **out_tls, uint8_t out_pin[WIRE_HASH_BYTES], char **out_why)
{
    g_autoptr(SSL_CTX) tls = new_context(TLS_server_method());
    /* A key that is merely out of reach, as behind a link to a disk not yet mounted, is not replaced. */
    int error = lstat(path, &(struct stat){0}) < 0 && errno == ENOENT ? make_identity(path) : 0;

    if (error < 0)
        return base_fail(out_why, error, "cannot make the key %s: %s.\nCheck its folder and free space.",
                         path, g_strerror(-error));
    if (!SSL_CTX_use_certificate_file(tls, path, SSL_FILETYPE_PEM) ||
        !SSL_CTX_use_PrivateKey_file(tls, path, SSL_FILETYPE_PEM) ||
        !get_pin(SSL_CTX_get0_certificate(tls), out_pin))
        return base_fail(out_why, -EINVAL,
                         "cannot read the key in %s.\nRestore it from a backup; with a new key, every agent "
                         "and user must join again.",
                         path);
    *out_tls = g_steal_pointer(&tls);
    return 0;
}

int wire_tls_try_pair(const char *cert_path, const char *key_path)
{
    g_autoptr(SSL_CTX) tls = new_context(TLS_server_method());
    int error = 0;

    /* Otherwise it would ask for a passphrase. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, "");
    if (SSL_CTX_use_certificate_chain_file(tls, cert_path) != 1)
        error = -EINVAL;
    else if (SSL_CTX_use_PrivateKey_file(tls, key_path, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(tls) != 1)
        error = -ENOKEY;
    ERR_clear_error();
    return error;
}

static int check_pin(X509_STORE_CTX *store, void *expected)
{
    uint8_t pin[WIRE_HASH_BYTES];

    if (get_pin(X509_STORE_CTX_get0_cert(store), pin) && memcmp(pin, expected, sizeof pin) == 0)
        return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    return 0;
}

SSL_CTX *wire_tls_client(const uint8_t pin[WIRE_HASH_BYTES])
{
    SSL_CTX *tls = new_context(TLS_client_method());

    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(tls, check_pin, (void *)pin);
    return tls;
}

void wire_random(void *out, size_t size)
{
    arc4random_buf(out, size);
}
