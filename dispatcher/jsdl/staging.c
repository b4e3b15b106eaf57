/* DataStaging, and what makes a path acceptable. */
#include <errno.h>
#include <unistd.h>

#include "base/paths.h"
#include "dispatcher/jsdl/jsdl.h"
#include "wire/format/software.h"

/* Relative if it lies in the working folder, and otherwise absolute. */
static const char *tidy(const char *path)
{
    const char *here = g_canonicalize_filename(g_get_current_dir(), NULL);
    const char *absolute = g_canonicalize_filename(path, here), *within = base_path_within(here, absolute);

    return !within ? absolute : *within ? within : ".";
}

const char *jsdl_in_folder(const struct jsdl_job *job, const char *path)
{
    return tidy(job->folder && *path != '/' ? g_build_filename(job->folder, path, NULL) : path);
}

const char *jsdl_read_name(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *name = tidy(text);

    if (*text != '/' && base_path_is_beneath(bytes_of_text(name)))
        return name;
    jsdl_problem(job, node, "is \"%s\", which is not inside the job's folder. Write a relative path.", text);
    return NULL;
}

const char *jsdl_read_source(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    if (jsdl_text_varies(text) || access(text, R_OK) == 0)
        return tidy(text);
    jsdl_problem(job, node, "names %s, which cannot be read: %s. Check its name and your working folder.",
                 text, g_strerror(errno));
    return NULL;
}

const char *jsdl_read_target(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *path = tidy(text);

    if (*path != '/' || job->in_place)
        return path;
    jsdl_problem(job, node, "names %s, but a pool writes only inside the working folder. Use a path there.",
                 text);
    return NULL;
}

static const char *local_path(struct jsdl_job *job, const xmlNode *node, const char *uri)
{
    const char *scheme = g_uri_peek_scheme(uri), *rest = scheme ? strchr(uri, ':') + 1 : uri;

    if (g_str_has_prefix(rest, "//localhost/"))
        rest += strlen("//localhost");
    else if (g_str_has_prefix(rest, "///") || g_str_has_prefix(rest, "//./"))
        rest += strlen("//");
    if ((scheme && strcmp(scheme, "file") != 0) || g_str_has_prefix(rest, "//")) {
        jsdl_problem(job, node,
                     "%s is not a local file, and fallow transfers no other. Use a path or file:///PATH, "
                     "and copy the file yourself.",
                     uri);
        return NULL;
    }

    const char *path = g_uri_unescape_string(rest, JSDL_MARKS);
    if (path && *path && g_utf8_validate(path, -1, NULL))
        return path;
    jsdl_problem(job, node, "\"%s\" is not a path in UTF-8. Write a percent sign as %%25.", uri);
    return NULL;
}

static const char *read_source_uri(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *path = local_path(job, node, text);
    return path ? jsdl_read_source(job, node, path) : NULL;
}

static const char *read_target_uri(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *path = local_path(job, node, text);
    const char *target = path ? jsdl_read_target(job, node, path) : NULL;

    /* The slash asks for a place inside that folder. */
    if (target && (g_str_has_suffix(path, "/") || strcmp(target, ".") == 0))
        return g_strconcat(target, "/", NULL);
    return target;
}

static const char *read_staged_name(struct jsdl_job *job, const xmlNode *node, const char *text)
{
    const char *name = jsdl_read_name(job, node, text);

    if (name)
        g_hash_table_add(job->staged, (char *)name);
    return name;
}

bool jsdl_is_staged(const struct jsdl_job *job, const char *name)
{
    g_autofree char *part = g_strdup(tidy(name));

    while (!g_hash_table_contains(job->staged, part) && strchr(part, '/'))
        *strrchr(part, '/') = '\0';
    return g_hash_table_contains(job->staged, part);
}

void jsdl_stage_out(struct jsdl_job *job, const char *flag, const char *name, const char *target)
{
    if (g_str_has_suffix(target, "/"))
        target = g_strconcat(target, g_path_get_basename(name), NULL);
    if (strcmp(flag, "append") != 0 && !jsdl_text_tells_tasks_apart(job, target))
        target = g_strconcat(target, ".task-", jsdl_mark(JSDL_TASK_NUMBER), NULL);
    JSDL_STEP(job, "jsdl_out", flag, name, target);
    g_hash_table_add(job->settled, (char *)name);
}

/* A Source or Target with no URI stands for the user's own file of that name. */
static const char *read_end(struct jsdl_job *job, xmlNode *end, const xmlNode *file, jsdl_reader *read_uri,
                            jsdl_reader *read_path)
{
    const xmlNode *uri = jsdl_child(job, end, JSDL_CORE, "URI");
    return end && !uri ? jsdl_path(job, file, read_path) : jsdl_path(job, uri, read_uri);
}

static void read_staging(struct jsdl_job *job, xmlNode *staging)
{
    xmlNode *source = jsdl_child(job, staging, JSDL_CORE, "Source");
    xmlNode *target = jsdl_child(job, staging, JSDL_CORE, "Target");
    const xmlNode *creation = jsdl_child(job, staging, JSDL_CORE, "CreationFlag");
    const char *flag = creation ? jsdl_constant(job, creation) : "overwrite";
    const xmlNode *file = jsdl_required(job, staging, JSDL_CORE, "FileName");
    const char *name = jsdl_path(job, file, source ? read_staged_name : jsdl_read_name);
    const char *from = read_end(job, source, file, read_source_uri, jsdl_read_source);
    const char *to = read_end(job, target, file, read_target_uri, jsdl_read_target);
    bool is_deleted = jsdl_is_true(job, jsdl_child(job, staging, JSDL_CORE, "DeleteOnTermination"));

    jsdl_attribute(job, staging, "name");
    if (!g_strv_contains((const char *[]){"overwrite", "dontOverwrite", "append", NULL}, flag))
        jsdl_problem(job, creation, "is \"%s\". Write overwrite, dontOverwrite or append.", flag);
    if (!name)
        return;
    job->is_apart |= source || target || is_deleted;
    if (from) {
        JSDL_STEP(job, "jsdl_in", flag, from, name);
        if (!wire_path_is_system(from) && !g_str_has_prefix(from, "/dev/"))
            g_ptr_array_add(job->inputs, (char *)from);
    }
    if (to) {
        jsdl_stage_out(job, flag, name, to);
    } else if (is_deleted) {
        JSDL_STEP(job, "jsdl_delete", name);
        g_hash_table_add(job->settled, (char *)name);
    }
}

void jsdl_staging_read(struct jsdl_job *job, xmlNode *description)
{
    JSDL_EACH (staging, job, description, JSDL_CORE, "DataStaging")
        read_staging(job, staging);
    for (unsigned i = 0; i < job->columns->len; i++)
        JSDL_STEP(job, "jsdl_token", jsdl_column_at(job, i)->file, jsdl_column_at(job, i)->token,
                  jsdl_mark(i));
}
