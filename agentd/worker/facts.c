/* What the pool is told about this machine. Its disk follows the outlook. */
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agentd/worker/worker.h"
#include "wire/format/platform.h"

msg_Facts agent_facts_measure(const struct agent_options *options)
{
    msg_Facts facts = {
        .cores = options->cores,
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
        .index = 1, /* until the speed is known */
        .has_platform = true,
        .platform = wire_platform_here(),
        .folders = bytes_of(options->folder_list),
    };
    struct utsname system;

    if (uname(&system) == 0)
        g_strlcpy(facts.architecture, system.machine, sizeof facts.architecture);
    snprintf(facts.libc, sizeof facts.libc, "glibc %s", gnu_get_libc_version());
    return facts;
}
