/* `fallow dashboard`: trades this user's credential for a way into the pool's dashboard. */
#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"
#include "wire/net/socket.h"

static void print_pass(const msg_WebPass *pass, const char *pool_address)
{
    g_autofree char *pool_host = NULL;
    uint16_t pool_port;

    if (wire_address_split(pool_address, &pool_host, &pool_port) < 0)
        pool_host = g_strdup(pool_address);

    g_autofree char *raw_address =
        wire_address_join(*pass->host ? pass->host : pool_host, (uint16_t)pass->port);
    g_autofree char *address = base_text_printable(bytes_of_text(raw_address));
    g_autofree char *secret = base_text_printable(bytes_of_text(pass->secret));
    const char *scheme = pass->has_tls ? "https" : "http";

    if (pass->kind == msg_PASS_METRICS) {
        puts(secret);
        base_log("that is a bearer token for %s://%s/metrics; any earlier one of this credential has ended.",
                 scheme, address);
    } else {
        /* A browser does not send a fragment, so no proxy logs it and no preview of the link uses it up. */
        printf("%s://%s/#login/%s\n", scheme, address, secret);
        base_log("that link logs you in once, within %u minutes.", pass->life_s / 60);
    }
    if (!pass->has_tls && !wire_host_is_loopback(pool_host) && strcmp(pool_host, g_get_host_name()) != 0)
        base_log("the dashboard listens only on the coordinator's own machine.\nFrom here, first run `ssh -N "
                 "-L %u:%s %s`.",
                 pass->port, address, pool_host);
}

static int run_dashboard(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {
        {"metrics-token", no_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'}, {0}};
    msg_PassKind kind = msg_PASS_LINK;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; kind = msg_PASS_METRICS)
        if (option != 'm')
            disp_command_other_option(command, option, argv);
    disp_command_operand(command, argc, argv, NULL);

    struct disp_client *client = disp_client_new();
    if (client->embedded)
        base_die(BASE_EXIT_USAGE, "only a pool has a dashboard, and you are not logged in to one.\n"
                                  "`fallow jobs` lists the jobs on this machine.");
    print_pass(&disp_client_ask(client, WIRE_MESSAGE(web_pass, kind), msg_Message_web_pass_tag)->web_pass,
               client->ticket.address);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_dashboard = {
    "dashboard",
    "print a link that logs you in to the pool's dashboard",
    "Usage: fallow dashboard [--metrics-token]\n"
    "Print a link to the pool's dashboard. It works once, within five minutes, and keeps that browser\n"
    "logged in as you for a week, or until this machine's credential is revoked.\n"
    "\n"
    "  --metrics-token  print a token for Prometheus instead, which replaces your earlier one\n"
    "\n"
    "Example:\n"
    "  xdg-open \"$(fallow dashboard)\"\n",
    run_dashboard,
};
