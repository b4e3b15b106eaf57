/* Two ends of one TLS link, in one loop: one serves "source", the other fetches it. */
#include <sys/socket.h>

#include "base/auto.h"
#include "tests/unit/suite.h"
#include "wire/files/fetch.h"
#include "wire/files/hash.h"
#include "wire/files/serve.h"
#include "wire/net/tls.h"

#define FILE_BYTES (32 * MIB + 5)
#define PING_AT_CHUNK 20

struct pair {
    SSL_CTX *server_tls, *client_tls;
    uint8_t pin[WIRE_HASH_BYTES];
    struct wire_link *serving, *fetching;
    struct wire_server *server;
    struct wire_fetcher *fetcher;
    unsigned n_chunks, n_chunks_before_ping;
    int error;
};

static struct wire_loop *loop;
static struct wire_lane *lane;

static void locate(void *context, struct wire_read *read, const msg_Want *want)
{
    wire_read_file(read, "source");
}

static int on_message(void *context, const msg_Message *message)
{
    struct pair *pair = context;

    if (message->which_body == msg_Message_want_tag)
        return wire_server_take(pair->server, &message->want);
    if (message->which_body != msg_Message_chunk_tag) {
        pair->n_chunks_before_ping = pair->n_chunks - PING_AT_CHUNK;
        return 0;
    }
    if (++pair->n_chunks == PING_AT_CHUNK)
        wire_link_send(pair->serving, WIRE_MESSAGE(outlook, 1));
    return wire_fetcher_take(pair->fetcher, &message->chunk);
}

static void on_serving_ended(void *context, int error)
{
    struct pair *pair = context;
    g_clear_pointer(&pair->server, wire_server_free);
    pair->serving = NULL;
}

static void on_fetching_ended(void *context, int error)
{
    struct pair *pair = context;
    g_clear_pointer(&pair->fetcher, wire_fetcher_free);
    pair->fetching = NULL;
    pair->error = error;
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct pair *pair = context;
    pair->error = pair->error ? pair->error : error;
    wire_loop_stop(loop);
}

static struct pair transfer(msg_Blob blob, bool wrong_pin)
{
    static const struct wire_link_handler serving = {on_message, on_serving_ended},
                                          fetching = {on_message, on_fetching_ended};
    static struct pair pair;
    char *why = NULL;
    int fds[2];

    pair = (struct pair){.n_chunks_before_ping = UINT_MAX};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    assert_int_equal(wire_tls_server("key.pem", &pair.server_tls, pair.pin, &why), 0);
    pair.pin[0] ^= wrong_pin;
    pair.client_tls = wire_tls_client(pair.pin);
    pair.serving = wire_link_new(loop, fds[0], pair.server_tls, WIRE_FRAME_MAX_BYTES, &serving, &pair);
    pair.fetching = wire_link_new(loop, fds[1], pair.client_tls, WIRE_FRAME_MAX_BYTES, &fetching, &pair);
    pair.server = wire_server_new(pair.serving, lane, locate, &pair);
    pair.fetcher = wire_fetcher_new(pair.fetching, lane, lane);

    wire_fetch(pair.fetcher, &(struct wire_fetch_order){1, blob, "in/copy", true, on_fetched, &pair});
    wire_loop_run(loop);

    struct wire_link *links[] = {pair.serving, pair.fetching};
    g_clear_pointer(&pair.server, wire_server_free);
    g_clear_pointer(&pair.fetcher, wire_fetcher_free);
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        if (links[i])
            wire_link_close(links[i]);
    SSL_CTX_free(pair.server_tls);
    SSL_CTX_free(pair.client_tls);
    return pair;
}

static msg_Blob blob_of(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    msg_Blob blob = {0};

    assert_int_equal(wire_hash_file(fd, &blob), 0);
    return blob;
}

static msg_Blob make_source(void)
{
    g_autoptr(GString) content = g_string_new(NULL);

    while (content->len < FILE_BYTES)
        g_string_append_printf(content, "%1000zu", content->len);
    write_file("source", g_string_truncate(content, FILE_BYTES)->str);
    return blob_of("source");
}

static void a_file_arrives_whole_and_a_message_passes_its_queued_chunks(void **state)
{
    msg_Blob blob = make_source();
    struct pair pair = transfer(blob, false);

    assert_int_equal(pair.error, 0);
    assert_memory_equal(blob_of("in/copy").hash, blob.hash, WIRE_HASH_BYTES);
    /* One chunk may be in the socket and one on its way there, of the sixteen that were asked for. */
    assert_in_range(pair.n_chunks_before_ping, 0, 2);
}

static void content_with_another_hash_leaves_nothing(void **state)
{
    msg_Blob blob = make_source();

    blob.hash[5] ^= 1;
    assert_int_equal(transfer(blob, false).error, -EBADMSG);
    assert_int_equal(rmdir("in"), 0);
}

static void a_file_that_has_shrunk_is_missing(void **state)
{
    msg_Blob blob = make_source();

    assert_int_equal(truncate("source", 5 * MIB), 0);
    assert_int_equal(transfer(blob, false).error, -ENODATA);
    assert_int_equal(rmdir("in"), 0);
}

static void another_key_ends_the_link_before_any_message(void **state)
{
    struct pair pair = transfer(make_source(), true);

    assert_int_equal(pair.error, -EKEYREJECTED);
    assert_int_equal(pair.n_chunks, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_file_arrives_whole_and_a_message_passes_its_queued_chunks),
        TEST_IN_FOLDER(content_with_another_hash_leaves_nothing),
        TEST_IN_FOLDER(a_file_that_has_shrunk_is_missing),
        TEST_IN_FOLDER(another_key_ends_the_link_before_any_message),
    };

    loop = wire_loop_new();
    lane = wire_lane_new(loop, "disk");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
