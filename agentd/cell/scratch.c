/* The cell's /tmp, HOME and /dev/shm between tasks. Most tasks leave them alone, and finding that out by
 * listing them would cost 2% of the task rate. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/cell/cell.h"
#include "base/paths.h"

bool cell_folder_is_usable(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink > 0 && (status.st_mode & S_IRWXU) == S_IRWXU;
}

void cell_scratch_init(struct cell_scratch *scratch, const char *path, const char *work)
{
    const char *way = path ? base_path_within(path, work) : NULL;

    *scratch = (struct cell_scratch){
        .dir = path && (!way || *way) ? base_dir_open(AT_FDCWD, path) : NULL,
        .spared = way ? g_strndup(way, strcspn(way, "/")) : NULL,
    };
}

int cell_scratch_empty(struct cell_scratch *scratch)
{
    int error = 0;

    if (!scratch->dir || base_dir_is_unchanged(&scratch->stamp, dirfd(scratch->dir)))
        return 0;
    if (!cell_folder_is_usable(dirfd(scratch->dir)))
        return -ESTALE;
    rewinddir(scratch->dir);
    for (const char *name; !error && (name = base_dir_next(scratch->dir));)
        if (g_strcmp0(name, scratch->spared) != 0)
            error = base_remove_tree(dirfd(scratch->dir), name);
    return error;
}
