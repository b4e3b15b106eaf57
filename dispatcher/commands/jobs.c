/* `fallow jobs`, `status` and `cancel`. */
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/show.h"
#include "view/prospect.h"

#define SHOWN_STDERR_LINES 5

/* ---- jobs */

static void add_row(GString *table, const msg_JobStatus *status)
{
    g_autofree char *age = base_text_duration(base_unix_s() - status->created_unix_s);
    g_autofree char *command = view_command_summary(&status->spec);
    g_autofree char *user = base_text_printable(bytes_of_text(status->user));
    g_autofree char *earlier =
        status->awaiting ? g_strdup_printf(", after %lu", status->after) : g_strdup("");

    g_string_append_printf(
        table, "%lu\t%s\t%s%s%s\t%lu%s\t%lu\t%lu\t%s\t%s\n", status->id, user, view_state_name(status),
        earlier, status->finished_unix_s && view_has_undelivered(status) ? ", undelivered" : "",
        status->tasks, status->open ? "+" : "", status->done, status->failed, age, command);
}

static int run_jobs(const struct disp_command *command, int argc, char **argv)
{
    g_autoptr(GString) table = g_string_new("JOB\tUSER\tSTATE\tTASKS\tDONE\tFAILED\tAGE\tCOMMAND\n");
    bool json = false;

    disp_command_parse(command, argc, argv, NULL, &json);
    struct bytes jobs =
        disp_client_ask(disp_client_new(), WIRE_MESSAGE(query, msg_QUERY_JOBS), msg_Message_job_list_tag)
            ->job_list.jobs;
    if (!json && jobs.size == 0) {
        base_log("you have no jobs.\n`fallow run` starts one.");
        return BASE_EXIT_DONE;
    }

    json_t *list = json ? json_array() : NULL;
    for (msg_JobStatus status; WIRE_LIST_NEXT(&jobs, JobStatus, &status);) {
        if (json)
            json_array_append_new(list, view_json_job(&status));
        else
            add_row(table, &status);
    }
    if (json)
        disp_json_print(list);
    else
        disp_table_print(table);
    return BASE_EXIT_DONE;
}

/* ---- status */

static void print_failure(const msg_Result *result)
{
    g_autofree char *text = disp_failure_text(result);
    g_autofree char *tail = g_strchomp(bytes_to_text(result->detail));
    g_auto(GStrv) lines = g_strsplit(result->outcome == msg_OUTCOME_STOPPED ? "" : tail, "\n", -1);
    guint count = g_strv_length(lines);

    printf("\n%s\n", text);
    for (guint i = count - MIN(count, SHOWN_STDERR_LINES); i < count; i++) {
        g_autofree char *line = base_text_printable(bytes_of_text(g_strdelimit(lines[i], "\t", ' ')));
        printf("  | %s\n", line);
    }
}

static void print_status(const msg_Plan *plan)
{
    const msg_JobStatus *status = &plan->status;
    g_autofree char *command = view_command_text(&status->spec),
                    *folder = base_text_printable(status->spec.folder);
    g_autofree char *finish = view_finish_text(plan);
    g_autofree char *took = base_text_duration(
        (status->finished_unix_s ? status->finished_unix_s : base_unix_s()) - status->created_unix_s);
    const char *obstacle = status->troubled ? DISP_TROUBLE : disp_obstacle(plan);
    struct bytes failures = status->failures;
    uint64_t n_shown = 0;

    printf("job      %lu\ncommand  %s\nfolder   %s\n", status->id, command, folder);
    printf("state    %s%s%s\n", view_state_name(status), obstacle ? ": " : "", obstacle ? obstacle : "");
    printf("tasks    %lu%s: %lu done, %lu failed, %u running\n", status->tasks,
           status->open        ? " so far"
           : status->cut_short ? ", cut short"
                               : "",
           status->done, status->failed, status->running);
    printf("time     %s\n", took);
    if (view_is_under_way(status))
        printf("finish   %s%s\n", finish, status->open && plan->left_s > 0 ? ", for the tasks so far" : "");
    if (view_has_undelivered(status))
        printf("results  `fallow wait %lu` delivers them\n", status->id);

    for (msg_Result result; WIRE_LIST_NEXT(&failures, Result, &result); n_shown++)
        print_failure(&result);
    if (n_shown < status->failed)
        printf("\nand %lu more\n", status->failed - n_shown);
}

const msg_Plan *disp_ask_about_job(const char *word, msg_QueryKind kind)
{
    uint64_t job = disp_command_job(word);
    return &disp_client_ask(disp_client_new(), WIRE_MESSAGE(query, kind, job), msg_Message_plan_tag)->plan;
}

static int run_status(const struct disp_command *command, int argc, char **argv)
{
    bool json = false;
    const msg_Plan *plan =
        disp_ask_about_job(disp_command_parse(command, argc, argv, "a job", &json), msg_QUERY_STATUS);
    struct bytes failures = plan->status.failures;

    if (!json) {
        print_status(plan);
        return BASE_EXIT_DONE;
    }

    json_t *job = view_json_job(&plan->status), *list = json_array();
    for (msg_Result result; WIRE_LIST_NEXT(&failures, Result, &result);) {
        g_autofree char *message = disp_failure_text(&result);
        json_array_append_new(list, view_json_failure(&result, message));
    }
    view_json_add_finish(job, plan);
    json_object_set_new(job, "failures", list);
    disp_json_print(job);
    return BASE_EXIT_DONE;
}

/* ---- cancel */

static int run_cancel(const struct disp_command *command, int argc, char **argv)
{
    const msg_JobStatus *status =
        &disp_ask_about_job(disp_command_parse(command, argc, argv, "a job", NULL), msg_QUERY_CANCEL)->status;

    if (status->state == msg_JOB_CANCELLED)
        disp_report_cancelled(status);
    else
        base_log("job %lu had already ended.", status->id);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_jobs = {
    "jobs",
    "list your jobs",
    "Usage: fallow jobs [--json]\n"
    "List your jobs, up to 1,000; for an admin, everyone's. DONE counts tasks that succeeded.\n"
    "A job is staging, waiting, running, held, done, failed or cancelled.\n"
    "\n"
    "Example:\n"
    "  fallow jobs --json | jq '.[] | select(.failed > 0) | .id'\n",
    run_jobs,
};

const struct disp_command disp_status = {
    "status",
    "show how a job stands, and its failures",
    "Usage: fallow status JOB [--json]\n"
    "Show a job's progress, when it should end, and its first 20 failed tasks with the end of\n"
    "their stderr. JOB is a number, or \"last\".\n"
    "\n"
    "Example:\n"
    "  fallow status last\n",
    run_status,
};

const struct disp_command disp_cancel = {
    "cancel",
    "stop a job",
    "Usage: fallow cancel JOB\n"
    "Stop a job's running tasks and drop its waiting ones. JOB is a number, or \"last\".\n"
    "`fallow wait JOB` still delivers what had finished.\n"
    "\n"
    "Example:\n"
    "  fallow cancel 12\n",
    run_cancel,
};
