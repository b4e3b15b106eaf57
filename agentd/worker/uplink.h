/* The worker's connection to the coordinator. */
#pragma once

#include "wire/files/fetch.h"
#include "wire/files/serve.h"

struct agent_worker;

struct agent_uplink {
    SSL_CTX *tls;
    struct wire_lane *dialler;
    struct wire_link *link; /* NULL between connections */
    struct wire_fetcher *fetcher;
    struct wire_server *server;
    char name[WIRE_NAME_BYTES]; /* as the pool knows this agent */
    bool registered, complained;
    int64_t retry_ms;
    msg_Outlook told;
    struct wire_timer redial;
    int64_t lost_mono_ns; /* when it last had a link */
    bool has_crashed;     /* before this start, and the pool has not heard yet */
    struct wire_timer farewell;
};

/* ---- uplink.c */

void agent_uplink_start(struct agent_worker *worker);
void agent_uplink_tell_outlook(struct agent_worker *worker);
void agent_uplink_tell_forecast(struct agent_worker *worker);

/* ---- parting.c */

void agent_parting_init(struct agent_worker *worker);

/* Ends the loop, within a second. */
void agent_parting_begin(struct agent_worker *worker);
