#include "agentd/cell/launcher.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agentd/cell/mpi/mpi.h"
#include "agentd/cell/plugin/plugin.h"
#include "base/clock.h"
#include "base/paths.h"
#include "wire/format/template.h"

/* What a guest finds where the job says nothing else. */
static void set_guest_defaults(const struct cell_launcher *launcher)
{
    /* Libraries start a thread for each core that they see, unless told the task's share. */
    static const char *const thread_counts[] = {"OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS",
                                                "MKL_NUM_THREADS",   "NUMEXPR_NUM_THREADS",
                                                "RAYON_NUM_THREADS", "GOMAXPROCS"};
    const msg_JobSpec *spec = &launcher->job.spec;
    g_autofree char *cores =
        g_strdup_printf("%u", spec->has_mpi ? MAX(spec->shape.cores, 1) : launcher->plan.order.cores);
    const char *submitted = getenv("PATH");
    g_autofree char *path =
        submitted ? g_strconcat(submitted, ":" WIRE_SYSTEM_PATH, NULL) : g_strdup(WIRE_SYSTEM_PATH);

    for (size_t i = 0; i < G_N_ELEMENTS(thread_counts); i++)
        setenv(thread_counts[i], cores, 0);
    setenv("PATH", path, 1);
    setenv("PWD", launcher->places.work, 1);
    setenv("HOME", launcher->places.home, 0);
    setenv("TMPDIR", launcher->places.tmp, 0);
}

void cell_launcher_take_job(struct cell_launcher *launcher, const msg_JobBrief *job)
{
    const struct cell_places *places = &launcher->places;

    launcher->job = *job;
    launcher->runner.is_shell = job->spec.kind == msg_TASK_SHELL;
    launcher->runner.cores = job->spec.has_mpi ? launcher->plan.order.cores : job->spec.shape.cores;
    launcher->words = wire_list_to_strings(job->spec.words);
    environ = wire_list_to_strings(job->spec.environment);
    umask(job->spec.umask & 0777);
    /* For Open MPI's files. */
    if (job->spec.in_place && job->spec.has_mpi)
        cell_places_make(&launcher->plan, &launcher->places);
    if (job->spec.in_place)
        return;

    set_guest_defaults(launcher);
    cell_folder_init(&launcher->folder, places, &launcher->job);
    launcher->runner.folder = &launcher->folder;
    const char *paths[CELL_N_SCRATCH] = {places->tmp, places->home, places->shm};
    for (size_t i = 0; i < CELL_N_SCRATCH; i++)
        cell_scratch_init(&launcher->scratch[i], paths[i], places->work);
}

static struct wire_values values_of(const struct cell_launcher *launcher, const msg_Task *task)
{
    return (struct wire_values){task->payload, task->has_gang ? 0 : task->attempt.task,
                                launcher->job.spec.seed};
}

/* `saver` may be NULL. A gang finds its saves in its own way. */
static msg_Result run_command(struct cell_launcher *launcher, const msg_Task *task, struct cell_saver *saver)
{
    g_auto(GStrv) argv =
        wire_template_command(launcher->job.spec.kind, launcher->words, values_of(launcher, task));

    if (task->has_gang)
        return cell_mpi_run(&(struct cell_mpi){&launcher->job.spec, task, &launcher->runner,
                                               &launcher->output, saver, launcher->places.tmp},
                            argv);
    launcher->runner.saver = saver;
    msg_Result result = cell_runner_run(&launcher->runner, argv, &launcher->output);
    launcher->runner.saver = NULL;
    return result;
}

static void end_early(struct cell_launcher *launcher, msg_Outcome outcome, const char *why)
{
    cell_output_end(&launcher->output, (msg_Result){.outcome = outcome, .detail = bytes_of_text(why)}, true);
}

/* The new path of the task's checkpoint folder, or NULL if its job has none. */
static char *checkpoint_path(const struct cell_launcher *launcher, const msg_Task *task)
{
    if (!launcher->job.spec.has_saves)
        return NULL;

    g_autofree char *word = bytes_to_text(launcher->job.spec.saves.folder);
    GString *path = g_string_new(NULL);
    wire_template_fill(path, word, values_of(launcher, task));
    /* Where {} stands for several values, they make one name. */
    for (gsize i = 0; i + 1 < path->len; i++)
        path->str[i] = path->str[i] ? path->str[i] : '-';
    return g_string_free(path, FALSE);
}

static void run_in_place(struct cell_launcher *launcher, const msg_Task *task, const char *checkpoints)
{
    const char *folder = launcher->plan.order.folder;
    g_autofree char *why = NULL;

    if (chdir(folder) < 0)
        why = g_strdup_printf("cannot enter %s: %s", folder, g_strerror(errno));
    else if (checkpoints && g_mkdir_with_parents(checkpoints, 0777) < 0)
        why = g_strdup_printf("cannot make %s: %s", checkpoints, g_strerror(errno));
    if (why)
        end_early(launcher, msg_OUTCOME_STOPPED, why);
    else
        cell_output_end(&launcher->output, run_command(launcher, task, NULL), false);
}

/* Runs the command as often as it only saves and exits. */
static int run_saving(struct cell_launcher *launcher, const msg_Task *task, const char *checkpoints,
                      msg_Result *out_result, char **out_why)
{
    const msg_Saves *saves = &launcher->job.spec.saves;
    struct cell_saver saver = {
        .path = checkpoints,
        .signal_number = (int)saves->signal,
        /* With a trap on EXIT, which watches pipelines, bash catches every signal, only to die of it. */
        .spares_shell = launcher->runner.is_shell && !strstr(launcher->words[0], "trap "),
        .every_ns = (int64_t)(MIN(saves->every_s, 1e6) * NS_PER_S),
        .folder = &launcher->folder,
        .runner = &launcher->runner,
    };
    int error = cell_saver_init(&saver, &launcher->output, launcher->places.tmp,
                                task->has_checkpoint ? &task->checkpoint : NULL, out_why);

    for (bool again = error == 0; again; again = cell_saver_take_exit(&saver, out_result)) {
        float before_s = out_result->run_s, alone_before_s = wire_result_alone_s(out_result);
        uint64_t peak_before_bytes = out_result->peak_memory_bytes;
        *out_result = run_command(launcher, task, &saver);
        out_result->alone_s = wire_result_alone_s(out_result) + alone_before_s;
        out_result->run_s += before_s;
        out_result->start_unix_s -= before_s;
        out_result->peak_memory_bytes = MAX(out_result->peak_memory_bytes, peak_before_bytes);
    }
    cell_saver_fini(&saver);
    return error;
}

/* The task's globs of --out, as a new array; NULL if its job has none. */
static char **wanted_outputs(const struct cell_launcher *launcher, const msg_Task *task)
{
    if (!launcher->job.spec.outputs.size)
        return NULL;

    g_auto(GStrv) globs = wire_list_to_strings(launcher->job.spec.outputs);
    return wire_template_command(msg_TASK_COMMAND, globs, values_of(launcher, task));
}

static void run_in_scratch(struct cell_launcher *launcher, const msg_Task *task, const char *checkpoints)
{
    g_autofree char *why = NULL;
    msg_Result result = {0};

    g_strfreev(launcher->folder.wanted);
    launcher->folder.wanted = wanted_outputs(launcher, task);
    if (cell_folder_prepare(&launcher->folder, launcher->job.inputs, task->inputs, &why) < 0 ||
        (checkpoints && run_saving(launcher, task, checkpoints, &result, &why) < 0)) {
        end_early(launcher, msg_OUTCOME_HOST_FAULT, why);
        return;
    }
    if (!checkpoints)
        result = run_command(launcher, task, NULL);
    if (!cell_folder_has_sound_loans(&launcher->folder)) {
        end_early(launcher, msg_OUTCOME_HOST_FAULT, "the cached copy of an input was damaged while it ran");
        return;
    }
    if (cell_folder_collect(&launcher->folder, &launcher->output, &why) < 0) {
        end_early(launcher, msg_OUTCOME_STOPPED, why);
        return;
    }

    bool spent = launcher->folder.spent;
    for (size_t i = 0; i < CELL_N_SCRATCH; i++)
        spent |= cell_scratch_empty(&launcher->scratch[i]) < 0;
    cell_output_end(&launcher->output, result, spent);
}

static void run_task(struct cell_launcher *launcher, const msg_Task *task)
{
    g_autofree char *checkpoints = checkpoint_path(launcher, task);

    if (checkpoints && !base_path_is_beneath(bytes_of_text(checkpoints)))
        end_early(launcher, msg_OUTCOME_STOPPED,
                  "with its values, --checkpoint names no folder below the working one");
    else
        (launcher->job.spec.in_place ? run_in_place : run_in_scratch)(launcher, task, checkpoints);
}

/* A plugin's folder is prepared once, and nothing in it comes back. */
static void run_plugin(struct cell_launcher *launcher)
{
    const msg_JobSpec *spec = &launcher->job.spec;
    g_autofree char *why = NULL;

    if (!launcher->plugin && spec->in_place && chdir(launcher->plan.order.folder) < 0) {
        end_early(launcher, msg_OUTCOME_STOPPED, "cannot enter the working folder");
    } else if (!launcher->plugin && !spec->in_place &&
               cell_folder_prepare(&launcher->folder, launcher->job.inputs, (struct bytes){0}, &why) < 0) {
        end_early(launcher, msg_OUTCOME_HOST_FAULT, why);
    } else {
        if (!launcher->plugin)
            launcher->plugin =
                cell_plugin_new(spec, &launcher->runner, &launcher->output, launcher->places.cache_fd);
        cell_plugin_run(launcher->plugin);
    }
}

void cell_launcher_run(struct cell_launcher *launcher, struct bytes tasks)
{
    launcher->output.batch = tasks;
    if (launcher->job.spec.kind == msg_TASK_OPAQUE)
        run_plugin(launcher);
    for (msg_Task task; WIRE_LIST_NEXT(&launcher->output.batch, Task, &task);)
        run_task(launcher, &task);
    cell_output_flush(&launcher->output);
}
