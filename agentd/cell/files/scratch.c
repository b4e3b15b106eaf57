/* The cell's /tmp, HOME and /dev/shm between tasks. Most tasks leave them alone, and finding that out by
 * listing them would cost 2% of the task rate. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/cell/files/files.h"

bool cell_folder_is_usable(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink > 0 && (status.st_mode & S_IRWXU) == S_IRWXU;
}

void cell_scratch_init(struct cell_scratch *scratch, const char *path, const char *work)
{
    bool is_work = g_strcmp0(path, work) == 0;

    *scratch = (struct cell_scratch){path && !is_work ? base_dir_open(AT_FDCWD, path) : NULL,
                                     g_hash_table_new(g_str_hash, g_str_equal)};
    for (const char *name; scratch->dir && (name = base_dir_next(scratch->dir));)
        g_hash_table_add(scratch->spared, g_strdup(name));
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
        if (!g_hash_table_contains(scratch->spared, name))
            error = base_remove_tree(dirfd(scratch->dir), name);
    return error;
}
