/* `fallow hold`, `release` and `remove`. */
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/show.h"

static const msg_JobStatus *ask(const struct disp_command *command, int argc, char **argv, msg_QueryKind kind)
{
    const msg_JobStatus *status =
        &disp_ask_about_job(disp_command_parse(command, argc, argv, "a job", NULL), kind)->status;

    if (kind != msg_QUERY_REMOVE && status->state >= msg_JOB_DONE)
        base_die(BASE_EXIT_USAGE, "job %lu has already ended.\nSee `fallow status %lu`.", status->id,
                 status->id);
    return status;
}

static int run_hold(const struct disp_command *command, int argc, char **argv)
{
    const msg_JobStatus *status = ask(command, argc, argv, msg_QUERY_HOLD);

    base_log("job %lu is held: running tasks finish, and %s.", status->id, disp_restraint(status));
    return BASE_EXIT_DONE;
}

static int run_release(const struct disp_command *command, int argc, char **argv)
{
    const msg_JobStatus *status = ask(command, argc, argv, msg_QUERY_RELEASE);
    const char *rest = disp_restraint(status);

    base_log("job %lu is released%s%s.", status->id, rest ? ", but " : "", rest ? rest : "");
    return BASE_EXIT_DONE;
}

static int run_remove(const struct disp_command *command, int argc, char **argv)
{
    const msg_JobStatus *status = ask(command, argc, argv, msg_QUERY_REMOVE);

    base_log("removed job %lu%s.", status->id,
             view_has_undelivered(status) ? ", with its undelivered results" : "");
    return BASE_EXIT_DONE;
}

const struct disp_command disp_hold = {
    "hold",
    "start no more of a job's tasks for now",
    "Usage: fallow hold JOB\n"
    "Start no more of a job's tasks until `fallow release`. Running ones finish.\n"
    "JOB is a number, or \"last\".\n"
    "\n"
    "Example:\n"
    "  fallow hold 12\n",
    run_hold,
};

const struct disp_command disp_release = {
    "release",
    "let a held job go on",
    "Usage: fallow release JOB\n"
    "Let a held job start tasks again. JOB is a number, or \"last\".\n"
    "\n"
    "Example:\n"
    "  fallow release 12\n",
    run_release,
};

const struct disp_command disp_remove = {
    "remove",
    "delete a job and its files from the pool",
    "Usage: fallow remove JOB\n"
    "Cancel a job, and delete its values, files and results from the pool now, delivered or not.\n"
    "Files in your working folder stay. JOB is a number, or \"last\".\n"
    "\n"
    "Example:\n"
    "  fallow remove 12\n",
    run_remove,
};
