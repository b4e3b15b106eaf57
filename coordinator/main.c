/* fallow-coordinator: who is in the pool, the durable queue, and carrying out plans. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "coordinator/admin.h"
#include "coordinator/embedded.h"
#include "coordinator/invite.h"
#include "coordinator/neighbours/lend.h"
#include "coordinator/neighbours/neighbour.h"
#include "coordinator/peers/match.h"
#include "coordinator/peers/peer.h"
#include "coordinator/queue/queue.h"
#include "coordinator/store/pilots.h"
#include "coordinator/web/web.h"
#include "wire/net/socket.h"

/* How long a job's results and files are kept after they have been delivered. */
#define RETENTION_S (7 * 86400)
#define EMBEDDED_RETENTION_S 86400
#define EXPIRY_INTERVAL_MS 600000
#define EXPIRY_FIRST_MS 3000
#define EXPIRY_STEP_MS 20

static void accept_remote(void *pool, int fd)
{
    coord_peer_accept(pool, fd, false);
}

static void accept_local(void *pool, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
        (peer.uid == geteuid() || peer.uid == 0))
        coord_peer_accept(pool, fd, true);
    else
        close(fd);
}

static void listen_on_network(struct coord_pool *pool, const char *state, const char *address)
{
    g_autofree char *key_path = g_build_filename(state, "key.pem", NULL);
    g_autofree char *host = NULL, *why = NULL;
    uint16_t port;

    wire_address_split(address, &host, &port);
    int fd = wire_listen(address, &why);
    if (fd < 0)
        base_die(BASE_EXIT_USAGE, "cannot listen on port %u of %s: %s.\n%s", port,
                 *host ? host : "this machine", why,
                 fd == -EADDRINUSE
                     ? "Stop the program that holds it, or choose another with --listen HOST:PORT."
                     : "Choose another address with --listen HOST:PORT.");
    if (wire_tls_server(key_path, &pool->tls, pool->ticket.pin, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);

    bool everywhere = !*host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0;
    g_autofree char *public_address =
        wire_address_join(everywhere ? g_get_host_name() : host, wire_socket_port(fd));
    g_strlcpy(pool->ticket.address, public_address, sizeof pool->ticket.address);
    wire_accept_all(pool->loop, fd, accept_remote, pool);
    base_log("listening on %s, with its state in %s.\n"
             "Tokens come from `fallow-coordinator invite agent` and `fallow-coordinator invite user`.",
             public_address, state);
}

static void expire_some(struct coord_request *request, struct coord_store *store)
{
    coord_store_expire_pilots(store);
    if (coord_store_expire(store, request->pool->embedded ? EMBEDDED_RETENTION_S : RETENTION_S))
        g_string_append(request->out, "more");
}

static void on_expired(struct coord_request *request)
{
    wire_timer_start(request->pool->loop, &request->pool->expiry,
                     request->out->len ? EXPIRY_STEP_MS : EXPIRY_INTERVAL_MS);
}

static void start_expiry(void *pool)
{
    coord_request_submit(coord_request_new(sizeof(struct coord_request), pool, NULL, NULL), expire_some,
                         on_expired);
}

static void on_signal(void *context, int number)
{
    struct coord_pool *pool = context;

    if (number == SIGHUP && coord_options_have_file()) {
        coord_options_reload(&pool->options);
        coord_web_reload(pool);
    } else {
        wire_loop_stop(pool->loop);
    }
}

static void open_state(struct coord_pool *pool, const char *state)
{
    g_autofree char *why = NULL;
    int lock_fd = base_lock_folder(state);

    if (lock_fd == -EWOULDBLOCK)
        base_die(BASE_EXIT_USAGE, "another coordinator is using %s.\nStop it, or choose another --state.",
                 state);
    if (lock_fd < 0)
        base_die(BASE_EXIT_USAGE, "cannot use %s: %s.\nChoose another --state.", state, g_strerror(-lock_fd));
    if (coord_store_open(&pool->store, state, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    coord_match_init(pool);
    coord_queue_init(pool);
    pool->hash_lane = wire_lane_new(pool->loop, "hash");
    pool->disk_lane = wire_lane_new(pool->loop, "disk");
    pool->check_lane = wire_lane_new(pool->loop, "check");
    pool->store_lane = wire_lane_new(pool->loop, "store");
    wire_lane_group(pool->store_lane, coord_store_begin, coord_store_commit, &pool->store);
    coord_neighbours_init(pool);
    coord_quota_init(pool);
}

int main(int argc, char **argv)
{
    static struct coord_pool pool;

    if (argc > 1 && strcmp(argv[1], "invite") == 0)
        return coord_invite_main(argc - 1, argv + 1);
    if (argc > 1 && strcmp(argv[1], "lend") == 0)
        return coord_lend_main(argc - 1, argv + 1);
    if (argc > 1 && coord_admin_has_command(argv[1]))
        return coord_admin_main(argc - 1, argv + 1);

    pool.options = coord_options_load(argc, argv);
    const char *state = pool.options.state;
    g_autofree char *socket_path = g_build_filename(state, BASE_SOCKET_NAME, NULL);
    g_autofree char *why = NULL;

    umask(0077);
    pool.embedded = pool.options.embedded;
    pool.loop = wire_loop_new();
    pool.progress = (struct wire_timer){coord_delivery_report_progress, &pool};
    pool.expiry = (struct wire_timer){start_expiry, &pool};
    open_state(&pool, state);
    if (!pool.embedded) {
        base_raise_file_limit();
        listen_on_network(&pool, state, pool.options.listen);
        coord_web_start(&pool, &pool.options.web);
    }

    int local_fd = wire_listen(socket_path, &why);
    if (local_fd < 0)
        base_die(BASE_EXIT_USAGE, "cannot make %s: %s.\nChoose another --state.", socket_path, why);
    wire_accept_all(pool.loop, local_fd, accept_local, &pool);
    if (pool.embedded)
        coord_embedded_start(&pool, socket_path);
    wire_timer_start(pool.loop, &pool.expiry, EXPIRY_FIRST_MS);
    /* Where it means a reload, it does so under nohup too. */
    if (coord_options_have_file())
        signal(SIGHUP, SIG_DFL);
    wire_loop_catch_signals(pool.loop, on_signal, &pool);
    if (!pool.embedded)
        sd_notifyf(0, "READY=1\nSTATUS=Listening on %s", pool.ticket.address);
    wire_loop_run(pool.loop);

    /* There is nothing to save: stopping is the same as being killed. */
    unlink(socket_path);
    return BASE_EXIT_DONE;
}
