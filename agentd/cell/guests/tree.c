/* The launcher's descendants, found through /proc. The launcher is their reaper, so none can leave the tree.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

#include "agentd/cell/guests/guests.h"
#include "base/auto.h"
#include "base/files.h"

/* Of a task with more threads or processes than this, the rest count as asleep. */
#define CENSUS_MAX 256

/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
    STAT_PARENT = 1,
    STAT_FIRST_TIME = 11,
    STAT_LAST_TIME = 14,
    STAT_CAUGHT = 31
};

struct process {
    pid_t pid, parent;
    char state;
    uint64_t caught; /* bit N - 1 for signal N */
    uint64_t ticks;
};

static bool read_process(int proc_fd, const char *name, struct process *out)
{
    g_autofree char *path = g_strconcat(name, "/stat", NULL);
    AUTO_CLOSE int fd = g_ascii_isdigit(name[0]) ? openat(proc_fd, path, O_RDONLY | O_CLOEXEC) : -1;
    char text[1024] = "";

    if (fd < 0 || base_read_all(fd, text, sizeof text - 1) <= 0 || !strrchr(text, ')'))
        return false;

    g_auto(GStrv) fields = g_strsplit(strrchr(text, ')') + 2, " ", STAT_CAUGHT + 2);
    if (g_strv_length(fields) <= STAT_CAUGHT)
        return false;
    *out = (struct process){(pid_t)strtol(name, NULL, 10), (pid_t)strtol(fields[STAT_PARENT], NULL, 10),
                            fields[0][0], strtoull(fields[STAT_CAUGHT], NULL, 10)};
    for (int field = STAT_FIRST_TIME; field <= STAT_LAST_TIME; field++)
        out->ticks += strtoull(fields[field], NULL, 10);
    return true;
}

/* A new array of struct process. */
static GArray *list_descendants(void)
{
    g_autoptr(DIR) proc = base_dir_open(AT_FDCWD, "/proc");
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct process));
    g_autoptr(GHashTable) family = g_hash_table_new(NULL, NULL);
    GArray *descendants = g_array_new(FALSE, FALSE, sizeof(struct process));
    struct process process;
    guint known = 0;

    for (const char *name; proc && (name = base_dir_next(proc));)
        if (read_process(dirfd(proc), name, &process))
            g_array_append_val(all, process);

    g_hash_table_add(family, GINT_TO_POINTER(getpid()));
    while (known < g_hash_table_size(family)) {
        known = g_hash_table_size(family);
        for (guint i = 0; i < all->len; i++) {
            process = g_array_index(all, struct process, i);
            if (g_hash_table_contains(family, GINT_TO_POINTER(process.parent)) &&
                g_hash_table_add(family, GINT_TO_POINTER(process.pid)))
                g_array_append_val(descendants, process);
        }
    }
    return descendants;
}

unsigned cell_tree_visit(int signal_number, uint64_t *out_ticks)
{
    g_autoptr(GArray) descendants = list_descendants();

    *out_ticks = 0;
    for (guint i = 0; i < descendants->len; i++) {
        const struct process *process = &g_array_index(descendants, struct process, i);
        *out_ticks += process->ticks;
        if (signal_number)
            kill(process->pid, signal_number);
    }
    return descendants->len;
}

void cell_tree_stop(void)
{
    uint64_t ticks;

    cell_tree_visit(SIGSTOP, &ticks);
}

void cell_tree_let_go(void)
{
    uint64_t ticks;

    /* Guests that the pulse has stopped go on when it is back. */
    if (cell_pulse_is_silent())
        return;
    if (getpid() == 1)
        kill(-1, SIGCONT);
    else
        cell_tree_visit(SIGCONT, &ticks);
}

struct cell_tree cell_tree_look(void)
{
    g_autoptr(GArray) descendants = list_descendants();
    struct cell_tree tree = {0};

    for (guint i = 0; i < descendants->len; i++) {
        const struct process *process = &g_array_index(descendants, struct process, i);
        tree.ticks += process->ticks;
        tree.any_busy |= process->state == 'R' || process->state == 'D';
        tree.any_stopped |= process->state == 'T';
    }
    return tree;
}

/* The bash that runs a task's line, or one of its subshells. */
static bool is_line_shell(pid_t pid)
{
    static const char start[] = "bash\0--norc\0-c";
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[sizeof start];

    return base_read_all(fd, text, sizeof text) == sizeof text && memcmp(text, start, sizeof text) == 0;
}

bool cell_tree_signal_catchers(int signal_number, bool spares_shell)
{
    g_autoptr(GArray) descendants = list_descendants();
    bool found = false;

    for (guint i = 0; signal_number && i < descendants->len; i++) {
        const struct process *process = &g_array_index(descendants, struct process, i);
        if (process->caught >> (signal_number - 1) & 1 && !(spares_shell && is_line_shell(process->pid)))
            found |= kill(process->pid, signal_number) == 0;
    }
    return found;
}

/* ---- Who wants a core. This is asked often, so it follows the kernel's lists of children and reads nothing
 * of other processes. */

struct census {
    pid_t pids[CENSUS_MAX];
    unsigned n_pids, n_threads, n_runnable;
};

static void add_children(struct census *census, int dir_fd, const char *thread)
{
    g_autofree char *path = g_strconcat(thread, "/children", NULL), *list = base_read_text(dir_fd, path);
    char *next = list;

    for (pid_t pid; census->n_pids < CENSUS_MAX && (pid = (pid_t)strtol(next, &next, 10)) > 0;)
        census->pids[census->n_pids++] = pid;
}

static bool is_runnable(int dir_fd, const char *thread)
{
    g_autofree char *path = g_strconcat(thread, "/stat", NULL), *stat = base_read_text(dir_fd, path);
    const char *name_end = strrchr(stat, ')');

    return name_end && g_str_has_prefix(name_end, ") R");
}

unsigned cell_tree_count_runnable(unsigned most)
{
    struct census census = {0};

    add_children(&census, AT_FDCWD, "/proc/thread-self");
    for (unsigned i = 0; i < census.n_pids; i++) {
        g_autofree char *path = g_strdup_printf("/proc/%d/task", census.pids[i]);
        g_autoptr(DIR) threads = base_dir_open(AT_FDCWD, path);

        for (const char *thread; threads && (thread = base_dir_next(threads));) {
            census.n_runnable += is_runnable(dirfd(threads), thread);
            if (census.n_runnable == most || ++census.n_threads == CENSUS_MAX)
                return census.n_runnable;
            add_children(&census, dirfd(threads), thread);
        }
    }
    return census.n_runnable;
}
