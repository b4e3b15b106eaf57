/* From the options to a dashboard that listens. */
#include <fcntl.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/input.h"
#include "base/log.h"
#include "coordinator/web/page.h"
#include "wire/net/socket.h"
#include "wire/net/tls.h"

#define DEFAULT_PORT 7412
#define LOOPBACK "127.0.0.1"

static int read_pem(const char *path, const char **out_text, char **out_why)
{
    return base_input_read(path, MIB, "Name a PEM file.", (char **)out_text, out_why);
}

static bool is_off(const struct coord_web_options *options)
{
    return options->address && g_ascii_strcasecmp(options->address, "off") == 0;
}

static const char *key_path_of(const struct coord_web_options *options)
{
    return options->key_path ? options->key_path : options->cert_path;
}

static int read_address(const struct coord_web_options *options, msg_WebPass *place, char **out_why)
{
    const char *address = options->address ? options->address : options->cert_path ? "" : LOOPBACK;
    const char *colon = strrchr(address, ':');
    g_autofree char *host = NULL;
    uint16_t port;

    if (wire_address_split(address, &host, &port) < 0)
        return base_fail(out_why, -EINVAL, "takes HOST:PORT or \"off\", not \"%s\".", address);
    if (!options->cert_path && !wire_host_is_loopback(host))
        return base_fail(out_why, -EACCES,
                         "takes only \"off\" or a loopback address, not \"%s\", unless web-cert is set.",
                         address);
    *place = (msg_WebPass){.port = colon && !strchr(colon, ']') ? port : DEFAULT_PORT,
                           .has_tls = options->cert_path};
    g_strlcpy(place->host, host, sizeof place->host);
    return 0;
}

static const char *find_pem_fault(const struct coord_web_options *options, char **out_why)
{
    int error = wire_tls_try_pair(options->cert_path, key_path_of(options));

    if (error == 0)
        return NULL;
    if (error == -ENOKEY)
        *out_why = g_strdup_printf("leads to %s, where the certificate's key cannot be read.\n"
                                   "Name that key with web-key: in PEM, with no passphrase.",
                                   key_path_of(options));
    else
        *out_why =
            g_strdup_printf("takes a readable certificate in PEM, which %s is not.", options->cert_path);
    return error == -ENOKEY && options->key_path ? "web-key" : "web-cert";
}

const char *coord_web_find_fault(const struct coord_web_options *options, char **out_why)
{
    msg_WebPass place;

    if (is_off(options))
        return NULL;
    if (options->key_path && !options->cert_path) {
        *out_why = g_strdup("needs web-cert too.");
        return "web-key";
    }
    if (read_address(options, &place, out_why) < 0)
        return "web";
    return options->cert_path ? find_pem_fault(options, out_why) : NULL;
}

/* A coordinator that was not asked for a port takes any other if the usual one is busy. */
static int listen_at(msg_WebPass *place, bool is_asked, char **out_why)
{
    g_autofree char *address = wire_address_join(place->host, (uint16_t)place->port);
    g_autofree char *why = NULL;
    int fd = (is_asked ? wire_listen : wire_listen_now)(address, &why);

    if (fd == -EADDRINUSE && !is_asked) {
        g_clear_pointer(&why, g_free);
        fd = wire_listen_now(LOOPBACK ":0", &why);
    }
    if (fd < 0)
        return base_fail(out_why, fd, "cannot listen on %s: %s", address, why);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    place->port = wire_socket_port(fd);
    if (strcmp(place->host, "0.0.0.0") == 0 || strcmp(place->host, "::") == 0)
        *place->host = '\0';
    return fd;
}

static int serve(struct coord_web *web, const struct coord_web_options *options, bool is_asked,
                 char **out_why)
{
    struct coord_http_setup setup = {web->pool->loop, .handle = coord_web_route, .context = web};
    const char *key_path = key_path_of(options);

    if (read_address(options, &web->place, out_why) < 0)
        return -EINVAL;
    if (key_path && (read_pem(options->cert_path, &setup.cert, out_why) < 0 ||
                     read_pem(key_path, &setup.key, out_why) < 0))
        return -EIO;

    AUTO_CLOSE int fd = setup.listener_fd = listen_at(&web->place, is_asked, out_why);
    int error = fd < 0 ? fd : coord_http_start(&setup, &web->server, out_why);
    if (error == 0)
        fd = -1;
    return error;
}

void coord_web_start(struct coord_pool *pool, const struct coord_web_options *options)
{
    bool is_asked = options->address || options->cert_path || options->key_path;
    g_autofree struct coord_web *web = g_new(struct coord_web, 1);
    g_autofree char *why = NULL;

    if (is_off(options))
        return;
    *web = (struct coord_web){pool, .start_unix_s = base_unix_s()};
    if (serve(web, options, is_asked, &why) < 0) {
        if (is_asked)
            base_die(BASE_EXIT_USAGE, "cannot serve the dashboard: %s.\nMend that, or use --web off.", why);
        base_log("there is no dashboard: %s.", why);
        return;
    }
    /* Browsers share cookies among a host's ports, and tunnels bring several pools to one host. */
    snprintf(web->cookie_name, sizeof web->cookie_name, "%sfallow-%08x", web->place.has_tls ? "__Host-" : "",
             (uint32_t)pool->store.pool_id);
    coord_capacity_start_recording(web);

    g_autofree char *address =
        wire_address_join(*web->place.host ? web->place.host : g_get_host_name(), (uint16_t)web->place.port);
    base_log("the dashboard is at %s://%s/; `fallow dashboard` prints a link that logs in.",
             web->place.has_tls ? "https" : "http", address);
    pool->web = g_steal_pointer(&web);
}

void coord_web_reload(const struct coord_pool *pool)
{
    const struct coord_web_options *options = &pool->options.web;
    g_autofree char *why = NULL;

    if (!pool->web || !options->cert_path)
        return;
    if (coord_http_renew(pool->web->server, options->cert_path, key_path_of(options), &why) < 0)
        base_warn("the dashboard keeps its certificate, since %s and its key cannot be used: %s\nMend them, "
                  "and reload again.",
                  options->cert_path, why);
    else
        base_log("the dashboard has read %s again.", options->cert_path);
}
