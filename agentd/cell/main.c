/* fallow-cell: builds one sandbox, gives up root, and as its first process runs a job's tasks one after
 * another. It does all the file work too, so that this has a guest's rights and priority, and freezes with
 * it. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "agentd/cell/launcher.h"
#include "agentd/cell/mpi/mpi.h"
#include "base/log.h"

int cell_must(long result, const char *what)
{
    if (result < 0)
        base_die(BASE_EXIT_FAILED, "cannot %s: %s.", what, g_strerror(errno));
    return (int)result;
}

static void build(struct cell_launcher *launcher, char **folders)
{
    const struct agent_cell_plan *plan = &launcher->plan;

    if (pread(AGENT_PLAN_FD, &launcher->plan, sizeof *plan, 0) != sizeof *plan)
        base_die(BASE_EXIT_USAGE,
                 "this program is started by fallow-agentd, of the same release, and not by hand.");
    close(AGENT_PLAN_FD);
    fcntl(AGENT_WORKER_FD, F_SETFD, FD_CLOEXEC);
    cell_must(dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO), "open /dev/null");

    if (plan->order.n_seats > 1)
        cell_network_join(&plan->order);
    if (plan->trust == AGENT_SHARED)
        cell_mounts_enter(plan, folders, &launcher->places);
    else if (plan->trust == AGENT_PERSONAL)
        cell_places_make(plan, &launcher->places);
    else
        launcher->places.cache_fd = cell_cache_open(plan);
    cell_lower_priority();
    if (plan->trust == AGENT_SHARED)
        cell_fences_raise(plan, &launcher->places);
    cell_runner_init(&launcher->runner, plan->trust == AGENT_EMBEDDED);
    if (plan->trust == AGENT_SHARED)
        cell_pulse_follow();
    close(AGENT_PULSE_FD);
    launcher->output =
        (struct cell_output){g_string_new(NULL), g_string_new(NULL), g_string_new(NULL),
                             .result = g_string_new(NULL), .tails = {g_string_new(NULL), g_string_new(NULL)}};
}

int main(int argc, char **argv)
{
    static struct cell_launcher launcher;
    GString *job_storage = g_string_new(NULL), *task_storage = g_string_new(NULL);
    msg_Message message;

    build(&launcher, argv + 1);
    if (wire_frame_read(AGENT_WORKER_FD, job_storage, &message) == 0)
        cell_launcher_take_job(&launcher, &message.job_brief);

    /* A Save can come too late for its task. */
    while (wire_frame_read(AGENT_WORKER_FD, task_storage, &message) == 0)
        if (message.which_body == msg_Message_task_batch_tag)
            cell_launcher_run(&launcher, message.task_batch.tasks);
    /* Exit handlers may want what the fences forbid. */
    _exit(BASE_EXIT_DONE);
}
