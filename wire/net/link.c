#include "wire/net/link.h"

#include <malloc.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

/* A link reads little at a time until its peer shows that it has more: most of a pool's links are quiet. */
#define READ_MIN_BYTES (4 * KIB)
#define READ_MAX_BYTES (256 * KIB)
#define BACKLOG_MAX_BYTES (2 * WIRE_BRIEF_MAX_BYTES)
#define TLS_RECORD_BYTES (16 * KIB)
/* One AES-GCM key is good for 2^24.5 records (RFC 8446, 5.5), and OpenSSL changes none unasked. */
#define TLS_KEY_MAX_RECORDS 1024

struct wire_link {
    struct wire_loop *loop;
    int fd;
    SSL *ssl;                                /* reads from `unread` and writes to `outgoing` */
    const struct wire_link_handler *handler; /* NULL once the owner has let go */
    void *context;
    GString *(*next_bulk)(void *context);
    void *bulk_context;
    size_t max_frame_bytes;
    bool paused, finishing, keeps_pace;
    int error; /* the link is over */

    struct wire_request receive;
    uint8_t *received;
    size_t received_capacity;
    struct bytes unread; /* of `received` */
    GString *inbox;      /* plain frames, the last perhaps incomplete */

    struct wire_request send;
    GString *outbox;   /* plain frames */
    GString *outgoing; /* for the socket, next */
    GString *sending;  /* on loan to the kernel, from `sent_bytes` on */
    size_t sent_bytes;
    size_t n_key_records; /* sealed with the present key */

    struct wire_timer turn, tick;
    int silent_ticks;
    size_t recent_bytes, peak_bytes; /* traffic since the last tick, and in the busiest one */
};

/* ---- OpenSSL's view of the buffers */

static int bio_read(BIO *bio, char *out, size_t size, size_t *out_size)
{
    struct wire_link *link = BIO_get_data(bio);

    BIO_clear_retry_flags(bio);
    *out_size = MIN(size, link->unread.size);
    if (*out_size == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, link->unread.data, *out_size);
    link->unread = bytes_after(link->unread, *out_size);
    return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *out_size)
{
    struct wire_link *link = BIO_get_data(bio);

    bytes_append(link->outgoing, bytes_at(data, size));
    *out_size = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void start_tls(struct wire_link *link, SSL_CTX *tls)
{
    static BIO_METHOD *method;
    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link");
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }

    BIO *bio = BIO_new(method);
    BIO_set_data(bio, link);
    BIO_set_init(bio, 1);
    link->ssl = SSL_new(tls);
    SSL_set_bio(link->ssl, bio, bio);
    if (SSL_is_server(link->ssl))
        SSL_set_accept_state(link->ssl);
    else
        SSL_set_connect_state(link->ssl);
}

/* ---- Ending */

/* Shutting the socket down completes the requests in flight; the link is freed after the last. */
static void end(struct wire_link *link, int error)
{
    if (!link->error) {
        link->error = error;
        shutdown(link->fd, SHUT_RDWR);
    }
    wire_link_wake(link);
}

static void release(struct wire_link *link)
{
    const struct wire_link_handler *handler = g_steal_pointer(&link->handler);

    if (handler)
        handler->ended(link->context, link->error);
    if (link->receive.pending || link->send.pending)
        return;
    wire_timer_stop(&link->turn);
    wire_timer_stop(&link->tick);
    SSL_free(link->ssl);
    close(link->fd);
    g_free(link->received);
    buffer_free(link->inbox);
    buffer_free(link->outbox);
    buffer_free(link->outgoing);
    buffer_free(link->sending);
    g_free(link);
}

/* ---- Receiving */

static bool awaits_reader(const struct wire_link *link)
{
    return link->keeps_pace && link->handler && link->outbox->len > WIRE_BATCH_BYTES;
}

static bool is_resting(const struct wire_link *link)
{
    return link->paused || awaits_reader(link);
}

static void decrypt(struct wire_link *link)
{
    size_t size = link->inbox->len, got;
    int status;

    ERR_clear_error();
    do {
        g_string_set_size(link->inbox, size + TLS_RECORD_BYTES);
        status = SSL_read_ex(link->ssl, link->inbox->str + size, TLS_RECORD_BYTES, &got);
        size += status ? got : 0;
    } while (status);
    g_string_truncate(link->inbox, size);

    status = SSL_get_error(link->ssl, 0);
    if (status == SSL_ERROR_ZERO_RETURN)
        end(link, -ECONNRESET);
    else if (status != SSL_ERROR_WANT_READ)
        end(link, SSL_get_verify_result(link->ssl) == X509_V_OK ? -EPROTO : -EKEYREJECTED);
}

static void deliver(struct wire_link *link)
{
    struct bytes stream = bytes_of(link->inbox);
    msg_Message message;

    while (link->handler && !is_resting(link) && !link->error) {
        int status = wire_frame_next(&stream, link->max_frame_bytes, &message);
        if (status == 0)
            break;
        if (status > 0 && message.which_body != msg_Message_heartbeat_tag)
            status = link->handler->message(link->context, &message);
        if (status < 0)
            end(link, status);
    }
    g_string_erase(link->inbox, 0, (gssize)(link->inbox->len - (link->handler ? stream.size : 0)));
}

static void on_received(void *context, int size)
{
    struct wire_link *link = context;

    if (size <= 0 || link->error) {
        end(link, size < 0 ? size : -ECONNRESET);
        return;
    }
    link->silent_ticks = 0;
    link->recent_bytes += (size_t)size;
    link->unread = bytes_at(link->received, (size_t)size);
    if (link->ssl)
        decrypt(link);
    else
        bytes_append(link->inbox, link->unread);
    link->unread = bytes_at(NULL, 0);

    size_t capacity = link->received_capacity;
    if ((size_t)size == capacity && capacity < MIN(READ_MAX_BYTES, link->max_frame_bytes))
        link->received = g_realloc(link->received, link->received_capacity *= 4);
    deliver(link);
    wire_link_wake(link);
}

static void receive_more(struct wire_link *link)
{
    struct io_uring_sqe entry = {0};
    io_uring_prep_recv(&entry, link->fd, link->received, link->received_capacity, 0);
    wire_request_start(link->loop, &link->receive, &entry);
}

/* ---- Sending */

static bool write_records(struct wire_link *link, struct bytes plain)
{
    size_t written;

    if (link->n_key_records >= TLS_KEY_MAX_RECORDS && SSL_key_update(link->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        link->n_key_records = 0;
    link->n_key_records += plain.size / TLS_RECORD_BYTES + 1;
    return SSL_write_ex(link->ssl, plain.data, plain.size, &written);
}

static void seal(struct wire_link *link, struct bytes plain)
{
    link->recent_bytes += plain.size;
    if (!link->ssl)
        bytes_append(link->outgoing, plain);
    else if (!write_records(link, plain))
        end(link, -EPROTO);
}

static void gather(struct wire_link *link)
{
    if (link->ssl && SSL_in_before(link->ssl))
        SSL_do_handshake(link->ssl);
    /* Until the handshake is over, the peer is not known to hold the pinned key. */
    if (link->ssl && !SSL_is_init_finished(link->ssl))
        return;

    if (link->outbox->len) {
        seal(link, bytes_of(link->outbox));
        g_string_truncate(link->outbox, 0);
        return;
    }
    while (link->handler && link->next_bulk && link->outgoing->len < WIRE_BATCH_BYTES && !link->error) {
        g_autoptr(GString) frame = link->next_bulk(link->bulk_context);
        if (!frame)
            break;
        seal(link, bytes_of(frame));
    }
}

static void send_more(struct wire_link *link)
{
    if (link->sent_bytes == link->sending->len) {
        gather(link);
        GString *spare = g_string_truncate(link->sending, 0);
        link->sending = link->outgoing;
        link->outgoing = spare;
        link->sent_bytes = 0;
    }

    struct bytes rest = bytes_after(bytes_of(link->sending), link->sent_bytes);
    struct io_uring_sqe entry = {0};
    if (rest.size) {
        io_uring_prep_send(&entry, link->fd, rest.data, rest.size, MSG_NOSIGNAL);
        wire_request_start(link->loop, &link->send, &entry);
    } else if (link->finishing) {
        /* Closing with the peer's bytes unread would reset the connection and lose our last words. */
        shutdown(link->fd, SHUT_WR);
    }
}

static void on_sent(void *context, int size)
{
    struct wire_link *link = context;

    /* A failed send leaves the end to the receiving side, which may yet hold the peer's reason. */
    if (size < 0 && link->paused)
        end(link, size);
    /* Its heartbeats lie unread, so this is the peer's sign of life. */
    if (size > 0 && awaits_reader(link))
        link->silent_ticks = 0;
    link->sent_bytes = size < 0 ? link->sending->len : link->sent_bytes + (size_t)size;
    wire_link_wake(link);
}

/* ---- Turns */

static void take_turn(void *context)
{
    struct wire_link *link = context;

    deliver(link);
    if (link->error) {
        release(link);
        return;
    }
    /* Before sending, which could end a rest that has left messages undelivered. */
    if (!link->receive.pending && !is_resting(link))
        receive_more(link);
    if (!link->send.pending)
        send_more(link);
}

static void shrink(GString **buffer)
{
    if ((*buffer)->len == 0 && (*buffer)->allocated_len > READ_MIN_BYTES) {
        buffer_free(*buffer);
        *buffer = g_string_new(NULL);
    }
}

static void give_memory_back(struct wire_link *link)
{
    shrink(&link->inbox);
    shrink(&link->outbox);
    shrink(&link->outgoing);
    if (!link->send.pending)
        shrink(&link->sending);
    if (link->peak_bytes > READ_MAX_BYTES)
        malloc_trim(0);
    link->peak_bytes = 0;
}

static void on_tick(void *context)
{
    struct wire_link *link = context;

    if (link->finishing || (!link->paused && ++link->silent_ticks > WIRE_SILENCE_S / WIRE_HEARTBEAT_S)) {
        end(link, awaits_reader(link) ? -ENOBUFS : -ETIMEDOUT);
        return;
    }
    wire_link_send(link, WIRE_MESSAGE(heartbeat, 0));
    if (link->peak_bytes > READ_MIN_BYTES && link->recent_bytes < READ_MIN_BYTES)
        give_memory_back(link);
    link->peak_bytes = MAX(link->peak_bytes, link->recent_bytes);
    link->recent_bytes = 0;
    wire_timer_start(link->loop, &link->tick, WIRE_HEARTBEAT_S * INT64_C(1000));
}

struct wire_link *wire_link_new(struct wire_loop *loop, int fd, SSL_CTX *tls, size_t max_frame_bytes,
                                const struct wire_link_handler *handler, void *context)
{
    struct wire_link *link = g_new(struct wire_link, 1);

    *link = (struct wire_link){
        .loop = loop,
        .fd = fd,
        .handler = handler,
        .context = context,
        .max_frame_bytes = max_frame_bytes,
        .receive = {on_received, link},
        .received = g_malloc(READ_MIN_BYTES),
        .received_capacity = READ_MIN_BYTES,
        .inbox = g_string_new(NULL),
        .send = {on_sent, link},
        .outbox = g_string_new(NULL),
        .outgoing = g_string_new(NULL),
        .sending = g_string_new(NULL),
        .turn = {take_turn, link},
        .tick = {on_tick, link},
    };
    if (tls) {
        start_tls(link, tls);
        wire_timer_start(loop, &link->tick, WIRE_HEARTBEAT_S * INT64_C(1000));
    }
    wire_link_wake(link);
    return link;
}

void wire_link_close(struct wire_link *link)
{
    link->handler = NULL;
    end(link, -ECANCELED);
}

void wire_link_finish(struct wire_link *link)
{
    link->handler = NULL;
    link->finishing = true;
    link->paused = false;
    wire_timer_stop(&link->tick);
    wire_timer_start(link->loop, &link->tick, WIRE_HEARTBEAT_S * INT64_C(1000));
    wire_link_wake(link);
}

static void queued(struct wire_link *link)
{
    if (link->outbox->len > BACKLOG_MAX_BYTES)
        end(link, -ENOBUFS);
    wire_link_wake(link);
}

void wire_link_send(struct wire_link *link, const msg_Message *message)
{
    wire_frame_add(link->outbox, message);
    queued(link);
}

void wire_link_send_frames(struct wire_link *link, struct bytes frames)
{
    bytes_append(link->outbox, frames);
    queued(link);
}

size_t wire_link_backlog(const struct wire_link *link)
{
    return link->outbox->len + link->sending->len - link->sent_bytes;
}

void wire_link_set_max_frame(struct wire_link *link, size_t max_frame_bytes)
{
    link->max_frame_bytes = max_frame_bytes;
}

void wire_link_pause(struct wire_link *link, bool paused)
{
    if (link->paused && !paused)
        wire_link_wake(link);
    link->paused = paused;
}

void wire_link_keep_pace(struct wire_link *link)
{
    link->keeps_pace = true;
}

void wire_link_set_bulk(struct wire_link *link, GString *(*next)(void *context), void *context)
{
    link->next_bulk = next;
    link->bulk_context = context;
}

void wire_link_wake(struct wire_link *link)
{
    wire_timer_start(link->loop, &link->turn, 0);
}

const char *wire_link_explain(int error)
{
    switch (-error) {
    case ECONNRESET:
        return "the other end closed the connection";
    case ETIMEDOUT:
        return "the other end does not answer";
    case EKEYREJECTED:
        return "its key is not the one that the token pins";
    case EPROTO:
        return "the other end does not speak fallow's protocol";
    case EBADMSG:
        return "it sent a malformed message";
    case EMSGSIZE:
        return "it sent an oversized message";
    case ENOBUFS:
        return "it does not read what it asks for";
    default:
        return g_strerror(-error);
    }
}
