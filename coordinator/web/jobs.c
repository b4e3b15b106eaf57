/* The visitor's jobs, and one job with its chart and failures. */
#include "coordinator/queue/queue.h"
#include "coordinator/web/page.h"
#include "view/attempts.h"
#include "view/job.h"
#include "view/prospect.h"

#define MAX_ENDED_BARS 2048
#define MAX_TICKS 12
#define LARGEST_UTC_OFFSET_S 86400

/* ---- All */

static void read_jobs(struct coord_visit *visit, struct coord_store *store)
{
    coord_store_list_jobs(store, &visit->request.who, visit->request.out);
}

static void write_jobs(struct coord_visit *visit)
{
    struct bytes stored = bytes_of(visit->request.out);
    g_autofree uint32_t *running = coord_job_count_running(visit->request.pool);
    json_t *jobs = json_array();

    for (msg_JobStatus status; WIRE_LIST_NEXT(&stored, JobStatus, &status);) {
        coord_job_complete_status(visit->request.pool, running, &status);
        json_array_append_new(jobs, view_json_job(&status));
    }
    coord_visit_reply_json(visit, json_pack("{so}", "jobs", jobs));
}

/* ---- One */

static json_t *gantt_json(const struct view_gantt *gantt, double now_wall_s)
{
    json_t *lanes = json_array(), *bars = json_array(), *labels = json_array();
    struct view_tick ticks[MAX_TICKS];

    for (guint i = 0; i < gantt->lanes->len; i++)
        json_array_append_new(lanes, json_string(gantt->lanes->pdata[i]));
    for (guint i = 0; i < gantt->bars->len; i++) {
        const struct view_bar *bar = &g_array_index(gantt->bars, struct view_bar, i);
        json_array_append_new(bars,
                              json_pack("[I I o o s]", (json_int_t)bar->lane, (json_int_t)bar->task,
                                        view_json_seconds(true, bar->start_s),
                                        view_json_seconds(true, bar->end_s), view_bar_looks[bar->kind].name));
    }
    for (int i = 0, count = view_gantt_ticks(gantt, ticks, MAX_TICKS); i < count; i++)
        json_array_append_new(labels, json_pack("[o s]", view_json_share(ticks[i].at), ticks[i].label));
    return json_pack("{so so so so so}", "span", view_json_seconds(true, gantt->span_s), "now",
                     view_json_seconds(true, now_wall_s - gantt->wall_s), "lanes", lanes, "bars", bars,
                     "ticks", labels);
}

static json_t *chart_json(const struct coord_visit *visit, const struct coord_peer *viewer,
                          const msg_Plan *plan)
{
    g_autoptr(GString) results = coord_alias_results(viewer, bytes_of(visit->list));
    g_autoptr(GArray) attempts = view_attempts_of(plan);
    gint64 offset_s = 0;

    g_ascii_string_to_signed(coord_http_argument(visit->exchange, "utc_offset"), 10, -LARGEST_UTC_OFFSET_S,
                             LARGEST_UTC_OFFSET_S, &offset_s, NULL);
    view_attempts_add_results(attempts, bytes_of(results), visit->now_unix_s);

    double now_wall_s = visit->now_unix_s + (double)offset_s;
    struct view_gantt *gantt = view_attempts_gantt(attempts, now_wall_s, true);
    json_t *chart = gantt_json(gantt, now_wall_s);
    view_gantt_free(gantt);
    return chart;
}

static json_t *failures_json(const struct coord_peer *viewer, struct bytes failures)
{
    json_t *list = json_array();

    for (msg_Result result; WIRE_LIST_NEXT(&failures, Result, &result);) {
        coord_alias_result(viewer, &result);
        g_autofree char *message = view_failure_text(&result);
        json_array_append_new(list, view_json_failure(&result, message));
    }
    return list;
}

static void read_job(struct coord_visit *visit, struct coord_store *store)
{
    struct coord_request *request = &visit->request;

    request->job = coord_store_find_job(store, &request->who, request->job, false);
    if (!request->job)
        return;
    coord_store_get_status(store, request->job, COORD_FAILURES, request->out, &request->status);
    coord_store_get_last_results(store, request->job, MAX_ENDED_BARS, visit->list);
}

static void write_job(struct coord_visit *visit)
{
    const struct coord_request *request = &visit->request;
    const struct coord_peer viewer = {request->pool, .who = request->who};
    g_autoptr(GString) bars = g_string_new(NULL);

    if (!request->job) {
        coord_http_refuse(visit->exchange, COORD_HTTP_NOT_FOUND, "You have no such job.\n");
        return;
    }

    msg_Plan plan = coord_job_chart(&viewer, &request->status, bars);
    g_autofree char *why = view_why_text(&plan);
    json_t *job = view_json_job(&plan.status);

    view_json_add_finish(job, &plan);
    json_object_set_new(job, "why", view_json_text(bytes_of_text(why)));
    json_object_set_new(job, "failures", failures_json(&viewer, plan.status.failures));
    json_object_set_new(job, "chart", chart_json(visit, &viewer, &plan));
    coord_visit_reply_json(visit, job);
}

const struct coord_page coord_page_jobs = {"GET", "/api/jobs", msg_PASS_SESSION, read_jobs, write_jobs};
const struct coord_page coord_page_job = {"GET", "/api/jobs/", msg_PASS_SESSION, read_job, write_job};
