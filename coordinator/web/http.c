#include "coordinator/web/http.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/queue.h"
#include "coordinator/web/httpd.h"
#include "wire/net/socket.h"

#define MAX_CONNECTIONS 256
/* The library takes none past its limit, so the one that has waited longest makes way before that. */
#define MAX_WATCHED (MAX_CONNECTIONS - 16)
/* On loopback everyone has one address, so this holds only beyond it. */
#define MAX_CONNECTIONS_PER_ADDRESS 32
#define CONNECTION_BYTES (32 * KIB) /* which a request's headers must fit in */
/* For a request and its reply, however steadily their bytes trickle. */
#define EXCHANGE_DEADLINE_MS 20000
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

static const char *const fixed_headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

/* Counted by reference (g_rc_box), since GnuTLS only borrows it for each connection. */
struct certificate {
    const struct coord_httpd *httpd;
    gnutls_certificate_credentials_t credentials;
};

struct coord_http {
    struct coord_http_setup setup;
    struct coord_httpd httpd;
    struct MHD_Daemon *daemon;
    struct certificate *renewed; /* or NULL */
    struct wire_timer turn;
    GQueue watched; /* the exchanges not yet hung up on, by deadline */
};

/* One for each connection, which carries one request at a time. */
struct coord_exchange {
    struct coord_http *server;
    struct MHD_Connection *connection;
    struct wire_timer deadline;
    enum {
        AWAITING_HEADERS,
        AWAITING_END,
        HANDLING,
        SUSPENDED,
        REPLIED
    } state;
    enum coord_http_status status;
    struct MHD_Response *response;
    struct certificate *certificate; /* if it has a renewed one */
    GList node;
    GQueue *queue; /* that holds `node`, or NULL */
};

/* ---- For handlers */

static const char *look_up(struct coord_exchange *exchange, enum MHD_ValueKind kind, const char *name)
{
    const char *value = exchange->server->httpd.lookup_connection_value(exchange->connection, kind, name);
    return value ? value : "";
}

const char *coord_http_header(struct coord_exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_HEADER_KIND, name);
}

const char *coord_http_cookie(struct coord_exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_COOKIE_KIND, name);
}

const char *coord_http_argument(struct coord_exchange *exchange, const char *name)
{
    return look_up(exchange, MHD_GET_ARGUMENT_KIND, name);
}

void coord_http_reply(struct coord_exchange *exchange, struct coord_reply reply)
{
    struct coord_http *server = exchange->server;
    const struct coord_httpd *httpd = &server->httpd;
    struct MHD_Response *response =
        httpd->create_response_from_buffer(reply.body.size, (void *)reply.body.data, MHD_RESPMEM_MUST_COPY);

    for (size_t i = 0; i < G_N_ELEMENTS(fixed_headers); i++)
        httpd->add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
    httpd->add_response_header(response, "Content-Type", reply.type);
    if (reply.cookie)
        httpd->add_response_header(response, "Set-Cookie", reply.cookie);
    if (reply.status == COORD_HTTP_UNAUTHORIZED)
        httpd->add_response_header(response, "WWW-Authenticate", "Bearer");
    if (exchange->state == SUSPENDED) {
        httpd->resume_connection(exchange->connection);
        wire_timer_start(server->setup.loop, &server->turn, 0);
    }
    exchange->state = REPLIED;
    exchange->status = reply.status;
    exchange->response = response;
}

void coord_http_refuse(struct coord_exchange *exchange, enum coord_http_status status, const char *text)
{
    coord_http_reply(exchange,
                     (struct coord_reply){status, "text/plain; charset=utf-8", bytes_of_text(text)});
}

/* ---- Renewed certificates, which libmicrohttpd has no call for */

static void clear_certificate(void *memory)
{
    const struct certificate *certificate = memory;
    certificate->httpd->certificate_free_credentials(certificate->credentials);
}

static void release_certificate(struct certificate *certificate)
{
    if (certificate)
        g_rc_box_release_full(certificate, clear_certificate);
}

int coord_http_renew(struct coord_http *server, const char *cert_path, const char *key_path, char **out_why)
{
    const struct coord_httpd *httpd = &server->httpd;
    struct certificate fresh = {httpd};
    int status = httpd->certificate_allocate_credentials(&fresh.credentials);

    if (status == 0 && (status = httpd->certificate_set_x509_key_file(fresh.credentials, cert_path, key_path,
                                                                      GNUTLS_X509_FMT_PEM)) < 0)
        clear_certificate(&fresh);
    if (status < 0)
        return base_fail(out_why, -EINVAL, "%s", httpd->strerror(status));
    release_certificate(server->renewed);
    server->renewed = g_rc_box_dup(sizeof fresh, &fresh);
    return 0;
}

static void use_renewed(struct coord_exchange *exchange)
{
    const struct coord_http *server = exchange->server;

    if (!server->renewed)
        return;
    exchange->certificate = g_rc_box_acquire(server->renewed);
    server->httpd.credentials_set(
        server->httpd.get_connection_info(exchange->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)
            ->tls_session,
        GNUTLS_CRD_CERTIFICATE, server->renewed->credentials);
}

/* ---- Connections */

static void stop_watching(struct coord_exchange *exchange)
{
    wire_timer_stop(&exchange->deadline);
    base_queue_move(&exchange->node, &exchange->queue, NULL);
}

static void hang_up(void *context)
{
    struct coord_exchange *exchange = context;

    stop_watching(exchange);
    shutdown(
        exchange->server->httpd.get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
            ->connect_fd,
        SHUT_RDWR);
}

static void await_request(struct coord_exchange *exchange)
{
    exchange->state = AWAITING_HEADERS;
    g_clear_pointer(&exchange->response, exchange->server->httpd.destroy_response);
    stop_watching(exchange);
    base_queue_move(&exchange->node, &exchange->queue, &exchange->server->watched);
    wire_timer_start(exchange->server->setup.loop, &exchange->deadline, EXCHANGE_DEADLINE_MS);
}

/* The library closes no connection while it is suspended, so a handler's exchange stays. */
static void on_connection(void *server, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    struct coord_exchange *exchange = *context;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = exchange = g_new(struct coord_exchange, 1);
        *exchange = (struct coord_exchange){server, connection, {hang_up, exchange}, .node = {exchange}};
        use_renewed(exchange);
        await_request(exchange);
        if (exchange->queue->length > MAX_WATCHED)
            hang_up(g_queue_peek_head(exchange->queue));
    } else if (exchange) {
        stop_watching(exchange);
        release_certificate(exchange->certificate);
        g_clear_pointer(context, g_free);
    }
}

static void on_completed(void *server, struct MHD_Connection *connection, void **exchange,
                         enum MHD_RequestTerminationCode code)
{
    if (*exchange)
        await_request(*exchange);
}

/* ---- Requests */

/* A foreign site can have its own name lead to 127.0.0.1. Over TLS, the certificate gives that away. */
static bool is_for_this_host(struct coord_exchange *exchange)
{
    g_autofree char *host = NULL;
    uint16_t port;

    return exchange->server->setup.cert ||
           (wire_address_split(coord_http_header(exchange, "Host"), &host, &port) == 0 &&
            wire_host_is_loopback(host));
}

static bool has_body(struct coord_exchange *exchange)
{
    const char *length = coord_http_header(exchange, "Content-Length");

    return length[strspn(length, "0")] || *coord_http_header(exchange, "Transfer-Encoding");
}

static void screen(struct coord_exchange *exchange)
{
    exchange->state = AWAITING_END;
    if (!is_for_this_host(exchange))
        coord_http_refuse(exchange, COORD_HTTP_MISDIRECTED,
                          "Without a certificate, this dashboard answers only as localhost or 127.0.0.1.\n");
    else if (has_body(exchange))
        coord_http_refuse(exchange, COORD_HTTP_TOO_LARGE, "No request here has a body.\n");
}

/* Called after the headers, at the request's end, and again on resuming. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request)
{
    struct coord_http *server = context;
    struct coord_exchange *exchange =
        server->httpd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    *request = exchange;
    if (*upload_size)
        return MHD_NO;
    if (exchange->state == AWAITING_HEADERS) {
        screen(exchange);
    } else if (exchange->state == AWAITING_END) {
        exchange->state = HANDLING;
        server->setup.handle(server->setup.context, exchange, method, path);
    }
    if (exchange->state == HANDLING) {
        exchange->state = SUSPENDED;
        server->httpd.suspend_connection(connection);
    }
    return exchange->state == REPLIED
               ? server->httpd.queue_response(connection, exchange->status, exchange->response)
               : MHD_YES;
}

/* ---- The library's turns on the loop */

static void take_turn(void *context)
{
    struct coord_http *server = context;
    unsigned long long rest_ms;

    server->httpd.run(server->daemon);
    /* With 0, the loop would serve nothing else for as long as the library has work. */
    if (server->httpd.get_timeout(server->daemon, &rest_ms) == MHD_YES)
        wire_timer_start(server->setup.loop, &server->turn, (int64_t)CLAMP(rest_ms, 1, EXCHANGE_DEADLINE_MS));
}

int coord_http_start(const struct coord_http_setup *setup, struct coord_http **out_server, char **out_why)
{
    g_autofree struct coord_http *server = g_new(struct coord_http, 1);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES},
        {MHD_OPTION_LISTEN_SOCKET, setup->listener_fd},
        {setup->cert ? MHD_OPTION_PER_IP_CONNECTION_LIMIT : MHD_OPTION_END, MAX_CONNECTIONS_PER_ADDRESS},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)setup->cert},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)setup->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END},
    };

    *server = (struct coord_http){*setup, .turn = {take_turn, server}};
    int error = coord_httpd_load(&server->httpd, out_why);
    if (error < 0)
        return error;
    server->daemon = server->httpd.start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (setup->cert ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request,
        server, MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon)
        return base_fail(out_why, -EINVAL, "%s",
                         setup->cert
                             ? "the certificate and the key must be a pair, in PEM, with no passphrase"
                             : "libmicrohttpd did not start");

    int fd = server->httpd.get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    wire_loop_watch(setup->loop, fd, take_turn, server);
    *out_server = g_steal_pointer(&server);
    return 0;
}
