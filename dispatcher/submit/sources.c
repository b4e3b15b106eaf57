/* Where values come from: the command line, files, and stdin. */
#include <fcntl.h>
#include <poll.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "dispatcher/submit/submit.h"

#define READ_BYTES (256 * KIB)
/* A portion of stdin ends at a pause, or at these bounds: each one costs the coordinator a commit. */
#define PORTION_PAUSE_MS 5
#define PORTION_MAX_S 0.2
#define PORTION_MAX_BYTES (4 * MIB)
#define SOURCE_MAX_BYTES (1024 * MIB)

bool disp_is_source_marker(const char *word)
{
    return g_strv_contains((const char *[]){":::", ":::+", "::::", "::::+", NULL}, word);
}

static struct disp_axis new_axis(uint32_t n_columns)
{
    return (struct disp_axis){n_columns, 0, g_string_new(NULL), g_array_new(FALSE, FALSE, sizeof(size_t))};
}

static void free_axis(struct disp_axis *axis)
{
    buffer_free(axis->data);
    g_array_unref(axis->ends);
}

static void end_value(struct disp_axis *axis)
{
    g_array_append_val(axis->ends, axis->data->len);
}

/* With its end, even an empty value takes room. */
static size_t bytes_held(const struct disp_axis *axis)
{
    return axis->data->len + axis->ends->len * sizeof(size_t);
}

static void check_length(const struct disp_axis *axis, size_t size, const char *source)
{
    if (size >= WIRE_PAYLOAD_MAX_BYTES)
        base_die(BASE_EXIT_USAGE,
                 "value %lu of %s is longer than %zu KiB, the most that a command can be given.\n"
                 "Put long values in files; if they end with NUL, use -0.",
                 axis->first + axis->ends->len + 1, source, WIRE_PAYLOAD_MAX_BYTES / KIB);
    if (bytes_held(axis) > SOURCE_MAX_BYTES)
        base_die(BASE_EXIT_USAGE, "%s holds more than 1 GiB of values.\nSplit the job.", source);
}

static void add_value(struct disp_axis *axis, struct bytes value, const char *source)
{
    check_length(axis, value.size, source);
    if (memchr(value.data, '\0', value.size))
        base_die(BASE_EXIT_USAGE,
                 "line %lu of %s holds a NUL byte.\nIf values end with NUL, use -0; if the file is UTF-16, "
                 "save it "
                 "as UTF-8.",
                 axis->first + axis->ends->len + 1, source);
    bytes_append(axis->data, value);
    g_string_append_c(axis->data, '\0');
    end_value(axis);
}

/* A list saved on Windows has a byte-order mark and carriage returns, which are no part of its values. */
static void add_line(struct disp_axis *axis, struct bytes line, char separator, const char *source)
{
    if (separator && axis->first + axis->ends->len == 0 && line.size >= 3 &&
        memcmp(line.data, "\xef\xbb\xbf", 3) == 0)
        line = bytes_after(line, 3);
    if (separator && line.size && line.data[line.size - 1] == '\r')
        line.size--;
    add_value(axis, line, source);
}

/* Reads once, and adds the lines that are complete. Returns false at the end. */
static bool read_lines(int fd, const char *source, char separator, GString *unread, struct disp_axis *axis)
{
    size_t kept = unread->len;
    ssize_t size =
        TEMP_FAILURE_RETRY(read(fd, g_string_set_size(unread, kept + READ_BYTES)->str + kept, READ_BYTES));

    if (size < 0 && errno != EAGAIN)
        base_die(BASE_EXIT_USAGE, "cannot read %s: %s.\nName a file with one value on each line.", source,
                 g_strerror(errno));
    if (size < 0)
        poll(&(struct pollfd){fd, POLLIN}, 1, -1);

    struct bytes rest = bytes_at(unread->str, kept + (size_t)MAX(size, 0));
    for (const uint8_t *end; (end = memchr(rest.data, separator, rest.size));) {
        add_line(axis, bytes_at(rest.data, (size_t)(end - rest.data)), separator, source);
        rest = bytes_after(rest, (size_t)(end - rest.data) + 1);
    }
    check_length(axis, rest.size, source);
    if (size == 0 && rest.size)
        add_line(axis, rest, separator, source);
    memmove(unread->str, rest.data, rest.size);
    g_string_truncate(unread, rest.size);
    return size != 0;
}

static bool is_blank(struct bytes value)
{
    return strspn((const char *)value.data, " \t") == value.size - 1;
}

/* In a list that a person saved, a blank line is no value; but between paired lists it holds a place. */
static struct disp_axis without_blanks(struct disp_axis all, bool keeps_places)
{
    struct disp_axis kept = new_axis(1);
    guint count = all.ends->len;

    while (count && is_blank(disp_axis_value(&all, count - 1)))
        count--;
    for (guint i = 0; i < count; i++) {
        if (keeps_places || !is_blank(disp_axis_value(&all, i))) {
            bytes_append(kept.data, disp_axis_value(&all, i));
            end_value(&kept);
        }
    }
    free_axis(&all);
    return kept;
}

static struct disp_axis read_file(const char *path, char separator, bool keeps_places)
{
    bool is_stdin = strcmp(path, "-") == 0;
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) unread = g_string_new(NULL);
    struct disp_axis axis = new_axis(1);

    if (fd < 0)
        base_die(BASE_EXIT_USAGE,
                 "cannot read %s: %s.\n:::: takes a file of values; ::: takes the values themselves.", path,
                 g_strerror(errno));
    while (read_lines(fd, is_stdin ? "stdin" : path, separator, unread, &axis))
        ;
    if (!separator || is_stdin)
        return axis;
    if (axis.ends->len == 1 && strchr(axis.data->str, '\r'))
        base_die(BASE_EXIT_USAGE,
                 "the lines of %s end with carriage returns alone.\nSave it with Unix or Windows line ends.",
                 path);
    return without_blanks(axis, keeps_places);
}

/* As in GNU parallel, each column loses the white space around it. */
static struct disp_axis split_columns(struct disp_axis whole, const GRegex *colsep)
{
    struct disp_axis split = new_axis(1);

    for (guint i = 0; i < whole.ends->len; i++) {
        g_auto(GStrv) columns = g_regex_split(colsep, (const char *)disp_axis_value(&whole, i).data, 0);
        uint32_t count = 0;
        for (; columns[count]; count++)
            g_string_append_c(g_string_append(split.data, g_strstrip(columns[count])), '\0');
        if (count == 0)
            g_string_append_c(split.data, '\0');
        if (i && MAX(count, 1) != split.n_columns && !split.ragged)
            split.ragged = i + 1;
        split.n_columns = MAX(split.n_columns, count);
        end_value(&split);
    }
    free_axis(&whole);
    return split;
}

/* Replaces the last `n_axes` axes with one of `count` values. An axis with fewer starts again. */
static void join_last(struct disp_sources *sources, uint32_t n_axes, guint count)
{
    struct disp_axis *end = sources->axes + sources->n_axes, *first = end - n_axes, joined = new_axis(0);

    for (guint i = 0; i < count; i++) {
        for (const struct disp_axis *axis = first; axis < end; axis++)
            bytes_append(joined.data, disp_axis_value(axis, i % axis->ends->len));
        check_length(&joined, 0, "the linked source");
        end_value(&joined);
    }
    for (struct disp_axis *axis = first; axis < end; axis++) {
        joined.n_columns += axis->n_columns;
        joined.ragged = axis->ragged;
        free_axis(axis);
    }
    *first = joined;
    sources->n_axes -= n_axes - 1;
}

static void add_source(struct disp_sources *sources, struct disp_axis more, bool linked)
{
    const struct disp_axis *last = sources->n_axes ? &sources->axes[sources->n_axes - 1] : NULL;

    if (last && last->ragged)
        base_die(BASE_EXIT_USAGE,
                 "--colsep cuts value %lu of a source into more or fewer columns than those before it, which "
                 "would "
                 "renumber the next source's.\nMake them even, or put that source last.",
                 last->ragged);
    if (sources->n_axes == WIRE_MAX_AXES)
        base_die(BASE_EXIT_USAGE, "a job can combine at most %d sources.", WIRE_MAX_AXES);
    if (sources->colsep)
        more = split_columns(more, sources->colsep);
    sources->n_columns += more.n_columns;
    sources->axes[sources->n_axes++] = more;

    size_t total_bytes = 0;
    for (uint32_t i = 0; i < sources->n_axes; i++)
        total_bytes += bytes_held(&sources->axes[i]);
    if (total_bytes > SOURCE_MAX_BYTES)
        base_die(BASE_EXIT_USAGE, "the sources hold more than 1 GiB of values.\nSplit the job.");
    if (!linked || !last)
        return;

    if (last->ends->len != more.ends->len)
        base_log("linked sources have %u and %u values; those without a partner are left out.",
                 last->ends->len, more.ends->len);
    join_last(sources, 2, MIN(last->ends->len, more.ends->len));
}

/* Joins all axes into one, as long as the longest: the shorter ones start again. */
static void wrap_together(struct disp_sources *sources)
{
    guint count = 0;

    for (uint32_t i = 0; i < sources->n_axes; i++)
        count = MAX(count, sources->axes[i].ends->len);
    for (uint32_t i = 0; i < sources->n_axes; i++)
        count = sources->axes[i].ends->len ? count : 0;
    join_last(sources, sources->n_axes, count);
}

static struct disp_axis axis_of_table(const struct base_table *table)
{
    struct disp_axis axis = new_axis((uint32_t)table->n_columns);

    for (size_t row = 0; row < table->n_rows; row++) {
        size_t start = axis.data->len;
        for (size_t column = 0; column < table->n_columns; column++)
            g_string_append_c(g_string_append(axis.data, base_table_cell(table, row, column)), '\0');
        check_length(&axis, axis.data->len - start, table->path);
        end_value(&axis);
    }
    return axis;
}

static struct disp_axis axis_of_words(char *const *words, size_t n_words, bool takes_range)
{
    struct disp_axis axis = new_axis(1);
    struct disp_range range = {0};

    if (takes_range && n_words == 1 && disp_range_parse(words[0], &range))
        n_words = 0;
    for (uint64_t i = 0; i < range.count; i++) {
        disp_range_append(&range, i, axis.data);
        end_value(&axis);
    }
    for (size_t i = 0; i < n_words; i++)
        add_value(&axis, bytes_of_text(words[i]), "the command line");
    return axis;
}

static GRegex *compile_colsep(const char *pattern)
{
    GError *error = NULL;
    GRegex *regex = g_regex_new(pattern, G_REGEX_RAW, 0, &error);

    if (!regex)
        base_die(BASE_EXIT_USAGE, "--colsep takes a regular expression, such as , or '\\t': %s.",
                 error->message);
    if (g_regex_match(regex, "", 0, NULL))
        base_die(BASE_EXIT_USAGE,
                 "--colsep '%s' is a regular expression that would cut between all letters.\n"
                 "Put a backslash before a special character, as in '\\|'.",
                 pattern);
    return regex;
}

static void add_marked_sources(struct disp_sources *sources, char **words, const struct disp_request *request)
{
    bool pairs = request->link || g_strv_contains((const char *const *)words, ":::+") ||
                 g_strv_contains((const char *const *)words, "::::+");

    while (*words) {
        const char *marker = *words++;
        bool linked = g_str_has_suffix(marker, "+") && !request->link;

        if (g_str_has_prefix(marker, "::::")) {
            if (!*words || disp_is_source_marker(*words))
                base_die(BASE_EXIT_USAGE, "%s needs a file of values after it.", marker);
            for (; *words && !disp_is_source_marker(*words); words++)
                add_source(sources, read_file(*words, sources->separator, pairs), linked);
            continue;
        }

        char **first = words;
        while (*words && !disp_is_source_marker(*words))
            words++;
        if (!*words && g_strv_contains((const char *[]){"-k", "--keep-order", "--detach", NULL}, words[-1]))
            base_log("%s is taken as a value; options go before the command.", words[-1]);
        add_source(sources, axis_of_words(first, (size_t)(words - first), !request->no_ranges), linked);
    }
}

static void add_ready_axes(struct disp_sources *sources, GVariant *axes)
{
    GVariantIter each;
    GVariant *data;

    g_variant_iter_init(&each, axes);
    for (uint32_t n_columns, count; g_variant_iter_loop(&each, "(uu@ay)", &n_columns, &count, &data);) {
        struct bytes rest = bytes_at(g_variant_get_data(data), g_variant_get_size(data)), column;
        struct disp_axis axis = new_axis(n_columns);

        while (count--) {
            size_t start = axis.data->len;
            for (uint32_t i = 0; i < n_columns && wire_payload_next(&rest, &column); i++)
                bytes_append(axis.data, bytes_at(column.data, column.size + 1));
            check_length(&axis, axis.data->len - start, "a Sweep");
            end_value(&axis);
        }
        add_source(sources, axis, false);
    }
}

void disp_sources_init(struct disp_sources *sources, const struct disp_request *request, size_t n_words)
{
    char **words = request->arguments + n_words;

    *sources = (struct disp_sources){.separator = request->separator};
    if (request->axes) {
        add_ready_axes(sources, request->axes);
        return;
    }
    if (request->once) {
        add_source(sources, new_axis(0), false);
        end_value(&sources->axes[0]);
        return;
    }
    if (request->params) {
        sources->table = disp_params_read(request->params, request->arguments, n_words);
        add_source(sources, axis_of_table(sources->table), false);
    }
    sources->colsep = request->colsep ? compile_colsep(request->colsep) : NULL;
    if (*words || sources->table) {
        add_marked_sources(sources, words, request);
        if (request->link)
            wrap_together(sources);
        return;
    }

    if (isatty(STDIN_FILENO))
        base_log("reading values from the terminal, one on each line; Ctrl-D ends them.");
    /* Only after the last line is it known how many columns there are, or which values are repeated. */
    sources->streaming = !sources->colsep && !request->resume;
    sources->unread = g_string_new(NULL);
    add_source(sources, sources->streaming ? new_axis(1) : read_file("-", sources->separator, false), false);
}

uint32_t disp_sources_axis_of(const struct disp_sources *sources, int column)
{
    uint32_t axis = 0;

    while (column > 0 && axis < sources->n_axes)
        column -= (int)sources->axes[axis++].n_columns;
    return axis;
}

void disp_sources_read(struct disp_sources *sources)
{
    struct disp_axis *axis = &sources->axes[0];

    axis->first += axis->ends->len;
    g_array_set_size(axis->ends, 0);
    g_string_truncate(axis->data, 0);
    while (sources->streaming && axis->ends->len == 0)
        sources->streaming = read_lines(STDIN_FILENO, "stdin", sources->separator, sources->unread, axis);

    int64_t start_mono_ns = base_mono_ns();
    while (sources->streaming && axis->data->len < PORTION_MAX_BYTES &&
           base_seconds_since(start_mono_ns) < PORTION_MAX_S &&
           poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, PORTION_PAUSE_MS) > 0)
        sources->streaming = read_lines(STDIN_FILENO, "stdin", sources->separator, sources->unread, axis);
}
