/* The parts of a command that could name files, and the tasks for which each has to be looked up.
 *
 * A part is filled in only as often as it can differ: once if it has no placeholder, once for each value if
 * it depends on one axis, and for each task only if it mixes axes. */
#include "dispatcher/submit/submit.h"

/* What ends a file's name inside a shell line, an option or a script given as an argument. */
#define DELIMITERS " \t\n|&;<>()`'\"=,:"

struct name {
    char *text;
    enum disp_naming naming;
    uint32_t axis; /* as in Input */
};

static uint32_t axis_of_column(const struct disp_sources *sources, int column)
{
    if (column <= WIRE_ALL_COLUMNS)
        return sources->n_axes == 1 ? 1 : WIRE_AXIS_TASK;
    return disp_sources_axis_of(sources, column);
}

static void add_once(GArray *names, const struct disp_sources *sources, const char *text,
                     enum disp_naming naming)
{
    struct name name = {.naming = naming};

    for (guint i = 0; i < names->len; i++)
        if (g_array_index(names, struct name, i).naming == naming &&
            strcmp(g_array_index(names, struct name, i).text, text) == 0)
            return;
    for (struct wire_placeholder each = {.end = text}; wire_template_find(each.end, &each);) {
        uint32_t axis = axis_of_column(sources, each.column);
        name.axis = name.axis == WIRE_AXIS_JOB || name.axis == axis ? axis : WIRE_AXIS_TASK;
    }
    name.text = g_strdup(text);
    g_array_append_val(names, name);
}

static void add_name(GArray *names, const struct disp_sources *sources, const char *text,
                     enum disp_naming naming)
{
    struct wire_placeholder first;
    bool varies = wire_template_find(text, &first);
    const char *slash = varies ? memrchr(text, '/', (size_t)(first.start - text)) : NULL;

    if (!strpbrk(text, "*?[,"))
        naming &= ~DISP_PATTERN;
    /* The folder of out/{}.txt is the same for every task. */
    if (slash) {
        g_autofree char *folder = g_strndup(text, (size_t)(slash - text));
        add_once(names, sources, folder, DISP_ENCLOSING);
    }
    if (!varies || first.start != text || *first.end || first.column != WIRE_ALL_COLUMNS) {
        add_once(names, sources, text, naming);
        return;
    }
    /* A lone {} is one word for each column. */
    for (uint32_t column = 1; column <= sources->n_columns; column++) {
        g_autofree char *one = g_strdup_printf("{%u%s", column, text + 1);
        add_once(names, sources, one, naming);
    }
}

static void add_word(GArray *names, const struct disp_sources *sources, const char *word,
                     enum disp_naming naming)
{
    g_auto(GStrv) parts = g_strsplit_set(word, DELIMITERS, -1);

    add_name(names, sources, word, naming);
    if (strchr(word, '='))
        add_name(names, sources, strchr(word, '=') + 1, naming);
    for (char **part = parts; *part; part++)
        if (**part)
            add_name(names, sources, *part, naming);
}

/* These come last, so that their files are shipped by the time that they are looked up. */
static void add_programs(GArray *names, const struct disp_job *job, const struct disp_sources *sources)
{
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);

    disp_programs_list(job->spec.kind, job->words, programs);
    for (guint i = 0; i < programs->len; i++)
        add_once(names, sources, strcmp(programs->pdata[i], "{}") == 0 ? "{1}" : programs->pdata[i],
                 DISP_PROGRAM);
}

GArray *disp_names_new(const struct disp_job *job, const struct disp_request *request,
                       const struct disp_sources *sources)
{
    GArray *names = g_array_new(FALSE, FALSE, sizeof(struct name));
    bool is_line = job->spec.kind == msg_TASK_SHELL;
    bool after_c = false;
    g_auto(GStrv) shell_words = NULL;

    for (guint i = 0; i < request->inputs->len; i++)
        add_name(names, sources, request->inputs->pdata[i], DISP_ASKED | DISP_PATTERN);
    if (is_line)
        g_shell_parse_argv(job->words[0], NULL, &shell_words, NULL);
    for (char **word = shell_words ? shell_words : job->words; *word; after_c = strcmp(*word++, "-c") == 0) {
        /* Inside a quoted script, a bare * is more often a multiplication than a wish for every file. */
        bool globs = (is_line || after_c) && !strstr(*word, " * ");
        add_word(names, sources, *word,
                 (globs ? DISP_PATTERN : DISP_NAMED) | (after_c ? DISP_SCRIPT : DISP_NAMED));
    }
    add_programs(names, job, sources);
    return names;
}

static void ship_scope(const GArray *names, uint32_t axis, uint64_t key, struct wire_values values,
                       GString *filled, struct disp_shipment *shipment)
{
    disp_shipment_enter(shipment, axis, key);
    for (guint i = 0; i < names->len; i++) {
        const struct name *name = &g_array_index(names, struct name, i);
        if (name->axis != axis)
            continue;

        wire_template_fill(g_string_truncate(filled, 0), name->text, values);
        if (name->naming & DISP_PROGRAM) {
            const char *path = disp_needs_find(shipment, filled->str);
            if (path) {
                g_hash_table_add(shipment->programs, (char *)path);
                disp_libraries_ship(shipment, path);
            }
            continue;
        }
        for (const char *word = filled->str; word < filled->str + filled->len; word += strlen(word) + 1) {
            const char *equals = name->naming & DISP_ASKED ? NULL : strchr(word, '=');
            shipment->wording = name->text;
            disp_shipment_add(shipment, word, name->naming);
            shipment->wording = NULL;
            if (equals)
                disp_shipment_add(shipment, equals + 1, name->naming);

            g_auto(GStrv) parts = name->naming & DISP_SCRIPT ? g_strsplit_set(word, DELIMITERS, -1) : NULL;
            for (char **part = parts; part && *part; part++)
                disp_shipment_add(shipment, *part, name->naming);
        }
    }
}

static void ship_for_all(const GArray *names, GString *filled, struct disp_shipment *shipment)
{
    ship_scope(names, WIRE_AXIS_JOB, 0, (struct wire_values){0}, filled, shipment);
    if (!shipment->hides_rest)
        disp_survey_add(shipment);
}

static bool has_scope(const GArray *names, uint32_t axis)
{
    for (guint i = 0; i < names->len; i++)
        if (g_array_index(names, struct name, i).axis == axis)
            return true;
    return false;
}

/* Steps to the next combination, the last axis fastest; `only` is the one axis to turn, or WIRE_AXIS_TASK. */
static bool turn(const struct disp_sources *sources, uint32_t only, size_t indices[WIRE_MAX_AXES])
{
    for (uint32_t axis = sources->n_axes; axis > 0; axis--) {
        if (only != WIRE_AXIS_TASK && only != axis)
            continue;
        if (++indices[axis - 1] < sources->axes[axis - 1].ends->len)
            return true;
        indices[axis - 1] = 0;
    }
    return false;
}

static void ship_along(const GArray *names, const struct disp_sources *sources, uint32_t axis,
                       GString *filled, struct disp_shipment *shipment)
{
    g_autoptr(GString) payload = g_string_new(NULL);
    size_t indices[WIRE_MAX_AXES] = {0};
    uint64_t key = sources->axes[0].first;

    for (bool more = has_scope(names, axis); more; more = turn(sources, axis, indices), key++) {
        g_string_truncate(payload, 0);
        for (uint32_t i = 0; i < sources->n_axes; i++)
            bytes_append(payload, disp_axis_value(&sources->axes[i], indices[i]));
        ship_scope(names, axis, key, (struct wire_values){bytes_of(payload), key, shipment->seed}, filled,
                   shipment);
    }
}

bool disp_names_ship_common(GArray *names, struct disp_shipment *shipment)
{
    g_autoptr(GString) filled = g_string_new(NULL);

    for (guint i = 0; i < names->len; i++)
        if (g_array_index(names, struct name, i).axis != WIRE_AXIS_JOB)
            g_array_index(names, struct name, i).axis = WIRE_AXIS_TASK;
    shipment->listings.round++;
    ship_for_all(names, filled, shipment);
    return has_scope(names, WIRE_AXIS_TASK);
}

void disp_names_ship_task(const GArray *names, struct wire_values values, struct disp_shipment *shipment)
{
    g_autoptr(GString) filled = g_string_new(NULL);
    ship_scope(names, WIRE_AXIS_TASK, values.task, values, filled, shipment);
}

void disp_names_ship(const GArray *names, const struct disp_sources *sources, bool first,
                     struct disp_shipment *shipment)
{
    g_autoptr(GString) filled = g_string_new(NULL);

    for (uint32_t i = 0; i < sources->n_axes; i++)
        if (sources->axes[i].ends->len == 0)
            return;

    shipment->listings.round++;
    if (first)
        ship_for_all(names, filled, shipment);
    for (uint32_t axis = 1; axis <= sources->n_axes; axis++)
        ship_along(names, sources, axis, filled, shipment);
    ship_along(names, sources, WIRE_AXIS_TASK, filled, shipment);
    disp_shipment_flush(shipment);
}
