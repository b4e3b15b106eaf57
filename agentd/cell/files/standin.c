#include "agentd/cell/files/standin.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "agentd/cell/files/files.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"

/* A reader through mmap() shows only by its close. */
#define READ_EVENTS (IN_ACCESS | IN_CLOSE_NOWRITE)
#define FILE_EVENTS (READ_EVENTS | IN_MODIFY | IN_MOVE_SELF)
#define FOLDER_EVENTS \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE_SELF | IN_ONESHOT | IN_ONLYDIR)
#define MARK_BYTES 16

/* No text has these bytes, so even a part of them tells a stand-in from what a task writes. */
static const uint8_t mark[MARK_BYTES] = {0xfa, 0xc1, 0xf7, 0xfd, 0xc0, 0xf5, 0xfb, 0xf8,
                                         0xfe, 0xf6, 0xc0, 0xfc, 0xf9, 0xc1, 0xf5, 0xfa};

static const char *place_of(const struct cell_standin *standin)
{
    return *standin->path ? standin->path : ".";
}

static void stir(struct cell_standins *all, struct cell_standin *folder)
{
    if (!folder->is_stirred)
        g_ptr_array_add(all->stirred, folder);
    folder->is_stirred = true;
}

struct cell_standin *cell_standin_find(const struct cell_standins *all, const char *path)
{
    return g_hash_table_lookup(all->by_path, path);
}

static void add(struct cell_standins *all, const msg_Input *input)
{
    g_autofree char *path = bytes_to_text(input->path);
    g_autofree char *above_path =
        g_strndup(path, strrchr(path, '/') ? (gsize)(strrchr(path, '/') - path) : 0);
    struct cell_standin *above = cell_standin_find(all, above_path);

    if (cell_standin_find(all, path) || (*path && !(above && above->children)))
        return;

    struct cell_standin *standin = g_new(struct cell_standin, 1);
    *standin = (struct cell_standin){g_steal_pointer(&path),
                                     above,
                                     S_ISDIR(input->mode) ? g_ptr_array_new() : NULL,
                                     .mode = input->mode & 0777,
                                     .mtime_unix_ns = input->mtime_unix_ns,
                                     .size = (off_t)input->home_size,
                                     .is_partial = input->is_partial};
    g_hash_table_insert(all->by_path, standin->path, standin);
    g_ptr_array_add(all->absent, standin);
    if (above)
        g_ptr_array_add(above->children, standin);
    if (standin->is_partial)
        g_ptr_array_add(all->partial, standin);
}

void cell_standins_init(struct cell_standins *all, int folder_fd, struct bytes inputs, GString *out_inputs)
{
    *all = (struct cell_standins){folder_fd,
                                  -1,
                                  g_hash_table_new(g_str_hash, g_str_equal),
                                  g_hash_table_new(NULL, NULL),
                                  g_ptr_array_new(),
                                  g_ptr_array_new(),
                                  g_ptr_array_new(),
                                  g_ptr_array_new()};
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);) {
        if (!input.stays_home) {
            WIRE_LIST_ADD(out_inputs, Input, &input);
            continue;
        }
        add(all, &(msg_Input){.mode = S_IFDIR | 0755});
        add(all, &input);
    }
}

/* ---- Before a task */

static int watch(struct cell_standins *all, struct cell_standin *standin, uint32_t events)
{
    int id = inotify_add_watch(all->watch_fd, place_of(standin), events | IN_DONT_FOLLOW);

    if (id < 0)
        return -errno;
    g_hash_table_remove(all->by_watch, GINT_TO_POINTER(standin->watch_id));
    g_hash_table_insert(all->by_watch, GINT_TO_POINTER(id), standin);
    standin->watch_id = id;
    return 0;
}

static void unwatch(struct cell_standins *all, struct cell_standin *standin)
{
    if (g_hash_table_remove(all->by_watch, GINT_TO_POINTER(standin->watch_id)))
        inotify_rm_watch(all->watch_fd, standin->watch_id);
    standin->watch_id = 0;
}

static void note_absent(struct cell_standins *all, struct cell_standin *standin)
{
    unwatch(all, standin);
    if (standin->is_present)
        g_ptr_array_add(all->absent, standin);
    standin->is_present = false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the length of a path */
void cell_standin_withdraw(struct cell_standins *all, struct cell_standin *standin)
{
    for (guint i = 0; standin->children && i < standin->children->len; i++)
        cell_standin_withdraw(all, standin->children->pdata[i]);
    if (standin->is_present)
        base_remove_tree(all->fd, standin->path);
    note_absent(all, standin);
}

/* A short file has only the first mark, or a part of it. */
static size_t mark_size(const struct cell_standin *standin, bool is_last)
{
    return (size_t)CLAMP(standin->size - (is_last ? MARK_BYTES : 0), 0, MARK_BYTES);
}

static off_t mark_offset(const struct cell_standin *standin, bool is_last)
{
    return is_last ? standin->size - (off_t)mark_size(standin, true) : 0;
}

static int make_file(struct cell_standins *all, struct cell_standin *standin)
{
    const struct timespec times[] = {{0}, base_timespec_of(standin->mtime_unix_ns)};
    AUTO_CLOSE int fd = openat(all->fd, standin->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return -errno;
    for (int is_last = 0; is_last <= 1; is_last++)
        if (mark_size(standin, is_last) &&
            pwrite(fd, mark, mark_size(standin, is_last), mark_offset(standin, is_last)) < 0)
            return -errno;
    if (fchmod(fd, standin->mode | S_IRUSR) < 0 || futimens(fd, times) < 0 || fstat(fd, &standin->status) < 0)
        return -errno;
    standin->is_written = standin->is_reread = false;
    /* An empty file is all there. */
    return watch(all, standin, standin->size ? FILE_EVENTS : IN_MOVE_SELF);
}

static int make_folder(struct cell_standins *all, struct cell_standin *standin)
{
    stir(all, standin);
    return (mkdirat(all->fd, place_of(standin), 0700) < 0 && errno != EEXIST) ||
                   fchmodat(all->fd, place_of(standin), standin->mode | S_IRWXU, 0) < 0
               ? -errno
               : 0;
}

static int outer_first(const void *a, const void *b)
{
    return strcmp((*(struct cell_standin *const *)a)->path, (*(struct cell_standin *const *)b)->path);
}

static int fail(char **out_why, int error)
{
    return base_fail(out_why, error, "cannot stand in for the files that stayed at home: %s%s",
                     g_strerror(-error),
                     error == -EMFILE || error == -ENOSPC ? " (see the machine's fs.inotify limits)" : "");
}

int cell_standins_make(struct cell_standins *all, GHashTable *taken, char **out_why)
{
    guint n_left = 0;

    if (all->absent->len && all->watch_fd < 0 &&
        (all->watch_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        return fail(out_why, -errno);
    g_ptr_array_sort(all->absent, outer_first);
    for (guint i = 0; i < all->absent->len; i++) {
        struct cell_standin *standin = all->absent->pdata[i];
        if (g_hash_table_contains(taken, standin->path) || (standin->above && !standin->above->is_present)) {
            all->absent->pdata[n_left++] = standin;
            continue;
        }

        int error = standin->children ? make_folder(all, standin) : make_file(all, standin);
        if (error < 0)
            return fail(out_why, error);
        standin->is_present = true;
    }
    g_ptr_array_set_size(all->absent, (gint)n_left);
    return 0;
}

int cell_standins_arm(struct cell_standins *all, char **out_why)
{
    cell_standins_listen(all);
    for (guint i = 0; i < all->stirred->len; i++) {
        struct cell_standin *folder = all->stirred->pdata[i];
        /* A listing moves this time on. */
        if (folder->is_partial && folder->is_present)
            utimensat(all->fd, folder->path, (struct timespec[]){{0}, {.tv_nsec = UTIME_OMIT}}, 0);
    }
    cell_standins_listen(all);
    for (guint i = 0; i < all->stirred->len; i++) {
        struct cell_standin *folder = all->stirred->pdata[i];
        int error = folder->is_present ? watch(all, folder, FOLDER_EVENTS) : 0;
        if (error < 0)
            return fail(out_why, error);
        folder->is_stirred = false;
    }
    g_ptr_array_set_size(all->stirred, 0);
    return 0;
}

/* ---- While it runs */

static enum cell_change miss(struct cell_standins *all, struct cell_standin *standin)
{
    unwatch(all, standin);
    if (all->missed->len <= CELL_MISSES_NAMED && !g_ptr_array_find(all->missed, standin->path, NULL))
        g_ptr_array_add(all->missed, standin->path);
    return CELL_MISSED;
}

static void take_event(struct cell_standins *all, struct cell_standin *standin, uint32_t event)
{
    stir(all, standin->children ? standin : standin->above);
    if (standin->children) {
        if (event & IN_MOVE_SELF && standin->children->len)
            miss(all, standin);
    } else if (event & IN_MODIFY && !standin->is_written) {
        standin->is_written = true;
        /* Further writes are of no interest, and each would wake the launcher. */
        struct stat now;
        if (lstat(standin->path, &now) == 0 && now.st_ino == standin->status.st_ino)
            watch(all, standin, READ_EVENTS);
    } else if (event & (READ_EVENTS | IN_MOVE_SELF) && !standin->is_written && standin->size) {
        miss(all, standin);
    } else if (event & READ_EVENTS) {
        standin->is_reread = !all->is_surveyed;
        unwatch(all, standin);
    }
}

static void stir_if_folder(void *path, void *standin, void *all)
{
    if (((struct cell_standin *)standin)->children)
        stir(all, standin);
}

bool cell_standins_listen(struct cell_standins *all)
{
    _Alignas(struct inotify_event) char events[4096];

    for (ssize_t size; all->watch_fd >= 0 && (size = read(all->watch_fd, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            struct cell_standin *standin = g_hash_table_lookup(all->by_watch, GINT_TO_POINTER(event->wd));
            if (event->mask & IN_Q_OVERFLOW)
                g_hash_table_foreach(all->by_path, stir_if_folder, all);
            else if (standin)
                take_event(all, standin, event->mask);
            at += sizeof *event + event->len;
        }
    }
    return all->missed->len > 0;
}

/* ---- After it */

bool cell_standins_conclude(struct cell_standins *all)
{
    struct stat now;

    cell_standins_listen(all);
    for (guint i = 0; i < all->partial->len; i++) {
        struct cell_standin *folder = all->partial->pdata[i];
        if (!all->is_surveyed && folder->is_present && lstat(folder->path, &now) == 0 && now.st_atime) {
            stir(all, folder);
            if (!folder->has_input)
                miss(all, folder);
        }
        folder->has_input = false;
    }
    g_ptr_array_sort(all->stirred, outer_first);
    return all->missed->len > 0;
}

static bool has_mark(int fd, const struct cell_standin *standin, bool is_last)
{
    uint8_t found[MARK_BYTES];
    size_t size = mark_size(standin, is_last);

    return pread(fd, found, size, mark_offset(standin, is_last)) == (ssize_t)size &&
           memcmp(found, mark, size) == 0;
}

static bool is_blank(int fd, off_t start, off_t end)
{
    static const uint8_t blank[4096];
    uint8_t found[sizeof blank];

    for (off_t at = start; (at = lseek(fd, at, SEEK_DATA)) >= 0 && at < end; at += (off_t)sizeof found) {
        size_t size = MIN(sizeof found, (size_t)(end - at));
        if (pread(fd, found, size, at) != (ssize_t)size || memcmp(found, blank, size) != 0)
            return false;
    }
    return true;
}

static enum cell_change judge_content(struct cell_standins *all, struct cell_standin *standin,
                                      const struct stat *now)
{
    if (!S_ISREG(now->st_mode) || standin->size == 0)
        return CELL_REPLACED;

    AUTO_CLOSE int fd = openat(all->fd, standin->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    bool has_first = has_mark(fd, standin, false), has_last = has_mark(fd, standin, true);
    if (!has_first && !(has_last && mark_size(standin, true)))
        return CELL_REPLACED;
    return has_first && has_last && !standin->is_reread && now->st_nlink == 1 &&
                   is_blank(fd, MARK_BYTES, mark_offset(standin, true))
               ? CELL_GROWN
               : miss(all, standin);
}

enum cell_change cell_standin_judge(struct cell_standins *all, struct cell_standin *standin)
{
    struct stat now = {0};

    fstatat(all->fd, standin->path, &now, AT_SYMLINK_NOFOLLOW);
    if (standin->children && S_ISDIR(now.st_mode))
        return CELL_UNCHANGED;
    if (!standin->children && !standin->is_written && cell_file_is_intact(&standin->status, &now))
        /* Opened for writing too, and read through a mapping. */
        return now.st_atime && standin->size ? miss(all, standin) : CELL_UNCHANGED;
    note_absent(all, standin);
    return standin->children ? CELL_REPLACED : judge_content(all, standin, &now);
}

bool cell_standin_is_in(struct bytes content)
{
    return content.size >= MARK_BYTES && memcmp(content.data, mark, MARK_BYTES) == 0;
}

char *cell_standins_explain(const struct cell_standins *all)
{
    GString *text = g_string_new(all->missed->len == 1 ? "it needs a file or folder that stayed at home; add"
                                                       : "it needs files that stayed at home; add");

    for (guint i = 0; i < MIN(all->missed->len, CELL_MISSES_NAMED); i++) {
        const char *path = all->missed->pdata[i];
        g_autofree char *quoted = g_shell_quote(path);
        g_string_append_printf(text, " --in %s",
                               path[strspn(path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./")] ? quoted
                                                                                                   : path);
    }
    return g_string_free(g_string_append(text, all->missed->len > CELL_MISSES_NAMED ? " and more" : ""),
                         FALSE);
}
