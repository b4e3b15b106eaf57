/* The guests' place in cgroup v2. `cpu.idle` counts only against siblings, so the slice is at the top.
 * An agent that is started by hand makes and sets up the slice itself. Under systemd the slice is a unit, and
 * the agent writes only in a service below it, which is delegated for that. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <systemd/sd-login.h>

#include "agentd/keeper/keeper.h"
#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"

#define SLICE "fallow.slice"
#define DELEGATED "fallow-guests.service"
#define EMPTY_TRIES 200
#define EMPTY_PAUSE_US 5000

static int open_folder(int dir_fd, const char *name)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int make_folder(int dir_fd, const char *name)
{
    return mkdirat(dir_fd, name, 0755) < 0 && errno != EEXIST ? -errno : open_folder(dir_fd, name);
}

static int open_root(void)
{
    /* Unified or hybrid; and as init sees it, since `ip netns exec` hides /sys/fs/cgroup. Mounting it anew
     * would reset the options of the machine's own mount. */
    static const char *const places[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified",
                                         "/proc/1/root/sys/fs/cgroup", "/proc/1/root/sys/fs/cgroup/unified"};
    struct statfs about;

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (statfs(places[i], &about) == 0 && about.f_type == CGROUP2_SUPER_MAGIC)
            return open_folder(AT_FDCWD, places[i]);
    return -ENOENT;
}

uint64_t agent_cgroup_slice_id(void)
{
    AUTO_CLOSE int root_fd = open_root();
    struct stat status;

    return root_fd >= 0 && fstatat(root_fd, SLICE, &status, 0) == 0 ? status.st_ino : 0;
}

/* Kills whatever is in the agent's cgroup, and removes the cells' cgroups. */
static void empty(int fd)
{
    g_autoptr(DIR) dir = base_dir_open(fd, ".");

    base_write_at(fd, "cgroup.kill", "1");
    for (const char *name; dir && (name = base_dir_next(dir));)
        for (int try = 0; try < EMPTY_TRIES && unlinkat(fd, name, AT_REMOVEDIR) < 0 && errno == EBUSY; try++)
            g_usleep(EMPTY_PAUSE_US);
    base_write_at(fd, "cgroup.freeze", "0");
}

/* Returns the descriptor that holds the lock. */
static int lock(int fd)
{
    AUTO_CLOSE int lock_fd = openat(fd, "cgroup.max.depth", O_WRONLY | O_CLOEXEC);
    int error = lock_fd < 0 ? -errno : base_lock(lock_fd);

    return error < 0 ? error : g_steal_fd(&lock_fd);
}

/* The number gives the guests' uids, so it must be free under the other possible parent as well. */
static int claim_instance(struct agent_cgroup *cgroup, const char *other_parent)
{
    for (cgroup->instance = 0; cgroup->instance < AGENT_MAX_INSTANCES; cgroup->instance++) {
        g_autofree char *name = g_strdup_printf("agent-%u", cgroup->instance);
        g_autofree char *other = g_build_filename(other_parent, name, NULL);
        if (faccessat(cgroup->slice_fd, other, F_OK, 0) == 0)
            continue;
        AUTO_CLOSE int fd = make_folder(cgroup->parent_fd, name);
        if (fd < 0)
            return fd;
        AUTO_CLOSE int lock_fd = lock(fd);
        if (lock_fd < 0)
            continue;

        /* What a killed agent left is removed whole, so that none of its settings linger. */
        empty(fd);
        unlinkat(cgroup->parent_fd, name, AT_REMOVEDIR);
        base_close(&lock_fd);
        cgroup->fd = make_folder(cgroup->parent_fd, name);
        return cgroup->fd < 0 ? cgroup->fd : lock(cgroup->fd);
    }
    return -EBUSY;
}

static bool is_service(void)
{
    g_autofree char *unit = NULL;
    return sd_pid_get_unit(0, &unit) >= 0 && strcmp(unit, AGENT_SERVICE) == 0;
}

/* systemd keeps a cgroup only while it has a process, and one with a process passes no controller down. So
 * that service's one sleeping process moves to a leaf. */
static int open_delegated(int slice_fd)
{
    int fd = open_folder(slice_fd, DELEGATED);
    if (fd < 0)
        return fd;

    AUTO_CLOSE int leaf_fd = make_folder(fd, "holder");
    g_autofree char *holder = base_read_text(fd, "cgroup.procs");
    if (*holder)
        base_write_at(leaf_fd, "cgroup.procs", holder);
    return fd;
}

int agent_cgroup_set(int fd, const char *name, uint64_t value)
{
    g_autofree char *text = g_strdup_printf("%lu", value);
    return base_write_at(fd, name, text);
}

static bool lists(int fd, const char *name, const char *controller)
{
    g_autofree char *text = base_read_text(fd, name);
    g_auto(GStrv) controllers = g_strsplit(g_strchomp(text), " ", -1);

    return g_strv_contains((const char *const *)controllers, controller);
}

/* Gives a cgroup's children a controller, if it has that one to give and has not done so. */
static void enable(int fd, const char *controller)
{
    g_autofree char *change = g_strconcat("+", controller, NULL);

    if (lists(fd, "cgroup.controllers", controller) && !lists(fd, "cgroup.subtree_control", controller))
        base_write_at(fd, "cgroup.subtree_control", change);
}

/* Each is used where the kernel has it. Passing them all down also keeps systemd from switching off, at a
 * logout or a reload, those that none of its units needs. */
static void enable_all(int fd)
{
    for (const char *const *name = (const char *[]){"memory", "pids", "cpu", "io", NULL}; *name; name++)
        enable(fd, *name);
}

int agent_cgroup_claim(struct agent_cgroup *cgroup, char **out_why)
{
    AUTO_CLOSE int root_fd = open_root();
    if (root_fd < 0)
        return base_fail(out_why, root_fd, "cgroup v2 is not mounted at /sys/fs/cgroup");

    cgroup->slice_fd = make_folder(root_fd, SLICE);
    int delegated_fd = is_service() ? open_delegated(cgroup->slice_fd) : -1;
    cgroup->parent_fd = delegated_fd >= 0 ? delegated_fd : cgroup->slice_fd;
    /* Agents take turns to come and go. */
    int error = cgroup->slice_fd < 0 ? cgroup->slice_fd : flock(cgroup->slice_fd, LOCK_EX) < 0 ? -errno : 0;
    if (error == 0) {
        error = claim_instance(cgroup, delegated_fd >= 0 ? "." : DELEGATED);
        flock(cgroup->slice_fd, LOCK_UN);
    }
    if (error < 0)
        return base_fail(out_why, error, "cannot make a cgroup in " SLICE ": %s", g_strerror(-error));

    if (delegated_fd < 0) {
        enable_all(root_fd);
        agent_cgroup_set(cgroup->slice_fd, "cpu.idle", 1);
        agent_cgroup_set(cgroup->slice_fd, "io.weight", 1);
    }
    enable_all(cgroup->parent_fd);
    enable_all(cgroup->fd);
    base_write_at(cgroup->parent_fd, "io.prio.class", "idle");
    cgroup->has_memory = faccessat(cgroup->fd, "memory.max", F_OK, 0) == 0;
    return 0;
}

void agent_cgroup_release(struct agent_cgroup *cgroup)
{
    g_autofree char *name = g_strdup_printf("agent-%u", cgroup->instance);

    flock(cgroup->slice_fd, LOCK_EX);
    empty(cgroup->fd);
    unlinkat(cgroup->parent_fd, name, AT_REMOVEDIR);
    flock(cgroup->slice_fd, LOCK_UN);
}

int agent_cgroup_add_cell(const struct agent_cgroup *cgroup, uint64_t number,
                          const struct agent_limits *limits)
{
    g_autofree char *name = g_strdup_printf("cell-%lu", number);
    int fd = make_folder(cgroup->fd, name);

    if (fd >= 0 && cgroup->has_memory) {
        agent_cgroup_set(fd, "memory.max", limits->memory_bytes);
        /* Enough to be swapped out whole for the owner, and no more. */
        agent_cgroup_set(fd, "memory.swap.max", limits->memory_bytes);
        agent_cgroup_set(fd, "memory.oom.group", 1);
    }
    if (fd >= 0)
        agent_cgroup_set(fd, "pids.max", AGENT_THREADS_HARD_LIMIT(limits->threads));
    return fd;
}

enum agent_verdict agent_cgroup_verdict(int cell_fd)
{
    g_autofree char *events = base_read_text(cell_fd, "memory.events");

    if (base_number_after(events, "\noom_kill ", 0) == 0)
        return AGENT_NO_VERDICT;
    /* "oom" counts only the cell's own limit. */
    return base_number_after(events, "\noom ", 0) ? AGENT_OVER_MEMORY : AGENT_SHORT_OF_MEMORY;
}

void agent_cgroup_remove_cell(const struct agent_cgroup *cgroup, uint64_t number)
{
    g_autofree char *name = g_strdup_printf("cell-%lu", number);
    unlinkat(cgroup->fd, name, AT_REMOVEDIR);
}
