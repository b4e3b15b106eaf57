/* The dashboard and its metrics, as the rest of the coordinator sees them. */
#pragma once

#include "coordinator/peers/peer.h"

/* Ends the process if it cannot serve what the options ask for. If they ask for nothing, it only logs that.
 */
void coord_web_start(struct coord_pool *pool, const struct coord_web_options *options);

/* Reads the certificate and its key again, if there are any, and logs the outcome. */
void coord_web_reload(const struct coord_pool *pool);

/* Answers a WebPass. */
int coord_web_grant(struct coord_peer *peer, const msg_Message *message);

/* NULL, or the option that would keep the dashboard from starting, as base_config's find_fault. */
const char *coord_web_find_fault(const struct coord_web_options *options, char **out_why);
