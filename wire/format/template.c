#include "wire/format/template.h"

#include <stdio.h>
#include <stdlib.h>

#define NUMBER_BYTES 24
#define SHELL_MAX_NESTING 32

static bool parse_placeholder(const char *brace, struct wire_placeholder *out)
{
    static const char *const endings[] = {"}", ".}", "/}", "//}", "/.}"}; /* in the order of wire_edit */
    const char *next = brace + 1;
    size_t digits = *next == '0' ? 0 : strspn(next, "0123456789");

    if (g_str_has_prefix(next, "#}")) {
        *out = (struct wire_placeholder){brace, next + 2, WIRE_TASK_NUMBER, WIRE_EDIT_NONE};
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
    for (const char *brace = text; (brace = strchr(brace, '{')); brace++)
        if (parse_placeholder(brace, out_placeholder))
            return true;
    return false;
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

typedef void value_sink(void *context, struct bytes value, bool first);

static void for_each_value(const struct wire_placeholder *placeholder, struct wire_values values,
                           value_sink *sink, void *context)
{
    if (placeholder->column == WIRE_TASK_NUMBER) {
        char number[NUMBER_BYTES];
        snprintf(number, sizeof number, "%lu", values.task + 1);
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
        for_each_value(&placeholder, values, add_to_word, out);
    }
    bytes_append(out, bytes_at(word, strlen(word) + 1));
}

/* A value with anything but plain characters never becomes part of the line. It is passed as an argument
 * and the line refers to it, so it stays text even where the quoting around it is misjudged. */
struct shell_line {
    GString *text;
    GPtrArray *arguments;
    char open[SHELL_MAX_NESTING]; /* the quotes and parentheses that are open, innermost last */
    size_t depth;
};

static char innermost(const struct shell_line *line)
{
    return line->depth ? line->open[line->depth - 1] : '(';
}

static void follow_quotes(struct shell_line *line, const char *text, const char *end)
{
    for (const char *next = text; next < end; next++) {
        char open = innermost(line);
        bool quoted = open == '\'' || open == '"';

        if (*next == '\\' && open != '\'')
            next++;
        else if (line->depth && *next == (open == '(' ? ')' : open))
            line->depth--;
        else if (line->depth == SHELL_MAX_NESTING || open == '\'')
            continue;
        else if (*next == '`' || (!quoted && strchr("'\"(", *next)) ||
                 (*next == '(' && next > text && next[-1] == '$'))
            line->open[line->depth++] = *next;
    }
}

static bool is_plain(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (!g_ascii_isalnum(value.data[i]) && !strchr("_-+./:@%", value.data[i]))
            return false;
    return value.size > 0;
}

static void add_to_line(void *context, struct bytes value, bool first)
{
    struct shell_line *line = context;
    char open = innermost(line);

    if (!first)
        g_string_append_c(line->text, ' ');
    if (is_plain(value)) {
        bytes_append(line->text, value);
        return;
    }
    g_string_append(line->text, open == '\'' ? "'\"" : open == '"' ? "" : "\"");
    g_string_append_printf(line->text, "${_fallow[%u]}", line->arguments->len);
    g_string_append(line->text, open == '\'' ? "\"'" : open == '"' ? "" : "\"");
    g_ptr_array_add(line->arguments, bytes_to_text(value));
}

/* With pipefail, `sort x | head && next` would skip `next` over a harmless SIGPIPE. So the line keeps
 * bash's usual flow, while a trap notes any other failure before the last stage of a pipeline. */
static const char watch_pipelines[] =
    "_fallow_check() { while (($# > 1)); do (($1 == 0 || $1 == 141)) || _fallow_failed=$1; shift; done; }; "
    "trap '_fallow_check \"${PIPESTATUS[@]}\"' DEBUG; ";
static const char report_pipelines[] = "\n\nexit $(($? ? $? : _fallow_failed))";

static void add_shell_command(GPtrArray *argv, const char *word, struct wire_values values)
{
    struct shell_line line = {.text = g_string_new(NULL), .arguments = g_ptr_array_new()};
    bool has_pipeline = strchr(word, '|') != NULL;

    for (struct wire_placeholder placeholder; wire_template_find(word, &placeholder);
         word = placeholder.end) {
        follow_quotes(&line, word, placeholder.start);
        bytes_append(line.text, bytes_at(word, (size_t)(placeholder.start - word)));
        for_each_value(&placeholder, values, add_to_line, &line);
    }
    g_string_append(line.text, word);
    if (has_pipeline)
        g_string_append(g_string_prepend(line.text, watch_pipelines), report_pipelines);
    if (line.arguments->len)
        g_string_prepend(line.text, "_fallow=(\"$@\"); set --; ");

    /* Without --norc, Debian's bash reads ~/.bashrc whenever it finds SSH_CLIENT set. */
    g_ptr_array_add(argv, g_strdup("bash"));
    g_ptr_array_add(argv, g_strdup("--norc"));
    g_ptr_array_add(argv, g_strdup("-c"));
    g_ptr_array_add(argv, g_string_prepend_c(line.text, ' ')->str); /* a line may start with a dash */
    g_string_free(line.text, FALSE);
    g_ptr_array_add(argv, g_strdup("bash"));
    g_ptr_array_extend_and_steal(argv, line.arguments);
}

static void add_direct_command(GPtrArray *argv, char *const *words, struct wire_values values)
{
    g_autoptr(GString) filled = g_string_new(NULL);

    for (; *words; words++)
        wire_template_fill(filled, *words, values);
    for (const char *word = filled->str; word < filled->str + filled->len; word += strlen(word) + 1)
        g_ptr_array_add(argv, g_strdup(word));
}

char **wire_template_command(msg_TaskKind kind, char *const *words, struct wire_values values)
{
    GPtrArray *argv = g_ptr_array_new();

    if (kind == msg_TASK_SHELL)
        add_shell_command(argv, words[0], values);
    else
        add_direct_command(argv, words, values);
    g_ptr_array_add(argv, NULL);
    return (char **)g_ptr_array_free(argv, FALSE);
}
