/* `fallow retry`: ships a job's inputs and software as they are now, and reopens it for the tasks that have
 * not succeeded.
 */
#include <errno.h>
#include <getopt.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/pool/visit.h"
#include "dispatcher/progress.h"
#include "dispatcher/submit/software.h"

#define FRAMES_MAX_BYTES GIB

struct retry {
    struct disp_visit *visit;
    char *folder;
    struct disp_job job;
    GPtrArray *inputs; /* of its own --in */
    GArray *names;
    bool names_vary;
    struct disp_shipment shipment;
    struct disp_progress progress;
};

static void ship_common(void *context)
{
    struct retry *retry = context;
    /* The job's own PATH and environments count, not those of this shell. */
    g_auto(GStrv) environment = wire_list_to_strings(retry->job.spec.environment);

    disp_software_add(&retry->job, environment, &retry->shipment);
    retry->names_vary = disp_names_ship_common(retry->names, &retry->shipment);
}

/* The command's names are found with the first task, whose values tell how many columns there are. */
static void find_names(void *context, const msg_Row *first)
{
    struct retry *retry = context;
    g_auto(GStrv) asked = wire_list_to_strings(retry->job.spec.asked_inputs);
    g_autoptr(GPtrArray) inputs = g_ptr_array_copy(retry->inputs, NULL, NULL);
    struct disp_sources sources = {.n_axes = 1};

    for (struct bytes rest = first->payload, value; wire_payload_next(&rest, &value);)
        sources.axes[0].n_columns = ++sources.n_columns;
    for (char **input = asked; *input; input++)
        g_ptr_array_add(inputs, *input);
    retry->names = disp_names_new(&retry->job, &(struct disp_request){.inputs = inputs}, &sources);
}

static void ship_row(void *context, const msg_Row *row)
{
    struct retry *retry = context;

    if (row->has_result && !wire_result_failed(&row->result))
        return;
    disp_names_ship_task(retry->names, (struct wire_values){row->payload, row->task, retry->shipment.seed},
                         &retry->shipment);
    if (retry->shipment.frames->len > FRAMES_MAX_BYTES)
        base_die(BASE_EXIT_USAGE,
                 "the job's file names take more than 1 GiB.\nRun its tasks as smaller jobs.");
}

static void list_inputs(struct retry *retry)
{
    const msg_JobStatus *status = &retry->visit->status;

    if (chdir(retry->folder) < 0)
        base_die(BASE_EXIT_USAGE,
                 "cannot enter %s, where job %lu has its files: %s.\nName another with --into DIR.",
                 retry->folder, status->id, g_strerror(errno));
    disp_visit_rows(retry->visit, (msg_Rows){.end = 1}, find_names, retry);
    disp_visit_aside(retry->visit, ship_common, retry);
    if (retry->names_vary)
        disp_visit_rows(retry->visit, (msg_Rows){.end = status->tasks}, ship_row, retry);
    disp_shipment_flush(&retry->shipment);
    disp_needs_add(&retry->job.spec, retry->job.words, &retry->shipment);
    disp_sharing_settle(retry->shipment.sharing, &retry->job.spec);
}

static void locate_input(void *context, struct wire_read *read, const msg_Want *want)
{
    struct retry *retry = context;

    disp_progress_ship(&retry->progress, want->size, retry->shipment.size_bytes);
    disp_shipment_serve(&retry->shipment, read, want);
}

static void reopen(struct retry *retry)
{
    struct disp_visit *visit = retry->visit;
    struct bytes frames = bytes_of(retry->shipment.frames);

    visit->locate = locate_input;
    visit->context = retry;
    disp_visit_ask(visit, WIRE_MESSAGE(reopen, true, retry->job.spec), msg_Message_reopen_tag);
    for (msg_Message message; wire_frame_next(&frames, frames.size, &message) > 0;) {
        wire_link_send(visit->client->link, &message);
        /* The answer to an empty question shows that the link has drained. */
        if (wire_link_backlog(visit->client->link) > WIRE_FRAME_MAX_BYTES)
            disp_visit_ask(visit, WIRE_MESSAGE(rows, 0), msg_Message_rows_tag);
    }
    disp_visit_ask(visit, WIRE_MESSAGE(grow, true), msg_Message_accepted_tag);
    disp_progress_shipped(&retry->progress, retry->shipment.n_files, retry->shipment.size_bytes);
}

static void run_again(struct retry *retry)
{
    const msg_JobStatus *status = &retry->visit->status;
    uint64_t count = status->tasks - status->done;

    retry->job = (struct disp_job){status->spec, wire_list_to_strings(status->spec.words), retry->folder,
                                   .environment = bytes_copy(status->spec.environment)};
    disp_progress_init(&retry->progress);
    disp_shipment_init(&retry->shipment, retry->folder, &status->spec,
                       disp_sharing_new(retry->visit->client));
    retry->shipment.frames = g_string_new(NULL);
    if (!status->spec.in_place)
        list_inputs(retry);
    reopen(retry);
    base_log("job %lu: running the %lu task%s that %s not succeeded yet.", status->id, count,
             base_plural(count), count == 1 ? "has" : "have");
}

static int run_retry(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {{"into", required_argument, NULL, 'i'},
                                            {"in", required_argument, NULL, 'n'},
                                            {"detach", no_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static struct retry retry;
    const char *folder = NULL;
    bool detach = false;

    retry.inputs = g_ptr_array_new();
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'i')
            folder = optarg;
        else if (option == 'n')
            g_ptr_array_add(retry.inputs, optarg);
        else if (option == 'd')
            detach = true;
        else
            disp_command_other_option(command, option, argv);
    }
    retry.visit = disp_visit_open(disp_command_job(disp_command_operand(command, argc, argv, "a job")));

    const msg_JobStatus *status = &retry.visit->status;
    if (status->spec.kind == msg_TASK_OPAQUE) {
        if (folder || retry.inputs->len)
            base_die(BASE_EXIT_USAGE, "a plugin's job goes on as it was started.\nFor other options, repeat "
                                      "its command with --resume.");
        wire_link_close(g_steal_pointer(&retry.visit->client->link));
        return disp_plugin_go_on(status, true, detach);
    }

    g_autofree char *own = bytes_to_text(status->spec.folder);
    retry.folder = g_canonicalize_filename(folder ? folder : own, NULL);
    if (status->state < msg_JOB_DONE && status->awaiting != msg_AWAITING_SHIPMENT)
        base_die(BASE_EXIT_USAGE, "job %lu has not ended.\nWait for it, or cancel it first.", status->id);
    if (status->done == status->tasks)
        base_log("job %lu has no failed task, so nothing runs again.", status->id);
    else
        run_again(&retry);
    if (!detach)
        disp_hand_over("wait", status->id, retry.folder);
    printf("%lu\n", status->id);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_retry = {
    "retry",
    "run a job's failed tasks again",
    "Usage: fallow retry JOB [--in PATH] [--detach] [--into DIR]\n"
    "Run the tasks of an ended job that failed or never ran, with your programs and files as they\n"
    "are now, and deliver them as `fallow wait` does. The job keeps its number, and tasks keep\n"
    "theirs and their seeds. JOB is a number, or \"last\".\n"
    "\n"
    "  --in PATH   this time, also send this file, folder or glob\n"
    "  --detach    print the job's number and return\n"
    "  --into DIR  ship from there and deliver there, not in the folder that the job was started in\n"
    "\n"
    "Example:\n"
    "  fallow retry last\n",
    run_retry,
};
