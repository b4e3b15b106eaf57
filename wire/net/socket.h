/* Addresses, listening and dialling. An address is HOST:PORT, [IPV6]:PORT, or a Unix socket's path,
 * which starts with a slash and may be of any length. */
#pragma once

#include "wire/net/lane.h"

#define WIRE_DEFAULT_PORT 7411

/* Splits a network address; *out_host is new, and empty for "every interface". -EINVAL if malformed. */
int wire_address_split(const char *address, char **out_host, uint16_t *out_port);
char *wire_address_join(const char *host, uint16_t port);

/* Whether the host is "localhost" or a loopback address in numbers. No name is looked up. */
bool wire_host_is_loopback(const char *host);

/* Return a descriptor, or a negative errno with a phrase in *out_why. Both block on name look-ups.
 * Listening on a Unix socket replaces one that is there: hold its folder's lock. */
int wire_listen(const char *address, char **out_why);
int wire_connect(const char *address, char **out_why);

/* wire_listen(), with no wait for a busy port that a process which has just ended may still hold. */
int wire_listen_now(const char *address, char **out_why);

/* wire_connect() on a lane. `why` is NULL on success. */
typedef void wire_dialled(void *context, int fd, const char *why);
void wire_dial(struct wire_lane *lane, const char *address, wire_dialled *dialled, void *context);

/* Hands each new connection to `accepted`, for the rest of the loop's life. */
void wire_accept_all(struct wire_loop *loop, int listener_fd, void (*accepted)(void *context, int fd),
                     void *context);

uint16_t wire_socket_port(int fd);

/* The other end's numeric address, as a new string. */
char *wire_socket_peer(int fd);
