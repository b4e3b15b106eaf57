/* The dashboard and its metrics, as the rest of the coordinator sees them. */
#pragma once

#include <getopt.h>

#include "coordinator/peers/peer.h"

struct coord_web_options {
    const char *address, *cert_path, *key_path; /* NULL if not given */
};

enum {
    COORD_OPTION_WEB = 0x1000,
    COORD_OPTION_WEB_CERT,
    COORD_OPTION_WEB_KEY,
};

/* For getopt_long()'s table. */
// clang-format off
#define COORD_WEB_OPTIONS \
    {"web", required_argument, NULL, COORD_OPTION_WEB}, \
    {"web-cert", required_argument, NULL, COORD_OPTION_WEB_CERT}, \
    {"web-key", required_argument, NULL, COORD_OPTION_WEB_KEY}
// clang-format on

/* False if `option` is not one of the above. `argument` is borrowed. */
bool coord_web_take_option(struct coord_web_options *options, int option, const char *argument);

/* Ends the process if it cannot serve what the options ask for. If they ask for nothing, it only logs that.
 */
void coord_web_start(struct coord_pool *pool, const struct coord_web_options *options);

/* Answers a WebPass. */
int coord_web_grant(struct coord_peer *peer, const msg_Message *message);
