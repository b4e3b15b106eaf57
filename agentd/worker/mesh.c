/* The network of a gang. Its cells have one tunnel device each, and nothing else: the worker carries their IP
 * packets to the gang's other agents, over a TLS link to each. An agent dials those that stand before it. */
#include <fcntl.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sys/socket.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "wire/net/socket.h"
#include "wire/net/tls.h"

#define KEY_FILE "mpi.pem"
#define REDIAL_MS 25
/* The coordinator notices a silent agent sooner, so this is about the way between two that it hears. */
#define DOWN_MAX_NS (15 * NS_PER_S)
#define KNOCK_DEADLINE_MS 5000
#define MAX_STRANGERS (2 * WIRE_MAX_SEATS)
/* Past this a link drops packets, as a router would. */
#define BACKLOG_MAX_BYTES (8 * MIB)
#define PACKETS_A_TURN 32

/* A connection, in either direction. */
struct tie {
    struct agent_worker *worker;
    struct wire_link *link;
    struct strand *strand; /* NULL for a stranger, who has not knocked yet */
    struct wire_timer deadline;
};

/* The way to one other agent. */
struct strand {
    struct agent_mesh *mesh;
    msg_Seat seat;
    SSL_CTX *tls;
    struct tie *tie;
    int64_t down_mono_ns; /* since when it has not been up, or 0 */
    char *why;
};

/* Counted by reference: a dial and each request hold one. */
struct agent_mesh {
    struct agent_attempt *attempt; /* NULL once it is over */
    uint32_t place, n_seats, dialled;
    struct strand *strands;
    bool is_dialling;
    struct wire_timer tend;
    int socket_fd, tunnel_fd; /* the launcher's socket, until the tunnel has come through it */
    struct wire_link *cell_link;
    struct wire_request watch, cancel;
};

static void clear(void *memory)
{
    struct agent_mesh *mesh = memory;

    for (struct strand *strand = mesh->strands; strand < mesh->strands + mesh->n_seats; strand++) {
        SSL_CTX_free(strand->tls);
        g_free(strand->why);
    }
    g_free(mesh->strands);
    base_close(&mesh->socket_fd);
    base_close(&mesh->tunnel_fd);
}

static void release(void *mesh, int unused)
{
    g_rc_box_release_full(mesh, clear);
}

/* ---- Links */

static void note_down(struct strand *strand, const char *why)
{
    struct agent_mesh *mesh = strand->mesh;

    g_free(strand->why);
    strand->why = g_strdup(why);
    strand->down_mono_ns = strand->down_mono_ns ? strand->down_mono_ns : base_mono_ns();
    wire_timer_start(mesh->attempt->worker->loop, &mesh->tend, REDIAL_MS);
}

static void free_tie(struct tie *tie)
{
    if (tie->strand)
        tie->strand->tie = NULL;
    else
        tie->worker->mpi.n_strangers--;
    wire_timer_stop(&tie->deadline);
    g_free(tie);
}

static void cut(void *context)
{
    wire_link_close(((struct tie *)context)->link);
    free_tie(context);
}

static void on_ended(void *context, int error)
{
    struct tie *tie = context;

    if (tie->strand)
        note_down(tie->strand, wire_link_explain(error));
    free_tie(tie);
}

static void knock(const struct strand *strand)
{
    const struct agent_mesh *mesh = strand->mesh;
    msg_Message *message = WIRE_MESSAGE(knock, .from = mesh->place, .to = (uint32_t)(strand - mesh->strands));

    memcpy(message->knock.key, mesh->attempt->task.gang.key, WIRE_SECRET_BYTES);
    wire_link_send(strand->tie->link, message);
}

/* The task may still be on its way here, so whoever is turned away tries again. */
static int admit(struct tie *tie, const msg_Knock *asked)
{
    const GPtrArray *meshes = tie->worker->mpi.meshes;

    for (guint i = 0; i < meshes->len; i++) {
        struct agent_mesh *mesh = meshes->pdata[i];
        if (CRYPTO_memcmp(asked->key, mesh->attempt->task.gang.key, WIRE_SECRET_BYTES) != 0 ||
            asked->to != mesh->place || asked->from <= mesh->place || asked->from >= mesh->n_seats)
            continue;

        struct strand *strand = &mesh->strands[asked->from];
        if (strand->tie)
            cut(strand->tie);
        tie->worker->mpi.n_strangers--;
        tie->strand = strand;
        strand->tie = tie;
        knock(strand);
        return 0;
    }
    return -EACCES;
}

static int on_message(void *context, const msg_Message *message)
{
    struct tie *tie = context;

    if (message->which_body == msg_Message_packet_tag && tie->strand) {
        /* A cell that is not there yet, or a malformed packet, loses it. */
        (void)!write(tie->strand->mesh->tunnel_fd, message->packet.data.data, message->packet.data.size);
        return 0;
    }
    if (message->which_body != msg_Message_knock_tag || (!tie->strand && admit(tie, &message->knock) < 0))
        return -EBADMSG;
    wire_timer_stop(&tie->deadline);
    wire_link_set_max_frame(tie->link, WIRE_FRAME_MAX_BYTES);
    tie->strand->down_mono_ns = 0;
    agent_worker_pump(tie->worker);
    return 0;
}

static struct tie *new_tie(struct agent_worker *worker, int fd, SSL_CTX *tls, struct strand *strand)
{
    static const struct wire_link_handler handler = {on_message, on_ended};
    struct tie *tie = g_new(struct tie, 1);

    *tie = (struct tie){worker,
                        wire_link_new(worker->loop, fd, tls, WIRE_HELLO_MAX_BYTES, &handler, tie),
                        strand,
                        {cut, tie}};
    wire_timer_start(worker->loop, &tie->deadline, KNOCK_DEADLINE_MS);
    return tie;
}

static void on_accepted(void *context, int fd)
{
    struct agent_worker *worker = context;

    if (!worker->mpi.meshes->len || worker->mpi.n_strangers >= MAX_STRANGERS) {
        close(fd);
        return;
    }
    worker->mpi.n_strangers++;
    new_tie(worker, fd, worker->mpi.tls, NULL);
}

static void on_dialled(void *context, int fd, const char *why)
{
    struct agent_mesh *mesh = context;
    struct strand *strand = &mesh->strands[mesh->dialled];

    mesh->is_dialling = false;
    if (mesh->attempt && fd >= 0) {
        strand->tls = strand->tls ? strand->tls : wire_tls_client(strand->seat.pin);
        strand->tie = new_tie(mesh->attempt->worker, fd, strand->tls, strand);
        knock(strand);
        wire_timer_start(mesh->attempt->worker->loop, &mesh->tend, 0);
    } else if (mesh->attempt) {
        note_down(strand, why);
    } else {
        base_close(&fd);
    }
    release(mesh, 0);
}

/* An agent that the coordinator sees on its loopback is where the coordinator is. */
static char *address_of(const struct agent_worker *worker, const msg_Seat *seat)
{
    g_autofree char *host = NULL, *pool_host = NULL;
    uint16_t port, pool_port;

    if (wire_address_split(seat->address, &host, &port) == 0 && wire_host_is_loopback(host) &&
        wire_address_split(worker->options->address, &pool_host, &pool_port) == 0)
        return wire_address_join(pool_host, port);
    return g_strdup(seat->address);
}

static void tend(void *context)
{
    struct agent_mesh *mesh = context;
    struct agent_worker *worker = mesh->attempt->worker;

    for (struct strand *strand = mesh->strands; strand < mesh->strands + mesh->n_seats; strand++) {
        if (!strand->down_mono_ns)
            continue;
        if (base_mono_ns() - strand->down_mono_ns > DOWN_MAX_NS) {
            g_autofree char *cause = g_strdup_printf("it has no connection to another of the ranks' machines "
                                                     "(%s); ask the admin to open --mpi-port between them",
                                                     strand->why);
            base_warn("there is no connection to the agent at %s.", strand->seat.address);
            agent_cell_fault(mesh->attempt, cause);
            return;
        }
        wire_timer_start(worker->loop, &mesh->tend, REDIAL_MS);
    }
    for (uint32_t n = 0; n < mesh->place && !mesh->is_dialling; n++) {
        const struct strand *strand = &mesh->strands[mesh->dialled = (mesh->dialled + 1) % mesh->place];
        if (strand->tie)
            continue;

        g_autofree char *address = address_of(worker, &strand->seat);
        mesh->is_dialling = true;
        wire_dial(worker->mpi.dialler, address, on_dialled, g_rc_box_acquire(mesh));
    }
}

/* ---- The cell's end */

static void watch(struct agent_mesh *mesh, int fd)
{
    struct io_uring_sqe entry = {0};

    io_uring_prep_poll_add(&entry, fd, POLLIN);
    wire_request_start(mesh->attempt->worker->loop, &((struct agent_mesh *)g_rc_box_acquire(mesh))->watch,
                       &entry);
}

static void take_tunnel(struct agent_mesh *mesh)
{
    base_receive_fd(mesh->socket_fd, &(char){0}, 1, &mesh->tunnel_fd);
    base_close(&mesh->socket_fd);
    wire_link_pause(mesh->cell_link, false);
}

/* Returns whether the tunnel is still there. */
static bool forward(const struct agent_mesh *mesh)
{
    static union {
        struct iphdr header;
        uint8_t data[IP_MAXPACKET];
    } packet;

    for (int n = 0; n < PACKETS_A_TURN; n++) {
        ssize_t size = read(mesh->tunnel_fd, packet.data, sizeof packet.data);
        if (size < 0)
            return errno == EAGAIN;

        uint32_t place = ntohl(packet.header.daddr) - agent_seat_address(0);
        if ((size_t)size < sizeof packet.header || packet.header.version != IPVERSION ||
            place >= mesh->n_seats)
            continue;
        const struct strand *strand = &mesh->strands[place];
        if (strand->tie && !strand->down_mono_ns && wire_link_backlog(strand->tie->link) < BACKLOG_MAX_BYTES)
            wire_link_send(strand->tie->link, WIRE_MESSAGE(packet, bytes_at(packet.data, (size_t)size)));
    }
    return true;
}

static void on_readable(void *context, int result)
{
    struct agent_mesh *mesh = context;

    if (mesh->attempt && mesh->socket_fd >= 0)
        take_tunnel(mesh);
    if (mesh->attempt && forward(mesh))
        watch(mesh, mesh->tunnel_fd);
    release(mesh, 0);
}

void agent_mesh_attach(struct agent_mesh *mesh, struct wire_link *cell_link, int socket_fd)
{
    if (!mesh)
        return;
    mesh->cell_link = cell_link;
    mesh->socket_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 0);
    wire_link_pause(cell_link, true);
    watch(mesh, mesh->socket_fd);
}

/* ---- Coming and going */

struct agent_mesh *agent_mesh_new(struct agent_attempt *attempt)
{
    struct agent_worker *worker = attempt->worker;
    struct bytes seats = attempt->task.gang.seats;
    struct agent_mesh *mesh = g_rc_box_new(struct agent_mesh);

    *mesh = (struct agent_mesh){attempt,
                                (uint32_t)attempt->task.attempt.task,
                                wire_gang_size(&attempt->task.gang),
                                .tend = {tend, mesh},
                                .socket_fd = -1,
                                .tunnel_fd = -1,
                                .watch = {on_readable, mesh},
                                .cancel = {release, mesh}};
    mesh->strands = g_new0(struct strand, mesh->n_seats);
    for (struct strand *strand = mesh->strands; strand < mesh->strands + mesh->n_seats; strand++) {
        WIRE_LIST_NEXT(&seats, Seat, &strand->seat);
        strand->mesh = mesh;
        if (strand != &mesh->strands[mesh->place])
            note_down(strand, "it has not called");
    }
    g_ptr_array_add(worker->mpi.meshes, mesh);
    return mesh;
}

bool agent_mesh_is_whole(const struct agent_mesh *mesh)
{
    for (uint32_t place = 0; mesh && place < mesh->n_seats; place++)
        if (mesh->strands[place].down_mono_ns)
            return false;
    return true;
}

void agent_mesh_free(struct agent_mesh *mesh)
{
    struct agent_worker *worker = mesh->attempt->worker;
    struct io_uring_sqe entry = {0};

    for (struct strand *strand = mesh->strands; strand < mesh->strands + mesh->n_seats; strand++)
        if (strand->tie)
            cut(strand->tie);
    wire_timer_stop(&mesh->tend);
    g_ptr_array_remove(worker->mpi.meshes, mesh);
    mesh->attempt = NULL;
    if (!mesh->watch.pending) {
        release(mesh, 0);
        return;
    }
    io_uring_prep_cancel(&entry, &mesh->watch, 0);
    wire_request_start(worker->loop, &mesh->cancel, &entry);
}

void agent_meshes_init(struct agent_worker *worker)
{
    g_autofree char *address = wire_address_join("", worker->options->mpi_port), *why = NULL;
    msg_MpiFacts *facts = &worker->facts.mpi;

    if (wire_tls_server(KEY_FILE, &worker->mpi.tls, facts->pin, &why) < 0)
        base_die(BASE_EXIT_FAILED,
                 "cannot use the key " KEY_FILE ".\nDelete it from the state folder, and check "
                 "for free space.");

    int fd = wire_listen(address, &why);
    if (fd < 0)
        base_die(BASE_EXIT_USAGE, "cannot listen for ranks on port %u: %s.\nChoose another with --mpi-port.",
                 worker->options->mpi_port, why);
    facts->port = wire_socket_port(fd);
    worker->mpi.meshes = g_ptr_array_new();
    worker->mpi.dialler = wire_lane_new(worker->loop, "mesh");
    wire_accept_all(worker->loop, fd, on_accepted, worker);
}
