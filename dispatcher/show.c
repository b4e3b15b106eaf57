#include "dispatcher/show.h"

#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "dispatcher/screen.h"
#include "wire/format/platform.h"

#define MAX_COLUMNS 16

static const char *make_constant(char *text)
{
    g_autofree char *owned = text;
    return g_intern_string(owned);
}

void disp_rate_append(GString *text, double per_s)
{
    if (per_s >= 1)
        g_string_append_printf(text, "%.*f/s", per_s < 100, per_s);
    else if (per_s * 60 >= 1)
        g_string_append_printf(text, "%.1f/min", per_s * 60);
    else
        g_string_append_printf(text, "%.1f/h", per_s * 3600);
}

const char *disp_restraint(const msg_JobStatus *status)
{
    return make_constant(view_restraint_text(status));
}

const char *disp_site_text(const msg_Site *site)
{
    return make_constant(view_site_text(site));
}

/* A shell reports its command's signal as an exit status. */
static bool met_illegal_instruction(const msg_Result *result)
{
    return (result->outcome == msg_OUTCOME_SIGNALLED && result->status == SIGILL) ||
           (result->outcome == msg_OUTCOME_EXITED && result->status == BASE_EXIT_BY_SIGNAL + SIGILL);
}

char *disp_failure_text(const msg_Result *result)
{
    g_autofree char *text = view_failure_text(result);
    GString *out = g_string_new(text);

    if (met_illegal_instruction(result))
        g_string_append_printf(
            out,
            "; it may use a CPU extension that the machine lacks: name what it needs with --cpu "
            "(yours is %s, and --cpu native asks for all that it has)",
            wire_platform_class(wire_platform_here().features));
    return g_string_free(out, FALSE);
}

const char *disp_obstacle(const msg_Plan *plan)
{
    if (disp_restraint(&plan->status))
        return disp_restraint(&plan->status);
    if (plan->status.state != msg_JOB_WAITING && plan->status.state != msg_JOB_RUNNING)
        return NULL;

    const char *lack = make_constant(view_lack_text(plan));
    if (lack)
        return lack;
    if (plan->agents == 0 && plan->wait == msg_WAIT_MATCH && plan->has_site) {
        g_autofree char *text = g_strconcat(VIEW_NO_MATCH "; ", disp_site_text(&plan->site), NULL);
        return g_intern_string(text);
    }
    if (plan->agents == 0)
        return plan->wait == msg_WAIT_MATCH ? VIEW_NO_MATCH : VIEW_NO_AGENT;
    if (plan->wait == msg_WAIT_QUOTA)
        return VIEW_NO_STORAGE;
    return plan->cores == 0 ? VIEW_NO_DESKTOP : NULL;
}

void disp_report_cancelled(const msg_JobStatus *status)
{
    disp_screen_log("job %lu was cancelled, with %lu of %lu task%s finished.", status->id,
                    status->done + status->failed, status->tasks, base_plural(status->tasks));
    if (disp_restraint(status))
        disp_screen_log("%s.", disp_restraint(status));
    if (view_has_undelivered(status))
        disp_screen_log("`fallow wait %lu` delivers what it has.", status->id);
}

/* Taking the lock for each token is a fifth of the time of a long listing. */
static int put_json(const char *text, size_t size, void *file)
{
    return fwrite_unlocked(text, 1, size, file) == size ? 0 : -1;
}

void disp_json_print(json_t *value)
{
    json_dump_callback(value, put_json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
    putchar('\n');
    json_decref(value);
}

char *disp_table_text(const GString *table)
{
    GString *text = g_string_new(NULL);
    g_auto(GStrv) lines = g_strsplit(table->str, "\n", -1);
    long widths[MAX_COLUMNS] = {0};

    for (int printing = 0; printing < 2; printing++) {
        for (char **line = lines; *line && **line; line++) {
            g_auto(GStrv) cells = g_strsplit(*line, "\t", MAX_COLUMNS);
            for (int column = 0; cells[column]; column++) {
                long width = g_utf8_strlen(cells[column], -1);
                widths[column] = MAX(widths[column], width);
                if (printing && cells[column + 1])
                    g_string_append_printf(text, "%s%*s", cells[column], (int)(widths[column] - width + 2),
                                           "");
                else if (printing)
                    g_string_append_c(g_string_append(text, cells[column]), '\n');
            }
        }
    }
    return g_string_free(text, FALSE);
}

void disp_table_print(const GString *table)
{
    g_autofree char *text = disp_table_text(table);
    fputs(text, stdout);
}

static bool is_formula(const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");
    char *end;

    if (!*start || !strchr("=+-@", *start))
        return false;
    g_ascii_strtod(text, &end);
    return *end || strspn(text, G_CSET_DIGITS "+-.eE") != strlen(text);
}

void disp_csv_append(GString *out, const char *text)
{
    bool is_guarded = is_formula(text);
    /* A spreadsheet may also part cells at semicolons and tabs. */
    const char *quote = strpbrk(text, "\",;\t\r\n ") ? "\"" : "";

    g_string_append(g_string_append(out, quote), is_guarded ? "'" : "");
    for (const char *letter = text; *letter; letter++)
        g_string_append_len(out, *letter == '"' ? "\"\"" : letter, *letter == '"' ? 2 : 1);
    g_string_append(out, quote);
}
