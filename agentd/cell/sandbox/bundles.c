/* Shows a job's unpacked bundles at their own paths, read-only. A user chose those paths and the links inside
 * the bundles, and this runs as root: so it comes after all other mounts, and follows no link. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "agentd/cell/sandbox/sandbox.h"
#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/files/bundle.h"

/* The paths of those that lie in the working folder, from there. */
static GPtrArray *in_work;

int cell_bundle_open(int cache_fd, const uint8_t hash[WIRE_HASH_BYTES])
{
    g_autofree char *path = g_strconcat(wire_hex_of(hash).text, AGENT_TREE_SUFFIX "/" WIRE_BUNDLE_TOP, NULL);
    int fd = base_open_beneath(cache_fd, path, O_PATH | O_NOFOLLOW, 0);

    errno = -fd;
    return cell_must(fd, "open a job's software");
}

static void mount_at(int tree_fd, int dir_fd, const char *name)
{
    char target[PATH_MAX] = "";
    struct stat status;

    cell_must(fstat(tree_fd, &status), "open a job's software");
    if (S_ISLNK(status.st_mode)) {
        cell_must(readlinkat(tree_fd, "", target, sizeof target - 1) < 0 ? -1
                                                                         : symlinkat(target, dir_fd, name),
                  "make a link to a job's software");
        return;
    }

    int made = S_ISDIR(status.st_mode) ? mkdirat(dir_fd, name, 0755) : mknodat(dir_fd, name, S_IFREG, 0);
    cell_must(made < 0 && errno != EEXIST ? -1 : 0, "make a place for a job's software");
    AUTO_CLOSE int point_fd = base_open_beneath(dir_fd, name, O_PATH, 0);
    cell_must(move_mount(tree_fd, "", point_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
              "mount a job's software");
}

/* The folders on the way to it are the guest's, like all others there. */
static void note_in_work(const char *path, const char *work, uid_t uid)
{
    g_autofree char *above = g_strdup(path);

    g_ptr_array_add(in_work, g_strdup(base_path_within(work, path)));
    for (char *slash; (slash = strrchr(above, '/')) > above + strlen(work);) {
        *slash = '\0';
        cell_must(lchown(above, uid, uid) < 0 && errno != EROFS ? -1 : 0, "hand over scratch space");
    }
}

void cell_bundles_show(const struct agent_cell_plan *plan, const int *tree_fds, const char *work)
{
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
    const char *path = plan->order.bundle_paths;

    in_work = g_ptr_array_new();
    for (uint32_t i = 0; i < plan->order.n_bundles; i++, path += strlen(path) + 1) {
        AUTO_CLOSE int tree_fd = tree_fds[i];
        if (base_path_within(path, work) || strcmp(path, CELL_HOME) == 0)
            base_die(BASE_EXIT_FAILED, "a job's software would hide a folder of its cell.");

        AUTO_CLOSE int dir_fd = base_open_parent(root_fd, path + 1, 0755);
        errno = -dir_fd;
        mount_at(tree_fd, cell_must(dir_fd, "make a place for a job's software"), strrchr(path, '/') + 1);
        if (base_path_within(work, path))
            note_in_work(path, work, plan->uid);
    }
}

bool cell_bundles_hold(const char *path)
{
    for (guint i = 0; in_work && i < in_work->len; i++) {
        size_t length = strlen(in_work->pdata[i]);
        if (strncmp(path, in_work->pdata[i], length) == 0 && (!path[length] || path[length] == '/'))
            return true;
    }
    return false;
}
