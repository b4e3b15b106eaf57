/* Which files a task opens to append to. What it leaves on disk cannot tell >> from >, so seccomp holds up
 * each open() with O_APPEND, and no other call, until the launcher has read its path. That is only a note,
 * and guards nothing. Where the kernel refuses, no note is taken, and such files clash. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "agentd/cell/files/files.h"
#include "base/auto.h"
#include "base/paths.h"

#define MAX_NOTES 100000

int cell_appends_watch(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    const scmp_datum_t looked_at = O_APPEND | O_TRUNC | O_EXCL;
    /* Guests of another architecture run unwatched, and none is slowed against Spectre for this. */
    bool is_loaded = filter && seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) == 0 &&
                     seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1) == 0 &&
                     seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(openat), 1,
                                      SCMP_A2(SCMP_CMP_MASKED_EQ, looked_at, O_APPEND)) == 0 &&
                     seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(open), 1,
                                      SCMP_A1(SCMP_CMP_MASKED_EQ, looked_at, O_APPEND)) == 0 &&
                     seccomp_load(filter) == 0;
    int fd = is_loaded ? seccomp_notify_fd(filter) : -1;

    seccomp_release(filter);
    return fd;
}

/* The new, absolute path that the call opens, or NULL. */
static char *path_of(const struct seccomp_notif *call)
{
    bool has_folder = call->data.nr == SCMP_SYS(openat);
    int folder_fd = has_folder ? (int)call->data.args[0] : AT_FDCWD;
    g_autofree char *memory = g_strdup_printf("/proc/%u/mem", call->pid);
    AUTO_CLOSE int fd = open(memory, O_RDONLY | O_CLOEXEC);
    char given[PATH_MAX] = "";

    if (fd < 0 || pread(fd, given, sizeof given - 1, (off_t)call->data.args[has_folder]) <= 0)
        return NULL;

    g_autofree char *whole = given[0] == '/' ? g_strdup(given)
                             : folder_fd == AT_FDCWD
                                 ? g_strdup_printf("/proc/%u/cwd/%s", call->pid, given)
                                 : g_strdup_printf("/proc/%u/fd/%d/%s", call->pid, folder_fd, given);
    g_autofree char *above = g_path_get_dirname(whole), *real = realpath(above, NULL);
    return real ? g_build_filename(real, strrchr(whole, '/') + 1, NULL) : NULL;
}

/* A file that the task has made, emptied or removed before is its own, whatever it appends afterwards. */
static void note(struct cell_folder *folder, const char *path)
{
    bool is_known = g_hash_table_contains(folder->placed, path) || cell_standin_find(&folder->standins, path);
    struct stat status;

    if (g_hash_table_size(folder->appended) < MAX_NOTES &&
        (lstat(path, &status) < 0 ? !is_known : cell_folder_has_placed(folder, path, &status)))
        g_hash_table_add(folder->appended, g_strdup(path));
}

void cell_appends_take(struct cell_folder *folder)
{
    struct seccomp_notif call = {0};

    if (ioctl(folder->appends_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;

    g_autofree char *absolute = path_of(&call);
    const char *path = absolute ? base_path_within(folder->path, absolute) : NULL;
    if (path)
        note(folder, path);
    ioctl(folder->appends_fd, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}
