#include "dispatcher/top/view.h"

#include "base/clock.h"
#include "base/text.h"
#include "dispatcher/show.h"

#define BAR_WIDTH 12
#define PACE_SPAN_S 10

/* Two earlier looks at a job, the older of which is at least PACE_SPAN_S old once there has been time. */
struct pace {
    struct {
        int64_t mono_ns;
        uint64_t finished;
    } older, newer;
};

static double rate_of(struct disp_top_view *view, const msg_JobStatus *job)
{
    struct pace *pace = g_hash_table_lookup(view->paces, GSIZE_TO_POINTER(job->id));
    uint64_t finished = job->done + job->failed;

    if (!pace) {
        pace =
            g_memdup2(&(struct pace){{base_mono_ns(), finished}, {base_mono_ns(), finished}}, sizeof *pace);
        g_hash_table_insert(view->paces, GSIZE_TO_POINTER(job->id), pace);
    }
    if (base_seconds_since(pace->newer.mono_ns) > PACE_SPAN_S && finished != pace->newer.finished)
        *pace = (struct pace){pace->newer, {base_mono_ns(), finished}};
    return finished > pace->older.finished
               ? (double)(finished - pace->older.finished) / base_seconds_since(pace->older.mono_ns)
               : 0;
}

static void add_job(struct disp_top_view *view, GString *table, const msg_JobStatus *job)
{
    g_autofree char *user = base_text_printable(bytes_of_text(job->user)),
                    *command = view_command_summary(&job->spec);
    uint64_t finished = job->done + job->failed;
    double rate = job->state < msg_JOB_DONE ? rate_of(view, job) : 0;

    g_string_append_printf(table, "%lu\t%s\t%s\t", job->id, user, view_state_name(job));
    for (uint64_t i = 0; i < BAR_WIDTH; i++)
        g_string_append_c(
            table,
            job->tasks && (double)finished / (double)job->tasks * BAR_WIDTH >= (double)i + 1 ? '#' : '.');
    g_string_append_printf(table, " %lu/%lu%s\t%lu\t%u\t", finished, job->tasks, job->open ? "+" : "",
                           job->failed, job->running);
    if (rate > 0)
        disp_rate_append(table, rate);
    g_string_append_printf(table, "\t%s\n", command);
    if (job->state >= msg_JOB_DONE)
        g_hash_table_remove(view->paces, GSIZE_TO_POINTER(job->id));
}

static int live_and_new_first(const void *a, const void *b)
{
    const msg_JobStatus *first = a, *second = b;
    int by_end = (first->state >= msg_JOB_DONE) - (second->state >= msg_JOB_DONE);

    return by_end ? by_end : (first->id < second->id) - (first->id > second->id);
}

static void set_pane(struct disp_top_view *view, enum disp_top_pane pane, const GString *table)
{
    g_autofree char *text = g_strchomp(disp_table_text(table));

    g_strfreev(view->panes[pane]);
    view->panes[pane] = g_strsplit(text, "\n", -1);
}

static unsigned set_jobs(struct disp_top_view *view, struct bytes jobs)
{
    g_autoptr(GString) table = g_string_new("JOB\tUSER\tSTATE\tPROGRESS\tFAILED\tRUNNING\tRATE\tCOMMAND\n");
    unsigned n_live = 0;

    g_array_set_size(view->jobs, 0);
    for (msg_JobStatus job; WIRE_LIST_NEXT(&jobs, JobStatus, &job); n_live += job.state < msg_JOB_DONE)
        g_array_append_val(view->jobs, job);
    g_array_sort(view->jobs, live_and_new_first);
    for (guint i = 0; i < view->jobs->len; i++) {
        msg_JobStatus *job = &g_array_index(view->jobs, msg_JobStatus, i);
        add_job(view, table, job);
        job->spec = (msg_JobSpec){0};
    }
    set_pane(view, DISP_TOP_JOBS, table);
    return n_live;
}

static void set_agents(struct disp_top_view *view, const msg_Offer *offer, unsigned n_live_jobs)
{
    g_autoptr(GString) table = g_string_new("AGENT\tSTATE\tCORES\tFREE\tRUNNING\tNEXT 24 H\tINDEX\n");
    unsigned n_agents = 0, n_online = 0;
    msg_AgentOffer agent;

    /* Those that are connected come first. */
    for (int online = 1; online >= 0; online--) {
        for (struct bytes rest = offer->agents; WIRE_LIST_NEXT(&rest, AgentOffer, &agent);) {
            if (agent.online != online)
                continue;
            base_text_append_printable(table, bytes_of_text(agent.name));
            g_string_append(table, agent.is_pool ? " (pool)" : "");
            g_string_append_printf(table, "\t%s\t%u\t", view_agent_state(&agent), agent.facts.cores);
            if (agent.has_outlook)
                g_string_append_printf(table, "%u\t%u\t%.0f%% free", agent.outlook.free_cores, agent.running,
                                       100 * agent.free_day);
            else
                g_string_append(table, "-\t-\t-");
            g_string_append_printf(table, "\t%.2f\n", agent.facts.index);
            n_agents++;
            n_online += agent.online;
        }
    }
    set_pane(view, DISP_TOP_AGENTS, table);
    g_free(view->summary);
    view->summary = g_strdup_printf(
        "%u of %u agent%s online, %u core%s lent, %u task%s running, %u job%s unfinished", n_online, n_agents,
        base_plural(n_agents), offer->free_cores, base_plural(offer->free_cores), offer->running,
        base_plural(offer->running), n_live_jobs, base_plural(n_live_jobs));
}

static void set_events(struct disp_top_view *view, struct bytes events)
{
    g_autoptr(GString) table = g_string_new("TIME\tEVENT\n");
    size_t heading_bytes = table->len;

    for (msg_Event event; WIRE_LIST_NEXT(&events, Event, &event);) {
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_local((gint64)event.unix_s);
        g_autofree char *when = time ? g_date_time_format(time, "%a %T") : NULL,
                        *text = base_text_printable(event.text);
        g_autofree char *row = g_strdup_printf("%s\t%s\n", when ? when : "", text);
        g_string_insert(table, (gssize)heading_bytes, row);
    }
    set_pane(view, DISP_TOP_EVENTS, table);
}

void disp_top_view_set(struct disp_top_view *view, const msg_Offer *offer, struct bytes jobs,
                       struct bytes events)
{
    if (!view->jobs) {
        view->jobs = g_array_new(FALSE, FALSE, sizeof(msg_JobStatus));
        view->paces = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    }
    set_agents(view, offer, set_jobs(view, jobs));
    set_events(view, events);
}
