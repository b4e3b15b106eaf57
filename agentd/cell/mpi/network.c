/* A cell's end of its gang's network: a tunnel device, whose other end the worker holds. */
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <arpa/inet.h>
#include <linux/if_tun.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"

/* Packets travel in a stream, so only their number costs. */
#define MTU_BYTES 65000

static void set_address(int socket_fd, unsigned long what, uint32_t address)
{
    struct ifreq request = {.ifr_name = AGENT_TUNNEL_NAME};

    memcpy(&request.ifr_addr, &(struct sockaddr_in){AF_INET, .sin_addr = {htonl(address)}},
           sizeof(struct sockaddr_in));
    cell_must(ioctl(socket_fd, what, &request), "give the tunnel an address");
}

void cell_network_join(const struct agent_cell_order *order)
{
    AUTO_CLOSE int fd =
        cell_must(open(AGENT_TUNNEL_DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC), "make a tunnel");
    AUTO_CLOSE int socket_fd = cell_must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
    struct ifreq request = {.ifr_name = AGENT_TUNNEL_NAME, .ifr_flags = IFF_TUN | IFF_NO_PI};

    cell_must(ioctl(fd, TUNSETIFF, &request), "make a tunnel");
    set_address(socket_fd, SIOCSIFADDR, agent_seat_address(order->place));
    set_address(socket_fd, SIOCSIFNETMASK, IN_CLASSB_NET);
    request.ifr_mtu = MTU_BYTES;
    cell_must(ioctl(socket_fd, SIOCSIFMTU, &request), "size the tunnel");
    request.ifr_flags = IFF_UP;
    cell_must(ioctl(socket_fd, SIOCSIFFLAGS, &request), "bring up the tunnel");
    errno = -base_send_fd(AGENT_WORKER_FD, bytes_of_text("t"), fd);
    cell_must(-errno, "hand over the tunnel");
}

char *cell_network_name(uint32_t place, uint32_t n_seats)
{
    return n_seats > 1 ? g_strdup_printf("cell%u", place + 1) : g_strdup("cell");
}

char *cell_network_hosts(const struct agent_cell_order *order)
{
    GString *hosts =
        g_string_new(order->n_seats > 1 ? "127.0.0.1 localhost\n" : "127.0.0.1 localhost cell\n");

    for (uint32_t place = 0; order->n_seats > 1 && place < order->n_seats; place++) {
        g_autofree char *name = cell_network_name(place, order->n_seats);
        g_string_append_printf(hosts, "%s %s\n",
                               inet_ntoa((struct in_addr){htonl(agent_seat_address(place))}), name);
    }
    return g_string_free(g_string_append(hosts, "::1 localhost\n"), FALSE);
}
