/* The functions of GFD.149: Values, LoopInteger and LoopDouble. */
#include <math.h>

#include "dispatcher/jsdl/jsdl.h"

#define MAX_DECIMALS 40
/* Of a step: so that rounding does not lose a loop's last value. */
#define END_TOLERANCE 1e-9
#define NEVER_ENDS "never gets from its start to its end. Check them, and the sign of its step."

bool jsdl_values_fit(struct jsdl_job *job, const xmlNode *node, double count)
{
    if (!(count + (double)job->n_values <= JSDL_MAX_VALUES)) {
        jsdl_problem(job, node,
                     "brings the document to more than %d values. Nest smaller Sweeps, or split the job.",
                     JSDL_MAX_VALUES);
        return false;
    }
    job->n_values += (size_t)count;
    return true;
}

static void add_integers(struct jsdl_job *job, xmlNode *loop, GPtrArray *values)
{
    g_autoptr(GHashTable) exceptions = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    gint64 start = 0, end = 0, step = 1, value;
    bool is_sound =
        jsdl_integer(job, jsdl_required(job, loop, NULL, "start"), G_MININT64, G_MAXINT64, &start);

    is_sound &= jsdl_integer(job, jsdl_required(job, loop, NULL, "end"), G_MININT64, G_MAXINT64, &end);
    jsdl_integer(job, jsdl_attribute(job, loop, "step"), G_MININT64, G_MAXINT64, &step);
    JSDL_EACH (each, job, loop, JSDL_FUNCTIONS, "Exception") {
        if (jsdl_integer(job, each, G_MININT64, G_MAXINT64, &value))
            g_hash_table_add(exceptions, g_memdup2(&value, sizeof value));
    }
    if (!is_sound)
        return;
    if (step == 0 || (end != start && (end < start) != (step < 0))) {
        jsdl_problem(job, loop, NEVER_ENDS);
        return;
    }

    __int128 count = ((__int128)end - start) / step + 1;
    for (__int128 i = jsdl_values_fit(job, loop, (double)count) ? 0 : count; i < count; i++) {
        value = (gint64)(start + i * step);
        if (!g_hash_table_contains(exceptions, &value))
            g_ptr_array_add(values, g_strdup_printf("%ld", value));
    }
}

/* How many it takes to write the number out: 2 for 0.25, and 4 for 2.5e-3. */
static int decimals_of(const xmlNode *node)
{
    const char *text = jsdl_content(node), *point = strchr(text, '.'), *exponent = strpbrk(text, "eE");
    double decimals = (point ? (double)strspn(point + 1, G_CSET_DIGITS) : 0) -
                      (exponent ? g_ascii_strtod(exponent + 1, NULL) : 0);

    return (int)CLAMP(decimals, 0, MAX_DECIMALS + 1);
}

static void add_doubles(struct jsdl_job *job, xmlNode *loop, GPtrArray *values)
{
    g_autoptr(GHashTable) exceptions = g_hash_table_new_full(g_double_hash, g_double_equal, g_free, NULL);
    const xmlNode *first = jsdl_required(job, loop, NULL, "start"),
                  *stride = jsdl_required(job, loop, NULL, "step");
    double start = 0, end = 0, step = 1, value;
    bool is_sound = jsdl_number(job, jsdl_required(job, loop, NULL, "end"), &end);

    is_sound &= jsdl_number(job, first, &start);
    is_sound &= jsdl_number(job, stride, &step);
    JSDL_EACH (each, job, loop, JSDL_FUNCTIONS, "Exception") {
        if (jsdl_number(job, each, &value))
            g_hash_table_add(exceptions, g_memdup2(&value, sizeof value));
    }
    if (!is_sound)
        return;

    double count = floor((end - start) / step + END_TOLERANCE) + 1;
    int decimals = MAX(decimals_of(first), decimals_of(stride));
    if (!isfinite(count) || !isfinite(step) || count < 1) {
        jsdl_problem(job, loop, NEVER_ENDS);
        return;
    }
    if (!jsdl_values_fit(job, loop, count))
        return;
    for (unsigned i = 0; i < (unsigned)count; i++) {
        value = start + i * step;
        value = fabs(value) < fabs(step) * END_TOLERANCE && i ? 0 : value;
        char *text = decimals > MAX_DECIMALS || fabs(value) >= 1e15
                         ? g_strdup_printf("%.15g", value)
                         : g_strdup_printf("%.*f", decimals, value);
        value = g_ascii_strtod(text, NULL);
        if (!g_hash_table_contains(exceptions, &value))
            g_ptr_array_add(values, text);
    }
}

GPtrArray *jsdl_function_values(struct jsdl_job *job, xmlNode *assignment)
{
    GPtrArray *values = g_ptr_array_new();
    guint n_problems = job->problems->len;
    xmlNode *function;

    if ((function = jsdl_child(job, assignment, JSDL_FUNCTIONS, "Values"))) {
        JSDL_EACH (value, job, function, JSDL_FUNCTIONS, "Value")
            g_ptr_array_add(values, jsdl_content(value));
    } else if ((function = jsdl_child(job, assignment, JSDL_FUNCTIONS, "LoopInteger"))) {
        add_integers(job, function, values);
    } else if ((function = jsdl_child(job, assignment, JSDL_FUNCTIONS, "LoopDouble"))) {
        add_doubles(job, function, values);
    }
    if (!values->len && job->problems->len == n_problems)
        jsdl_problem(job, assignment,
                     "has no values. Give it Values, a LoopInteger or a LoopDouble that has some.");
    return values;
}
