/* The job's spec: its words, whether they are a bash line, and its environment. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/table.h"
#include "dispatcher/pool/client.h"
#include "dispatcher/submit/submit.h"

#define CHECKPOINT_EVERY_S 600
#define SHELL_SYNTAX " \t\n|&;<>()$`\\\"'*?"
#define PLAIN_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./"

static bool is_operator(const char *word)
{
    static const char *const operators[] = {"|",   "|&", "||",  "&&",   "<",   ">",    ">>", "1>", "2>",
                                            "2>>", "&>", "&>>", "2>&1", ">&2", "1>&2", ";",  NULL};
    return g_strv_contains(operators, word);
}

static bool is_shell_line(char *const *words, size_t n_words)
{
    if (n_words == 1)
        return strpbrk(words[0], SHELL_SYNTAX) != NULL;
    for (size_t i = 0; i < n_words; i++)
        /* A final ";" ends nothing in a shell: it is find's. */
        if (is_operator(words[i]) && !(i == n_words - 1 && strcmp(words[i], ";") == 0))
            return true;
    return false;
}

static void append_quoted(GString *line, const char *text, size_t length)
{
    g_autofree char *literal = g_strndup(text, length), *quoted = g_shell_quote(literal);
    g_string_append(line, strspn(literal, PLAIN_LETTERS) == length ? literal : quoted);
}

/* Each word but an operator stays the one word that it would be in a direct command. */
static char *join_line(char *const *words, size_t n_words)
{
    GString *line = g_string_new(NULL);

    for (size_t i = 0; i < n_words; i++) {
        const char *rest = words[i];
        g_string_append(line, i ? " " : "");
        if (n_words == 1 || is_operator(rest) || !*rest) {
            g_string_append(line, *rest ? rest : "''");
            continue;
        }
        for (struct wire_placeholder each; wire_template_find(rest, &each); rest = each.end) {
            append_quoted(line, rest, (size_t)(each.start - rest));
            g_string_append_len(line, each.start, each.end - each.start);
        }
        append_quoted(line, rest, strlen(rest));
    }
    return g_string_free(line, FALSE);
}

/* Returns whether there is any placeholder. */
static bool check_placeholders(char *const *words, size_t n_words, uint32_t n_columns)
{
    bool found = false;

    for (size_t i = 0; i < n_words; i++) {
        for (struct wire_placeholder each = {.end = words[i]}; wire_template_find(each.end, &each);
             found |= each.column != WIRE_BRACE)
            if (each.column > (int)n_columns)
                base_die(BASE_EXIT_USAGE,
                         "the command has %.*s, but each task has only %u value%s.\n"
                         "Add a source with :::, or pass such text as a value or in a script.",
                         (int)(each.end - each.start), each.start, n_columns, n_columns == 1 ? "" : "s");
    }
    return found;
}

static bool bash_knows(const char *name)
{
    const char *argv[] = {"bash", "--norc", "-c", "type -- \"$0\"", name, NULL};
    int status;

    return g_spawn_sync(NULL, (char **)argv, NULL,
                        G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                        NULL, NULL, NULL, &status, NULL) &&
           status == 0;
}

/* A mistyped program should fail once, here, and not once for each task. */
static void check_program(const struct disp_job *job)
{
    bool is_line = job->spec.kind == msg_TASK_SHELL;
    const char *first = job->words[0];
    size_t length = is_line ? strspn(first, PLAIN_LETTERS) : strlen(first);
    g_autofree char *name = g_strndup(first, length);
    struct wire_placeholder placeholder;

    if (!is_line && g_ascii_isalpha(*name) &&
        name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")] == '=')
        base_die(BASE_EXIT_USAGE,
                 "\"%s\" sets a variable, which takes a shell.\nQuote the whole command as one string, or "
                 "put `env` first.",
                 name);
    if (wire_template_find(name, &placeholder) ||
        (is_line && (!length || first[length] != ' ' || strstr(first, " ()"))))
        return;
    g_autofree char *found = g_find_program_in_path(name);
    if (found || (is_line && bash_knows(name)))
        return;

    if (strchr(name, '/') && access(name, F_OK) < 0)
        base_die(BASE_EXIT_USAGE, "cannot run \"%s\": %s.\nCheck its name and your working folder.", name,
                 g_strerror(errno));
    if (strchr(name, '/'))
        base_die(BASE_EXIT_USAGE, "cannot run \"%s\": it is not an executable file.\nTry `chmod +x` on it.",
                 name);
    base_die(BASE_EXIT_USAGE, "cannot run \"%s\": there is no such program in your PATH.\n%s", name,
             access(name, F_OK) == 0 ? "For the one in this folder, put ./ before its name."
             : bash_knows(name)      ? "For a builtin of the shell, quote the whole command as one string."
                                     : "Check its name, or install it.");
}

static void set_words(struct disp_job *job, char *const *words, size_t n_words, uint32_t n_columns)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    bool has_placeholder = check_placeholders(words, n_words, n_columns) || n_columns == 0;

    if (!job->spec.has_mpi && is_shell_line(words, n_words)) {
        g_autofree char *line = join_line(words, n_words);
        job->spec.kind = msg_TASK_SHELL;
        g_ptr_array_add(all, g_strconcat(line, has_placeholder ? "" : " {}", NULL));
    } else {
        for (size_t i = 0; i < n_words; i++)
            g_ptr_array_add(all, g_strdup(words[i]));
        if (!has_placeholder)
            g_ptr_array_add(all, g_strdup("{}"));
    }
    for (guint i = 0; i < all->len; i++)
        wire_list_add(job->word_list, bytes_of_text(all->pdata[i]));
    g_ptr_array_add(all, NULL);
    job->words = (char **)g_ptr_array_steal(all, NULL);
}

/* On a pool, only what decides which program runs and how it sorts and spells goes unasked: the rest of an
 * environment can hold secrets. */
static bool travels(const char *entry)
{
    return g_str_has_prefix(entry, "LC_") || g_str_has_prefix(entry, "LANG=") ||
           g_str_has_prefix(entry, "LANGUAGE=") || g_str_has_prefix(entry, "TZ=") ||
           g_str_has_prefix(entry, "PATH=");
}

static void set_environment(struct disp_job *job, const GPtrArray *variables)
{
    g_auto(GStrv) entries = g_get_environ();
    g_autoptr(GHashTable) asked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < variables->len; i++) {
        const char *variable = variables->pdata[i], *equals = strchr(variable, '=');
        char *name = g_strndup(variable, strcspn(variable, "="));
        const char *value = equals ? equals + 1 : g_getenv(name);
        if (!*name || !value)
            base_die(BASE_EXIT_USAGE,
                     "--env %s: there is no such variable.\nExport it, or write --env NAME=VALUE.", variable);
        entries = g_environ_setenv(entries, name, value, TRUE);
        g_hash_table_add(asked, name);
    }
    if (job->spec.in_place) {
        g_autofree char *deeper = g_strconcat("+", g_getenv(DISP_NESTING_VARIABLE), NULL);
        entries = g_environ_setenv(entries, DISP_NESTING_VARIABLE, deeper, TRUE);
    }
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));
        if (job->spec.in_place || travels(*entry) || g_hash_table_contains(asked, name))
            wire_list_add(job->environment, bytes_of_text(*entry));
    }
}

/* Whether the template leaves out a source that has several values. */
static bool is_shared_by_tasks(const char *text, const struct disp_sources *sources)
{
    bool is_named[WIRE_MAX_AXES + 1] = {0};

    for (struct wire_placeholder each = {.end = text}; wire_template_find(each.end, &each);) {
        if (each.column > WIRE_ALL_COLUMNS)
            is_named[disp_sources_axis_of(sources, each.column)] = true;
        else if (each.column != WIRE_BRACE)
            return false;
    }
    for (uint32_t i = 0; i < sources->n_axes; i++)
        if (!is_named[i + 1] && (sources->streaming || sources->axes[i].ends->len > 1))
            return true;
    return false;
}

static void set_saves(msg_JobSpec *spec, msg_Saves saves, const struct disp_sources *sources)
{
    if (!saves.folder.data && (saves.signal || saves.every_s > 0))
        base_die(BASE_EXIT_USAGE, "--checkpoint-signal and --checkpoint-every need a folder to keep.\nName "
                                  "it with --checkpoint DIR.");
    if (!saves.folder.data)
        return;

    g_autofree char *given = bytes_to_text(saves.folder);
    if (g_str_has_prefix(given, "./"))
        saves.folder = bytes_after(saves.folder, strlen("./"));
    while (saves.folder.size && saves.folder.data[saves.folder.size - 1] == '/')
        saves.folder.size--;
    if (!base_path_is_beneath(saves.folder))
        base_die(BASE_EXIT_USAGE,
                 "--checkpoint takes a folder below the working one, such as state/{#}, not \"%s\".", given);
    check_placeholders(&given, 1, sources->n_columns);
    if (spec->in_place && is_shared_by_tasks(given, sources))
        base_die(BASE_EXIT_USAGE,
                 "with no pool, tasks run in place, so they would resume from each other's saves in %s.\n"
                 "Put {#} in its name, in --checkpoint and in the command.",
                 given);
    if (saves.every_s <= 0)
        saves.every_s = CHECKPOINT_EVERY_S;
    spec->has_saves = true;
    spec->saves = saves;
}

/* What `fallow wait` and `fallow retry` need to know of the request. */
static void set_aftercare(struct disp_job *job, const struct disp_request *request)
{
    job->asked_inputs = g_string_new(NULL);
    for (guint i = 0; i < request->inputs->len; i++)
        wire_list_add(job->asked_inputs, bytes_of_text(request->inputs->pdata[i]));
    job->spec.asked_inputs = bytes_of(job->asked_inputs);
    job->spec.hides_rest = request->hides_rest;
    g_auto(GStrv) environment = wire_list_to_strings(bytes_of(job->environment));
    job->library_path = g_strdup(g_environ_getenv(environment, "LD_LIBRARY_PATH"));
    job->spec.library_path = bytes_of_text(job->library_path ? job->library_path : "");
    job->spec.results_folder = bytes_of_text(request->results_folder ? request->results_folder : "");
    job->spec.joblog = bytes_of_text(request->joblog ? request->joblog : "");
    job->spec.waits = request->waits;
    job->spec.after = request->after;
}

void disp_job_init(struct disp_job *job, const struct disp_request *request, size_t n_words,
                   const struct disp_sources *sources, bool in_place)
{
    g_autofree char *here = g_get_current_dir();
    mode_t mask = umask(0);

    umask(mask);
    *job = (struct disp_job){
        .spec = {.umask = mask,
                 .axes = sources->n_axes,
                 .has_shape = true,
                 .shape = request->shape,
                 .max_running = request->max_running,
                 .keep_order = request->keep_order,
                 .in_place = in_place,
                 .has_tolerance = true,
                 .tolerance = request->tolerance,
                 .needs = {request->features},
                 .seed = request->seed,
                 .has_mpi = request->mpi.ranks > 0,
                 .mpi = request->mpi},
        .folder = g_canonicalize_filename(here, NULL),
        .word_list = g_string_new(NULL),
        .columns = g_string_new(NULL),
        .environment = g_string_new(NULL),
    };
    struct stat named, actual;
    if (stat(job->folder, &named) < 0 || stat(".", &actual) < 0 || named.st_ino != actual.st_ino)
        base_die(BASE_EXIT_USAGE, "the working folder no longer exists.\nChange to one that does.");

    set_words(job, request->arguments, n_words, sources->n_columns);
    if (!request->plugin)
        check_program(job);
    set_saves(&job->spec, request->saves, sources);
    set_environment(job, request->variables);
    set_aftercare(job, request);
    for (size_t i = 0; sources->table && i < sources->table->n_columns; i++)
        wire_list_add(job->columns, bytes_of_text(base_table_name(sources->table, i)));
    job->spec.columns = bytes_of(job->columns);
    if (job->word_list->len + job->environment->len + job->columns->len + job->asked_inputs->len >
        WIRE_SPEC_MAX_BYTES)
        base_die(
            BASE_EXIT_USAGE,
            "the command and its environment take more than %zu KiB.\nGive long lists as values, after :::.",
            WIRE_SPEC_MAX_BYTES / KIB);
    job->spec.any_version = request->any_version;
    job->spec.priority = request->priority;
    job->spec.copying = request->copying;
    job->spec.may_travel = request->may_travel;
    if (request->outputs)
        job->spec.outputs = bytes_of(request->outputs);
    job->spec.words = bytes_of(job->word_list);
    job->spec.environment = bytes_of(job->environment);
    job->spec.folder = bytes_of_text(job->folder);
}
