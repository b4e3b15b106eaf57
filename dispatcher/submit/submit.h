/* From a command line to the messages that submit its job. Bad input ends the process with a message. */
#pragma once

#include "dispatcher/submit/packer.h"
#include "dispatcher/submit/sharing.h"
#include "wire/format/template.h"

/* What `fallow run` was given. */
struct disp_request {
    char **typed;        /* from `run` on */
    char **arguments;    /* the command and its sources; or a plugin's keys */
    const char *plugin;  /* or NULL */
    const char *jsdl;    /* or NULL */
    GVariant *axes;      /* of that document, as in jsdl/answer.h: they stand in for all sources */
    bool lacks_software; /* the command needs only what is shipped */
    GPtrArray *inputs, *variables;
    GString *outputs; /* a list of the globs of --out, or NULL */
    bool hides_rest;
    char separator;
    uint32_t max_running;
    const char *results_folder, *joblog; /* or NULL */
    bool waits;
    uint64_t after;                     /* as in JobSpec */
    const char *params, *colsep, *cost; /* or NULL */
    bool link, no_ranges, once, resume, has_seed;
    uint32_t seed;
    msg_Shape shape;
    uint64_t features; /* of --cpu */
    bool any_version;
    msg_Saves saves; /* as given: each part may be missing */
    int32_t priority;
    msg_Copying copying;
    msg_Tolerance tolerance;
    msg_Mpi mpi; /* with no ranks unless it is `fallow mpirun` */
    bool keep_order, detach, dry_run, may_travel;
};

/* ---- range.c */

/* Its numbers are scaled by 10 to the power of `decimals`. */
struct disp_range {
    int64_t first, step;
    uint64_t count;
    int width, decimals; /* the least before the point, with the sign; and after it */
};

bool disp_range_parse(const char *word, struct disp_range *out_range);

/* Appends one value and a NUL. */
void disp_range_append(const struct disp_range *range, uint64_t index, GString *out);

/* ---- params.c */

struct base_table;

/* The names in the command's words tell which row is the header. */
struct base_table *disp_params_read(const char *path, char *const *words, size_t n_words);

/* A new template, with each {name} as its column's {N}. `table` may be NULL here and below. */
char *disp_params_resolve(const struct base_table *table, const char *text);

/* The value, from 1, that an argument of --cost names. */
uint32_t disp_params_cost_column(const struct base_table *table, const char *text);

/* ---- jsdl.c */

/* Completes a request from its document. What its options have set stays. */
void disp_jsdl_read(struct disp_request *request, bool in_place);

/* ---- halt.c */

void disp_halt_parse(const char *text, msg_Tolerance *tolerance);

/* ---- sources.c */

/* The values of one source, with those of any that are linked to it. */
struct disp_axis {
    uint32_t n_columns;
    uint64_t first;  /* the index of the first value held: stdin's earlier ones have been sent and dropped */
    GString *data;   /* each value's columns, each ended by NUL */
    GArray *ends;    /* of size_t: where each value ends in `data` */
    uint64_t ragged; /* under --colsep: the first value, from 1, that is not as wide as those before; or 0 */
};

struct disp_sources {
    uint32_t n_axes, n_columns;
    struct disp_axis axes[WIRE_MAX_AXES];
    const struct base_table *table; /* of --params, which is the first source; or NULL */
    GRegex *colsep;
    char separator;
    bool streaming;  /* the one axis is stdin, which has not ended */
    GString *unread; /* of stdin: the start of a line */
};

bool disp_is_source_marker(const char *word);

/* The sources are what follows the first `n_words` of the request's arguments; with none, stdin. */
void disp_sources_init(struct disp_sources *sources, const struct disp_request *request, size_t n_words);

/* The axis that holds a column. Both count from 1. */
uint32_t disp_sources_axis_of(const struct disp_sources *sources, int column);

/* Replaces the streaming axis's values with the next lines of stdin: at least one, unless it ends. */
void disp_sources_read(struct disp_sources *sources);

static inline struct bytes disp_axis_value(const struct disp_axis *axis, size_t index)
{
    size_t start = index ? g_array_index(axis->ends, size_t, index - 1) : 0;
    return bytes_at(axis->data->str + start, g_array_index(axis->ends, size_t, index) - start);
}

/* ---- command.c */

struct disp_job {
    msg_JobSpec spec; /* points into the rest */
    char **words;
    char *folder;
    GString *word_list, *environment;
    GString *asked_inputs;
    char *library_path; /* or NULL */
    GString *columns;
    GString *programs, *bundles;
};

/* The command is the first `n_words` of the request's arguments. */
void disp_job_init(struct disp_job *job, const struct disp_request *request, size_t n_words,
                   const struct disp_sources *sources, bool in_place);

/* ---- listing.c */

/* Folder listings, so that a million words cost no million system calls. */
struct disp_listings {
    GHashTable *folders;
    uint64_t round; /* advance it to have listings checked against the disk again */
};

/* The sorted names in a folder, "" for the working one; or NULL if it is no folder. */
const GPtrArray *disp_listing(struct disp_listings *listings, const char *folder);

/* The index of the first name that does not sort before `name`. */
guint disp_listing_find(const GPtrArray *names, const char *name);

/* From that index on: "" for the name itself, what follows NAME in each companion NAME.*, and then NULL.
 * `names` may be NULL. */
const char *disp_listing_next_ending(const GPtrArray *names, const char *name, guint *index);

/* ---- ship.c */

struct disp_outside {
    GHashTable *blobs;   /* of bundles, by their places */
    GHashTable *holders; /* the folders above those */
    GHashTable *told;    /* the words that the user has been warned of */
    size_t scope_weight,
        most_weight[WIRE_AXIS_TASK + 1]; /* of the bundles of a scope; the most of each axis */
};

/* Turns names into Inputs, for one scope at a time: the job, a value or a task. */
struct disp_shipment {
    const char *folder;
    char *task_folder; /* where tasks start: another, if the job is retried from elsewhere */
    uint32_t seed;     /* the job's */
    struct disp_sharing *sharing;
    struct disp_outside outside;
    const char *wording; /* the template of the name in hand, or NULL */
    struct disp_listings listings;
    GHashTable *files;             /* by path: what has been hashed */
    GHashTable *unsent;            /* the paths among those that tasks get from a shared folder */
    GHashTable *paths;             /* by hash */
    GHashTable *of_job, *of_scope; /* paths that are listed already */
    GHashTable *programs;          /* the paths among `files` that the command runs */
    GPtrArray *bundled; /* absolute paths that go in bundles instead; a folder's ends with a slash */
    uint32_t axis;
    uint64_t key;
    size_t scope_bytes; /* of its list */
    struct disp_packer packer;
    GArray *pending; /* Inputs that wait for the open pack's hash, or behind one that does */
    GString *list;   /* of Input, to be sent */
    GString *frames; /* where full lists go */
    uint64_t n_files, size_bytes;
    unsigned n_looks_hidden;
    /* If set, it is shown each file and folder, and each word as it is `named`, and nothing is shipped. */
    void (*inspect)(const struct disp_shipment *shipment, const char *path, bool named);
    void *inspector;
    unsigned n_sampled;       /* folders whose stand-ins are only a sample */
    const char *library_path; /* the tasks' LD_LIBRARY_PATH, or NULL */
    GHashTable *libraries;    /* by program: the paths of those that it loads from the working folder */
    bool hides_rest;          /* no stand-ins, and no refusal of names that are not sent */
    bool has_all;             /* --in . */
    bool told_hidden;
};

enum disp_naming {
    DISP_NAMED = 0,          /* by the command: it may be just text */
    DISP_ASKED = 1 << 0,     /* by --in: it must exist, and may be or hold dot-files */
    DISP_PATTERN = 1 << 1,   /* a glob */
    DISP_ENCLOSING = 1 << 2, /* a folder that only has to exist */
    DISP_SCRIPT = 1 << 3,    /* after -c: its values may hold further names */
    DISP_ALONE = 1 << 5,     /* without its companions */
    DISP_PROGRAM = 1 << 4,   /* ships nothing, but marks a shipped file as one that is run */
};

void disp_shipment_init(struct disp_shipment *shipment, const char *folder, const msg_JobSpec *spec,
                        struct disp_sharing *sharing);
void disp_shipment_enter(struct disp_shipment *shipment, uint32_t axis, uint64_t key);
void disp_shipment_add(struct disp_shipment *shipment, const char *name, enum disp_naming naming);
void disp_shipment_list(struct disp_shipment *shipment, const msg_Input *input);
void disp_shipment_flush(struct disp_shipment *shipment);

/* Adds just that file or folder, if it exists. */
void disp_shipment_add_path(struct disp_shipment *shipment, const char *path, enum disp_naming naming);

/* False if the path is listed already, for the job or in this scope. */
bool disp_shipment_claim(struct disp_shipment *shipment, const char *path);

_Noreturn void disp_die_unreadable(const char *path, int error);

/* Ends the read with the file, bundle or pack that is wanted. */
void disp_shipment_serve(const struct disp_shipment *shipment, struct wire_read *read, const msg_Want *want);

/* ---- outside.c */

/* `place` is where the name leads for tasks. */
void disp_outside_add(struct disp_shipment *shipment, const char *name, const char *place,
                      enum disp_naming naming);

/* Refuses a file, or warns of a folder, whose name starts at HOME. */
void disp_outside_mind_home(struct disp_shipment *shipment, const char *name);

/* ---- survey.c */

/* Lists what stays at home, after the files that all tasks get. */
void disp_survey_add(struct disp_shipment *shipment);

/* ---- libraries.c */

/* Ships the libraries that a shipped program loads from below the working folder. */
void disp_libraries_ship(struct disp_shipment *shipment, const char *program);

/* ---- names.c */

/* The parts of the job's command, and of --in, that could name files. */
GArray *disp_names_new(const struct disp_job *job, const struct disp_request *request,
                       const struct disp_sources *sources);

/* Ships what they name for the values now held. `first` is true for the first portion of the first axis. */
void disp_names_ship(const GArray *names, const struct disp_sources *sources, bool first,
                     struct disp_shipment *shipment);

/* The same for a job whose sources are no longer held: what all its tasks need, and then what one needs.
 * The first returns whether tasks can differ. */
bool disp_names_ship_common(GArray *names, struct disp_shipment *shipment);
void disp_names_ship_task(const GArray *names, struct wire_values values, struct disp_shipment *shipment);

/* ---- programs.c */

/* Appends new strings: the words that stand as programs in a command, or in a line or script for bash. */
void disp_programs_list(msg_TaskKind kind, char *const *words, GPtrArray *out_programs);

/* The same for a file, if it is a shell script. */
void disp_script_list(const char *path, GPtrArray *out_programs);

/* Whether it may run only some of its programs. */
bool disp_line_has_choice(const char *line);

/* ---- elf.c */

/* False unless it is an ELF program or library. Appends the names of those that it loads, as new strings. */
bool disp_elf_read(const char *path, msg_Platform *out_needs, GPtrArray *out_libraries);

/* The folders of its RPATH or RUNPATH, with colons between them, as a new string; or NULL. Appends as above.
 */
char *disp_elf_search_path(const char *path, GPtrArray *out_libraries);

/* ---- needs.c */

/* The features that an argument of --cpu names. */
uint64_t disp_needs_parse(const char *list);

/* The shipment's own path for a word that stands as a program, or NULL if that is not shipped. */
const char *disp_needs_find(const struct disp_shipment *shipment, const char *program);

/* Adds what the shipment's programs need to the spec's needs. */
void disp_needs_add(msg_JobSpec *spec, char *const *words, const struct disp_shipment *shipment);

/* ---- feed.c */

struct disp_feed {
    struct disp_request request; /* with only numbered placeholders in its templates */
    struct disp_sources sources;
    struct disp_job job;
    GArray *names; /* NULL in place */
    struct disp_shipment shipment;
    uint32_t cost_column; /* from 1, or 0 */
    bool all_at_once, started, ended;
    GString *frames;
};

void disp_feed_init(struct disp_feed *feed, const struct disp_request *request,
                    const struct disp_client *pool);

/* Replaces `frames` with the next part of the job, which ends with a Grow. Blocks on stdin and on hashing. */
void disp_feed_next(struct disp_feed *feed);

/* ---- resume.c */

/* Equal for jobs whose tasks do the same with the same values. */
uint64_t disp_resume_recipe(const struct disp_job *job, const struct disp_request *request);

/* Adds a Skip of the tasks that are done to the frames of a feed that holds all of its job. */
void disp_resume_add_skips(const struct disp_feed *feed);

/* ---- quote.c */

/* A job's tasks, read back from a feed that holds all of the job. It borrows the feed. */
struct disp_quote *disp_quote_new(const struct disp_feed *feed);
void disp_quote_free(struct disp_quote *quote);

/* It points into `quote`, and fits one frame. */
msg_Quote disp_quote_message(struct disp_quote *quote);
GString *disp_quote_payload(const struct disp_quote *quote, uint64_t task);

/* One value of one axis, as a key of a hash table. */
static inline void *disp_scope_key(uint32_t axis, uint64_t key)
{
    return GSIZE_TO_POINTER(key << 8 | axis);
}
