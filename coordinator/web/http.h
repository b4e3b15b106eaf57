/* An HTTP server on the loop, for requests that have no body. It bounds connections, sizes and times, and
 * gives every reply the headers that keep a browser to this origin. */
#pragma once

#include "wire/net/loop.h"

enum coord_http_status {
    COORD_HTTP_OK = 200,
    COORD_HTTP_UNAUTHORIZED = 401,
    COORD_HTTP_FORBIDDEN = 403,
    COORD_HTTP_NOT_FOUND = 404,
    COORD_HTTP_WRONG_METHOD = 405,
    COORD_HTTP_TOO_LARGE = 413,
    COORD_HTTP_MISDIRECTED = 421,
};

/* A request. It lasts, with all its strings, until it is replied to, which can be later and must be once. */
struct coord_exchange;

typedef void coord_http_handler(void *context, struct coord_exchange *exchange, const char *method,
                                const char *path);

struct coord_http_setup {
    struct wire_loop *loop;
    int listener_fd;
    const char *cert,
        *key; /* in PEM, and borrowed for good; or NULL, and then only loopback's names are served */
    coord_http_handler *handle;
    void *context;
};

struct coord_reply {
    enum coord_http_status status;
    const char *type;
    struct bytes body;
    const char *cookie; /* to set, or NULL */
};

/* It lasts as long as the process. */
struct coord_http;

int coord_http_start(const struct coord_http_setup *setup, struct coord_http **out_server, char **out_why);

/* For a server with TLS: the connections that come from now on get this certificate. */
int coord_http_renew(struct coord_http *server, const char *cert_path, const char *key_path, char **out_why);

/* Each is empty if the request has none. */
const char *coord_http_header(struct coord_exchange *exchange, const char *name);
const char *coord_http_cookie(struct coord_exchange *exchange, const char *name);
const char *coord_http_argument(struct coord_exchange *exchange, const char *name);

/* Both copy what they are given. */
void coord_http_reply(struct coord_exchange *exchange, struct coord_reply reply);
void coord_http_refuse(struct coord_exchange *exchange, enum coord_http_status status, const char *text);
