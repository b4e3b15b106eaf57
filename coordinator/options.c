#include "coordinator/options.h"

#include <errno.h>
#include <getopt.h>

#include "base/config.h"
#include "base/log.h"
#include "base/paths.h"
#include "coordinator/web/web.h"
#include "wire/format/message.h"
#include "wire/net/socket.h"

#define TAKER(name) static int name(void *settings, const char *key, const char *value, char **out_why)
#define OPTIONS ((struct coord_options *)settings)
#define NOT_AN_ADDRESS "%s takes HOST:PORT, not \"%s\"."

int coord_options_check_address(const char *key, const char *value, char **out_why)
{
    g_autofree char *host = NULL;
    uint16_t port;

    if (wire_address_split(value, &host, &port) < 0 || !*host || !port ||
        strlen(value) >= sizeof((msg_Ticket){0}).address)
        return base_fail(out_why, -EINVAL, NOT_AN_ADDRESS, key, value);
    return 0;
}

TAKER(take_state)
{
    OPTIONS->state = value;
    return 0;
}

TAKER(take_listen)
{
    g_autofree char *host = NULL;
    uint16_t port;

    OPTIONS->listen = value;
    return wire_address_split(value, &host, &port) < 0
               ? base_fail(out_why, -EINVAL, NOT_AN_ADDRESS, key, value)
               : 0;
}

TAKER(take_address)
{
    OPTIONS->address = value;
    return coord_options_check_address(key, value, out_why);
}

TAKER(take_web)
{
    OPTIONS->web.address = value;
    return 0;
}

TAKER(take_web_cert)
{
    OPTIONS->web.cert_path = value;
    return 0;
}

TAKER(take_web_key)
{
    OPTIONS->web.key_path = value;
    return 0;
}

TAKER(take_refuse_clones)
{
    OPTIONS->refuses_clones = true;
    return 0;
}

TAKER(take_refuse_pilots)
{
    OPTIONS->refuses_pilots = true;
    return 0;
}

TAKER(take_embedded)
{
    OPTIONS->embedded = true;
    return 0;
}

static const char *find_fault(const void *settings, char **out_why)
{
    return coord_web_find_fault(&((const struct coord_options *)settings)->web, out_why);
}

static const struct base_option table[] = {
    {"state", "DIR",
     "where the key, the queue and files are kept\n"
     "(default: /var/lib/fallow/coordinator for root and the service,\n"
     "~/.local/state/fallow/coordinator for others)",
     "/var/lib/fallow/coordinator", take_state, BASE_OPTION_PATH},
    {"listen", "HOST:PORT", "the one port that agents and users dial (default: port 7411 everywhere)",
     "0.0.0.0:7411", take_listen},
    {"address", "HOST:PORT", "where new tokens lead (default: where it listens, by this host's name)",
     "pool.example.org:7411", take_address, BASE_OPTION_LIVE},
    {"web", "HOST:PORT",
     "the dashboard and its metrics, or \"off\" (default: port 7412 of 127.0.0.1,\n"
     "or with a certificate, everywhere)",
     "127.0.0.1:7412", take_web},
    {"web-cert", "FILE",
     "the dashboard's certificate chain in PEM, without which it listens only on loopback",
     "/etc/fallow/web.pem", take_web_cert, BASE_OPTION_PATH},
    {"web-key", "FILE", "that certificate's key (default: in the same file)", "/etc/fallow/web.key",
     take_web_key, BASE_OPTION_PATH},
    {"refuse-clones", NULL, "a copy of an agent's disk needs a token to become an agent of its own", NULL,
     take_refuse_clones, BASE_OPTION_LIVE},
    {"refuse-pilots", NULL, "users cannot bring agents of their own with `fallow overflow`", NULL,
     take_refuse_pilots, BASE_OPTION_LIVE},
    {"embedded", .take = take_embedded},
};

static struct base_config config = {
    "fallow-coordinator",
    "coordinator",
    "Usage: fallow-coordinator [--state DIR] [--listen HOST:PORT] [OPTION...]\n"
    "       fallow-coordinator invite agent|user|admin|pool [OPTION...]\n"
    "       fallow-coordinator lend [NAME CORES [TOKEN]]\n"
    "       fallow-coordinator credentials | revoke NAME|ID | quota USER SIZE\n"
    "       fallow-coordinator drain|quarantine|reinstate|remove AGENT\n"
    "       fallow-coordinator backup|restore FOLDER\n"
    "Run a pool: keep its jobs and results, and hand tasks to its agents.\n",
    "  fallow-coordinator &\n"
    "  fallow-coordinator invite agent    # for `fallow-agentd enrol TOKEN`\n"
    "  fallow-coordinator invite user     # for `fallow login TOKEN`\n",
    table,
    G_N_ELEMENTS(table),
    find_fault,
};

struct coord_options coord_options_load(int argc, char **argv)
{
    struct coord_options options = {.listen = ""};

    base_config_load(&config, argc, argv, &options);
    if (optind < argc)
        base_die(BASE_EXIT_USAGE, "\"%s\" is not a command here.\nSee `fallow-coordinator --help`.",
                 argv[optind]);

    g_autofree char *state =
        options.state ? g_canonicalize_filename(options.state, NULL) : base_path_daemon_state(config.name);
    options.state = g_intern_string(state);
    return options;
}

bool coord_options_have_file(void)
{
    return config.path;
}

void coord_options_reload(struct coord_options *options)
{
    struct coord_options fresh = {0};

    if (!base_config_reload(&config, &fresh))
        return;
    options->address = fresh.address;
    options->refuses_clones = fresh.refuses_clones;
    options->refuses_pilots = fresh.refuses_pilots;
}
