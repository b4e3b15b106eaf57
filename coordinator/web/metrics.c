/* /metrics, in Prometheus's text format. A scraper sees what its token's credential may. */
#include <fcntl.h>
#include <math.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "coordinator/queue/queue.h"
#include "coordinator/web/page.h"
#include "view/job.h"

struct sheet {
    GString *text;
    const char *family;
};

/* ---- The format */

static void start_family(struct sheet *sheet, const char *name, const char *help)
{
    sheet->family = name;
    g_string_append_printf(sheet->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void add_sample(struct sheet *sheet, const char *label, const char *text, double value)
{
    g_autofree char *printable = base_text_printable(bytes_of_text(text));

    g_string_append_printf(sheet->text, "%s{%s=\"", sheet->family, label);
    for (const char *letter = printable; *letter; letter++)
        g_string_append_c(
            *letter == '"' || *letter == '\\' ? g_string_append_c(sheet->text, '\\') : sheet->text, *letter);
    g_string_append_printf(sheet->text, "\"} %.15g\n", value);
}

static void add_single(struct sheet *sheet, const char *name, const char *help, double value)
{
    start_family(sheet, name, help);
    g_string_append_printf(sheet->text, "%s %.15g\n", name, value);
}

/* Releases `states`. */
static void add_states(struct sheet *sheet, const char *name, const char *help, json_t *states)
{
    start_family(sheet, name, help);
    for (void *each = json_object_iter(states); each; each = json_object_iter_next(states, each))
        add_sample(sheet, "state", json_object_iter_key(each),
                   json_number_value(json_object_iter_value(each)));
    json_decref(states);
}

/* ---- What is measured */

static void add_pool(struct sheet *sheet, const struct coord_request *request)
{
    struct coord_census census = coord_census_take(request, bytes_of(request->out));

    add_states(sheet, "fallow_agents", "Agents in each state.", census.states);
    add_single(sheet, "fallow_cores", "Cores of the connected agents.", (double)census.cores);
    add_single(sheet, "fallow_free_cores", "Cores that owners leave to the pool.",
               (double)census.totals.free_cores);
    add_single(sheet, "fallow_running_attempts", "Attempts that agents have started.",
               (double)census.totals.running);
}

static void add_each_agent(struct sheet *sheet, const struct coord_request *request)
{
    g_autoptr(GArray) offers = g_array_new(FALSE, FALSE, sizeof(msg_AgentOffer));
    struct bytes stored = bytes_of(request->out);

    for (msg_AgentOffer offer; WIRE_LIST_NEXT(&stored, AgentOffer, &offer);) {
        coord_query_complete_offer(request->pool, &request->who, &offer, &(msg_Offer){0});
        g_array_append_val(offers, offer);
    }

    const msg_AgentOffer *all = (const msg_AgentOffer *)offers->data;
    start_family(sheet, "fallow_agent_up", "Whether the agent is connected.");
    for (guint i = 0; i < offers->len; i++)
        add_sample(sheet, "agent", all[i].name, all[i].online);
    start_family(sheet, "fallow_agent_free_cores", "Cores that the agent's owner leaves.");
    for (guint i = 0; i < offers->len; i++)
        add_sample(sheet, "agent", all[i].name, all[i].outlook.free_cores);
}

static void add_forecasts(struct sheet *sheet, const struct coord_visit *visit)
{
    struct coord_capacity capacity;

    coord_capacity_sum(visit->request.pool, &visit->request.who, visit->now_unix_s, &capacity);
    if (!capacity.n_agents)
        return;
    start_family(sheet, "fallow_forecast_free_cores", "Cores that are expected to be free.");
    add_sample(sheet, "ahead", "1h", capacity.free_cores[1]);
    add_sample(sheet, "ahead", "24h", capacity.free_cores[24]);
    if (capacity.n_scored)
        add_single(sheet, "fallow_forecast_error_ratio",
                   "Root mean square error of an agent's forecast free share.", sqrt(capacity.free_error));
}

static void add_jobs(struct sheet *sheet, const struct coord_request *request)
{
    const struct coord_pool *pool = request->pool;
    json_t *states = json_pack("{si si si si}", "staging", 0, "waiting", 0, "running", 0, "held", 0);
    g_autofree uint32_t *running = coord_job_count_running(pool);
    double n_left = 0;

    for (uint32_t slot = 0; slot < pool->job_slots.items->len; slot++) {
        const struct coord_job *job = coord_slot_item(&pool->job_slots, slot);
        if (!job || !job->status.id ||
            (job->user != request->who.user && request->who.role != msg_ROLE_ADMIN))
            continue;
        msg_JobStatus status = job->status;
        coord_job_complete_status(pool, running, &status);
        coord_tally(states, view_state_name(&status));
        n_left += (double)(status.tasks - MIN(status.done + status.failed, status.tasks));
    }
    add_states(sheet, "fallow_jobs", "Jobs that have not ended, in each state.", states);
    add_single(sheet, "fallow_unfinished_tasks", "Their tasks that have no result.", n_left);
}

static void add_users(struct sheet *sheet, const struct coord_visit *visit)
{
    const struct coord_user_harvest *all = (const struct coord_user_harvest *)visit->harvests->data;
    msg_Share share;

    start_family(sheet, "fallow_harvested_core_seconds_total",
                 "Core time of the attempts whose results were kept.");
    for (guint i = 0; i < visit->harvests->len; i++)
        add_sample(sheet, "user", all[i].user, all[i].total.core_s);
    start_family(sheet, "fallow_finished_tasks_total", "Tasks that have succeeded or failed.");
    for (guint i = 0; i < visit->harvests->len; i++)
        add_sample(sheet, "user", all[i].user, (double)all[i].total.tasks);
    start_family(sheet, "fallow_stored_bytes", "What the coordinator keeps for the user.");
    for (struct bytes shares = bytes_of(visit->list); WIRE_LIST_NEXT(&shares, Share, &share);)
        add_sample(sheet, "user", share.user, (double)share.stored_bytes);
    start_family(sheet, "fallow_quota_bytes", "What it may keep, for users who have a quota.");
    for (struct bytes shares = bytes_of(visit->list); WIRE_LIST_NEXT(&shares, Share, &share);)
        if (share.quota_bytes < WIRE_NO_QUOTA)
            add_sample(sheet, "user", share.user, (double)share.quota_bytes);
}

static void add_process(struct sheet *sheet, const struct coord_pool *pool)
{
    start_family(sheet, "fallow_build_info", "The coordinator's release.");
    add_sample(sheet, "version", FALLOW_VERSION, 1);
    add_single(sheet, "fallow_store_backlog_bytes", "Work that waits for the coordinator's disk.",
               (double)pool->store_backlog_bytes);
    add_single(sheet, "process_start_time_seconds", "When the coordinator started, in Unix time.",
               pool->web->start_unix_s);
    add_single(sheet, "process_cpu_seconds_total", "The coordinator's CPU time.",
               (double)base_clock_ns(CLOCK_PROCESS_CPUTIME_ID) / NS_PER_S);
    add_single(sheet, "process_resident_memory_bytes", "The coordinator's resident memory.",
               (double)(base_read_number(AT_FDCWD, "/proc/self/status", "VmRSS:", 0) * KIB));
}

static void read_metrics(struct coord_visit *visit, struct coord_store *store)
{
    const struct coord_member *who = &visit->request.who;

    coord_store_list_agents(store, who, visit->request.out);
    coord_store_list_shares(store, who, visit->list);
    coord_store_list_harvests(store, who, visit->now_unix_s, visit->harvests);
}

static void write_metrics(struct coord_visit *visit)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct sheet sheet = {text};

    add_pool(&sheet, &visit->request);
    if (visit->request.who.role == msg_ROLE_ADMIN)
        add_each_agent(&sheet, &visit->request);
    add_forecasts(&sheet, visit);
    add_jobs(&sheet, &visit->request);
    add_users(&sheet, visit);
    add_process(&sheet, visit->request.pool);
    coord_http_reply(
        visit->exchange,
        (struct coord_reply){COORD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", bytes_of(text)});
}

const struct coord_page coord_page_metrics = {"GET", "/metrics", msg_PASS_METRICS, read_metrics,
                                              write_metrics};
