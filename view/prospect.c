#include "view/prospect.h"

#include <math.h>

#include "base/text.h"
#include "view/job.h"

/* From here on, a time of day says more than a duration. */
#define CLOCK_FROM_S 1800
#define WEEKDAY_WITHIN_S (6 * 86400)
#define FARTHEST_S (100 * 365 * 86400.0)

/* ---- When */

static char *clock_text(double ahead_s)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autoptr(GDateTime) then = g_date_time_add_seconds(now, fmin(fmax(ahead_s, 0), FARTHEST_S));

    if (ahead_s > WEEKDAY_WITHIN_S)
        return g_date_time_format(then, "%Y-%m-%d");
    return g_date_time_format(
        then, g_date_time_get_day_of_year(then) == g_date_time_get_day_of_year(now) ? "%H:%M" : "%a %H:%M");
}

static char *range_text(const msg_Plan *plan)
{
    char *(*spell)(double) = plan->left_s < CLOCK_FROM_S ? base_text_duration : clock_text;
    g_autofree char *low = spell(plan->low_s), *high = spell(plan->high_s);

    return g_strdup_printf("%s to %s", low, high);
}

char *view_finish_text(const msg_Plan *plan)
{
    g_autofree char *restraint = view_restraint_text(&plan->status);

    if (restraint)
        return g_strdup("unknown until its tasks may start");
    if (!(plan->left_s > 0))
        return g_strdup(plan->agents ? "unknown until a task has run, or --cost gives the costs"
                                     : "unknown until a machine that suits the job is connected");

    g_autofree char *left = base_text_duration(plan->left_s), *clock = clock_text(plan->left_s),
                    *range = range_text(plan);
    if (plan->left_s < CLOCK_FROM_S)
        return g_strdup_printf("in about %s (80%% range: %s)", left, range);
    return g_strdup_printf("about %s, in %s (80%% range: %s)", clock, left, range);
}

char *view_finish_brief(const msg_Plan *plan)
{
    g_autofree char *left = base_text_duration(plan->left_s), *clock = clock_text(plan->left_s),
                    *range = range_text(plan);

    if (plan->left_s < CLOCK_FROM_S)
        return g_strdup_printf("%s left (%s)", left, range);
    return g_strdup_printf("ends %s (%s)", clock, range);
}

/* ---- Why */

struct wait {
    const char *name, *text;
};

static struct wait wait_of(const msg_Plan *plan)
{
    static const struct wait waits[_msg_Wait_ARRAYSIZE] = {
        [msg_WAIT_NOTHING] = {"nothing", "all its tasks have started"},
        [msg_WAIT_AGENT] = {"agent", VIEW_NO_AGENT "; `fallow agents` lists the pool's machines"},
        [msg_WAIT_MATCH] = {"match",
                            VIEW_NO_MATCH "; compare --cores, --mem and --disk with `fallow agents`"},
        [msg_WAIT_OWNERS] = {"owners", VIEW_NO_DESKTOP "; it goes on by itself when an owner leaves one"},
        [msg_WAIT_QUOTA] = {"quota",
                            VIEW_NO_STORAGE "; collect results with `fallow wait`, or see `fallow share`"},
        [msg_WAIT_LIMIT] = {"limit", "its -j allows no more tasks at once"},
        [msg_WAIT_OWN_TASKS] = {"own_tasks", "its own tasks fill every core that it can use"},
        [msg_WAIT_OWN_JOBS] =
            {"own_jobs", "your other jobs hold cores; `fallow jobs` lists them, and --priority orders them"},
        [msg_WAIT_OTHER_USERS] =
            {"other_users",
             "other users' tasks hold cores, which are shared out as those end; see `fallow share`"},
        [msg_WAIT_ROOM] = {"room", "no one machine has room for a whole task yet; less --cores, --mem or "
                                   "--disk would start sooner"},
        [msg_WAIT_RANKS] = {"ranks", "all its ranks start at once, and too few cores are free for that; a "
                                     "lower -n would start sooner"},
        [msg_WAIT_BETTER] = {"better", "cores are free, but waiting for better ones should end it sooner or "
                                       "lose less; see `fallow plan`"},
    };

    return (size_t)plan->wait < G_N_ELEMENTS(waits) && waits[plan->wait].name
               ? waits[plan->wait]
               : (struct wait){"unknown", "this version cannot tell why"};
}

const char *view_wait_name(const msg_Plan *plan)
{
    g_autofree char *restraint = view_restraint_text(&plan->status), *lack = view_lack_text(plan);

    if (restraint)
        return plan->status.held ? "release" : "job";
    return lack ? "software" : wait_of(plan).name;
}

static void explain_ended(GString *line, const msg_JobStatus *status)
{
    g_autofree char *restraint = view_restraint_text(status);

    g_string_append(line, status->state == msg_JOB_CANCELLED ? "was cancelled"
                          : status->state == msg_JOB_DONE    ? "is done"
                                                             : "has failed");
    if (status->state == msg_JOB_FAILED)
        g_string_append_printf(line, "; `fallow status %lu` says how", status->id);
    if (restraint)
        g_string_append_printf(line, ": %s", restraint);
    if (view_has_undelivered(status))
        g_string_append_printf(line, "; `fallow wait %lu` delivers its results", status->id);
}

static void explain_under_way(GString *line, const msg_Plan *plan)
{
    const msg_JobStatus *status = &plan->status;
    g_autofree char *restraint = view_restraint_text(status), *lack = view_lack_text(plan);
    g_autofree char *site = view_site_text(&plan->site);

    if (status->running)
        g_string_append_printf(line, "is running %u task%s", status->running, base_plural(status->running));
    else
        g_string_append(line, status->held ? "is held" : "is waiting");
    if (plan->copies)
        g_string_append_printf(line, " and %u %s", plan->copies, plan->copies == 1 ? "copy" : "copies");
    if (plan->frozen)
        g_string_append_printf(line, ", %u frozen for %s", plan->frozen,
                               plan->frozen == 1 ? "an owner" : "owners");
    g_string_append_printf(line, ": %s",
                           plan->wait == msg_WAIT_NOTHING && status->open && !status->held &&
                                   status->spec.kind != msg_TASK_OPAQUE
                               ? "it needs more lines on the stdin of its `fallow run`, or their end"
                           : restraint ? restraint
                           : lack      ? lack
                                       : wait_of(plan).text);
    if (site)
        g_string_append_printf(line, "; %s", site);
}

char *view_why_text(const msg_Plan *plan)
{
    GString *line = g_string_new(NULL);

    g_string_printf(line, "job %lu ", plan->status.id);
    if (plan->status.state == msg_JOB_STAGING)
        g_string_append(line,
                        "is staging: its `fallow run` is still sending values and files; leave that running");
    else if (view_is_under_way(&plan->status))
        explain_under_way(line, plan);
    else
        explain_ended(line, &plan->status);
    return g_string_free(g_string_append_c(line, '.'), FALSE);
}
