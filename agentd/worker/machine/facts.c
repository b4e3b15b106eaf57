/* What the pool is told about this machine. Its disk follows the outlook. */
#include <gnu/libc-version.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agentd/worker/worker.h"
#include "wire/files/hash.h"
#include "wire/format/platform.h"
#include "wire/format/software.h"

msg_Facts agent_facts_measure(const struct agent_options *options)
{
    uint64_t installed_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t granted_bytes = agent_tenure_granted_bytes(options);
    msg_Facts facts = {
        .cores = options->cores,
        .memory_bytes = MIN(installed_bytes, granted_bytes),
        .index = 1, /* until the speed is known */
        .has_platform = true,
        .platform = wire_platform_here(),
        .folders = bytes_of(options->folder_list),
    };
    g_autofree char *daemon = wire_path_search(WIRE_SYSTEM_PATH, "orted", "/");
    struct utsname system;

    facts.has_mpi = options->allows_mpi;
    facts.mpi.has_open_mpi = daemon != NULL;
    if (uname(&system) == 0)
        g_strlcpy(facts.architecture, system.machine, sizeof facts.architecture);
    snprintf(facts.libc, sizeof facts.libc, "glibc %s", gnu_get_libc_version());
    return facts;
}

static struct bytes host_of(const struct sockaddr *address)
{
    if (address && address->sa_family == AF_INET)
        return bytes_at(&((const struct sockaddr_in *)address)->sin_addr, sizeof(struct in_addr));
    if (address && address->sa_family == AF_INET6)
        return bytes_at(&((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(struct in6_addr));
    return (struct bytes){0};
}

static void append_subnet(GString *out, int fd)
{
    struct sockaddr_storage own = {0};
    struct ifaddrs *all = NULL;

    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0 || getifaddrs(&all) < 0)
        return;

    struct bytes host = host_of((struct sockaddr *)&own);
    for (const struct ifaddrs *each = all; each && !out->len; each = each->ifa_next) {
        struct bytes mask = host_of(each->ifa_netmask);
        if (bytes_equal(host_of(each->ifa_addr), host))
            for (size_t i = 0; i < MIN(host.size, mask.size); i++)
                g_string_append_c(out, (char)(host.data[i] & mask.data[i]));
    }
    freeifaddrs(all);
}

void agent_facts_locate(struct agent_worker *worker, int fd)
{
    g_autoptr(GString) site = g_string_new(worker->options->site);

    if (!worker->facts.has_mpi)
        return;
    if (!site->len)
        append_subnet(site, fd);
    worker->facts.mpi.site = (uint32_t)wire_hash_key(bytes_of(site));
}
