/* The names of --params' columns. {name} becomes {N} here, so the rest of fallow knows only numbers. */
#include "base/log.h"
#include "base/table.h"
#include "base/text.h"
#include "dispatcher/submit/submit.h"

#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_- "
#define SHOWN_NAMES_BYTES 400

/* Braces that may name a column. */
struct mention {
    const char *start, *end;
    char *name;
    const char *edit; /* with the closing brace */
    int column;       /* from 0, or -1 */
};

static int find_column(const struct base_table *table, const char *name)
{
    int column = table ? base_table_column(table, name) : -1;

    for (size_t other = (size_t)column + 1; column >= 0 && other < table->n_columns; other++)
        if (base_table_names_match(base_table_name(table, other), name))
            base_die(BASE_EXIT_USAGE, "columns %d and %zu of %s are both called \"%s\".\nRename one.",
                     column + 1, other + 1, table->path, name);
    return column;
}

/* Moves to the next one; `table` may be NULL. Numbers stay numbers, and ${name} is the shell's. */
static bool next_mention(const char *text, const struct base_table *table, struct mention *mention)
{
    static const char *const edits[] = {"/.}", "//}", "/}", ".}", "}"};
    struct wire_placeholder own;

    g_clear_pointer(&mention->name, g_free);
    for (const char *brace = mention->end ? mention->end : text; (brace = strchr(brace, '{')); brace++) {
        const char *end = brace + 1 + strcspn(brace + 1, "{}");
        if (*end++ != '}' || (brace > text && brace[-1] == '$') ||
            (wire_template_find(brace, &own) && own.start == brace && own.column != WIRE_TASK_SEED))
            continue;

        g_autofree char *inside = g_strndup(brace + 1, (size_t)(end - brace - 1));
        g_autofree char *whole = g_strndup(inside, strlen(inside) - 1);
        const char *const *edit = find_column(table, whole) >= 0 ? &edits[G_N_ELEMENTS(edits) - 1] : edits;
        while (!g_str_has_suffix(inside, *edit))
            edit++;
        char *name = g_strndup(inside, strlen(inside) - strlen(*edit));
        *mention = (struct mention){brace, end, name, *edit, find_column(table, name)};
        return true;
    }
    return false;
}

/* Whether it was surely meant as a name: not {a,b}, { x; }, a JSON object, or one of awk's statements. */
static bool looks_like_name(const char *text)
{
    static const char *const others[] = {"seed", "print", "printf", "next", "exit", "getline", NULL};
    g_autofree char *first_word = g_strndup(text, strcspn(text, " "));

    for (const char *next = text; *next; next++)
        if ((uint8_t)*next < 128 && !strchr(NAME_LETTERS, *next))
            return false;
    return *text && !strchr(G_CSET_DIGITS "- ", *text) && !g_strv_contains(others, first_word);
}

_Noreturn static void die_unknown(const struct base_table *table, const char *name, const char *hint)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (size_t i = 0; i < table->n_columns && names->len < SHOWN_NAMES_BYTES; i++)
        base_text_append_printable(g_string_append(names, i ? ", " : ""),
                                   bytes_of_text(base_table_name(table, i)));
    base_die(BASE_EXIT_USAGE, "%s has no column \"%s\"; it has %s%s.\n%s", table->path, name, names->str,
             names->len < SHOWN_NAMES_BYTES ? "" : " and more", hint);
}

char *disp_params_resolve(const struct base_table *table, const char *text)
{
    GString *out = g_string_new(NULL);
    const char *rest = text;

    for (struct mention each = {0}; table && next_mention(text, table, &each);) {
        if (each.column < 0 && looks_like_name(each.name))
            die_unknown(table, each.name,
                        "Check its spelling. For a brace that is text, write " WIRE_BRACE_TEXT ".");
        if (each.column >= 0) {
            g_string_append_printf(out, "%.*s{%d%s", (int)(each.start - rest), rest, each.column + 1,
                                   each.edit);
            rest = each.end;
        }
    }
    return g_string_free(g_string_append(out, rest), FALSE);
}

uint32_t disp_params_cost_column(const struct base_table *table, const char *text)
{
    if (!table && !g_ascii_isdigit(*text))
        base_die(BASE_EXIT_USAGE,
                 "--cost takes a value's number, or the name of a column of --params, not \"%s\".", text);
    if (!table || !text[strspn(text, G_CSET_DIGITS)])
        return (uint32_t)base_number_or_die("--cost", text, 1, UINT16_MAX);
    if (find_column(table, text) < 0)
        die_unknown(table, text, "Give --cost the one that holds the tasks' times.");
    return (uint32_t)find_column(table, text) + 1;
}

struct base_table *disp_params_read(const char *path, char *const *words, size_t n_words)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < n_words; i++)
        for (struct mention each = {0}; next_mention(words[i], NULL, &each);)
            if (*each.name)
                g_ptr_array_add(names, g_steal_pointer(&each.name));
    g_ptr_array_add(names, NULL);

    struct base_table *table = base_table_read_exact(path, (const char *const *)names->pdata);
    if (table->n_columns > WIRE_MAX_COLUMN)
        base_die(BASE_EXIT_USAGE, "%s has more than %d columns.\nKeep only those that tasks need.", path,
                 WIRE_MAX_COLUMN);
    return table;
}
