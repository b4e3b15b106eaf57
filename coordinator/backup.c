/* Both work on a draft, so a failure leaves no half of a pool anywhere. */
#include "coordinator/backup.h"

#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "coordinator/store/backup.h"

static void print_copy(const char *verb, const struct coord_copy *copy, const char *place)
{
    g_autofree char *size = base_text_size(copy->size_bytes);

    printf("%s %lu job%s and %lu credential%s, %s, to %s\n", verb, copy->n_jobs, base_plural(copy->n_jobs),
           copy->n_members, base_plural(copy->n_members), size, place);
}

static bool has_pool(const char *folder)
{
    g_autofree char *path = g_build_filename(folder, "pool.db", NULL);
    return access(path, F_OK) == 0;
}

void coord_backup_make(const char *state, const char *backup)
{
    g_autofree char *whole = g_canonicalize_filename(backup, NULL), *above = g_path_get_dirname(whole);
    g_autofree char *draft = g_strdup_printf("%s.part-%d", whole, getpid()), *why = NULL;
    AUTO_CLOSE int above_fd = open(above, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct coord_copy copy;

    if (!has_pool(state))
        base_die(BASE_EXIT_USAGE,
                 "cannot find a pool in %s.\nRun this as the coordinator's user or root, with its --state.",
                 state);
    if (access(whole, F_OK) == 0)
        base_die(BASE_EXIT_USAGE, "%s exists already.\nName a new folder, as in backup-$(date +%%F).",
                 backup);
    if (coord_store_copy(state, draft, &copy, &why) < 0 || rename(draft, whole) < 0 || fsync(above_fd) < 0) {
        const char *cause = why ? why : g_strerror(errno);
        base_remove_tree(AT_FDCWD, draft);
        base_die(BASE_EXIT_FAILED, "cannot make the backup: %s.\nCheck the permissions, and the room there.",
                 cause);
    }
    print_copy("backed up", &copy, whole);
}

/* Root restores for the service's user. */
static void give_tree(const char *folder, const struct stat *owner)
{
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            (void)!lchown(entry->fts_path, owner->st_uid, owner->st_gid);
    if (tree)
        fts_close(tree);
}

/* Returns 0, or -1 with errno. */
static int move_all(const char *const *names, const char *from, const char *to)
{
    for (; *names; names++) {
        g_autofree char *source = g_build_filename(from, *names, NULL),
                        *target = g_build_filename(to, *names, NULL);
        if (rename(source, target) < 0 && errno != ENOENT)
            return -1;
    }
    return 0;
}

void coord_backup_restore(const char *backup, const char *state)
{
    static const char *const parts[] = {"files", "key.pem", "pool.db-wal", "pool.db-shm", "pool.db", NULL};
    g_autofree char *draft = g_build_filename(state, "restoring", NULL), *why = NULL;
    g_autofree char *aside = g_build_filename(state, "replaced-XXXXXX", NULL),
                    *lock = g_build_filename(state, "lock", NULL);
    struct coord_copy copy;
    struct stat owner;

    if (!has_pool(backup))
        base_die(BASE_EXIT_USAGE,
                 "cannot find a backup in %s.\nName a folder that `fallow-coordinator backup` made.", backup);

    AUTO_CLOSE int lock_fd = base_lock_folder(state);
    if (lock_fd == -EWOULDBLOCK)
        base_die(
            BASE_EXIT_USAGE,
            "a coordinator is running on %s.\nStop it first, as with `systemctl stop fallow-coordinator`.",
            state);
    if (lock_fd < 0 || stat(state, &owner) < 0)
        base_die(BASE_EXIT_USAGE, "cannot use %s: %s.\nRun this as the coordinator's user or root.", state,
                 g_strerror(lock_fd < 0 ? -lock_fd : errno));
    base_remove_tree(AT_FDCWD, draft);
    if (coord_store_copy(backup, draft, &copy, &why) < 0 || coord_store_renew(draft, &why) < 0) {
        base_remove_tree(AT_FDCWD, draft);
        base_die(BASE_EXIT_FAILED, "cannot restore: %s.\nNothing has been changed; try another backup.", why);
    }
    give_tree(draft, &owner);
    give_tree(lock, &owner);

    bool replaces = has_pool(state);
    if (!g_mkdtemp(aside) || move_all(parts, state, aside) < 0 || move_all(parts, draft, state) < 0 ||
        syncfs(lock_fd) < 0)
        base_die(BASE_EXIT_FAILED,
                 "cannot move the restored pool into %s: %s.\nSet that right, and restore again.", state,
                 g_strerror(errno));
    rmdir(draft);
    rmdir(aside);
    print_copy("restored", &copy, state);
    if (replaces)
        printf("what was there is now in %s\n", aside);
    base_log("credentials are as they were then: revoke again any that you have revoked since.");
}
