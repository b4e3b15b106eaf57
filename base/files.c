#include "base/files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "base/clock.h"

int base_write_all(int fd, struct bytes data)
{
    while (data.size) {
        ssize_t written = write(fd, data.data, data.size);
        if (written >= 0)
            data = bytes_after(data, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

ssize_t base_read_all(int fd, void *out, size_t size)
{
    size_t total = 0;

    while (total < size) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)out + total, size - total));
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        total += (size_t)got;
    }
    return (ssize_t)total;
}

int base_write_at(int dir_fd, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    return write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

char *base_read_text(int dir_fd, const char *path)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    GString *text = g_string_new(NULL);
    char block[4096];

    for (ssize_t size; fd >= 0 && (size = read(fd, block, sizeof block)) > 0;)
        g_string_append_len(text, block, size);
    return g_string_free(text, FALSE);
}

uint64_t base_number_after(const char *text, const char *label, uint64_t otherwise)
{
    const char *found = strstr(text, label), *start = found ? found + strlen(label) : "";
    char *end;
    uint64_t number = g_ascii_strtoull(start, &end, 10);

    return end == start ? otherwise : number;
}

uint64_t base_read_number(int dir_fd, const char *path, const char *label, uint64_t otherwise)
{
    g_autofree char *text = base_read_text(dir_fd, path);
    return base_number_after(text, label, otherwise);
}

int base_copy(int from_fd, int to_fd)
{
    ssize_t moved;

    while ((moved = copy_file_range(from_fd, NULL, to_fd, NULL, GIB, 0)) > 0)
        ;
    /* copy_file_range() works only within one file system. */
    if (moved < 0)
        while ((moved = sendfile(to_fd, from_fd, NULL, GIB)) > 0)
            ;
    return moved < 0 ? -errno : 0;
}

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int base_send_fd(int socket_fd, struct bytes data, int fd)
{
    union fd_control control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {NULL, 0,        &(struct iovec){(void *)data.data, data.size},
                             1,    &control, sizeof control};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t base_receive_fd(int socket_fd, void *out, size_t size, int *out_fd)
{
    union fd_control control = {0};
    /* Room for exactly one: the kernel closes any others. */
    struct msghdr message = {NULL, 0, &(struct iovec){out, size}, 1, &control, CMSG_LEN(sizeof(int))};
    ssize_t got = recvmsg(socket_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    *out_fd = -1;
    if (got >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(out_fd, CMSG_DATA(&control.header), sizeof *out_fd);
    return got < 0 ? -errno : got;
}

int base_save_private(const char *path, struct bytes content)
{
    g_autofree char *draft = g_strconcat(path, ".new", NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;

    int error = base_write_all(fd, content);
    if (error < 0)
        return error;
    AUTO_CLOSE int dir_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir_fd < 0 || fsync(fd) < 0 || rename(draft, path) < 0 || fsync(dir_fd) < 0 ? -errno : 0;
}

int base_open_beneath(int dir_fd, const char *path, int flags, mode_t mode)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = mode,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int base_open_parent(int dir_fd, const char *path, mode_t mode)
{
    g_autofree char *parent = g_path_get_dirname(path);
    int fd = base_open_beneath(dir_fd, parent, O_PATH | O_DIRECTORY, 0);
    if (fd != -ENOENT)
        return fd;

    g_auto(GStrv) parts = g_strsplit(parent, "/", -1);
    fd = base_open_beneath(dir_fd, ".", O_PATH | O_DIRECTORY, 0);
    for (char **part = parts; *part && fd >= 0; part++) {
        AUTO_CLOSE int above_fd = fd;
        if (mkdirat(above_fd, *part, mode) < 0 && errno != EEXIST)
            return -errno;
        fd = base_open_beneath(above_fd, *part, O_PATH | O_DIRECTORY, 0);
    }
    return fd;
}

DIR *base_dir_open(int dir_fd, const char *name)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        base_close(&fd);
    return dir;
}

const char *base_dir_next(DIR *dir)
{
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

bool base_dir_is_unchanged(int64_t *stamp, int fd)
{
    struct stat status;
    int64_t ctime_unix_ns = fstat(fd, &status) == 0 ? base_ns_of(status.st_ctim) : 0;

    if (ctime_unix_ns && ctime_unix_ns == *stamp)
        return true;

    /* A folder that has just changed could change again within the same tick, or on some disks second. */
    int64_t racy_ns = ctime_unix_ns % NS_PER_S ? 20 * NS_PER_MS : 2 * NS_PER_S;
    *stamp = base_clock_ns(CLOCK_REALTIME) - ctime_unix_ns > racy_ns ? ctime_unix_ns : 0;
    return false;
}

/* Removes a file or an empty folder. A folder with content is left, made accessible, and gives 1. */
static int remove_leaf(int dir_fd, const char *name)
{
    if (unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0)
        return 0;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return -errno;
    return fchmodat(dir_fd, name, 0700, 0) < 0 ? -errno : 1;
}

/* Empties one folder of `top_fd` by deleting its leaves and moving its subtrees up beside it. */
static int hoist_content(int top_fd, const char *name)
{
    g_autoptr(DIR) dir = base_dir_open(top_fd, name);
    if (!dir)
        return -errno;

    for (const char *child; (child = base_dir_next(dir));) {
        int left = remove_leaf(dirfd(dir), child);
        if (left < 0)
            return left;
        if (left) {
            g_autofree char *unique = g_uuid_string_random();
            if (renameat(dirfd(dir), child, top_fd, unique) < 0)
                return -errno;
        }
    }
    return 0;
}

/* Flattening instead of descending needs two descriptors and no stack, however deep a guest has dug. */
int base_remove_tree(int dir_fd, const char *name)
{
    int left;

    while ((left = remove_leaf(dir_fd, name)) > 0) {
        g_autoptr(DIR) top = base_dir_open(dir_fd, name);
        if (!top)
            return -errno;
        for (const char *child; (child = base_dir_next(top));) {
            int error = remove_leaf(dirfd(top), child);
            if (error > 0)
                error = hoist_content(dirfd(top), child);
            if (error < 0)
                return error;
        }
    }
    return left;
}

int base_lock(int fd)
{
    if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return 0;
    return errno == EACCES ? -EWOULDBLOCK : -errno;
}

int base_lock_folder(const char *path)
{
    if (g_mkdir_with_parents(path, 0700) < 0)
        return -errno;

    g_autofree char *lock = g_build_filename(path, "lock", NULL);
    AUTO_CLOSE int fd = open(lock, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : base_lock(fd);
    return error < 0 ? error : g_steal_fd(&fd);
}

void base_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
