/* The job as `fallow` takes it: a line for bash that calls task.bash, and the axes that fill it in. */
#include "dispatcher/jsdl/answer.h"
#include "dispatcher/jsdl/jsdl.h"

#define SCRIPT_VARIABLE "FALLOW_JSDL"
#define PLAIN_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./="

static const unsigned char script[] = {
#include "dispatcher/jsdl/task.bash.inc"
};

void jsdl_step_add(struct jsdl_job *job, const char *const *texts, size_t n_texts)
{
    const char **step = g_new0(const char *, n_texts + 1);

    for (size_t i = 0; i < n_texts; i++)
        if (!(step[i] = texts[i]))
            return;
    g_ptr_array_add(job->steps, step);
}

/* A task's values go by axis. */
static unsigned number_of(const struct jsdl_job *job, unsigned index)
{
    unsigned axis = jsdl_column_at(job, index)->axis, number = 1;

    for (unsigned i = 0; i < job->columns->len; i++)
        number += jsdl_column_at(job, i)->axis < axis || (jsdl_column_at(job, i)->axis == axis && i < index);
    return number;
}

/* fallow refuses a value such as a[$x] in a line that seems to have arithmetic: see wire/format/shell.c. */
static bool has_subscript(const struct jsdl_job *job)
{
    for (unsigned i = 0; i < job->columns->len; i++) {
        const GPtrArray *values = jsdl_column_at(job, i)->values;
        for (guint row = 0; row < values->len; row++)
            if (strchr(values->pdata[row], '['))
                return true;
    }
    return false;
}

/* Quotes a text in pieces, so that no two letters that could mean arithmetic stand together. */
static void append_parted(GString *out, const char *text)
{
    g_string_append_c(out, '\'');
    for (; *text; text++) {
        if (*text == '\'')
            g_string_append(out, "'\\''");
        else if (*text == '{')
            g_string_append(out, "''" WIRE_BRACE_TEXT);
        else
            g_string_append_c(g_string_append(out, strchr("([= ", *text) ? "''" : ""), *text);
    }
    g_string_append_c(out, '\'');
}

enum quoting {
    UNQUOTED,
    QUOTED,
    PARTED
};

static void append_template(GString *out, const struct jsdl_job *job, const char *text, enum quoting quoting)
{
    for (bool has_more = true; has_more;) {
        struct bytes before;
        unsigned index;

        has_more = jsdl_text_next(&text, &before, &index);
        g_autofree char *literal = bytes_to_text(before), *escaped = wire_template_escape(literal);
        g_autofree char *quoted = g_shell_quote(escaped);
        if (quoting == PARTED)
            append_parted(out, literal);
        else
            g_string_append(out,
                            quoting == QUOTED && literal[strspn(literal, PLAIN_LETTERS)] ? quoted : escaped);
        if (has_more && index == JSDL_TASK_NUMBER)
            g_string_append(out, "{#}");
        else if (has_more)
            g_string_append_printf(out, "{%u}", number_of(job, index));
    }
}

static void append_call(GString *line, const struct jsdl_job *job, const char *const *texts,
                        enum quoting quoting)
{
    for (const char *const *text = texts; *text; text++) {
        g_string_append(line, text == texts ? "" : " ");
        g_string_append(line, **text ? "" : "''");
        append_template(line, job, *text, quoting);
    }
}

static void append_apart(GString *line, const struct jsdl_job *job, char *const *shared)
{
    g_string_append(line, job->n_axes ? "jsdl_apart {#}; " : "jsdl_apart; ");
    for (unsigned axis = 0; axis < job->n_axes; axis++) {
        g_string_append(line, "jsdl_values");
        for (unsigned i = 0; i < job->columns->len; i++)
            if (jsdl_column_at(job, i)->axis == axis)
                g_string_append_printf(line, " {%u}", number_of(job, i));
        g_string_append(line, "; ");
    }
    for (; *shared; shared++)
        g_string_append_printf(line, "jsdl_share %s; ", g_shell_quote(*shared));
}

static GVariant *axes_of(const struct jsdl_job *job)
{
    GVariantBuilder axes;

    g_variant_builder_init(&axes, G_VARIANT_TYPE("a(uuay)"));
    for (unsigned axis = 0; axis < MAX(job->n_axes, 1); axis++) {
        GPtrArray *columns = g_ptr_array_new();
        GString *data = g_string_new(NULL);
        unsigned length = job->n_axes ? job->lengths[axis] : 1;

        for (unsigned i = 0; i < job->columns->len; i++)
            if (jsdl_column_at(job, i)->axis == axis)
                g_ptr_array_add(columns, jsdl_column_at(job, i)->values);
        for (unsigned row = 0; row < length; row++)
            for (guint i = 0; i < columns->len; i++)
                g_string_append_c(g_string_append(data, ((GPtrArray *)columns->pdata[i])->pdata[row]), '\0');
        g_variant_builder_add(&axes, "(uu@ay)", columns->len, length,
                              g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, data->str, data->len, 1));
    }
    return g_variant_builder_end(&axes);
}

GVariant *jsdl_answer(const struct jsdl_job *job, char *const *shared)
{
    bool needs_script = job->is_apart || job->steps->len;
    GString *line = g_string_new(NULL);
    enum quoting quoting = has_subscript(job) ? PARTED : QUOTED;
    GVariantBuilder inputs;

    /* Listings show only the start of a line, so it starts with the program's name. */
    if (needs_script) {
        append_call(line, job, (const char *[]){"true", job->executable, NULL}, quoting);
        g_string_append(line, "; eval \"$" SCRIPT_VARIABLE "\"; ");
    }
    if (job->is_apart)
        append_apart(line, job, shared);
    for (guint i = 0; i < job->steps->len; i++) {
        append_call(line, job, job->steps->pdata[i], quoting);
        g_string_append(line, "; ");
    }
    g_string_append(line, needs_script ? JSDL_LAUNCH " " : "env -- ");
    g_ptr_array_add(job->command, NULL);
    append_call(line, job, (const char *const *)job->command->pdata, quoting);

    g_variant_builder_init(&inputs, G_VARIANT_TYPE_STRING_ARRAY);
    for (guint i = 0; i < job->inputs->len; i++) {
        g_autoptr(GString) input = g_string_new(NULL);
        append_template(input, job, job->inputs->pdata[i], UNQUOTED);
        g_variant_builder_add(&inputs, "s", input->str);
    }

    const char *variable = g_strdup_printf(SCRIPT_VARIABLE "=_in_place=%d _is_mpi=%d\n%s", job->in_place,
                                           job->ranks > 0, (const char *)script);
    return g_variant_new("(ssassuuttd@a(uuay))", line->str, needs_script ? variable : "", &inputs,
                         job->architecture, job->ranks, job->shape.cores, job->shape.memory_bytes,
                         job->shape.disk_bytes, (double)job->shape.time_s, axes_of(job));
}
