#include "view/job.h"

#include <signal.h>

#include "base/text.h"
#include "wire/format/software.h"

#define SUMMARY_LETTERS 40
#define SHOWN_VALUE_BYTES 200

const char *view_state_name(const msg_JobStatus *status)
{
    static const char *const names[] = {"staging", "waiting", "running", "done", "failed", "cancelled"};

    if (status->held)
        return "held";
    return (size_t)status->state < G_N_ELEMENTS(names) ? names[status->state] : "unknown";
}

char *view_restraint_text(const msg_JobStatus *status)
{
    char *text = NULL;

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
    return text;
}

static void append_word(GString *out, struct bytes word)
{
    g_autofree char *text = base_text_printable(bytes_at(word.data, MIN(word.size, SHOWN_VALUE_BYTES)));
    g_autofree char *quoted = !*text || strpbrk(text, " '\"\\|&;<>()$`*?") ? g_shell_quote(text) : NULL;

    g_string_append_printf(out, "%s%s%s", out->len ? " " : "", quoted ? quoted : text,
                           word.size > SHOWN_VALUE_BYTES ? "..." : "");
}

char *view_command_text(const msg_JobSpec *spec)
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

char *view_command_summary(const msg_JobSpec *spec)
{
    g_autofree char *text = view_command_text(spec);
    const char *end = g_utf8_offset_to_pointer(text, MIN(g_utf8_strlen(text, -1), SUMMARY_LETTERS));

    return g_strdup_printf("%.*s%s", (int)(end - text), text, *end ? "..." : "");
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

char *view_task_text(const msg_JobSpec *spec, struct wire_values values)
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

char *view_failure_text(const msg_Result *result)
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
    return g_string_free(out, FALSE);
}

char *view_lack_text(const msg_Plan *plan)
{
    const msg_Lack *lack = &plan->lack;

    if (plan->wait != msg_WAIT_MATCH || !plan->has_lack)
        return NULL;

    g_autofree char *name = base_text_printable(lack->name);
    return g_strdup_printf(
        VIEW_NO_MATCH " for lack of %s%s%s; %s%s", lack->any_version ? "" : "your version of ", name,
        lack->is_bundle ? ", which cannot be shipped to personal agents or into the admin's folders" : "",
        lack->is_bundle ? "copy it there with `rsync -a`" : "have it installed",
        lack->any_version ? "" : ", or run the job again with --any-version");
}

char *view_site_text(const msg_Site *site)
{
    g_autofree char *needs = wire_site_text(site);

    return needs ? g_strconcat("tasks run only on machines with ", needs, NULL) : NULL;
}
