/* The pilots that are out, kept on disk so that a later run neither passes the limit nor leaves one queued.
 * Each has NUMBER.job, with the batch system's id, and NUMBER.log, which the batch system writes. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/overflow/overflow.h"
#include "wire/files/hash.h"

#define JOB_SUFFIX ".job"

static char *path_of(const struct disp_roll *roll, uint32_t number, const char *suffix)
{
    return g_strdup_printf("%s/%08x%s", roll->folder, number, suffix);
}

char *disp_roll_log_path(const struct disp_roll *roll, uint32_t number)
{
    return path_of(roll, number, ".log");
}

static struct disp_pilot *enlist(struct disp_roll *roll, uint32_t number, const char *job)
{
    struct disp_pilot *pilot = g_new(struct disp_pilot, 1);

    *pilot = (struct disp_pilot){number, g_strdup(job)};
    g_ptr_array_add(roll->pilots, pilot);
    return pilot;
}

static void take_up_earlier(struct disp_roll *roll)
{
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, roll->folder);

    for (const char *name; dir && (name = base_dir_next(dir));) {
        char *suffix;
        uint32_t number = (uint32_t)g_ascii_strtoull(name, &suffix, 16);
        g_autofree char *job = strcmp(suffix, JOB_SUFFIX) == 0 ? base_read_text(dirfd(dir), name) : NULL;
        if (!job || roll->pilots->len == WIRE_MAX_PILOTS)
            continue;

        struct disp_pilot *pilot = enlist(roll, number, job);
        pilot->is_inherited = true;
        /* It may be at work, so nothing cancels it before the pool has said. */
        pilot->seen.state = msg_PILOT_GONE;
    }
}

void disp_roll_open(struct disp_roll *roll, const struct disp_overflow_options *options,
                    const msg_Ticket *pool)
{
    /* The status command tells one cluster from another. */
    g_autoptr(GString) key = g_string_new(options->status);

    bytes_append(key, bytes_at(pool->pin, sizeof pool->pin));
    g_autofree char *name = g_strdup_printf("pilots.1/%016lx", wire_hash_key(bytes_of(key)));
    *roll = (struct disp_roll){base_path_state(name), g_ptr_array_new()};

    int lock_fd = base_lock_folder(roll->folder);
    if (lock_fd == -EWOULDBLOCK)
        base_die(BASE_EXIT_USAGE,
                 "another `fallow overflow` of yours is running for this cluster.\nIt serves all "
                 "your jobs; stop it first to change its limits.");
    if (lock_fd < 0)
        base_die(BASE_EXIT_USAGE, "cannot use %s: %s.\nSet XDG_STATE_HOME to a folder that you can write.",
                 roll->folder, g_strerror(-lock_fd));
    take_up_earlier(roll);
}

struct disp_pilot *disp_roll_add(struct disp_roll *roll, uint32_t number, const char *job)
{
    g_autofree char *path = path_of(roll, number, JOB_SUFFIX);
    int error = base_save_private(path, bytes_of_text(job));

    if (error < 0)
        base_warn("cannot write %s: %s.\nA later run will not know of batch job %s.", path,
                  g_strerror(-error), job);
    return enlist(roll, number, job);
}

void disp_roll_remove(struct disp_roll *roll, struct disp_pilot *pilot)
{
    g_autofree char *log_path = disp_roll_log_path(roll, pilot->number);
    g_autofree char *job_path = path_of(roll, pilot->number, JOB_SUFFIX);

    unlink(log_path);
    unlink(job_path);
    g_ptr_array_remove(roll->pilots, pilot);
    g_free(pilot->job);
    g_free(pilot);
}
