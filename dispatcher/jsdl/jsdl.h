/* fallow-jsdl turns a JSDL document into a job. It reads one document and exits, so it frees little.
 *
 * Each part *takes* the elements and attributes that it honours; whatever is left at the end is refused by
 * name. A *text* is a string in which marks stand for the columns of the sweep. */
#pragma once

#include <libxml/tree.h>

#include "wire/format/template.h"

#define JSDL_CORE "http://schemas.ggf.org/jsdl/2005/11/jsdl"
#define JSDL_POSIX "http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"
#define JSDL_HPC "http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa"
#define JSDL_SPMD "http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd"
#define JSDL_SWEEP "http://schemas.ogf.org/jsdl/2009/03/sweep"
#define JSDL_FUNCTIONS JSDL_SWEEP "/functions"
#define JSDL_FILE_SWEEP "http://schemas.ogf.org/jsdl/2009/03/file-sweep"

/* Of all of a document's functions together, and again of its axes. */
#define JSDL_MAX_VALUES 2000000

/* What a sweep varies: a stretch of a node's text, or a token in a file. Or what follows from those. */
struct jsdl_column {
    const xmlNode *node; /* or NULL */
    long start, end;     /* in letters, from 0 */
    const char *file, *token;
    const char *otherwise; /* its value in a Sweep that does not assign it */
    const char *current;   /* while axes are made; NULL outside the Sweep that assigns it */
    unsigned axis;
    GPtrArray *values;
};

struct jsdl_job {
    const char *path;
    bool in_place;
    GHashTable *taken; /* nodes */
    GArray *problems;
    GString *labels; /* the elements that only describe the job */

    GPtrArray *columns;
    unsigned n_axes, lengths[WIRE_MAX_AXES];
    size_t n_values;

    const char *folder;          /* the WorkingDirectory, or NULL */
    GHashTable *staged;          /* the names that are staged in, for any task */
    GHashTable *settled;         /* texts: the names that have a Target, or are deleted */
    bool is_apart;               /* each task needs a folder of its own */
    GPtrArray *steps;            /* NULL-terminated arrays of texts: the calls of task.bash */
    GPtrArray *command, *inputs; /* of texts */
    const char *executable, *architecture;
    uint32_t ranks;
    msg_Shape shape;
};

/* ---- document.c. A parent may be NULL, and then has nothing. */

/* Returns the JobDefinition, or ends the process. */
xmlNode *jsdl_document_read(struct jsdl_job *job);

/* Takes the first such child after `previous`, which may be NULL; or returns NULL. */
xmlNode *jsdl_next(struct jsdl_job *job, xmlNode *parent, xmlNode *previous, const char *space,
                   const char *name);
xmlNode *jsdl_child(struct jsdl_job *job, xmlNode *parent, const char *space, const char *name);
xmlNode *jsdl_attribute(struct jsdl_job *job, xmlNode *element, const char *name);

/* The same, where it is a problem if a parent has none. With no `space`, an attribute. */
xmlNode *jsdl_required(struct jsdl_job *job, xmlNode *parent, const char *space, const char *name);

#define JSDL_EACH(each, job, parent, space, name) \
    for (xmlNode * (each) = NULL; ((each) = jsdl_next(job, parent, each, space, name));)

/* Takes children that only describe the job. `names` ends with NULL. */
void jsdl_take_labels(struct jsdl_job *job, xmlNode *parent, const char *const *names);

/* Notes the first problem of a node. The message goes on from its name. */
void jsdl_problem(struct jsdl_job *job, const xmlNode *node, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Ends the process, listing them all, if there are problems or anything below `root` was not taken. */
void jsdl_document_conclude(struct jsdl_job *job, xmlNode *root);

/* ---- text.c */

char *jsdl_content(const xmlNode *node);

/* A node's text: as it stands; and less the white space around it, where no sweep may vary it. */
char *jsdl_text(const struct jsdl_job *job, const xmlNode *node);
char *jsdl_constant(struct jsdl_job *job, const xmlNode *node);

/* Where the file system that a node names starts; NULL for no node or after a problem. */
const char *jsdl_file_system(struct jsdl_job *job, const xmlNode *node);

/* A node's text, as a path in its file system if it has one. */
char *jsdl_located(struct jsdl_job *job, const xmlNode *node, char *text);

/* False for no node, and after noting a problem. */
bool jsdl_number(struct jsdl_job *job, const xmlNode *node, double *out_number);
bool jsdl_integer(struct jsdl_job *job, const xmlNode *node, gint64 min, gint64 max, gint64 *out_number);
bool jsdl_is_true(struct jsdl_job *job, const xmlNode *node);

#define JSDL_MARKS "\1\2" /* around a column's index; XML can hold neither */

char *jsdl_mark(unsigned column);

/* Moves past the next mark and what precedes it. False, with the rest in *out_before, if there is none. */
bool jsdl_text_next(const char **text, struct bytes *out_before, unsigned *out_column);

/* Returns a path made of `text`, or NULL after noting a problem. It may be given a text that has marks. */
typedef const char *jsdl_reader(struct jsdl_job *job, const xmlNode *node, const char *text);

/* The text of what `read` makes of the node in each task; NULL for no node or after a problem. */
const char *jsdl_path(struct jsdl_job *job, const xmlNode *node, jsdl_reader *read);

/* Whether no two tasks make the same of it. */
bool jsdl_text_tells_tasks_apart(const struct jsdl_job *job, const char *text);

static inline struct jsdl_column *jsdl_column_at(const struct jsdl_job *job, unsigned index)
{
    return job->columns->pdata[index];
}

static inline bool jsdl_text_varies(const char *text)
{
    return strpbrk(text, JSDL_MARKS) != NULL;
}

/* ---- functions.c */

/* The values of an Assignment's function; none after a problem. */
GPtrArray *jsdl_function_values(struct jsdl_job *job, xmlNode *assignment);

/* Counts values against JSDL_MAX_VALUES. False after noting a problem. */
bool jsdl_values_fit(struct jsdl_job *job, const xmlNode *node, double count);

/* ---- sweep.c */

/* Makes the columns and axes. It comes first, since all texts depend on them. */
void jsdl_sweeps_read(struct jsdl_job *job, xmlNode *root);

/* ---- staging.c */

/* Readers: a file in the task's folder; one that is read; and one that is written. */
jsdl_reader jsdl_read_name, jsdl_read_source, jsdl_read_target;

/* Where a file that the application names lies, seen from the working folder. */
const char *jsdl_in_folder(const struct jsdl_job *job, const char *path);

/* Whether a name is staged in, or lies in a folder that is. */
bool jsdl_is_staged(const struct jsdl_job *job, const char *name);

void jsdl_stage_out(struct jsdl_job *job, const char *flag, const char *name, const char *target);
void jsdl_staging_read(struct jsdl_job *job, xmlNode *description);

/* ---- application.c, resources.c */

/* Reads the staging too. Returns the POSIXApplication or its like, or NULL. */
xmlNode *jsdl_application_read(struct jsdl_job *job, xmlNode *description);

void jsdl_resources_read(struct jsdl_job *job, xmlNode *description, xmlNode *application);

/* ---- line.c */

/* Adds a call of task.bash, unless one of its texts is NULL. */
#define JSDL_STEP(job, ...) \
    jsdl_step_add(job, (const char *[]){__VA_ARGS__}, sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))
void jsdl_step_add(struct jsdl_job *job, const char *const *texts, size_t n_texts);

/* The mark that stands for a task's number. */
#define JSDL_TASK_NUMBER WIRE_MAX_COLUMN

/* As in answer.h. `shared` ends with NULL. */
GVariant *jsdl_answer(const struct jsdl_job *job, char *const *shared);
