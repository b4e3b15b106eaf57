/* Readies a job's software: first sees that this machine has the programs that the job expects, and only then
 * fetches and unpacks its bundles. An unpacked bundle lies beside its file in the cache, and leaves with it.
 * Inputs from outside the working folder are bundles too, of the job or of one task.
 *
 * Where nothing can be mounted, on a personal agent or in a folder that the admin lists, a like copy has to
 * be at the bundle's path already. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "agentd/worker/cells/cells.h"
#include "agentd/worker/worker.h"
#include "base/auto.h"
#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/files/bundle.h"
#include "wire/files/hash.h"
#include "wire/format/software.h"

#define MAX_KNOWN_PROGRAMS 4096

struct mount {
    char *path;
    msg_Blob blob;
    bool is_input;
};

struct agent_software {
    struct wire_work work;
    struct agent_worker *worker;
    GString *storage;
    msg_JobBrief brief; /* its own copy, since a lane may outlast the job */
    GArray *mounts;
    struct agent_need need;
    enum {
        UNMATCHED,
        MATCHED,
        UNPACKED
    } stage;
    bool is_on_lane, is_orphan;
    uint32_t lacked; /* as in Result */
    int error;
};

struct known_program {
    struct wire_stamps stamps;
    msg_Blob blob;
};

static bool is_mounted(const struct agent_options *options, const msg_JobSpec *spec, struct bytes place)
{
    g_autofree char *path = bytes_to_text(place), *work = bytes_to_text(spec->folder);
    const char *listed = wire_folder_holding((const char *const *)options->folders, path);

    /* A working folder hides what a listed one has there. */
    return options->trust == AGENT_SHARED &&
           (!listed || (base_path_within(work, path) && !base_path_within(work, listed)));
}

/* ---- Matching, on the hasher */

static bool has_content(const char *path, const msg_Blob *blob)
{
    static GHashTable *known; /* by path */
    g_autofree char *real = realpath(path, NULL), *why = NULL;
    struct known_program now;

    if (!known)
        known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!real || wire_bundle_stamp(real, NULL, &now.stamps, &why) < 0)
        return false;

    const struct known_program *before = g_hash_table_lookup(known, real);
    if (before && memcmp(&before->stamps, &now.stamps, sizeof now.stamps) == 0)
        return wire_hash_table_equal(before->blob.hash, blob->hash);

    AUTO_CLOSE int fd = open(real, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || wire_hash_file(fd, &now.blob) < 0)
        return false;
    if (g_hash_table_size(known) >= MAX_KNOWN_PROGRAMS)
        g_hash_table_remove_all(known);
    g_hash_table_insert(known, g_steal_pointer(&real), g_memdup2(&now, sizeof now));
    return wire_hash_table_equal(now.blob.hash, blob->hash);
}

static bool has_program(const struct agent_software *software, const msg_Program *program)
{
    g_auto(GStrv) environment = wire_list_to_strings(software->brief.spec.environment);
    const char *submitted = g_environ_getenv(environment, "PATH");
    g_autofree char *name = bytes_to_text(program->name),
                    *search_path = g_strconcat(submitted ? submitted : "", ":" WIRE_SYSTEM_PATH, NULL);
    /* A personal agent's guests see all of the machine, but start in an empty folder. */
    const char *folder = software->worker->options->trust == AGENT_SHARED ? NULL : "/nonexistent";
    g_autofree char *path = name[0] == '/' ? g_strdup(name) : wire_path_search(search_path, name, folder);

    return path && g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0 &&
           (!program->has_blob || has_content(path, &program->blob));
}

static bool has_copy(const struct agent_software *software, const msg_Bundle *bundle)
{
    g_autofree char *path = bytes_to_text(bundle->path), *why = NULL,
                    *top = g_strconcat(path, bundle->is_folder ? "/" : "", NULL);
    struct wire_stamps stamps;

    if (software->brief.spec.any_version)
        return access(top, F_OK) == 0;
    return wire_bundle_stamp(top, NULL, &stamps, &why) == 0 &&
           wire_hash_table_equal(stamps.likeness, bundle->likeness);
}

static uint32_t find_lacked(const struct agent_software *software)
{
    struct bytes programs = software->brief.spec.programs, bundles = software->brief.spec.bundles;
    uint32_t number = 1;

    for (msg_Program program; WIRE_LIST_NEXT(&programs, Program, &program); number++)
        if (!has_program(software, &program))
            return number;
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle); number++)
        if (!is_mounted(software->worker->options, &software->brief.spec, bundle.path) &&
            !has_copy(software, &bundle))
            return number;
    return 0;
}

static void run_match(struct wire_work *work)
{
    struct agent_software *software = (struct agent_software *)work;
    software->lacked = find_lacked(software);
}

/* ---- Unpacking, on a lane of its own */

static int unpack(uint32_t user, const msg_Blob *blob)
{
    g_autofree char *packed = g_strdup_printf(AGENT_CACHE_DIR "/%u/%s", user, wire_hex_of(blob->hash).text),
                    *tree = g_strconcat(packed, AGENT_TREE_SUFFIX, NULL),
                    *draft = g_strconcat(tree, ".new", NULL);
    struct statvfs disk;

    if (access(tree, F_OK) == 0)
        return 0;
    if (statvfs(".", &disk) < 0 || agent_disk_spare_bytes(&disk) < blob->size)
        return -ENOSPC;

    AUTO_CLOSE int from_fd = open(packed, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int dir_fd = from_fd < 0 || mkdir(draft, 0700) < 0 ? -1 : open(draft, O_PATH | O_CLOEXEC);
    int error = dir_fd < 0 ? -errno : wire_bundle_unpack(from_fd, dir_fd);
    if (!error && rename(draft, tree) < 0)
        error = -errno;
    base_remove_tree(AT_FDCWD, draft);
    return error;
}

static void run_unpack(struct wire_work *work)
{
    struct agent_software *software = (struct agent_software *)work;

    for (guint i = 0; !software->error && i < software->mounts->len; i++)
        software->error =
            unpack(software->brief.user, &g_array_index(software->mounts, struct mount, i).blob);
}

/* ---- On the loop */

void agent_software_free(struct agent_software *software)
{
    software->is_orphan = true;
    if (software->is_on_lane)
        return;
    agent_need_fini(software->worker, &software->need);
    buffer_free(software->storage);
    g_array_unref(software->mounts);
    g_free(software);
}

static void hand_back(const struct agent_software *software)
{
    for (GList *node = software->worker->waiting.head, *next; node; node = next) {
        struct agent_attempt *attempt = node->data;
        next = node->next;
        if (attempt->job->software == software)
            agent_attempt_finish(attempt,
                                 (msg_Result){.outcome = msg_OUTCOME_RETURNED, .lacked = software->lacked});
    }
}

static void take_match(struct agent_software *software)
{
    for (guint i = 0; i < software->mounts->len; i++)
        agent_need_add(software->worker, &software->need, software->brief.user,
                       &g_array_index(software->mounts, struct mount, i).blob);
    software->stage = software->need.files ? MATCHED : UNPACKED;
}

/* After a failure the stage stays, and the job's next task has it tried again. */
static void on_done(struct wire_work *work)
{
    struct agent_software *software = (struct agent_software *)work;

    agent_worker_pump(software->worker);
    software->is_on_lane = false;
    if (software->is_orphan)
        agent_software_free(software);
    else if (software->lacked)
        hand_back(software);
    else if (software->stage == UNMATCHED)
        take_match(software);
    else if (!software->error)
        software->stage = UNPACKED;
}

static void clear_mount(void *mount)
{
    g_free(((struct mount *)mount)->path);
}

static GArray *list_mounts(const struct agent_options *options, const msg_JobSpec *spec, struct bytes bundles,
                           struct bytes inputs)
{
    GArray *mounts = g_array_new(FALSE, FALSE, sizeof(struct mount));

    g_array_set_clear_func(mounts, clear_mount);
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle);)
        if (is_mounted(options, spec, bundle.path))
            g_array_append_vals(mounts, &(struct mount){bytes_to_text(bundle.path), bundle.blob}, 1);
    for (msg_Input input; WIRE_LIST_NEXT(&inputs, Input, &input);)
        if (wire_input_is_outside(&input) &&
            (options->trust != AGENT_SHARED || is_mounted(options, spec, input.path)))
            g_array_append_vals(mounts, &(struct mount){bytes_to_text(input.path), input.blob, true}, 1);
    return mounts;
}

struct agent_software *agent_software_new(struct agent_worker *worker, const msg_JobBrief *brief,
                                          const msg_Task *task)
{
    if (task && !task->inputs.size)
        return NULL;

    const msg_JobSpec *spec = task ? &(msg_JobSpec){0} : &brief->spec;
    g_autoptr(GArray) mounts =
        list_mounts(worker->options, &brief->spec, spec->bundles, task ? task->inputs : brief->inputs);
    if (!spec->programs.size && !spec->bundles.size && !mounts->len)
        return NULL;

    struct agent_software *software = g_new0(struct agent_software, 1);
    msg_Message copy;
    software->worker = worker;
    software->storage =
        wire_message_copy(WIRE_MESSAGE(job_brief, brief->job, brief->user, true, *spec), &copy);
    software->brief = copy.job_brief;
    software->mounts = g_steal_pointer(&mounts);
    return software;
}

int agent_software_check(struct agent_software *software)
{
    if (!software || software->stage == UNPACKED)
        return 1;
    if (software->is_on_lane)
        return 0;
    if (software->mounts->len && software->worker->options->trust != AGENT_SHARED)
        return -EOPNOTSUPP;

    struct agent_worker *worker = software->worker;
    int ready =
        software->error ? software->error : agent_need_check(worker, &software->need, software->brief.job);
    software->error = 0;
    if (ready <= 0)
        return ready;
    software->is_on_lane = true;
    software->work = (struct wire_work){software->stage == UNMATCHED ? run_match : run_unpack, on_done};
    wire_lane_submit(software->stage == UNMATCHED ? worker->hasher : worker->unpacker, &software->work);
    return 0;
}

/* An input holds all that lies in it, and of equal ones the first stands. */
static bool is_covered(const struct mount *mounts, guint count, guint index)
{
    for (guint i = 0; i < count; i++) {
        const char *rest = mounts[i].is_input ? base_path_within(mounts[i].path, mounts[index].path) : NULL;
        if (rest && (*rest || i < index || !mounts[index].is_input))
            return true;
    }
    return false;
}

int agent_software_order(const struct agent_attempt *attempt, struct agent_cell_order *order)
{
    const struct agent_software *parts[] = {attempt->job->software, attempt->bundles};
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct mount));
    size_t used = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (parts[i])
            g_array_append_vals(all, parts[i]->mounts->data, parts[i]->mounts->len);
    if (all->len > WIRE_MAX_BUNDLES)
        return -E2BIG;

    const struct mount *mounts = (const struct mount *)all->data;
    for (guint i = 0; i < all->len; i++) {
        if (is_covered(mounts, all->len, i))
            continue;
        memcpy(order->bundles[order->n_bundles++], mounts[i].blob.hash, WIRE_HASH_BYTES);
        used += g_strlcpy(order->bundle_paths + used, mounts[i].path, sizeof order->bundle_paths - used) + 1;
        if (used > sizeof order->bundle_paths)
            return -E2BIG;
    }
    return 0;
}
