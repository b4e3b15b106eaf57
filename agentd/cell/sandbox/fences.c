/* What a guest may do, beyond what it can see: its priority, its uid, Landlock and seccomp. */
#include <fcntl.h>
#include <grp.h>
#include <linux/landlock.h>
#include <net/if.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "agentd/cell/sandbox/sandbox.h"
#include "base/auto.h"
#include "base/priority.h"

#define ACCESS_READ (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE)
/* Every right of Landlock's second version, which is Debian 12's. */
#define ACCESS_ALL ((LANDLOCK_ACCESS_FS_REFER << 1) - 1)
#define ACCESS_SCRATCH (ACCESS_ALL & ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))

#define NAMESPACE_FLAGS (CLONE_NEWUSER) /* without it, the others need privilege */

/* Ways out of the cell, into other processes, or to little-used parts of the kernel. io_uring is here because
 * it bypasses this very filter. */
static const int refused_calls[] = {
    SCMP_SYS(io_uring_setup),
    SCMP_SYS(io_uring_enter),
    SCMP_SYS(io_uring_register),
    SCMP_SYS(bpf),
    SCMP_SYS(perf_event_open),
    SCMP_SYS(userfaultfd),
    SCMP_SYS(fanotify_init),
    SCMP_SYS(ptrace),
    SCMP_SYS(process_vm_readv),
    SCMP_SYS(process_vm_writev),
    SCMP_SYS(pidfd_getfd),
    SCMP_SYS(keyctl),
    SCMP_SYS(add_key),
    SCMP_SYS(request_key),
    SCMP_SYS(unshare),
    SCMP_SYS(setns),
    SCMP_SYS(mount),
    SCMP_SYS(open_by_handle_at),
    SCMP_SYS(syslog),
    SCMP_SYS(quotactl),
};

bool cell_lower_autogroup(void)
{
    static bool settled;

    settled =
        settled || base_write_at(AT_FDCWD, "/proc/self/autogroup", G_STRINGIFY(BASE_LOWEST_NICE)) != -EAGAIN;
    return settled;
}

void cell_lower_priority(void)
{
    setsid();
    cell_lower_autogroup();
    base_lower_priority();
}

static void raise_loopback(void)
{
    AUTO_CLOSE int fd = cell_must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    cell_must(ioctl(fd, SIOCSIFFLAGS, &request), "bring up the loopback");
}

static void set_limit(int resource, uint64_t value)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
    cell_must(setrlimit(resource, &limit), "set a limit");
}

static void set_limits(const struct agent_limits *limits)
{
    /* These keep a guest in SCHED_IDLE, and its core dumps away from the machine's handler. */
    set_limit(RLIMIT_NICE, 0);
    set_limit(RLIMIT_RTPRIO, 0);
    set_limit(RLIMIT_CORE, 0);
    /* This holds between the warden's looks, and without cgroup controllers. */
    set_limit(RLIMIT_NPROC, AGENT_THREADS_HARD_LIMIT(limits->threads));
    /* Set by root, it is also the lowest that a guest could choose. */
    errno = -base_write_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    cell_must(-errno, "make guests the OOM killer's first choice");
}

static void become_guest(uid_t uid)
{
    cell_must(setgroups(0, NULL) || setresgid(uid, uid, uid) || setresuid(uid, uid, uid) ? -1 : 0,
              "become a guest");
    /* A change of uid clears the death signal. Not being dumpable hides the launcher's descriptors. */
    cell_must(prctl(PR_SET_PDEATHSIG, SIGKILL) || prctl(PR_SET_DUMPABLE, 0) ||
                      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
                  ? -1
                  : 0,
              "lock the launcher");
}

static void allow_at(int ruleset_fd, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {access, fd};
    cell_must(syscall(SYS_landlock_add_rule, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0),
              "add a Landlock rule");
}

static void allow(int ruleset_fd, const char *path, uint64_t access)
{
    AUTO_CLOSE int fd = cell_must(open(path, O_PATH | O_CLOEXEC), "open a folder of the cell");
    allow_at(ruleset_fd, fd, access);
}

/* Rules hang on the cell's own root, so a descriptor that led outside it would open nothing. */
static void raise_landlock(const struct cell_places *places)
{
    struct landlock_ruleset_attr handled = {ACCESS_ALL};
    AUTO_CLOSE int fd =
        cell_must(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0), "use Landlock");
    const char *scratch[] = {places->work, places->home, places->tmp, places->shm};

    allow(fd, "/", ACCESS_READ);
    allow(fd, "/dev", LANDLOCK_ACCESS_FS_WRITE_FILE);
    for (size_t i = 0; i < G_N_ELEMENTS(scratch); i++)
        allow(fd, scratch[i], ACCESS_SCRATCH);
    if (places->cache_fd >= 0)
        allow_at(fd, places->cache_fd, LANDLOCK_ACCESS_FS_READ_FILE);
    cell_must(syscall(SYS_landlock_restrict_self, fd, 0), "use Landlock");
}

static int add_socket_rules(scmp_filter_ctx filter)
{
    /* Other families, such as vsock and Bluetooth, are not confined by a network namespace. */
    uint32_t refusal = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    int error = seccomp_rule_add(filter, refusal, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_GT, AF_NETLINK));

    for (unsigned family = AF_INET + 1; family < AF_NETLINK && !error; family++)
        if (family != AF_INET6)
            error = seccomp_rule_add(filter, refusal, SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, family));
    return error;
}

static void raise_seccomp(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int error = filter ? add_socket_rules(filter) : -ENOMEM;

    for (size_t i = 0; i < G_N_ELEMENTS(refused_calls) && !error; i++)
        error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), refused_calls[i], 0);
    if (!error)
        error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                 SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS, NAMESPACE_FLAGS));
    /* A guest stays in the idle class, and `ionice` still runs its command. */
    if (!error)
        error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), SCMP_SYS(ioprio_set), 0);
    /* It could fill a disk between two looks; libc falls back to writing. */
    if (!error)
        error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate), 0);
    /* A filter cannot read clone3's flags; libc falls back to clone. */
    if (!error)
        error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    if (!error)
        error = seccomp_load(filter);
    errno = -error;
    cell_must(error, "use seccomp");
    seccomp_release(filter);
}

void cell_fences_raise(const struct agent_cell_plan *plan, const struct cell_places *places)
{
    raise_loopback();
    set_limits(&plan->order.limits);
    become_guest(plan->uid);
    raise_landlock(places);
    raise_seccomp();
}
