#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/deliver/deliver.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/screen.h"

/* With the state, a round has to fit one SavedRound. */
#define ROUND_MAX_BYTES (2 * GIB)

G_GNUC_PRINTF(2, 3) G_GNUC_NORETURN static void fail(struct fallow_job *job, const char *format, ...)
{
    struct disp_host *host = (struct disp_host *)job;
    va_list arguments;

    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fflush(NULL);
    disp_screen_log("%s: %s", host->plugin.name, g_strchomp(message));
    if (host->round.serial == 0) {
        base_remove_tree(AT_FDCWD, host->record.folder);
        _exit(host->stage == DISP_STARTING ? BASE_EXIT_USAGE : BASE_EXIT_FAILED);
    }
    disp_guard_set(false);
    disp_courier_cancel(&host->courier);
    disp_record_set_status(&host->record, BASE_EXIT_FAILED);
    _exit(BASE_EXIT_FAILED);
}

static const char *text(struct fallow_job *job, const char *key)
{
    const char *value = g_hash_table_lookup(((struct disp_host *)job)->plugin.values, key);

    if (!value)
        fail(job, "it asks for the key \"%s\", which is not among its .keys.", key);
    return value;
}

static double number(struct fallow_job *job, const char *key, double least, double most)
{
    const char *given = text(job, key);
    char *end;
    double value = g_ascii_strtod(given, &end);

    if (end == given || *end || !(value >= least && value <= most))
        fail(job, "%s takes a number from %g to %g, not \"%s\".", key, least, most, given);
    return value;
}

static int64_t integer(struct fallow_job *job, const char *key, int64_t least, int64_t most)
{
    const char *given = text(job, key);
    char *end;
    /* It holds every int64_t, and reads 1e9 too. */
    long double value = strtold(given, &end);

    if (end == given || *end || !(value >= least && value <= most) || value != floorl(value))
        fail(job, "%s takes a whole number from %ld to %ld, not \"%s\".", key, least, most, given);
    return (int64_t)value;
}

static void *resize(struct fallow_job *job, size_t state_size)
{
    if (state_size > FALLOW_MAX_BYTES)
        fail(job, "a plugin's state can take at most 1 GiB.");
    job->state = g_realloc(job->state, MAX(state_size, 1));
    if (state_size > job->state_size)
        memset((char *)job->state + job->state_size, 0, state_size - job->state_size);
    job->state_size = state_size;
    return job->state;
}

static void emit(struct fallow_job *job, const void *data, size_t size, double cost_s, uint32_t agent)
{
    struct disp_host *host = (struct disp_host *)job;

    if (host->stage != DISP_EMITTING)
        fail(job, "emit() can be called only from round().");
    if (size > FALLOW_MAX_BYTES || host->items->len + host->traits->len + size > ROUND_MAX_BYTES)
        fail(job, "a task can take at most 1 GiB, and a round's tasks 2 GiB; use more rounds.");
    if (!(cost_s >= 0 && cost_s < FLT_MAX))
        fail(job, "a task's cost is seconds, or 0 if unknown; not %g.", cost_s);
    wire_list_add(host->items, bytes_at(data, size));
    WIRE_LIST_ADD(host->traits, Traits, (&(msg_Traits){.cost_s = (float)cost_s, .preferred_agent = agent}));
    host->round.count++;
}

static void progress(struct fallow_job *job, double share)
{
    ((struct disp_host *)job)->round.share = (float)fmin(fmax(share, 0), 1);
}

static int keep_replaced(const struct disp_host *host, const char *path, const struct stat *status)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    /* The job may have no number yet. */
    g_autofree char *place =
        g_strdup_printf("jobs/plugins/%ld-%d", host->feed.job.spec.submitted_unix_ns / NS_PER_S, getpid());
    g_autofree char *record = base_path_state(place);
    AUTO_CLOSE int parent_fd = open(folder, O_PATH | O_CLOEXEC);
    struct disp_landing landing = {.record = record, .path = name, .parent_fd = parent_fd};
    int error = disp_landing_keep_replaced(&landing, name, status);

    if (error == 0)
        disp_screen_log("replaced %s; the earlier version is in %s/replaced.", name, record);
    return error;
}

static void write_file(struct fallow_job *job, const char *path, const void *data, size_t size)
{
    struct disp_host *host = (struct disp_host *)job;
    g_autofree char *real = realpath(path, NULL);
    g_autoptr(GError) failure = NULL;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int error = 0;

    /* Such as /dev/stdout, which must not be replaced. */
    if (exists && (!S_ISREG(status.st_mode) || g_str_has_prefix(path, "/dev/std"))) {
        AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        fflush(stdout);
        error = fd < 0 ? -errno : base_write_all(fd, bytes_at(data, size));
    } else {
        if (g_hash_table_add(host->written, g_strdup(path)) && real)
            error = keep_replaced(host, real, &status);
        if (error == 0)
            g_file_set_contents(real ? real : path, size ? data : "", (gssize)size, &failure);
    }
    if (error < 0 || failure)
        fail(job, "cannot write %s: %s.", path, failure ? failure->message : g_strerror(-error));
}

void disp_host_init_calls(struct disp_host *host)
{
    host->job = (struct fallow_job){.text = text,
                                    .number = number,
                                    .integer = integer,
                                    .resize = resize,
                                    .emit = emit,
                                    .progress = progress,
                                    .write = write_file,
                                    .fail = fail};
    host->items = g_string_new(NULL);
    host->traits = g_string_new(NULL);
    host->written = g_hash_table_new(g_str_hash, g_str_equal);
}
