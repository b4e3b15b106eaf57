/* `fallow plan` and `fallow why`: the planner's view of a job. */
#include <getopt.h>
#include <stdio.h>

#include "base/log.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/draw/gantt.h"
#include "dispatcher/show.h"
#include "view/attempts.h"
#include "view/prospect.h"

static struct view_gantt *gantt_of(const GArray *bars)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    int64_t wall_s = g_date_time_to_unix(now) + g_date_time_get_utc_offset(now) / G_TIME_SPAN_SECOND;

    return view_attempts_gantt(bars, (double)wall_s, false);
}

static void print_json(const msg_Plan *plan, const GArray *bars)
{
    json_t *job =
        json_pack("{sI ss}", "id", (json_int_t)plan->status.id, "state", view_state_name(&plan->status));
    json_t *list = json_array();

    for (guint i = 0; i < bars->len; i++) {
        const struct view_attempt *attempt = &g_array_index(bars, struct view_attempt, i);
        const msg_Bar *bar = &attempt->bar;
        json_array_append_new(list,
                              json_pack("{sI so sI ss so so so}", "task", (json_int_t)bar->task + 1,
                                        "machine", view_json_text(bytes_of_text(bar->agent)), "lane",
                                        (json_int_t)bar->lane + 1, "kind", view_bar_looks[attempt->kind].name,
                                        "start", view_json_seconds(true, bar->start_s), "end",
                                        view_json_seconds(plan->left_s > 0, bar->end_s), "p_failure",
                                        view_json_share(bar->p_failure)));
    }
    view_json_add_finish(job, plan);
    json_object_set_new(job, "bars", list);
    disp_json_print(job);
}

/* When it ends, and how far the chart can be trusted. */
static char *caption_of(const msg_Plan *plan, const GArray *bars, char separator)
{
    const msg_JobStatus *status = &plan->status;
    g_autofree char *finish = view_finish_text(plan);
    uint64_t n_left = status->tasks - status->done - status->failed,
             n_drawn = bars->len - MIN(plan->copies, bars->len);
    GString *caption = g_string_new(NULL);

    if (view_is_under_way(status))
        g_string_printf(caption, "Finish: %s.", finish);
    if (bars->len && !(plan->left_s > 0))
        g_string_append_printf(caption, "%cThe bars' lengths are guesses.", separator);
    if (bars->len && n_drawn < n_left)
        g_string_append_printf(caption, "%cThe chart has %lu of the %lu tasks that are left.", separator,
                               n_drawn, n_left);
    return g_string_free(caption, FALSE);
}

static void print_chart(const msg_Plan *plan, const GArray *bars, const struct view_gantt *gantt)
{
    g_autofree char *why = view_why_text(plan), *caption = caption_of(plan, bars, '\n');

    puts(why);
    if (bars->len) {
        putchar('\n');
        disp_gantt_print(gantt);
        putchar('\n');
    }
    if (*caption)
        puts(caption);
}

static void write_svg(const msg_Plan *plan, const GArray *bars, const struct view_gantt *gantt,
                      const char *path)
{
    g_autofree char *command = view_command_summary(&plan->status.spec);
    g_autofree char *title = g_strdup_printf("Job %lu: %s", plan->status.id, command);
    g_autofree char *caption = bars->len ? caption_of(plan, bars, ' ') : view_why_text(plan);

    disp_gantt_write_svg(gantt, title, caption, path);
}

static int run_plan(const struct disp_command *command, int argc, char **argv)
{
    static const struct option options[] = {{"svg", required_argument, NULL, 'v'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *svg_path = NULL;
    bool json = false;

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'v')
            svg_path = optarg;
        else if (option == 'j')
            json = true;
        else
            disp_command_other_option(command, option, argv);
    }

    const msg_Plan *plan =
        disp_ask_about_job(disp_command_operand(command, argc, argv, "a job"), msg_QUERY_PLAN);
    g_autoptr(GArray) bars = view_attempts_of(plan);
    struct view_gantt *gantt = gantt_of(bars);
    if (svg_path)
        write_svg(plan, bars, gantt, svg_path);
    if (json)
        print_json(plan, bars);
    else
        print_chart(plan, bars, gantt);
    view_gantt_free(gantt);
    return BASE_EXIT_DONE;
}

static int run_why(const struct disp_command *command, int argc, char **argv)
{
    bool json = false;
    const msg_Plan *plan =
        disp_ask_about_job(disp_command_parse(command, argc, argv, "a job", &json), msg_QUERY_STATUS);
    const msg_JobStatus *status = &plan->status;
    g_autofree char *why = view_why_text(plan);

    if (json)
        disp_json_print(json_pack("{sI ss ss? sI sI sI ss}", "id", (json_int_t)status->id, "state",
                                  view_state_name(status), "waits_for",
                                  view_is_under_way(status) ? view_wait_name(plan) : NULL, "running",
                                  (json_int_t)status->running, "frozen", (json_int_t)plan->frozen, "copies",
                                  (json_int_t)plan->copies, "message", why));
    else
        puts(why);
    return BASE_EXIT_DONE;
}

const struct disp_command disp_plan = {
    "plan",
    "draw where and when a job's tasks should run",
    "Usage: fallow plan JOB [--json] [--svg FILE]\n"
    "Draw a job's running and planned tasks, a row for each core, and say when it should end.\n"
    "The plan changes as owners come and go. JOB is a number, or \"last\".\n"
    "\n"
    "  --json      print the bars, up to 2,048; times are seconds from now\n"
    "  --svg FILE  also draw it in that file\n"
    "\n"
    "Example:\n"
    "  fallow plan last --svg plan.svg\n",
    run_plan,
};

const struct disp_command disp_why = {
    "why",
    "say what a job is waiting for",
    "Usage: fallow why JOB [--json]\n"
    "Say in one line what a job's next task waits for, and what you can do about it.\n"
    "JOB is a number, or \"last\".\n"
    "\n"
    "Example:\n"
    "  fallow why last\n",
    run_why,
};
