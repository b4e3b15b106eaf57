/* The way to the user's pool: the one that they logged in to, or else the embedded one. */
#pragma once

#include "wire/net/link.h"

#define DISP_CREDENTIAL_NAME "credential"

/* Embedded tasks find a "+" more in this variable than their submitter did. A `fallow run` inside one so gets
 * an embedded pool of its own, and does not wait for the core that its caller holds. */
#define DISP_NESTING_VARIABLE "FALLOW_NESTING"

struct disp_client {
    struct wire_loop *loop;
    bool embedded;
    msg_Ticket ticket;       /* with the credential */
    struct bytes invitation; /* while logging in */
    SSL_CTX *tls;
    struct wire_link *link; /* NULL while there is no connection */
    msg_Welcome welcome;
    const struct wire_link_handler *handler;
    void *context;
    void (*before_death)(void); /* or NULL */
};

/* Reads the user's configuration. A client lasts as long as the process. */
struct disp_client *disp_client_new(void);

/* A client for logging in with a token, under a new credential. `token` is borrowed. */
struct disp_client *disp_client_new_invited(const msg_Ticket *token);

/* Another client of the same pool, for a question that cannot wait for the first one's connection. */
struct disp_client *disp_client_new_aside(const struct disp_client *client);

/* Connects and says Hello, or ends the process. The handler sees every message but a Refusal, which ends
 * the process too. */
void disp_client_connect(struct disp_client *client, const struct wire_link_handler *handler, void *context);

/* Says Hello again over a new connection to a pool that is not embedded. */
void disp_client_resume(struct disp_client *client, int fd);

/* Ends the process over a link that ended with `error` before it had served. */
_Noreturn void disp_client_die(const struct disp_client *client, int error);

/* Connects, sends `question` unless it is NULL, and hangs up at the first message of kind `answer_tag`. That
 * is returned, and lasts as long as the process. */
const msg_Message *disp_client_ask(struct disp_client *client, const msg_Message *question,
                                   pb_size_t answer_tag);

/* embedded.c: returns a connection that has been welcomed, starting the pool if need be. */
int disp_embedded_connect(msg_Welcome *out_welcome);
char *disp_embedded_log_path(void);
