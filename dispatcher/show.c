#include "dispatcher/show.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "dispatcher/screen.h"
#include "wire/format/platform.h"
#include "wire/format/software.h"

#define MAX_COLUMNS 16
#define SUMMARY_LETTERS 40
#define EXIT_BY_SIGNAL 128
#define SHOWN_VALUE_BYTES 200

const char *disp_state_name(const msg_JobStatus *status)
{
    static const char *const names[] = {"staging", "waiting", "running", "done", "failed", "cancelled"};

    if (status->held)
        return "held";
    return (size_t)status->state < G_N_ELEMENTS(names) ? names[status->state] : "unknown";
}

const char *disp_agent_state_name(const msg_AgentOffer *agent)
{
    if (agent->quarantined || agent->service == msg_SERVICE_QUARANTINED)
        return "quarantined";
    if (agent->service == msg_SERVICE_DRAINING)
        return agent->has_outlook && !agent->running ? "drained" : "draining";
    if (!agent->online)
        return "offline";
    return agent->has_outlook && agent->outlook.free_cores == 0 ? "yielding" : "online";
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
    g_autofree char *text = NULL;

    if (status->awaiting == msg_AWAITING_IN_VAIN)
        text = g_strdup_printf(
            "job %lu, which it waited for, did not succeed; `fallow retry %lu` starts it anyway",
            status->after, status->id);
    else if (status->state >= msg_JOB_DONE)
        return NULL;
    else if (status->held)
        text = g_strdup_printf("no task starts until `fallow release %lu`", status->id);
    else if (status->lacks_dispatcher)
        text = g_strdup_printf("its next round is made on the machine that started it; if that is awake, use "
                               "`fallow wait %lu` there",
                               status->id);
    else if (status->awaiting == msg_AWAITING_END)
        text = g_strdup_printf("it starts after job %lu", status->after);
    else if (status->awaiting == msg_AWAITING_DELIVERY)
        text = g_strdup_printf("job %lu's files must come home first, with `fallow wait %lu`", status->after,
                               status->after);
    else if (status->awaiting == msg_AWAITING_SHIPMENT)
        text = g_strdup_printf("job %lu's files are at home, and `fallow wait %lu` ships them", status->after,
                               status->id);
    return g_intern_string(text);
}

static void append_word(GString *out, struct bytes word)
{
    g_autofree char *text = base_text_printable(bytes_at(word.data, MIN(word.size, SHOWN_VALUE_BYTES)));
    g_autofree char *quoted = !*text || strpbrk(text, " '\"\\|&;<>()$`*?") ? g_shell_quote(text) : NULL;

    g_string_append_printf(out, "%s%s%s", out->len ? " " : "", quoted ? quoted : text,
                           word.size > SHOWN_VALUE_BYTES ? "..." : "");
}

char *disp_command_text(const msg_JobSpec *spec)
{
    GString *out = g_string_new(NULL);
    struct bytes words = spec->words;

    for (struct bytes word; wire_list_next(&words, &word);) {
        if (spec->kind == msg_TASK_SHELL)
            base_text_append_printable(out, word);
        else
            append_word(out, word);
    }
    return g_string_free(out, FALSE);
}

char *disp_command_summary(const msg_JobSpec *spec)
{
    g_autofree char *text = disp_command_text(spec);
    const char *end = g_utf8_offset_to_pointer(text, MIN(g_utf8_strlen(text, -1), SUMMARY_LETTERS));

    return g_strdup_printf("%.*s%s", (int)(end - text), text, *end ? "..." : "");
}

/* A shell reports its command's signal as an exit status. */
static bool met_illegal_instruction(const msg_Result *result)
{
    return (result->outcome == msg_OUTCOME_SIGNALLED && result->status == SIGILL) ||
           (result->outcome == msg_OUTCOME_EXITED && result->status == EXIT_BY_SIGNAL + SIGILL);
}

static void append_value(void *words, struct bytes value, bool first)
{
    append_word(words, value);
}

static void append_line(GString *out, const char *line, struct wire_values values)
{
    for (struct wire_placeholder each; wire_template_find(line, &each); line = each.end) {
        g_autoptr(GString) words = g_string_new(NULL);
        wire_template_each_value(&each, values, append_value, words);
        base_text_append_printable(out, bytes_at(line, (size_t)(each.start - line)));
        g_string_append(out, words->str);
    }
    base_text_append_printable(out, bytes_of_text(line));
}

char *disp_task_text(const msg_JobSpec *spec, struct wire_values values)
{
    g_auto(GStrv) words = wire_list_to_strings(spec->words);
    g_auto(GStrv) command =
        spec->kind == msg_TASK_SHELL ? NULL : wire_template_command(spec->kind, words, values);
    GString *out = g_string_new(NULL);

    if (!command)
        append_line(out, words[0], values);
    for (char **word = command; word && *word; word++)
        append_word(out, bytes_of_text(*word));
    return g_string_free(out, FALSE);
}

char *disp_failure_text(const msg_Result *result)
{
    g_autoptr(GString) values = g_string_new(NULL);
    g_autofree char *agent = base_text_printable(bytes_of_text(result->agent));
    GString *out = g_string_new(NULL);

    for (struct bytes rest = result->payload, value; wire_payload_next(&rest, &value);)
        append_word(values, value);
    g_string_printf(out, "task %lu", result->attempt.task + 1);
    if (values->len)
        g_string_append_printf(out, " (%s)", values->str);
    g_string_append_printf(out, " failed%s%s", *agent ? " on " : "", agent);

    const char *signal_name = sigabbrev_np((int)MIN(result->status, INT_MAX));
    if (result->outcome == msg_OUTCOME_EXITED)
        g_string_append_printf(out, " with exit status %u", result->status);
    else if (result->outcome == msg_OUTCOME_SIGNALLED)
        g_string_append_printf(out, ", killed by signal %u (%s)", result->status,
                               signal_name ? signal_name : "unnamed");
    else
        base_text_append_printable(g_string_append(out, ": "), result->detail);
    if (met_illegal_instruction(result))
        g_string_append_printf(
            out,
            "; it may use a CPU extension that the machine lacks: name what it needs with --cpu "
            "(yours is %s, and --cpu native asks for all that it has)",
            wire_platform_class(wire_platform_here().features));
    return g_string_free(out, FALSE);
}

const char *disp_lack_text(const msg_Plan *plan)
{
    const msg_Lack *lack = &plan->lack;

    if (plan->wait != msg_WAIT_MATCH || !plan->has_lack)
        return NULL;

    g_autofree char *name = base_text_printable(lack->name);
    g_autofree char *text = g_strdup_printf(
        DISP_NO_MATCH " for lack of %s%s%s; %s%s", lack->any_version ? "" : "your version of ", name,
        lack->is_bundle ? ", which cannot be shipped to personal agents or into the admin's folders" : "",
        lack->is_bundle ? "copy it there with `rsync -a`" : "have it installed",
        lack->any_version ? "" : ", or run the job again with --any-version");
    return g_intern_string(text);
}

const char *disp_site_text(const msg_Site *site)
{
    g_autofree char *needs = wire_site_text(site);
    g_autofree char *text = needs ? g_strconcat("tasks run only on machines with ", needs, NULL) : NULL;

    return g_intern_string(text);
}

const char *disp_obstacle(const msg_Plan *plan)
{
    if (disp_restraint(&plan->status))
        return disp_restraint(&plan->status);
    if (plan->status.state != msg_JOB_WAITING && plan->status.state != msg_JOB_RUNNING)
        return NULL;
    if (disp_lack_text(plan))
        return disp_lack_text(plan);
    if (plan->agents == 0 && plan->wait == msg_WAIT_MATCH && plan->has_site) {
        g_autofree char *text = g_strconcat(DISP_NO_MATCH "; ", disp_site_text(&plan->site), NULL);
        return g_intern_string(text);
    }
    if (plan->agents == 0)
        return plan->wait == msg_WAIT_MATCH ? DISP_NO_MATCH : DISP_NO_AGENT;
    if (plan->wait == msg_WAIT_QUOTA)
        return DISP_NO_STORAGE;
    return plan->cores == 0 ? DISP_NO_DESKTOP : NULL;
}

void disp_report_cancelled(const msg_JobStatus *status)
{
    disp_screen_log("job %lu was cancelled, with %lu of %lu task%s finished.", status->id,
                    status->done + status->failed, status->tasks, base_plural(status->tasks));
    if (disp_restraint(status))
        disp_screen_log("%s.", disp_restraint(status));
    if (disp_has_undelivered(status))
        disp_screen_log("`fallow wait %lu` delivers what it has.", status->id);
}

json_t *disp_json_text(struct bytes text)
{
    g_autofree char *valid = g_utf8_make_valid(text.size ? (const char *)text.data : "", (gssize)text.size);
    return json_string(valid);
}

json_t *disp_json_share(double share)
{
    return json_real((double)(long)(share * 10000 + 0.5) / 10000);
}

json_t *disp_json_seconds(bool is_known, double seconds)
{
    return is_known && isfinite(seconds) ? json_real(round(seconds * 1000) / 1000) : json_null();
}

void disp_json_print(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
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
