/* What nodes hold, with marks where a sweep varies it. */
#include <math.h>

#include "base/paths.h"
#include "dispatcher/jsdl/jsdl.h"

char *jsdl_content(const xmlNode *node)
{
    return (char *)xmlNodeGetContent(node);
}

char *jsdl_mark(unsigned column)
{
    return g_strdup_printf("%c%u%c", JSDL_MARKS[0], column, JSDL_MARKS[1]);
}

bool jsdl_text_next(const char **text, struct bytes *out_before, unsigned *out_column)
{
    const char *mark = strchrnul(*text, JSDL_MARKS[0]);
    char *end;

    *out_before = bytes_at(*text, (size_t)(mark - *text));
    if (!*mark)
        return false;
    *out_column = (unsigned)strtoul(mark + 1, &end, 10);
    *text = end + 1;
    return true;
}

char *jsdl_text(const struct jsdl_job *job, const xmlNode *node)
{
    GString *text = g_string_new(jsdl_content(node));

    /* From the last stretch to the first, so that the others stay in their places. */
    for (long before = LONG_MAX;;) {
        const struct jsdl_column *last = NULL;
        unsigned index = 0;
        for (unsigned i = 0; i < job->columns->len; i++) {
            const struct jsdl_column *column = jsdl_column_at(job, i);
            if (column->node == node && column->start < before && (!last || column->start > last->start)) {
                last = column;
                index = i;
            }
        }
        if (!last)
            return g_string_free(text, FALSE);

        gssize offset = g_utf8_offset_to_pointer(text->str, before = last->start) - text->str;
        g_string_insert(g_string_erase(text, offset, (gssize)strlen(last->otherwise)), offset,
                        jsdl_mark(index));
    }
}

char *jsdl_constant(struct jsdl_job *job, const xmlNode *node)
{
    if (jsdl_text_varies(jsdl_text(job, node)))
        jsdl_problem(job, node,
                     "cannot be swept: it is the same for all of a job's tasks. Make a job for each value.");
    return g_strstrip(jsdl_content(node));
}

const char *jsdl_file_system(struct jsdl_job *job, const xmlNode *node)
{
    const char *name = node ? jsdl_constant(job, node) : "";

    if (strcmp(name, "ROOT") == 0)
        return "/";
    if (g_strv_contains((const char *[]){"HOME", "TMP", "SCRATCH", NULL}, name))
        return ".";
    if (node)
        jsdl_problem(job, node, "is \"%s\", which fallow does not have. Write HOME, TMP, SCRATCH or ROOT.",
                     name);
    return NULL;
}

char *jsdl_located(struct jsdl_job *job, const xmlNode *node, char *text)
{
    const xmlNode *name = xmlStrEqual(node->name, BAD_CAST "FileName")
                              ? jsdl_child(job, node->parent, JSDL_CORE, "FilesystemName")
                              : jsdl_attribute(job, (xmlNode *)node, "filesystemName");
    const char *root = jsdl_file_system(job, name);

    if (root && *root == '.' && job->folder)
        jsdl_problem(job, name, "cannot be honoured: paths start from the WorkingDirectory. Remove either.");
    return root ? g_build_filename(root, g_strstrip(text), NULL) : text;
}

bool jsdl_number(struct jsdl_job *job, const xmlNode *node, double *out_number)
{
    if (!node)
        return false;

    char *text = jsdl_constant(job, node), *end;
    double number = g_ascii_strtod(text, &end);
    if (end == text || *end || isnan(number)) {
        jsdl_problem(job, node, "is \"%s\". Write a number, such as 2.5 or 1e9, with no unit.", text);
        return false;
    }
    *out_number = number;
    return true;
}

bool jsdl_integer(struct jsdl_job *job, const xmlNode *node, gint64 min, gint64 max, gint64 *out_number)
{
    if (!node)
        return false;
    if (g_ascii_string_to_signed(jsdl_constant(job, node), 10, min, max, out_number, NULL))
        return true;
    jsdl_problem(job, node, "is \"%s\". Write a whole number from %ld to %ld.", jsdl_constant(job, node), min,
                 max);
    return false;
}

bool jsdl_is_true(struct jsdl_job *job, const xmlNode *node)
{
    const char *text = node ? jsdl_constant(job, node) : "false";
    bool is_true = g_strv_contains((const char *[]){"true", "1", NULL}, text);

    if (!is_true && !g_strv_contains((const char *[]){"false", "0", NULL}, text))
        jsdl_problem(job, node, "is \"%s\". Write true or false.", text);
    return is_true;
}

/* The text with one axis's columns filled in. Those of other axes are left out. */
static char *fill(const struct jsdl_job *job, const char *text, unsigned axis, unsigned row)
{
    GString *filled = g_string_new(NULL);
    struct bytes before;

    for (unsigned index; jsdl_text_next(&text, &before, &index);) {
        bytes_append(filled, before);
        if (jsdl_column_at(job, index)->axis == axis)
            g_string_append(filled, jsdl_column_at(job, index)->values->pdata[row]);
    }
    bytes_append(filled, before);
    return g_string_free(filled, FALSE);
}

/* No column can hold a path that depends on several axes. So it is read once, marks and all, and its values
 * must be such that they cannot change how it reads. */
static const char *read_across_axes(struct jsdl_job *job, const xmlNode *node, const char *text,
                                    jsdl_reader *read)
{
    struct bytes before;
    unsigned index;

    for (const char *rest = text; jsdl_text_next(&rest, &before, &index);) {
        const GPtrArray *values = jsdl_column_at(job, index)->values;
        for (guint i = 0; i < values->len; i++) {
            if (base_path_is_beneath(bytes_of_text(values->pdata[i])) && !strpbrk(values->pdata[i], "%:"))
                continue;
            jsdl_problem(job, node,
                         "is varied by several Sweeps, and \"%s\" is no plain name. Vary it in one.",
                         (const char *)values->pdata[i]);
            return NULL;
        }
    }
    return read(job, node, text);
}

const char *jsdl_path(struct jsdl_job *job, const xmlNode *node, jsdl_reader *read)
{
    const char *text = node ? jsdl_located(job, node, g_strstrip(jsdl_text(job, node))) : NULL;
    unsigned axis = WIRE_MAX_AXES, index;
    struct bytes before;

    if (!text || !jsdl_text_varies(text))
        return text ? read(job, node, text) : NULL;
    for (const char *rest = text; jsdl_text_next(&rest, &before, &index);
         axis = jsdl_column_at(job, index)->axis)
        if (axis != WIRE_MAX_AXES && axis != jsdl_column_at(job, index)->axis)
            return read_across_axes(job, node, text, read);

    struct jsdl_column derived = {.axis = axis, .values = g_ptr_array_new()};
    bool is_as_written = true;
    for (unsigned row = 0; row < job->lengths[axis]; row++) {
        const char *filled = fill(job, text, axis, row), *path = read(job, node, filled);
        if (!path)
            return NULL;
        is_as_written &= strcmp(path, filled) == 0;
        g_ptr_array_add(derived.values, (char *)path);
    }
    if (is_as_written)
        return text;
    if (job->columns->len == WIRE_MAX_COLUMN) {
        jsdl_problem(job, node, "is one swept path too many. Vary fewer.");
        return NULL;
    }
    g_ptr_array_add(job->columns, g_memdup2(&derived, sizeof derived));
    return jsdl_mark(job->columns->len - 1);
}

bool jsdl_text_tells_tasks_apart(const struct jsdl_job *job, const char *text)
{
    for (unsigned axis = 0; axis < job->n_axes; axis++) {
        g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        for (unsigned row = 0; row < job->lengths[axis]; row++)
            if (!g_hash_table_add(seen, fill(job, text, axis, row)))
                return false;
    }
    return true;
}
