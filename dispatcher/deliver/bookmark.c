/* One sparse file for each pool, with an entry at each job's number. The entry is also the job's lock. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/deliver/deliver.h"

#define FILE_NAME "cursors.1"

char *disp_records_folder(uint64_t pool)
{
    g_autofree char *name = g_strdup_printf("jobs/%016lx", pool);
    return base_path_state(name);
}

static off_t offset_of(const struct disp_bookmark *bookmark)
{
    return (off_t)(bookmark->job * sizeof bookmark->entry);
}

void disp_bookmark_open(struct disp_bookmark *bookmark, uint64_t pool, uint64_t job, double created_unix_s)
{
    g_autofree char *folder = disp_records_folder(pool), *path = g_build_filename(folder, FILE_NAME, NULL);

    bookmark->job = job;
    bookmark->fd =
        g_mkdir_with_parents(folder, 0700) < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (bookmark->fd < 0)
        base_die(BASE_EXIT_USAGE,
                 "cannot write in %s: %s.\nSet that right, and `fallow wait %lu` delivers the job.", folder,
                 g_strerror(errno), job);

    struct flock lock = {.l_type = F_WRLCK, .l_start = offset_of(bookmark), .l_len = sizeof bookmark->entry};
    if (fcntl(bookmark->fd, F_SETLK, &lock) < 0 && (errno == EAGAIN || errno == EACCES))
        base_die(BASE_EXIT_USAGE,
                 "another `fallow` is delivering job %lu.\nTo watch it, use `fallow status %lu`.", job, job);
    if (pread(bookmark->fd, &bookmark->entry, sizeof bookmark->entry, lock.l_start) !=
            sizeof bookmark->entry ||
        bookmark->entry.created_unix_s != created_unix_s)
        bookmark->entry.cursor = 0;
    bookmark->entry.created_unix_s = created_unix_s;
}

void disp_bookmark_set(struct disp_bookmark *bookmark, uint64_t cursor)
{
    bookmark->entry.cursor = cursor;
    /* If this fails, the coordinator's cursor still holds. */
    (void)!pwrite(bookmark->fd, &bookmark->entry, sizeof bookmark->entry, offset_of(bookmark));
}
