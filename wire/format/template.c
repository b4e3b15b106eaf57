#include "wire/format/template.h"

#include <stdio.h>
#include <stdlib.h>

#include "wire/format/shell.h"

#define NUMBER_BYTES 24
/* WIRE_SEED_MAX over the golden ratio. Steps of this size visit every seed once, and jobs with nearby seeds
 * share none for millions of tasks. */
#define SEED_STEP UINT64_C(1327217885)

static bool parse_placeholder(const char *brace, struct wire_placeholder *out)
{
    static const char *const endings[] = {"}", ".}", "/}", "//}", "/.}"}; /* in the order of wire_edit */
    const char *next = brace + 1;
    size_t digits = *next == '0' ? 0 : strspn(next, "0123456789");

    if (g_str_has_prefix(next, "#}")) {
        *out = (struct wire_placeholder){brace, next + 2, WIRE_TASK_NUMBER, WIRE_EDIT_NONE};
        return true;
    }
    if (g_str_has_prefix(next, "seed}")) {
        *out = (struct wire_placeholder){brace, next + strlen("seed}"), WIRE_TASK_SEED, WIRE_EDIT_NONE};
        return true;
    }
    if (g_str_has_prefix(brace, WIRE_BRACE_TEXT)) {
        *out = (struct wire_placeholder){brace, brace + strlen(WIRE_BRACE_TEXT), WIRE_BRACE, WIRE_EDIT_NONE};
        return true;
    }
    for (size_t edit = 0; digits <= 3 && edit < G_N_ELEMENTS(endings); edit++) {
        size_t size = strlen(endings[edit]);
        if (strncmp(next + digits, endings[edit], size) == 0) {
            int column = digits ? (int)strtol(next, NULL, 10) : WIRE_ALL_COLUMNS;
            *out = (struct wire_placeholder){brace, next + digits + size, column, (enum wire_edit)edit};
            return true;
        }
    }
    return false;
}

bool wire_template_find(const char *text, struct wire_placeholder *out_placeholder)
{
    for (const char *brace = text; (brace = strchr(brace, '{')); brace++) {
        bool is_variable = brace > text && g_str_has_prefix(brace - 1, "${seed}");
        if (!is_variable && parse_placeholder(brace, out_placeholder))
            return true;
    }
    return false;
}

char *wire_template_escape(const char *text)
{
    GString *out = g_string_new(NULL);

    for (struct wire_placeholder each; wire_template_find(text, &each); text = each.start + 1)
        g_string_append(g_string_append_len(out, text, each.start - text), WIRE_BRACE_TEXT);
    return g_string_free(g_string_append(out, text), FALSE);
}

static struct bytes without_final_slashes(struct bytes path)
{
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

static struct bytes folder_of(struct bytes path)
{
    path = without_final_slashes(path);
    const uint8_t *slash = memrchr(path.data, '/', path.size);
    if (!slash)
        return bytes_of_text(".");
    return without_final_slashes(bytes_at(path.data, (size_t)(slash - path.data) + 1));
}

static struct bytes edited(struct bytes value, enum wire_edit edit)
{
    if (edit == WIRE_EDIT_NONE)
        return value;
    if (edit == WIRE_EDIT_FOLDER)
        return folder_of(value);

    const uint8_t *slash = memrchr(value.data, '/', value.size);
    struct bytes name = slash ? bytes_after(value, (size_t)(slash + 1 - value.data)) : value;
    const uint8_t *dot = memrchr(name.data, '.', name.size);
    if (edit != WIRE_EDIT_STEM)
        value = name;
    if (edit != WIRE_EDIT_NAME && dot)
        value.size = (size_t)(dot - value.data);
    return value;
}

static uint64_t seed_of(struct wire_values values)
{
    return 1 + (values.seed + values.task % WIRE_SEED_MAX * SEED_STEP) % WIRE_SEED_MAX;
}

void wire_template_each_value(const struct wire_placeholder *placeholder, struct wire_values values,
                              wire_value_sink *sink, void *context)
{
    if (placeholder->column == WIRE_BRACE) {
        sink(context, bytes_of_text("{"), true);
        return;
    }
    if (placeholder->column < WIRE_ALL_COLUMNS) {
        char number[NUMBER_BYTES];
        snprintf(number, sizeof number, "%lu",
                 placeholder->column == WIRE_TASK_SEED ? seed_of(values) : values.task + 1);
        sink(context, bytes_of_text(number), true);
        return;
    }

    struct bytes value;
    for (int column = 1; wire_payload_next(&values.payload, &value); column++) {
        if (placeholder->column == WIRE_ALL_COLUMNS || placeholder->column == column)
            sink(context, edited(value, placeholder->edit), column == 1 || placeholder->column == column);
    }
}

static void add_to_word(void *out, struct bytes value, bool first)
{
    if (!first)
        g_string_append_c(out, '\0');
    bytes_append(out, value);
}

void wire_template_fill(GString *out, const char *word, struct wire_values values)
{
    for (struct wire_placeholder placeholder; wire_template_find(word, &placeholder);
         word = placeholder.end) {
        bytes_append(out, bytes_at(word, (size_t)(placeholder.start - word)));
        wire_template_each_value(&placeholder, values, add_to_word, out);
    }
    bytes_append(out, bytes_at(word, strlen(word) + 1));
}

/* Under --colsep a task may lack a column. A word that is only that column is then no word, as in a shell. */
static bool is_missing_column(const char *word, struct bytes payload)
{
    struct wire_placeholder only;
    struct bytes value;

    if (!wire_template_find(word, &only) || only.start != word || *only.end)
        return false;
    while (only.column > 0 && wire_payload_next(&payload, &value))
        only.column--;
    return only.column > 0;
}

static void add_direct_command(GPtrArray *argv, char *const *words, struct wire_values values)
{
    g_autoptr(GString) filled = g_string_new(NULL);

    for (; *words; words++)
        if (filled->len == 0 || !is_missing_column(*words, values.payload))
            wire_template_fill(filled, *words, values);
    for (const char *word = filled->str; word < filled->str + filled->len; word += strlen(word) + 1)
        g_ptr_array_add(argv, g_strdup(word));
}

char **wire_template_command(msg_TaskKind kind, char *const *words, struct wire_values values)
{
    GPtrArray *argv = g_ptr_array_new();

    if (kind == msg_TASK_SHELL)
        wire_shell_add_command(argv, words[0], values);
    else
        add_direct_command(argv, words, values);
    g_ptr_array_add(argv, NULL);
    return (char **)g_ptr_array_free(argv, FALSE);
}
