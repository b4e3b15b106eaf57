#include "wire/net/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/auto.h"
#include "base/log.h"

#define HOST_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_:%"
#define CONNECT_TIMEOUT_S 5
#define BIND_TRIES 100
#define BIND_PAUSE_US 10000
#define ACCEPT_RETRY_MS 100
/* What the kernel may hold unsent, and so what a heartbeat can find ahead of it. */
#define UNSENT_MAX_BYTES (128 * 1024)

typedef int socket_action(int fd, const struct sockaddr *address, socklen_t size);

int wire_address_split(const char *address, char **out_host, uint16_t *out_port)
{
    bool bracketed = address[0] == '[';
    const char *host = address + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    guint64 port = WIRE_DEFAULT_PORT;

    /* Digits alone are a port that lacks its colon. */
    if (strspn(host, HOST_LETTERS) < size || (size && strspn(host, G_CSET_DIGITS) == size && !bracketed) ||
        (bracketed && !host[size]))
        return -EINVAL;
    const char *rest = host + size + bracketed;
    if (*rest && (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 0, UINT16_MAX, &port, NULL)))
        return -EINVAL;
    *out_host = g_strndup(host, size);
    *out_port = (uint16_t)port;
    return 0;
}

char *wire_address_join(const char *host, uint16_t port)
{
    return strchr(host, ':') ? g_strdup_printf("[%s]:%u", host, port) : g_strdup_printf("%s:%u", host, port);
}

bool wire_host_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;

    return g_ascii_strcasecmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int listen_within(int fd, const struct sockaddr *address, socklen_t size, int max_tries)
{
    if (address->sa_family == AF_UNIX)
        unlink(((const struct sockaddr_un *)address)->sun_path);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    /* The kernel takes a ring apart after its process has gone, and until then the ring keeps the port. */
    for (int try = 0; bind(fd, address, size) < 0; try++) {
        if (errno != EADDRINUSE || try == max_tries)
            return -errno;
        g_usleep(BIND_PAUSE_US);
    }
    return listen(fd, SOMAXCONN) < 0 ? -errno : 0;
}

static int start_listening(int fd, const struct sockaddr *address, socklen_t size)
{
    return listen_within(fd, address, size, BIND_TRIES);
}

static int start_listening_now(int fd, const struct sockaddr *address, socklen_t size)
{
    return listen_within(fd, address, size, 0);
}

static int start_connection(int fd, const struct sockaddr *address, socklen_t size)
{
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){CONNECT_TIMEOUT_S}, sizeof(struct timeval));
    if (TEMP_FAILURE_RETRY(connect(fd, address, size)) < 0)
        /* How the time runs out: at the first try, after a signal, and on a Unix socket. */
        return errno == EINPROGRESS || errno == EALREADY || (errno == EAGAIN && address->sa_family == AF_UNIX)
                   ? -ETIMEDOUT
                   : -errno;
    return 0;
}

static int open_socket(const struct sockaddr *address, socklen_t size, socket_action *action)
{
    AUTO_CLOSE int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    /* Accepted connections inherit these. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX_BYTES);
    int error = action(fd, address, size);
    return error < 0 ? error : g_steal_fd(&fd);
}

/* sun_path holds 108 bytes, so the socket is named through a descriptor of its folder. */
static int open_local(const char *path, socket_action *action)
{
    g_autofree char *folder = g_path_get_dirname(path);
    AUTO_CLOSE int dir_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (dir_fd < 0)
        return -errno;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", dir_fd, strrchr(path, '/'));
    return open_socket((const struct sockaddr *)&address, sizeof address, action);
}

static int open_host(const char *host, uint16_t port, socket_action *action, char **out_why)
{
    g_autofree char *service = g_strdup_printf("%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = getaddrinfo(host, service, &hints, &found);
    int fd = -EADDRNOTAVAIL;

    if (status != 0)
        return base_fail(out_why, -EHOSTUNREACH, "%s",
                         status == EAI_SYSTEM ? g_strerror(errno) : gai_strerror(status));
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
        fd = open_socket(each->ai_addr, each->ai_addrlen, action);
    freeaddrinfo(found);
    return fd < 0 ? base_fail(out_why, fd, "%s", g_strerror(-fd)) : fd;
}

static int open_address(const char *address, socket_action *action, char **out_why)
{
    g_autofree char *host = NULL;
    uint16_t port;

    if (address[0] == '/') {
        int fd = open_local(address, action);
        return fd < 0 ? base_fail(out_why, fd, "%s", g_strerror(-fd)) : fd;
    }
    if (wire_address_split(address, &host, &port) < 0)
        return base_fail(out_why, -EINVAL, "an address reads HOST:PORT");
    if (*host)
        return open_host(host, port, action, out_why);

    AUTO_CLOSE int ipv6_fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return open_host(ipv6_fd < 0 ? "0.0.0.0" : "::", port, action, out_why);
}

int wire_listen(const char *address, char **out_why)
{
    return open_address(address, start_listening, out_why);
}

int wire_listen_now(const char *address, char **out_why)
{
    return open_address(address, start_listening_now, out_why);
}

int wire_connect(const char *address, char **out_why)
{
    return open_address(address, start_connection, out_why);
}

struct dial {
    struct wire_work work;
    char *address, *why;
    int fd;
    wire_dialled *dialled;
    void *context;
};

static void run_dial(struct wire_work *work)
{
    struct dial *dial = (struct dial *)work;
    dial->fd = wire_connect(dial->address, &dial->why);
}

static void finish_dial(struct wire_work *work)
{
    g_autofree struct dial *dial = (struct dial *)work;
    dial->dialled(dial->context, dial->fd, dial->why);
    g_free(dial->address);
    g_free(dial->why);
}

void wire_dial(struct wire_lane *lane, const char *address, wire_dialled *dialled, void *context)
{
    struct dial *dial = g_new(struct dial, 1);
    *dial = (struct dial){{run_dial, finish_dial}, g_strdup(address), .dialled = dialled, .context = context};
    wire_lane_submit(lane, &dial->work);
}

struct listener {
    struct wire_request request;
    struct wire_timer retry;
    struct wire_loop *loop;
    int fd;
    void (*accepted)(void *context, int fd);
    void *context;
};

static void accept_next(void *context)
{
    struct listener *listener = context;
    struct io_uring_sqe entry = {0};

    io_uring_prep_accept(&entry, listener->fd, NULL, NULL, SOCK_CLOEXEC);
    wire_request_start(listener->loop, &listener->request, &entry);
}

static void on_accepted(void *context, int fd)
{
    struct listener *listener = context;

    /* Out of descriptors, accepting again at once would spin. */
    wire_timer_start(listener->loop, &listener->retry, fd < 0 ? ACCEPT_RETRY_MS : 0);
    if (fd >= 0)
        listener->accepted(listener->context, fd);
}

void wire_accept_all(struct wire_loop *loop, int listener_fd, void (*accepted)(void *context, int fd),
                     void *context)
{
    struct listener *listener = g_new(struct listener, 1);
    *listener = (struct listener){
        {on_accepted, listener}, {accept_next, listener}, loop, listener_fd, accepted, context,
    };
    accept_next(listener);
}

uint16_t wire_socket_port(int fd)
{
    struct sockaddr_in6 address = {0}; /* the port lies at the same place for IPv4 */
    socklen_t size = sizeof address;

    getsockname(fd, (struct sockaddr *)&address, &size);
    return ntohs(address.sin6_port);
}

char *wire_socket_peer(int fd)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST];

    if (getpeername(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, NULL, 0, NI_NUMERICHOST) != 0)
        return g_strdup("an unknown address");
    return g_strdup(host);
}
