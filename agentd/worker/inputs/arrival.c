/* How a file comes to be present in the cache: it is fetched from the coordinator, copied from a shared
 * folder, or was there and passes its check. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/inputs/file.h"
#include "base/auto.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"
#include "wire/files/hash.h"

/* A check, or a copy and then its check. */
struct chore {
    struct wire_work work;
    struct agent_file *file;
    char *path;
    char *source; /* of a copy */
    bool intact;
    int error;
};

static void start_chore(struct agent_file *file, struct wire_work work, const char *source)
{
    struct chore chore = {work, file, agent_file_path(file), g_strdup(source)};

    wire_lane_submit(source ? file->worker->unpacker : file->worker->disk, g_memdup2(&chore, sizeof chore));
}

static void free_chore(struct wire_work *work)
{
    g_free(((struct chore *)work)->path);
    g_free(((struct chore *)work)->source);
    g_free(work);
}

static void arrive(struct agent_file *file, bool present, int error)
{
    struct agent_worker *worker = file->worker;

    file->state = present ? AGENT_FILE_PRESENT : AGENT_FILE_ABSENT;
    file->error = error;
    file->checked_mono_ns = base_mono_ns();
    worker->cache.generation += !present;
    agent_file_unpin(file);
    agent_worker_pump(worker);
}

static void report_damage(const struct agent_file *file)
{
    if (file->worker->uplink.registered)
        wire_link_send(file->worker->uplink.link, WIRE_MESSAGE(damage, file->job, true, file->blob));
}

static void on_fetched(void *context, int error, struct bytes content)
{
    struct agent_file *file = context;

    agent_gauge_end(&file->worker->cache.gauge, base_mono_ns(), file->blob.size, error == 0);
    agent_uplink_tell_outlook(file->worker);
    if (error == -EBADMSG || error == -ENODATA)
        report_damage(file);
    /* A lost link or a job that has ended is no fault: whoever else needs the file asks again. */
    arrive(file, error == 0, error == -ECANCELED ? 0 : error);
}

static void run_check(struct wire_work *work)
{
    struct chore *chore = (struct chore *)work;
    AUTO_CLOSE int fd = open(chore->path, O_RDONLY | O_CLOEXEC);
    msg_Blob found;

    chore->intact =
        fd >= 0 && wire_hash_file(fd, &found) == 0 && wire_hash_table_equal(found.hash, chore->file) &&
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {AGENT_CACHE_MTIME_UNIX_S}}) == 0;
    if (!chore->intact)
        unlink(chore->path);
}

/* A user chose the path, so it must not lead out of the folders that guests can read anyway. */
static int open_source(const struct agent_options *options, const char *source)
{
    const char *folder = wire_folder_holding((const char *const *)options->folders, source);
    AUTO_CLOSE int dir_fd = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;

    return dir_fd < 0 ? -ENOENT
                      : base_open_beneath(dir_fd, base_path_within(folder, source), O_RDONLY | O_NONBLOCK, 0);
}

static int copy_source(const struct chore *chore)
{
    g_autofree char *folder = g_path_get_dirname(chore->path);
    AUTO_CLOSE int from_fd = open_source(chore->file->worker->options, chore->source);
    struct stat status;

    if (from_fd < 0 || fstat(from_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size != chore->file->blob.size)
        return -ESTALE;
    mkdir(folder, 0711);
    unlink(chore->path);

    AUTO_CLOSE int to_fd = open(chore->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return to_fd < 0 ? -errno : base_copy(from_fd, to_fd);
}

static void run_copy(struct wire_work *work)
{
    struct chore *chore = (struct chore *)work;
    int error = copy_source(chore);

    run_check(work);
    chore->error = chore->intact ? 0 : error < 0 ? error : -ESTALE;
}

static void on_copied(struct wire_work *work)
{
    const struct chore *chore = (struct chore *)work;

    arrive(chore->file, chore->intact, chore->error);
    free_chore(work);
}

/* A cell goes on sharing the content of a lent file, even once the cache has a good one. */
static void close_borrowers(void *id, void *job, void *context)
{
    const struct agent_file *file = context;

    if (((const struct agent_job *)job)->brief.user == file->user)
        agent_cells_close_job(file->worker, job);
}

static void on_checked(struct wire_work *work)
{
    struct agent_file *file = ((struct chore *)work)->file;

    if (!((struct chore *)work)->intact && file->checked_mono_ns && file->blob.size >= AGENT_LEND_MIN_BYTES)
        g_hash_table_foreach(file->worker->jobs, close_borrowers, file);
    arrive(file, ((struct chore *)work)->intact, 0);
    free_chore(work);
}

void agent_file_bring(struct agent_file *file, const char *source, uint64_t job)
{
    g_autofree char *path = agent_file_path(file);

    file->job = job;
    if (file->state == AGENT_FILE_UNCHECKED) {
        start_chore(file, (struct wire_work){run_check, on_checked}, NULL);
    } else if (!agent_cache_make_room(&file->worker->cache, file->blob.size)) {
        file->error = -ENOSPC;
        return;
    } else if (source) {
        start_chore(file, (struct wire_work){run_copy, on_copied}, source);
    } else {
        agent_gauge_begin(&file->worker->cache.gauge, base_mono_ns(), file->blob.size);
        wire_fetch(file->worker->uplink.fetcher,
                   &(struct wire_fetch_order){job, file->blob, path, .done = on_fetched, .context = file,
                                              .mtime_unix_s = AGENT_CACHE_MTIME_UNIX_S});
    }
    file->state = AGENT_FILE_COMING;
    file->n_pins++;
}
