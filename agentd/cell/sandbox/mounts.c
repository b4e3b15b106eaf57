/* A cell's view of the machine: an empty root that gains the system's programs, read-only, and the cell's own
 * scratch space. Nothing of /home, /run or /var is there. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "agentd/cell/mpi/mpi.h"
#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"

#define READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define WRITABLE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
/* For a working folder whose own path belongs to the system, or would hide a listed folder. */
#define OTHER_WORK "/work"

/* Patterns of what guests see, where it exists: programs, and the settings without which they misbehave. */
static const char *const system_paths[] = {
    "/{usr,bin,sbin,lib,lib32,lib64,libx32}",
    "/sys/devices/system/cpu",
    "/etc/{ld.so.cache,alternatives,localtime,timezone,os-release,locale.alias}",
    "/etc/{mime.types,protocols,services,fonts,ssl/certs,ssl/openssl.cnf,papersize}",
    "/etc/{R,perl,python3*,java-*,openmpi,texmf,groff,matplotlibrc,ImageMagick-*}",
};
static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"};

/* A detached copy of the mounts at `path`. */
static int clone_tree(int dir_fd, const char *path, uint64_t attributes)
{
    int fd = cell_must(
        open_tree(dir_fd, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH), path);
    struct mount_attr change = {.attr_set = attributes};

    cell_must(mount_setattr(fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change),
              "restrict a mount");
    return fd;
}

static void attach(int tree_fd, const char *path)
{
    cell_must(move_mount(tree_fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH), "attach a mount");
    close(tree_fd);
}

static void make_folders(const char *path)
{
    cell_must(g_mkdir_with_parents(path, 0755), "make a folder in the cell");
}

/* Shows one of the machine's paths at the same place under the new root, which is the working folder. */
static void show(const char *path, uint64_t attributes)
{
    g_autofree char *above = g_path_get_dirname(path + 1);
    g_autofree char *link = g_file_read_link(path, NULL);
    struct stat status;

    if (stat(path, &status) < 0)
        return;
    make_folders(above);
    /* Links such as /bin and /etc/localtime lead into /usr, and some programs read where to. */
    if (link && strstr(link, "usr/")) {
        cell_must(symlink(link, path + 1), "make a link in the cell");
        return;
    }
    cell_must(S_ISDIR(status.st_mode) ? mkdir(path + 1, 0755) : mknod(path + 1, S_IFREG, 0),
              "make a mount point");
    attach(clone_tree(AT_FDCWD, path, attributes), path + 1);
}

static void show_system(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(system_paths); i++) {
        glob_t found = {0};
        glob(system_paths[i], GLOB_BRACE | GLOB_NOSORT, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            show(found.gl_pathv[j], READ_ONLY);
        globfree(&found);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++)
        show(devices[i], MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID);
}

static void write_file(const char *path, const char *text)
{
    AUTO_CLOSE int fd =
        cell_must(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644), "write a file in the cell");
    cell_must(base_write_all(fd, bytes_of_text(text)), "write a file in the cell");
}

static void add_own_files(uid_t uid, const struct agent_cell_order *order)
{
    static const char *const links[][2] = {
        {"/proc/self/fd", "dev/fd"}, {"fd/0", "dev/stdin"}, {"fd/1", "dev/stdout"}, {"fd/2", "dev/stderr"}};
    g_autofree char *passwd =
        g_strdup_printf("root:x:0:0::/:/bin/false\nguest:x:%u:%u::" CELL_HOME ":/bin/sh\n", uid, uid);
    g_autofree char *group = g_strdup_printf("root:x:0:\nguest:x:%u:\n", uid);
    g_autofree char *name = cell_network_name(order->place, order->n_seats),
                    *hosts = cell_network_hosts(order);

    write_file("etc/passwd", passwd);
    write_file("etc/group", group);
    write_file("etc/hosts", hosts);
    write_file("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n");
    cell_must(sethostname(name, strlen(name)), "name the cell");
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        cell_must(symlink(links[i][0], links[i][1]), "make a link in the cell");
}

static void mount_own_file_systems(const struct agent_limits *limits)
{
    /* Interrupt counts give away the timing of the owner's keys. */
    static const char *const masked[] = {"proc/interrupts", "proc/softirqs", "proc/keys", "proc/key-users",
                                         "proc/cmdline"};
    g_autofree char *shm = g_strdup_printf("mode=1777,size=%lu,nr_inodes=65536", limits->memory_bytes);

    make_folders("proc");
    make_folders("dev/shm");
    cell_must(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "hidepid=invisible"),
              "mount /proc");
    cell_must(mount("shm", "dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, shm), "mount /dev/shm");
    /* /proc/stat has the counts too, but ps and its kin need the file: they get it as it is now. */
    g_autofree char *stat = base_read_text(AT_FDCWD, "proc/stat");
    write_file("etc/proc-stat", stat);
    cell_must(mount("etc/proc-stat", "proc/stat", NULL, MS_BIND, NULL), "mask a part of /proc");
    for (size_t i = 0; i < G_N_ELEMENTS(masked); i++)
        cell_must(mount("dev/null", masked[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT ? -1 : 0,
                  "mask a part of /proc");
}

/* ---- Scratch space */

int cell_cache_open(const struct agent_cell_plan *plan)
{
    AUTO_CLOSE int state_fd = open(".", O_PATH | O_CLOEXEC);
    g_autofree char *path = g_strdup_printf(AGENT_WORKER_DIR "/" AGENT_CACHE_DIR "/%u", plan->order.user);

    /* The worker owns this part of the tree, and could have put links in it. */
    return base_open_beneath(state_fd, path, O_PATH | O_DIRECTORY, 0);
}

void cell_places_make(const struct agent_cell_plan *plan, struct cell_places *out_places)
{
    g_autofree char *state = g_get_current_dir();
    g_autofree char *scratch = g_strdup_printf("%s/" AGENT_CELLS_DIR "/%lu", state, plan->order.number);

    *out_places = (struct cell_places){
        .work = g_build_filename(scratch, "work", NULL),
        .home = g_build_filename(scratch, "home", NULL),
        .tmp = g_build_filename(scratch, "tmp", NULL),
        .cache_fd = cell_cache_open(plan),
    };
    cell_must(mkdir(scratch, 0700) || mkdir(out_places->work, 0755) || mkdir(out_places->home, 0700) ||
                      mkdir(out_places->tmp, 0700)
                  ? -1
                  : 0,
              "make scratch space");
}

static char *lent_name(const struct agent_cell_order *order, uint32_t index)
{
    return g_strconcat(AGENT_LENT_PREFIX, wire_hex_of(order->lent[index]).text, NULL);
}

/* Lays the working folder over hard links to large cached files. Changing a file's owner then copies only its
 * metadata up: the guest gets a file of its own, with one link, whose content is shared until it is written.
 * If the disk cannot do this, the launcher finds nothing lent, and copies. */
static void lend(const struct agent_cell_plan *plan, const struct cell_places *places)
{
    g_autofree char *scratch = g_path_get_dirname(places->work);
    AUTO_CLOSE int state_fd = open(".", O_PATH | O_CLOEXEC);
    const struct agent_cell_order *order = &plan->order;
    struct stat status;

    cell_must(chdir(scratch) || mkdir(AGENT_LENT_DIR, 0755) || mkdir("overlay", 0700) ? -1 : 0,
              "make scratch space");
    for (uint32_t i = 0; i < order->n_lent; i++) {
        g_autofree char *name = lent_name(order, i), *path = g_strconcat(AGENT_LENT_DIR "/", name, NULL);
        if (linkat(places->cache_fd, wire_hex_of(order->lent[i]).text, AT_FDCWD, path, 0) == 0 &&
            (lstat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_uid != AGENT_WORKER_UID))
            base_die(BASE_EXIT_FAILED, "the cache holds a file that is not the worker's.");
    }
    if (mount("work", "work", "overlay", 0,
              "lowerdir=" AGENT_LENT_DIR
              ",upperdir=work,workdir=overlay,metacopy=on,redirect_dir=on,index=off,volatile") == 0) {
        for (uint32_t i = 0; i < order->n_lent; i++) {
            g_autofree char *name = lent_name(order, i), *path = g_strconcat("work/", name, NULL);
            cell_must(lchown(path, plan->uid, plan->uid) < 0 && errno != ENOENT ? -1 : 0, "lend a file");
        }
    }
    cell_must(fchdir(state_fd), "return to the state folder");
}

static bool can_stand_at(const char *folder, char **listed)
{
    for (; *listed; listed++)
        if (base_path_within(folder, *listed))
            return false;
    /* Folders are made after the root has changed, so no path can lead outside. */
    return strcmp(folder, "/") != 0 && strcmp(folder, "/dev") != 0 && !base_path_within("/usr", folder) &&
           !base_path_within("/etc", folder) && !base_path_within("/proc", folder) &&
           !base_path_within("/sys", folder) && g_mkdir_with_parents(folder, 0755) == 0;
}

void cell_mounts_enter(const struct agent_cell_plan *plan, char **folders, struct cell_places *out_places)
{
    struct cell_places outside;

    umask(0022);
    cell_must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "part from the machine's mounts");
    cell_places_make(plan, &outside);
    cell_must(chown(outside.work, plan->uid, plan->uid) || chown(outside.home, plan->uid, plan->uid) ||
                      chmod(outside.tmp, 01777)
                  ? -1
                  : 0,
              "hand over scratch space");
    if (plan->order.n_lent)
        lend(plan, &outside);

    int work_fd = clone_tree(AT_FDCWD, outside.work, WRITABLE);
    /* Access times tell which stand-ins were listed. */
    mount_setattr(work_fd, "", AT_EMPTY_PATH,
                  &(struct mount_attr){.attr_clr = MOUNT_ATTR__ATIME | MOUNT_ATTR_NODIRATIME},
                  sizeof(struct mount_attr));
    int home_fd = clone_tree(AT_FDCWD, outside.home, WRITABLE);
    int tmp_fd = clone_tree(AT_FDCWD, outside.tmp, WRITABLE);
    /* Never attached: the launcher reads through it, and ".." leads nowhere from it. */
    int cache_fd = outside.cache_fd < 0 ? -1 : clone_tree(outside.cache_fd, "", READ_ONLY);
    int bundle_fds[WIRE_MAX_BUNDLES];
    for (uint32_t i = 0; i < plan->order.n_bundles; i++) {
        AUTO_CLOSE int fd = cell_bundle_open(outside.cache_fd, plan->order.bundles[i]);
        bundle_fds[i] = clone_tree(fd, "", READ_ONLY);
    }
    base_close(&outside.cache_fd);
    int folder_fds[AGENT_MAX_FOLDERS];
    size_t n_folders = MIN(g_strv_length(folders), AGENT_MAX_FOLDERS);
    for (size_t i = 0; i < n_folders; i++)
        folder_fds[i] = clone_tree(AT_FDCWD, folders[i], READ_ONLY);

    cell_must(mount("cell", AGENT_ROOT_DIR, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m"),
              "mount the root");
    cell_must(chdir(AGENT_ROOT_DIR), "enter the root");
    show_system();
    add_own_files(plan->uid, &plan->order);
    mount_own_file_systems(&plan->order.limits);
    cell_must(syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH) || chdir("/") ? -1 : 0,
              "change the root");

    make_folders("/tmp");
    make_folders(CELL_HOME);
    attach(tmp_fd, "/tmp");
    attach(home_fd, CELL_HOME);
    for (size_t i = 0; i < n_folders; i++) {
        make_folders(folders[i]);
        attach(folder_fds[i], folders[i]);
    }
    *out_places = (struct cell_places){
        .work = g_strdup(can_stand_at(plan->order.folder, folders) ? plan->order.folder : OTHER_WORK),
        .home = CELL_HOME,
        .tmp = "/tmp",
        .shm = "/dev/shm",
        .cache_fd = cache_fd,
    };
    make_folders(out_places->work);
    attach(work_fd, out_places->work);
    cell_bundles_show(plan, bundle_fds, out_places->work);
    cell_must(
        mount_setattr(AT_FDCWD, "/", 0, &(struct mount_attr){MOUNT_ATTR_RDONLY}, sizeof(struct mount_attr)),
        "seal the root");
    g_free(outside.work);
    g_free(outside.home);
    g_free(outside.tmp);
}
