/* The program, with its arguments, environment and streams. POSIX, HPC Profile and SPMD applications name
 * them alike. */
#include <unistd.h>

#include "dispatcher/jsdl/jsdl.h"

#define NOWHERE "/dev/null"

static const char *read_executable(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *path = jsdl_in_folder(job, text);
    bool is_bare = !strchr(text, '/');

    if (!*text || strchr(text, '=')) {
        jsdl_problem(job, node, "is \"%s\". Name a program, with no = in its path.", text);
        return NULL;
    }
    if (*text != '/' && jsdl_is_staged(job, text))
        return is_bare ? g_strconcat("./", text, NULL) : text;
    if (jsdl_text_varies(text) || (is_bare && g_find_program_in_path(text)))
        return text;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0)
        return is_bare ? g_strconcat("./", text, NULL) : text;
    jsdl_problem(job, node, "%s %s", text,
                 access(path, F_OK) == 0
                     ? "is not an executable file. Try `chmod +x` on it."
                     : "is not on this machine. Check its name, install it, or stage it in.");
    return NULL;
}

static const char *read_input(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    if (*text != '/' && jsdl_is_staged(job, text))
        return text;
    return jsdl_read_source(job, node, jsdl_in_folder(job, text)) ? text : NULL;
}

static const char *read_output(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    if (strcmp(text, NOWHERE) == 0)
        return text;
    if (*text != '/')
        return jsdl_read_name(job, node, text);
    if (!g_str_has_prefix(text, "/dev/") && !jsdl_text_varies(jsdl_text(job, node)))
        return jsdl_read_target(job, node, text) ? g_canonicalize_filename(text, NULL) : NULL;
    jsdl_problem(job, node, "is %s. Write a relative path; or remove it, to have the stream printed.", text);
    return NULL;
}

/* A stream is written in the task's folder, and comes home as a staged file does. */
static void add_stream(struct jsdl_job *job, const xmlNode *node, const char *step)
{
    const char *path = jsdl_path(job, node, read_output);

    if (!path || strcmp(path, NOWHERE) == 0) {
        JSDL_STEP(job, step, path);
        return;
    }

    const char *name = *path == '/' ? g_strconcat(".streams", path, NULL) : path;
    JSDL_STEP(job, step, name);
    if (!g_hash_table_contains(job->settled, name))
        jsdl_stage_out(job, "overwrite", name, jsdl_in_folder(job, path));
}

static void read_folder(struct jsdl_job *job, const xmlNode *node)
{
    job->folder =
        node ? jsdl_read_target(job, node, jsdl_located(job, node, jsdl_constant(job, node))) : NULL;
    if (job->folder && strcmp(job->folder, ".") == 0)
        job->folder = NULL;
    JSDL_STEP(job, "jsdl_folder", job->folder);
    if (job->folder && access(job->folder, F_OK) == 0)
        g_ptr_array_add(job->inputs, (char *)job->folder);
}

static void read_command(struct jsdl_job *job, xmlNode *program, const char *space)
{
    JSDL_EACH (variable, job, program, space, "Environment") {
        const xmlNode *attribute = jsdl_required(job, variable, NULL, "name");
        const char *name = attribute ? jsdl_constant(job, attribute) : "";
        if (attribute && (!*name || strchr(name, '=')))
            jsdl_problem(job, attribute, "is \"%s\". Give a variable's name, with no = in it.", name);
        g_ptr_array_add(job->command,
                        g_strconcat(name, "=", jsdl_located(job, variable, jsdl_text(job, variable)), NULL));
    }
    job->executable = jsdl_path(job, jsdl_required(job, program, space, "Executable"), read_executable);
    g_ptr_array_add(job->command, (char *)job->executable);
    JSDL_EACH (argument, job, program, space, "Argument")
        g_ptr_array_add(job->command, jsdl_located(job, argument, jsdl_text(job, argument)));

    const char *input = jsdl_path(job, jsdl_child(job, program, space, "Input"), read_input);
    JSDL_STEP(job, "jsdl_stdin", input);
    add_stream(job, jsdl_child(job, program, space, "Output"), "jsdl_stdout");
    add_stream(job, jsdl_child(job, program, space, "Error"), "jsdl_stderr");
}

xmlNode *jsdl_application_read(struct jsdl_job *job, xmlNode *description)
{
    static const struct {
        const char *space, *name, *inner_space;
    } kinds[] = {{JSDL_SPMD, "SPMDApplication", JSDL_POSIX},
                 {JSDL_POSIX, "POSIXApplication", JSDL_POSIX},
                 {JSDL_HPC, "HPCProfileApplication", JSDL_HPC}};
    xmlNode *application = jsdl_required(job, description, JSDL_CORE, "Application"), *program = NULL;
    const char *space = NULL;

    jsdl_take_labels(job, application,
                     (const char *[]){"ApplicationName", "ApplicationVersion", "Description", NULL});
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && !program; i++) {
        program = jsdl_child(job, application, kinds[i].space, kinds[i].name);
        space = kinds[i].inner_space;
    }
    if (application && !program)
        jsdl_problem(job, application,
                     "names no program. Add a POSIXApplication, HPCProfileApplication or "
                     "SPMDApplication with an Executable.");
    jsdl_attribute(job, program, "name");
    read_folder(job, jsdl_child(job, program, space, "WorkingDirectory"));
    jsdl_staging_read(job, description);
    read_command(job, program, space);
    return program;
}
