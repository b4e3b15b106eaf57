#include "base/table.h"

#include <csv.h>
#include <math.h>

#include "base/input.h"
#include "base/log.h"

#define SEPARATORS ",;\t|"
#define HEADER_WITHIN_BYTES (64 * KIB)
/* Each takes a pointer, even if its row ends before it. */
#define MAX_CELLS 64000000
/* More than the longest line, so only a quoted cell gets there. */
#define CELL_MAX_BYTES (2 * MIB)
#define RULE_MIN_LENGTH 3
#define NUMBER_MAX_LENGTH 63

const char base_table_filler[] = "";

struct reader {
    struct base_table *table;
    const char *const *required;
    bool exact;
    unsigned n_above; /* rows before the header that are not empty */
    unsigned line;
    guint row_start; /* in `cells` */
};

bool base_table_names_match(const char *a, const char *b)
{
    if (g_str_is_ascii(a) || !g_utf8_validate(a, -1, NULL) || !g_utf8_validate(b, -1, NULL))
        return g_ascii_strcasecmp(a, b) == 0;

    g_autofree char *folded_a = g_utf8_casefold(a, -1), *folded_b = g_utf8_casefold(b, -1);
    return strcmp(folded_a, folded_b) == 0;
}

static int find_name(char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (base_table_names_match(names[i], name))
            return (int)i;
    return -1;
}

static void add_cell(const struct reader *reader, char *cell)
{
    if (reader->table->cells->len == MAX_CELLS)
        base_die(BASE_EXIT_USAGE,
                 "%s, line %u: the table has more than %d million cells.\n"
                 "Keep only the rows and columns that you need.",
                 reader->table->path, reader->line, MAX_CELLS / 1000000);
    g_ptr_array_add(reader->table->cells, cell);
}

static void on_cell(void *text, size_t size, void *context)
{
    struct reader *reader = context;
    char *cell = size ? g_string_chunk_insert_len(reader->table->storage, text, (gssize)size) : "";

    add_cell(reader, !size || (reader->exact && reader->table->n_columns) ? cell : g_strstrip(cell));
}

static bool is_header(const struct reader *reader)
{
    const GPtrArray *cells = reader->table->cells;
    size_t n_names = 0, n_found = 0;

    for (; reader->required[n_names]; n_names++)
        n_found += find_name((char *const *)cells->pdata, cells->len, reader->required[n_names]) >= 0;
    return n_found == n_names || (reader->exact && n_found);
}

/* A Markdown fence, a rule, a comment, or the header again, as where files were joined. */
static bool is_decoration(const struct reader *reader)
{
    const GPtrArray *cells = reader->table->cells;
    char *const *names = (char *const *)cells->pdata, *const *row = names + reader->row_start;
    size_t count = cells->len - reader->row_start, longest = 0;
    bool is_rule = true, is_repeat = count == reader->table->n_columns;

    if (count == 0 || (!reader->exact && (g_str_has_prefix(row[0], "```") ||
                                          g_str_has_prefix(row[0], "~~~") || g_str_has_prefix(row[0], "# "))))
        return true;
    for (size_t i = 0; i < count && (is_rule || is_repeat); i++) {
        size_t length = strspn(row[i], "-=:+ ");
        longest = MAX(longest, length);
        is_rule = is_rule && !row[i][length];
        is_repeat = is_repeat && g_ascii_strcasecmp(row[i], names[i]) == 0;
    }
    if (reader->exact)
        return is_repeat && count > 1;
    return is_repeat || (is_rule && longest >= RULE_MIN_LENGTH);
}

static void on_row(int end, void *context)
{
    struct reader *reader = context;
    struct base_table *table = reader->table;
    GPtrArray *cells = table->cells;
    guint written_end = cells->len;

    while (cells->len > reader->row_start && !*(const char *)cells->pdata[cells->len - 1])
        g_ptr_array_set_size(cells, (int)cells->len - 1);
    reader->n_above += !table->n_columns && cells->len && !is_header(reader);
    if (!table->n_columns && is_header(reader))
        table->n_columns = cells->len;
    else if (table->n_columns && !is_decoration(reader))
        table->n_rows++;
    else
        g_ptr_array_set_size(cells, (int)reader->row_start);
    if (cells->len == reader->row_start)
        return;

    g_array_append_val(table->lines, reader->line);
    if (cells->len - reader->row_start > table->n_columns)
        base_table_die(table, table->n_rows - 1,
                       "it has %u cells, and the header %zu.\nQuote a value that holds a \"%c\".",
                       cells->len - reader->row_start, table->n_columns, table->separator);
    if (reader->exact && written_end - reader->row_start < table->n_columns)
        base_table_die(table, table->n_rows - 1,
                       "it has only %u of the header's %zu cells.\nAdd the rest, with a \"%c\" before each, "
                       "even if empty.",
                       written_end - reader->row_start, table->n_columns, table->separator);
    while (cells->len - reader->row_start < table->n_columns)
        add_cell(reader, cells->len < written_end ? "" : (char *)base_table_filler);
    reader->row_start = cells->len;
}

_Noreturn static void die_of_open_quote(const struct base_table *table, const char *fault)
{
    base_die(BASE_EXIT_USAGE, "%s: a quote after line %u %s.\nClose it, and double any quote inside a value.",
             table->path, table->n_columns ? g_array_index(table->lines, unsigned, table->n_rows) : 0, fault);
}

/* Line by line, to know where each row is. Gives up if no header comes early. */
static void parse(struct reader *reader, const char *text)
{
    struct csv_parser parser;

    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)reader->table->separator);
    for (const char *next = text;
         *next && (reader->table->n_columns || (size_t)(next - text) < HEADER_WITHIN_BYTES);) {
        size_t length = strcspn(next, "\r\n");
        length += next[length] == '\r' && next[length + 1] == '\n' ? 2 : next[length] != '\0';
        reader->line++;
        csv_parse(&parser, next, length, on_cell, on_row, reader);
        if (csv_get_buffer_size(&parser) > CELL_MAX_BYTES)
            die_of_open_quote(reader->table, "is not closed within 2 MiB");
        next += length;
    }
    csv_set_opts(&parser, reader->exact && reader->table->n_columns ? CSV_STRICT | CSV_STRICT_FINI : 0);
    if (csv_fini(&parser, on_cell, on_row, reader) < 0)
        die_of_open_quote(reader->table, "is never closed");
    csv_free(&parser);
}

static char *read_text(const char *path)
{
    char *text, *why;

    if (base_input_read(path, BASE_TABLE_MAX_BYTES, "Keep only the rows that you need.", &text, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    return text;
}

static struct base_table *new_table(const char *path, char separator)
{
    struct base_table *table = g_new(struct base_table, 1);

    *table = (struct base_table){g_strdup(path), separator, .cells = g_ptr_array_new(),
                                 .lines = g_array_new(FALSE, FALSE, sizeof(unsigned)),
                                 .storage = g_string_chunk_new(64 * KIB)};
    return table;
}

struct base_table *base_table_read(const char *path, const char *const *required)
{
    g_autofree char *text = read_text(path), *names = g_strjoinv(" and ", (char **)required);

    if (!text[strspn(text, " \t\r\n")])
        base_die(BASE_EXIT_USAGE,
                 "%s, line 1: the file is empty.\nIt needs a header that names %s, and rows.", path, names);
    for (const char *separator = SEPARATORS; *separator; separator++) {
        struct base_table *table = new_table(path, *separator);
        parse(&(struct reader){table, required}, text);
        if (table->n_rows)
            return table;
        if (table->n_columns)
            base_die(BASE_EXIT_USAGE, "%s, line %u: the header has no rows below it.", path,
                     g_array_index(table->lines, unsigned, 0));
        base_table_free(table);
    }
    base_die(BASE_EXIT_USAGE, "%s, line 1: there is no header that names %s.\nAdd one above the rows.", path,
             names);
}

/* The one that is most common outside quotes in the first line that has any text. */
static char likeliest_separator(const char *text)
{
    unsigned counts[UINT8_MAX + 1] = {0};
    bool quoted = false;
    char best = ',';

    for (text += strspn(text, " \r\n"); *text && (quoted || !strchr("\r\n", *text)); text++) {
        quoted ^= *text == '"';
        counts[(uint8_t)*text] += !quoted;
    }
    for (const char *separator = SEPARATORS; *separator; separator++)
        if (counts[(uint8_t)*separator] > counts[(uint8_t)best])
            best = *separator;
    return best;
}

/* NULL if there is no such header. */
static struct base_table *parse_exact(const char *path, const char *text, char separator,
                                      const char *const *wanted)
{
    struct reader reader = {new_table(path, separator), wanted, .exact = true};

    parse(&reader, text);
    if (!reader.table->n_columns) {
        base_table_free(reader.table);
        return NULL;
    }

    unsigned line = g_array_index(reader.table->lines, unsigned, 0);
    if (!reader.table->n_rows)
        base_die(BASE_EXIT_USAGE, "%s, line %u: the header has no rows below it.", path, line);
    if (reader.n_above)
        base_log("the header of %s is line %u; what is above it is left out.", path, line);
    return reader.table;
}

struct base_table *base_table_read_exact(const char *path, const char *const *wanted)
{
    g_autofree char *text = read_text(path);
    char likeliest = likeliest_separator(text);
    struct base_table *table = parse_exact(path, text, likeliest, wanted);

    for (const char *separator = SEPARATORS; !table && *separator; separator++)
        table = parse_exact(path, text, *separator, wanted);
    if (!table && !(table = parse_exact(path, text, likeliest, (const char *[]){NULL})))
        base_die(BASE_EXIT_USAGE, "%s, line 1: the file is empty.\nIt needs a header, and rows.", path);
    return table;
}

void base_table_free(struct base_table *table)
{
    g_ptr_array_unref(table->cells);
    g_array_unref(table->lines);
    g_string_chunk_free(table->storage);
    g_free(table->path);
    g_free(table);
}

int base_table_column(const struct base_table *table, const char *name)
{
    return find_name((char *const *)table->cells->pdata, table->n_columns, name);
}

bool base_table_number(const struct base_table *table, const char *text, double *out_number)
{
    char digits[NUMBER_MAX_LENGTH + 1], *end;

    if (g_strlcpy(digits, text, sizeof digits) >= sizeof digits || strpbrk(digits, "xX"))
        return false;

    char *comma = strchr(digits, ',');
    if (comma && table->separator != ';' && digits[0] != '0' && strspn(comma + 1, G_CSET_DIGITS) == 3)
        return false;
    if (comma)
        *comma = '.';
    double number = g_ascii_strtod(digits, &end);
    bool is_percent = end > digits && strcmp(end + strspn(end, " "), "%") == 0;
    if (end == digits || (*end && !is_percent) || !isfinite(number))
        return false;
    *out_number = is_percent ? number / 100 : number;
    return true;
}

void base_table_die(const struct base_table *table, size_t row, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    base_die(BASE_EXIT_USAGE, "%s, line %u: %s", table->path, base_table_line(table, row), message);
}
