/* libmicrohttpd, loaded on first use. With GnuTLS it brings a dozen libraries, which every start of an
 * embedded pool and every `invite` would otherwise pay for. */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

// clang-format off
#define COORD_HTTPD_FUNCTIONS(X) \
    X(add_response_header) \
    X(create_response_from_buffer) \
    X(destroy_response) \
    X(get_connection_info) \
    X(get_daemon_info) \
    X(get_timeout) \
    X(lookup_connection_value) \
    X(queue_response) \
    X(resume_connection) \
    X(run) \
    X(start_daemon) \
    X(suspend_connection)
#define COORD_GNUTLS_FUNCTIONS(X) \
    X(certificate_allocate_credentials) \
    X(certificate_free_credentials) \
    X(certificate_set_x509_key_file) \
    X(credentials_set) \
    X(strerror)
// clang-format on

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define COORD_HTTPD_MEMBER(name) __typeof__(MHD_##name) *name;
/* NOLINTNEXTLINE(bugprone-macro-parentheses): likewise */
#define COORD_GNUTLS_MEMBER(name) __typeof__(gnutls_##name) *name;

struct coord_httpd {
    COORD_HTTPD_FUNCTIONS(COORD_HTTPD_MEMBER)
    COORD_GNUTLS_FUNCTIONS(COORD_GNUTLS_MEMBER)
};

int coord_httpd_load(struct coord_httpd *out_httpd, char **out_why);
