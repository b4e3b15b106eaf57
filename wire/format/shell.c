/* A value with anything but plain characters is passed as an argument, and the line only refers to it. So it
 * stays text even where the quoting around it is misjudged. */
#include "wire/format/shell.h"

#define MAX_NESTING 32

/* Where a placeholder stands. */
enum place {
    BARE,
    IN_SINGLE,
    IN_DOUBLE,
    IN_ESCAPED_SINGLE,
    IN_LITERAL_DOCUMENT
};

struct lexer {
    const char *line;
    uint8_t *places;        /* one for each byte of the line */
    char open[MAX_NESTING]; /* innermost last: a quote, '(', or '$' for $'...' */
    size_t depth;
    char *document_end; /* of a here-document that starts on the next line */
    bool document_is_literal;
    GPtrArray *literal_ends;
};

struct builder {
    GString *text;
    GPtrArray *arguments;
    const GPtrArray *literal_ends;
    enum place place;
    bool computes;       /* the line has arithmetic */
    const char *refusal; /* a line to run instead, or NULL */
};

/* With pipefail, `sort x | head && next` would skip `next` over a harmless SIGPIPE. So the line keeps bash's
 * usual flow, while traps, in subshells too, report any other failure. */
static const char watch_pipelines[] =
    "_fallow_check() { while (($# > 1)); do (($1 == 0 || $1 == 141)) || echo $1 >&" G_STRINGIFY(
        WIRE_SHELL_FAILURE_FD) "; shift; done; "
                               "[[ ${_fallow_shell-} == \"$BASHPID\" ]] || { _fallow_shell=$BASHPID; trap : "
                               "EXIT; }; }; "
                               "set -T; trap '_fallow_check \"${PIPESTATUS[@]}\"' DEBUG RETURN; ";

#define REFUSAL(cause) "echo 'fallow: " cause ".' >&2; exit 2"

static void note_document(struct lexer *lexer, const char *after_arrows)
{
    const char *word = after_arrows + strspn(after_arrows, "- \t");
    g_autofree char *quoted = g_strndup(word, strcspn(word, " \t\n|&;<>()"));

    g_free(lexer->document_end);
    lexer->document_end = *quoted ? g_shell_unquote(quoted, NULL) : NULL;
    lexer->document_is_literal = strpbrk(quoted, "'\"\\") != NULL;
}

/* Returns the newline before the document's last line; or `newline`, if there is none and << was a shift. */
static const char *skip_document(struct lexer *lexer, const char *newline)
{
    g_autofree char *end = g_steal_pointer(&lexer->document_end);

    for (const char *next = newline; end && next; next = strchr(next + 1, '\n')) {
        const char *word = next + 1 + strspn(next + 1, "\t");
        if (strcspn(word, "\n") != strlen(end) || !g_str_has_prefix(word, end))
            continue;
        memset(lexer->places + (newline - lexer->line),
               lexer->document_is_literal ? IN_LITERAL_DOCUMENT : IN_DOUBLE, (size_t)(next - newline));
        if (lexer->document_is_literal)
            g_ptr_array_add(lexer->literal_ends, g_steal_pointer(&end));
        return next;
    }
    return newline;
}

/* Takes what starts at `next`, and returns its last byte. */
static const char *step(struct lexer *lexer, const char *next)
{
    char open = lexer->depth ? lexer->open[lexer->depth - 1] : '(';
    char before = next > lexer->line ? next[-1] : ' ';
    bool bare = open == '(' || open == '`';

    lexer->places[next - lexer->line] = bare          ? BARE
                                        : open == '"' ? IN_DOUBLE
                                        : open == '$' ? IN_ESCAPED_SINGLE
                                                      : IN_SINGLE;
    if (*next == '\\' && open != '\'' && next[1] && next[1] != '{')
        return next + 1;
    if (lexer->depth && *next == (open == '(' ? ')' : open == '$' ? '\'' : open)) {
        lexer->depth--;
        return next;
    }
    if (bare && *next == '#' && strchr(" \t\n;(&|", before))
        return next + strcspn(next, "\n") - 1;
    if (bare && *next == '\n')
        return skip_document(lexer, next);

    if (bare && before != '<' && g_str_has_prefix(next, "<<") && next[2] != '<')
        note_document(lexer, next + 2);
    bool opens = bare ? strchr("'\"(`", *next) != NULL
                      : open == '"' && (*next == '`' || (*next == '(' && before == '$'));
    if (opens && lexer->depth < MAX_NESTING)
        lexer->open[lexer->depth++] = *next == '\'' && before == '$' ? '$' : *next;
    return next;
}

static bool is_plain(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (!g_ascii_isalnum(value.data[i]) && !strchr("_-+./:@%", value.data[i]))
            return false;
    return value.size > 0;
}

/* In arithmetic, bash runs what stands in the brackets of a[$(...)], however the value was quoted. */
static bool may_compute(const char *line)
{
    static const char *const signs[] = {
        "((", "[[", "$[", "${", "]=", "let ", "declare ", "typeset ", "local "};

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (strstr(line, signs[i]))
            return true;
    return false;
}

static bool has_live_subscript(struct bytes value)
{
    const uint8_t *bracket = value.size ? memchr(value.data, '[', value.size) : NULL;
    size_t size = bracket ? value.size - (size_t)(bracket - value.data) : 0;

    return size && (memchr(bracket, '`', size) || memchr(bracket, '$', size));
}

/* A backslash just before a value must not escape the reference to it. */
static void disarm_backslash(struct builder *builder)
{
    GString *text = builder->text;
    size_t count = 0;

    while (count < text->len && text->str[text->len - 1 - count] == '\\')
        count++;
    if (count % 2 && builder->place == BARE)
        g_string_truncate(text, text->len - 1);
    else if (count % 2 && builder->place != IN_SINGLE)
        g_string_append_c(text, '\\');
}

static void add_value(void *context, struct bytes value, bool first)
{
    static const char *const around[][2] = {[BARE] = {"\"", "\""},
                                            [IN_SINGLE] = {"'\"", "\"'"},
                                            [IN_DOUBLE] = {"", ""},
                                            [IN_ESCAPED_SINGLE] = {"'\"", "\"$'"}};
    struct builder *builder = context;

    if (!first)
        g_string_append_c(builder->text, ' ');
    if (builder->place != IN_LITERAL_DOCUMENT && !is_plain(value)) {
        if (builder->computes && has_live_subscript(value))
            builder->refusal =
                REFUSAL("bash could run a part of this value as arithmetic; pass it to a script instead");
        disarm_backslash(builder);
        g_string_append_printf(builder->text, "%s${_fallow[%u]}%s", around[builder->place][0],
                               builder->arguments->len, around[builder->place][1]);
        g_ptr_array_add(builder->arguments, bytes_to_text(value));
        return;
    }

    /* Nothing is expanded in a literal here-document, so the value itself goes in. Only a line of its own
     * that ends the document could make it code. */
    bytes_append(builder->text, value);
    for (guint i = 0; builder->place == IN_LITERAL_DOCUMENT && i < builder->literal_ends->len; i++) {
        const char *end = builder->literal_ends->pdata[i];
        if (memmem(value.data, value.size, end, strlen(end)))
            builder->refusal = REFUSAL("a value holds the word that ends the here-document");
    }
}

void wire_shell_add_command(GPtrArray *argv, const char *line, struct wire_values values)
{
    g_autofree uint8_t *places = g_malloc0(strlen(line) + 1);
    g_autoptr(GPtrArray) literal_ends = g_ptr_array_new_with_free_func(g_free);
    struct lexer lexer = {line, places, .literal_ends = literal_ends};
    /* The space is for a line that starts with a dash. */
    struct builder builder = {g_string_new(" "), g_ptr_array_new(), literal_ends,
                              .computes = may_compute(line)};
    const char *rest = line;

    for (const char *next = line; *next; next++)
        next = step(&lexer, next);
    g_free(lexer.document_end);

    if (strchr(line, '|'))
        g_string_append(builder.text, watch_pipelines);
    for (struct wire_placeholder placeholder; wire_template_find(rest, &placeholder);
         rest = placeholder.end) {
        bytes_append(builder.text, bytes_at(rest, (size_t)(placeholder.start - rest)));
        builder.place = places[placeholder.start - line];
        if (placeholder.column == WIRE_BRACE)
            g_string_append_c(builder.text, '{');
        else
            wire_template_each_value(&placeholder, values, add_value, &builder);
    }
    g_string_append(builder.text, rest);
    if (builder.arguments->len)
        g_string_prepend(builder.text, "_fallow=(\"$@\"); set --;");
    if (builder.refusal)
        g_string_assign(builder.text, builder.refusal);

    /* Without --norc, Debian's bash reads ~/.bashrc whenever it finds SSH_CLIENT set. */
    g_ptr_array_add(argv, g_strdup("bash"));
    g_ptr_array_add(argv, g_strdup("--norc"));
    g_ptr_array_add(argv, g_strdup("-c"));
    g_ptr_array_add(argv, g_string_free(builder.text, FALSE));
    g_ptr_array_add(argv, g_strdup("bash"));
    g_ptr_array_extend_and_steal(argv, builder.arguments);
}
