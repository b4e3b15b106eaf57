/* Sweeps (GFD.149) as a job's axes.
 *
 * A Sweep's Assignments advance together, so they are the columns of one axis, and a Sweep inside it is the
 * next axis. Sweeps side by side follow each other, which no product of axes can say: they and all inside
 * them are written out as one last axis. */
#include <libxml/xpath.h>
#include <libxml/xpathInternals.h>

#include "dispatcher/jsdl/jsdl.h"

#define MAX_XPATH_STEPS 20000000

struct setting {
    struct jsdl_column *column;
    const GPtrArray *values;
};

struct sweep {
    const xmlNode *node;
    const struct sweep *outer;
    GArray *settings;
    GPtrArray *inner;
    unsigned length;
    double n_rows; /* with all that is inside it */
};

/* ---- Parameters */

static bool is_assigned(const struct sweep *sweep, const struct jsdl_column *column)
{
    for (; sweep; sweep = sweep->outer)
        for (guint i = 0; i < sweep->settings->len; i++)
            if (g_array_index(sweep->settings, struct setting, i).column == column)
                return true;
    return false;
}

static bool overlap(const struct jsdl_column *a, const struct jsdl_column *b)
{
    if (a->node || b->node)
        return a->node == b->node && (a->start == b->start || (a->start < b->end && b->start < a->end));
    return strcmp(a->file, b->file) == 0 && strcmp(a->token, b->token) == 0;
}

static void assign(struct jsdl_job *job, struct sweep *sweep, const xmlNode *parameter,
                   struct jsdl_column wanted, const GPtrArray *values)
{
    struct jsdl_column *column = NULL;

    for (unsigned i = 0; i < job->columns->len && !column; i++)
        column = overlap(jsdl_column_at(job, i), &wanted) ? jsdl_column_at(job, i) : NULL;
    if (column &&
        (column->start != wanted.start || column->end != wanted.end || is_assigned(sweep, column))) {
        jsdl_problem(job, parameter, "selects text that is assigned elsewhere too. Give each its own.");
        return;
    }
    if (!column && job->columns->len == WIRE_MAX_COLUMN) {
        jsdl_problem(job, parameter, "is past the limit of %d parameters. Vary fewer.", WIRE_MAX_COLUMN);
        return;
    }
    if (!column)
        g_ptr_array_add(job->columns, column = g_memdup2(&wanted, sizeof wanted));
    g_array_append_vals(sweep->settings, &(struct setting){column, values}, 1);
}

static void keep_quiet(void *context, const char *format, ...)
{
}

static bool is_in_description(const xmlNode *node)
{
    while (node && !xmlStrEqual(node->name, BAD_CAST "JobDescription"))
        node = node->parent;
    return node != NULL;
}

/* The one element or attribute that `path` selects, or NULL. */
static xmlNode *select_node(struct jsdl_job *job, xmlXPathContext *context, const xmlNode *match,
                            const char *path)
{
    const xmlXPathObject *found = xmlXPathEval(BAD_CAST path, context);
    int count = found && found->type == XPATH_NODESET ? xmlXPathNodeSetGetLength(found->nodesetval) : -1;

    if (count < 0) {
        jsdl_problem(job, match,
                     "is neither an XPath to a node nor substring(XPATH, START, LENGTH), or takes too "
                     "long. Check it, and that each prefix has a NamespaceBinding.");
        return NULL;
    }
    if (count != 1) {
        jsdl_problem(job, match, "selects %d nodes. Make it select one, as in //posix:Argument[2].", count);
        return NULL;
    }

    xmlNode *node = found->nodesetval->nodeTab[0];
    node = node->type == XML_TEXT_NODE ? node->parent : node;
    if ((node->type == XML_ATTRIBUTE_NODE ||
         (node->type == XML_ELEMENT_NODE && !xmlFirstElementChild(node))) &&
        is_in_description(node))
        return node;
    jsdl_problem(job, match,
                 "selects no text. Select an attribute or an innermost element of JobDescription.");
    return NULL;
}

static void read_document_node(struct jsdl_job *job, struct sweep *sweep, xmlNode *parameter,
                               const GPtrArray *values)
{
    xmlXPathContext *context = xmlXPathNewContext(parameter->doc);
    const xmlNode *match = jsdl_required(job, parameter, JSDL_SWEEP, "Match");

    context->node = (xmlNode *)parameter->doc;
    context->opLimit = MAX_XPATH_STEPS;
    for (xmlNs **space = xmlGetNsList(parameter->doc, parameter); space && *space; space++)
        xmlXPathRegisterNs(context, (*space)->prefix, (*space)->href);
    JSDL_EACH (binding, job, parameter, JSDL_SWEEP, "NamespaceBinding") {
        const xmlNode *prefix = jsdl_required(job, binding, NULL, "prefix"),
                      *space = jsdl_required(job, binding, NULL, "ns");
        if (prefix && space)
            xmlXPathRegisterNs(context, BAD_CAST jsdl_constant(job, prefix),
                               BAD_CAST jsdl_constant(job, space));
    }
    if (!match)
        return;

    /* XPath's own substring() gives the text, and not its place. */
    const char *path = jsdl_constant(job, match);
    g_auto(GStrv) parts = g_regex_split_simple(
        "^(?:fn:)?substring\\s*\\((.*?),\\s*([0-9]{1,9})\\s*(?:,\\s*([0-9]{1,9})\\s*)?\\)$", path,
        G_REGEX_DOTALL, 0);
    bool is_part = g_strv_length(parts) > 2;
    const xmlNode *node = select_node(job, context, match, is_part ? parts[1] : path);
    if (!node)
        return;

    const char *text = jsdl_content(node);
    long length = g_utf8_strlen(text, -1), start = is_part ? strtol(parts[2], NULL, 10) - 1 : 0;
    long end = is_part && parts[3] && *parts[3] ? MIN(start + strtol(parts[3], NULL, 10), length) : length;
    if (is_part && (start < 0 || start >= end))
        jsdl_problem(job, match, "selects no letter of \"%s\". The first is number 1.", text);
    else
        assign(job, sweep, match,
               (struct jsdl_column){node, start, end, .otherwise = g_utf8_substring(text, start, end)},
               values);
}

static void read_file_sweep(struct jsdl_job *job, struct sweep *sweep, xmlNode *parameter,
                            const GPtrArray *values)
{
    jsdl_required(job, parameter, JSDL_FILE_SWEEP, "TemplateFile");
    jsdl_required(job, parameter, JSDL_FILE_SWEEP, "FileToken");
    JSDL_EACH (file, job, parameter, JSDL_FILE_SWEEP, "TemplateFile") {
        const char *name = jsdl_path(job, jsdl_required(job, file, JSDL_CORE, "FileName"), jsdl_read_name);
        JSDL_EACH (token, job, parameter, JSDL_FILE_SWEEP, "FileToken") {
            const xmlNode *value = jsdl_required(job, token, NULL, "value"),
                          *otherwise = jsdl_attribute(job, token, "assignDefault");
            if (value && !*jsdl_content(value))
                jsdl_problem(job, value, "is empty. Give the text to replace.");
            else if (name && value)
                assign(job, sweep, token,
                       (struct jsdl_column){.file = name,
                                            .token = jsdl_content(value),
                                            .otherwise = jsdl_content(otherwise ? otherwise : value)},
                       values);
        }
    }
}

static void read_assignment(struct jsdl_job *job, struct sweep *sweep, xmlNode *assignment)
{
    GPtrArray *values = jsdl_function_values(job, assignment);
    bool has_parameter = false;

    if (sweep->length && values->len && values->len != sweep->length)
        jsdl_problem(job, assignment,
                     "has %u values, and the one before it %u. Make them equal, or nest a Sweep.",
                     values->len, sweep->length);
    sweep->length = MAX(sweep->length, values->len);
    JSDL_EACH (parameter, job, assignment, JSDL_SWEEP, "DocumentNode") {
        read_document_node(job, sweep, parameter, values);
        has_parameter = true;
    }
    JSDL_EACH (parameter, job, assignment, JSDL_FILE_SWEEP, "FileSweep") {
        read_file_sweep(job, sweep, parameter, values);
        has_parameter = true;
    }
    if (!has_parameter)
        jsdl_problem(job, assignment, "varies nothing. Add a DocumentNode or a FileSweep.");
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the document's depth */
static struct sweep *read_sweep(struct jsdl_job *job, xmlNode *node, const struct sweep *outer)
{
    struct sweep *sweep = g_new(struct sweep, 1);
    double n_inner_rows = 0;

    *sweep =
        (struct sweep){node, outer, g_array_new(FALSE, FALSE, sizeof(struct setting)), g_ptr_array_new()};
    if (outer && jsdl_required(job, node, JSDL_SWEEP, "Assignment")) {
        JSDL_EACH (assignment, job, node, JSDL_SWEEP, "Assignment")
            read_assignment(job, sweep, assignment);
    }
    JSDL_EACH (child, job, node, JSDL_SWEEP, "Sweep") {
        struct sweep *inner = read_sweep(job, child, sweep);
        g_ptr_array_add(sweep->inner, inner);
        n_inner_rows += inner->n_rows;
    }
    sweep->n_rows = MAX(sweep->length, 1) * MAX(n_inner_rows, 1);
    return sweep;
}

/* ---- Axes */

/* Past the end, its columns are as the document has them. */
static void turn_to(const struct sweep *sweep, unsigned row)
{
    for (guint i = 0; i < sweep->settings->len; i++) {
        const struct setting *setting = &g_array_index(sweep->settings, struct setting, i);
        setting->column->current = row < setting->values->len ? setting->values->pdata[row] : NULL;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): likewise */
static void add_rows(struct jsdl_job *job, const GPtrArray *sweeps)
{
    for (guint i = 0; i < sweeps->len; i++) {
        const struct sweep *sweep = sweeps->pdata[i];
        for (unsigned row = 0; turn_to(sweep, row), row < sweep->length; row++)
            add_rows(job, sweep->inner);
    }
    if (sweeps->len)
        return;
    job->lengths[job->n_axes]++;
    for (unsigned i = 0; i < job->columns->len; i++) {
        const struct jsdl_column *column = jsdl_column_at(job, i);
        if (column->axis == job->n_axes)
            g_ptr_array_add(column->values, (char *)(column->current ? column->current : column->otherwise));
    }
}

static void make_axes(struct jsdl_job *job, const struct sweep *outer)
{
    guint n_left = job->columns->len;

    for (; outer->inner->len == 1 && job->n_axes < WIRE_MAX_AXES - 1; job->n_axes++) {
        outer = outer->inner->pdata[0];
        job->lengths[job->n_axes] = outer->length;
        n_left -= outer->settings->len;
        for (guint i = 0; i < outer->settings->len; i++) {
            const struct setting *setting = &g_array_index(outer->settings, struct setting, i);
            setting->column->axis = job->n_axes;
            setting->column->values = (GPtrArray *)setting->values;
        }
    }
    job->n_values = 0;
    if (!outer->inner->len ||
        !jsdl_values_fit(job, outer->node, outer->n_rows / MAX(outer->length, 1) * n_left))
        return;
    for (unsigned i = 0; i < job->columns->len; i++) {
        struct jsdl_column *column = jsdl_column_at(job, i);
        column->axis = column->values ? column->axis : job->n_axes;
        column->values = column->values ? column->values : g_ptr_array_new();
    }
    add_rows(job, outer->inner);
    job->n_axes++;
}

void jsdl_sweeps_read(struct jsdl_job *job, xmlNode *root)
{
    guint n_problems = job->problems->len;

    xmlSetGenericErrorFunc(NULL, keep_quiet);
    const struct sweep *all = read_sweep(job, root, NULL);
    if (job->problems->len == n_problems)
        make_axes(job, all);
    /* The rest of the document is still checked, as it stands. */
    if (job->problems->len != n_problems) {
        g_ptr_array_set_size(job->columns, 0);
        job->n_axes = 0;
    }
    job->is_apart = all->inner->len > 0;
}
