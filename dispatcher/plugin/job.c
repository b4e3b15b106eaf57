/* A plugin's job, as the pool is told of it. The plugin and --in are shipped as for one run of a command
 * that is the plugin's file. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/plugin/plugin.h"
#include "wire/files/hash.h"

static void refuse_other_options(const struct disp_request *request)
{
    const struct {
        bool is_given;
        const char *name;
    } options[] = {
        {request->params, "--params"},
        {request->colsep, "--colsep"},
        {request->link, "--link"},
        {request->once, "--once"},
        {request->cost, "--cost"},
        {request->outputs, "--out"},
        {request->joblog, "--joblog"},
        {request->results_folder, "--results"},
        {request->waits, "--after"},
        {request->tolerance.halt_at, "--halt"},
        {request->dry_run, "--dry-run"},
        {request->has_seed, "--seed"},
        {request->saves.folder.data, "--checkpoint"},
        {request->saves.signal, "--checkpoint-signal"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        if (options[i].is_given)
            base_die(BASE_EXIT_USAGE,
                     "%s is for commands: a plugin makes its own tasks and takes their results.\n"
                     "Leave it out.",
                     options[i].name);
}

static void keep_only_inputs(GString *frames)
{
    g_autoptr(GString) all = bytes_copy(bytes_of(frames));
    struct bytes rest = bytes_of(all);

    g_string_truncate(frames, 0);
    for (msg_Message message; wire_frame_next(&rest, rest.size, &message) > 0;)
        if (message.which_body == msg_Message_inputs_tag)
            wire_frame_add(frames, &message);
}

static void ship_from_outside(struct disp_feed *feed, const char *path, const msg_Blob *blob)
{
    g_autoptr(GPtrArray) libraries = g_ptr_array_new_with_free_func(g_free);
    struct disp_shipment *shipment = &feed->shipment;
    msg_JobSpec *spec = &feed->job.spec;
    msg_Platform needs = {0};

    disp_shipment_enter(shipment, WIRE_AXIS_JOB, 0);
    disp_shipment_list(shipment, &(msg_Input){bytes_of_text(WIRE_PLUGIN_NAME), S_IFREG | 0755,
                                              .has_blob = true, .blob = *blob});
    disp_shipment_flush(shipment);
    g_hash_table_insert(shipment->paths, (void *)blob->hash, (char *)path);
    shipment->n_files++;
    shipment->size_bytes += blob->size;
    disp_elf_read(path, &needs, libraries);
    spec->has_needs = true;
    spec->needs = (msg_Platform){spec->needs.features | needs.features, needs.libc};
}

/* The recipe is the same whatever the plugin's file holds, so that a corrected one resumes. */
static void set_words(struct disp_job *job, const struct disp_request *request)
{
    g_string_truncate(job->word_list, 0);
    wire_list_add(job->word_list, bytes_of_text("--plugin"));
    wire_list_add(job->word_list, bytes_of_text(request->plugin));
    for (char **word = request->arguments; *word; word++)
        wire_list_add(job->word_list, bytes_of_text(*word));
    job->spec.words = bytes_of(job->word_list);

    g_autoptr(GString) recipe = bytes_copy(job->spec.words);
    job->spec.recipe = wire_hash_key(bytes_of(g_string_append(recipe, job->folder)));
}

void disp_plugin_make_job(struct disp_plugin *plugin, const struct disp_request *request,
                          const struct disp_client *pool, struct disp_feed *out_feed)
{
    static char *command[2];
    g_autofree char *here = g_get_current_dir();
    const char *within = base_path_within(here, plugin->path);
    AUTO_CLOSE int fd = open(plugin->path, O_RDONLY | O_CLOEXEC);
    struct disp_request once = *request;

    refuse_other_options(request);
    wire_hash_file(fd, &plugin->blob);
    command[0] = g_strconcat("./", within ? within : WIRE_PLUGIN_NAME, NULL);
    if (within)
        g_ptr_array_add(request->inputs, command[0]);
    once.arguments = command;
    once.once = once.hides_rest = once.keep_order = true;
    once.resume = false;
    once.lacks_software = !within;
    once.saves = plugin->calls->saves ? (msg_Saves){bytes_of_text("saved"), 0, request->saves.every_s}
                                      : (msg_Saves){0};
    disp_feed_init(out_feed, &once, pool);
    disp_feed_next(out_feed);
    keep_only_inputs(out_feed->frames);
    if (!within && !pool->embedded)
        ship_from_outside(out_feed, plugin->path, &plugin->blob);

    out_feed->job.spec.kind = msg_TASK_OPAQUE;
    out_feed->job.spec.plugin = bytes_of_text(pool->embedded ? plugin->path : command[0]);
    set_words(&out_feed->job, request);
}
