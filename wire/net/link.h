/* A link carries messages over one stream socket, in TLS unless the socket is local.
 *
 * It has two queues. Messages go first; a chunk of a file is taken only when none waits, so a heartbeat or
 * a result never queues behind a transfer. A TLS link sends heartbeats and gives up on a silent peer. */
#pragma once

#include <openssl/ssl.h>

#include "wire/format/message.h"
#include "wire/net/loop.h"

#define WIRE_HEARTBEAT_S 5
#define WIRE_SILENCE_S 15

struct wire_link;

struct wire_link_handler {
    /* The message lives until this returns. A negative errno ends the link with that error. */
    int (*message)(void *context, const msg_Message *message);
    /* The link has ended, and is freed. Never called from inside a wire_link_ function. Besides the socket's
     * errors: -ECONNRESET, the peer closed; -ETIMEDOUT, it fell silent; -EKEYREJECTED, it has another key;
     * -EPROTO, it speaks no TLS 1.3; -EBADMSG and -EMSGSIZE, a bad frame; -ENOBUFS, it does not read. */
    void (*ended)(void *context, int error);
};

/* Takes over `fd`. `tls` is NULL for none, and its method decides which side the link is. */
struct wire_link *wire_link_new(struct wire_loop *loop, int fd, SSL_CTX *tls, size_t max_frame_bytes,
                                const struct wire_link_handler *handler, void *context);

/* Both let go of the link, which calls back no more; `finish` first sends what is queued. */
void wire_link_close(struct wire_link *link);
void wire_link_finish(struct wire_link *link);

void wire_link_send(struct wire_link *link, const msg_Message *message);
void wire_link_send_frames(struct wire_link *link, struct bytes frames);

/* Bytes of messages that the socket has not taken yet. */
size_t wire_link_backlog(const struct wire_link *link);

void wire_link_set_max_frame(struct wire_link *link, size_t max_frame_bytes);

/* Back-pressure: a paused link delivers and reads nothing. */
void wire_link_pause(struct wire_link *link, bool paused);

/* For the side that answers: from now on the link also rests while messages pile up unsent, and ends if its
 * peer then takes nothing for as long as it may be silent. If both sides did so, they could wait for each
 * other. */
void wire_link_keep_pace(struct wire_link *link);

/* `next` gives a frame for the second queue, which the link frees, or NULL. After NULL, call
 * wire_link_wake() when there is one. */
void wire_link_set_bulk(struct wire_link *link, GString *(*next)(void *context), void *context);
void wire_link_wake(struct wire_link *link);

/* A phrase for an error of `ended`. */
const char *wire_link_explain(int error);
