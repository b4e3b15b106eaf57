/* --resume: which of a job's tasks are done already.
 *
 * One is done if its latest result in the ledger is a success, and no file that it names has changed since
 * that job was submitted, other than through the command's own tasks. The earlier job was not asked to
 * prepare for this, and hashed nothing if it ran in place. So a change is told by ctime, which no program can
 * set back.
 *
 * From a pool, the ledger lists the files that each task made. In place nothing does, so what changed while
 * the command's jobs ran is taken for their work, unless it is named outright and the times say otherwise. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/deliver/ledger.h"
#include "dispatcher/screen.h"
#include "dispatcher/submit/submit.h"
#include "wire/files/hash.h"

#define REDIRECTION ">>?[ \\t]*([^\\s|&;<>()$`'\"\\\\*?~]+)(?=$|[\\s|&;<>)])"

struct record {
    msg_LedgerEntry entry;
    int64_t submitted_unix_ns;
};

/* From a job's submission to its last result. */
struct span {
    int64_t start_unix_ns, end_unix_ns;
};

/* The latest changes to the files of one scope. */
struct changes {
    int64_t foreign_unix_ns; /* by something else than the command's tasks */
    int64_t named_unix_ns;   /* in place: to a file that is named outright */
    char *foreign_path;
};

struct resume {
    const struct disp_feed *feed;
    GPtrArray *records;
    GHashTable *latest;  /* of record, by the key of its values */
    GHashTable *landed;  /* by path: when a task's file last landed there, or below there */
    GHashTable *changes; /* by disp_scope_key() */
    GArray *spans;
    GPtrArray *targets; /* in place: templates for what the line redirects to, and names nowhere else */
    const char *cause;  /* a changed file, for the user */
};

uint64_t disp_resume_recipe(const struct disp_job *job, const struct disp_request *request)
{
    g_autoptr(GString) text = g_string_new(NULL);

    g_string_printf(text, "%d %d %u %u ", job->spec.kind, job->spec.in_place, request->inputs->len,
                    request->has_seed ? request->seed + 1 : 0);
    wire_list_add(text, job->spec.words);
    wire_list_add(text, job->spec.bundles);
    wire_list_add(text, job->spec.outputs);
    for (guint i = 0; i < request->inputs->len; i++)
        wire_list_add(text, bytes_of_text(request->inputs->pdata[i]));
    for (guint i = 0; i < request->variables->len; i++) {
        const char *variable = request->variables->pdata[i], *value = g_getenv(variable);
        wire_list_add(text, bytes_of_text(variable));
        wire_list_add(text, bytes_of_text(value ? value : ""));
    }

    /* Another environment's python is another program. */
    g_autofree char *name = g_strndup(job->words[0], strcspn(job->words[0], " "));
    g_autofree char *program = strchr(name, '/') ? NULL : g_find_program_in_path(name);
    g_string_append(text, program ? program : "");
    return wire_hash_key(bytes_of(text));
}

/* ---- The ledger */

static void note_landing(struct resume *resume, struct bytes path, int64_t landed_unix_ns)
{
    for (const uint8_t *end = path.data + path.size; end; end = memrchr(path.data, '/', path.size)) {
        path.size = (size_t)(end - path.data);
        g_hash_table_insert(resume->landed, bytes_to_text(path), GSIZE_TO_POINTER(landed_unix_ns));
    }
}

static void take_page(struct resume *resume, msg_LedgerPage page)
{
    GArray *spans = resume->spans;

    if (!spans->len ||
        g_array_index(spans, struct span, spans->len - 1).start_unix_ns != page.submitted_unix_ns)
        g_array_append_vals(spans, &(struct span){page.submitted_unix_ns}, 1);

    struct span *span = &g_array_index(spans, struct span, spans->len - 1);
    for (msg_LedgerEntry entry; WIRE_LIST_NEXT(&page.entries, LedgerEntry, &entry);) {
        struct record *record = g_new(struct record, 1);
        void *key = GSIZE_TO_POINTER(entry.values_key);
        *record = (struct record){entry, page.submitted_unix_ns};
        g_ptr_array_add(resume->records, record);
        g_hash_table_insert(resume->latest, key, record);
        span->end_unix_ns = MAX(span->end_unix_ns, entry.taken_unix_ns);
        for (struct bytes path; wire_list_next(&entry.paths, &path);)
            note_landing(resume, path, page.landed_unix_ns);
    }
    for (struct bytes path; wire_list_next(&page.joined, &path);)
        note_landing(resume, path, page.landed_unix_ns);
}

/* ---- What has changed */

static bool is_own_work(const struct resume *resume, const char *path, int64_t changed_unix_ns)
{
    if (!resume->feed->job.spec.in_place)
        return changed_unix_ns <= (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(resume->landed, path));
    for (guint i = 0; i < resume->spans->len; i++) {
        const struct span *span = &g_array_index(resume->spans, struct span, i);
        if (changed_unix_ns > span->start_unix_ns && changed_unix_ns <= span->end_unix_ns)
            return true;
    }
    return false;
}

static void note_change(struct resume *resume, void *scope, const char *path, int64_t unix_ns, bool named)
{
    struct changes *changes = g_hash_table_lookup(resume->changes, scope);
    bool is_for_all = scope == disp_scope_key(WIRE_AXIS_JOB, 0);

    if (!changes)
        g_hash_table_insert(resume->changes, scope, changes = g_new0(struct changes, 1));
    /* A script is often corrected while its job still runs. */
    bool is_script =
        named && is_for_all && !g_ptr_array_find_with_equal_func(resume->targets, path, g_str_equal, NULL);
    if ((is_script || !is_own_work(resume, path, unix_ns)) && unix_ns > changes->foreign_unix_ns) {
        changes->foreign_unix_ns = unix_ns;
        g_free(changes->foreign_path);
        changes->foreign_path = g_strdup(path);
    }
    if (named && !is_for_all)
        changes->named_unix_ns = MAX(changes->named_unix_ns, unix_ns);
}

/* When the way to a file was last laid anew: a link on it made, or a folder on it moved. A move shows as a
 * ctime without its mtime. */
static int64_t rerouted_unix_ns(const char *path)
{
    g_autofree char *way = g_strdup(path);
    int64_t latest_unix_ns = 0;
    struct stat status;

    for (char *slash; (slash = strrchr(way, '/')) && slash != way;) {
        *slash = '\0';
        if (lstat(way, &status) == 0 &&
            (S_ISLNK(status.st_mode) || base_ns_of(status.st_ctim) != base_ns_of(status.st_mtim)))
            latest_unix_ns = MAX(latest_unix_ns, base_ns_of(status.st_ctim));
    }
    return latest_unix_ns;
}

static void inspect(const struct disp_shipment *shipment, const char *path, bool named)
{
    struct resume *resume = shipment->inspector;
    struct stat link, file;

    if (lstat(path, &link) < 0 || stat(path, &file) < 0 || (named && !S_ISREG(file.st_mode)))
        return;
    /* From a pool, only what is shipped counts, and that comes here under its plain name too. */
    if (named && !resume->feed->job.spec.in_place)
        return;

    int64_t changed_unix_ns = MAX(base_ns_of(link.st_ctim), base_ns_of(file.st_ctim));
    int64_t way_unix_ns = rerouted_unix_ns(path);
    note_change(resume, disp_scope_key(shipment->axis, shipment->key), path,
                MAX(changed_unix_ns, way_unix_ns), named);
}

static void free_changes(void *changes)
{
    g_free(((struct changes *)changes)->foreign_path);
    g_free(changes);
}

/* Walks the files as if to ship them. What it allocates lives as long as the process. */
static void find_changes(struct resume *resume)
{
    static struct disp_shipment shipment;
    static GArray *volatile names;
    const struct disp_feed *feed = resume->feed;
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);

    disp_shipment_init(&shipment, feed->job.folder, &feed->job.spec, feed->shipment.sharing);
    shipment.hides_rest = true;
    shipment.inspect = inspect;
    shipment.inspector = resume;
    shipment.told_hidden = true;
    disp_programs_list(feed->job.spec.kind, feed->job.words, programs);
    for (guint i = 0; i < programs->len; i++) {
        g_autofree char *path =
            strchr(programs->pdata[i], '/') ? NULL : g_find_program_in_path(programs->pdata[i]);
        if (path)
            inspect(&shipment, path, false);
    }
    names = disp_names_new(&feed->job, &feed->request, &feed->sources);
    disp_names_ship(names, &feed->sources, true, &shipment);
}

static void find_targets(struct resume *resume)
{
    const struct disp_job *job = &resume->feed->job;
    const char *line = job->spec.in_place && job->spec.kind == msg_TASK_SHELL ? job->words[0] : "";
    g_autoptr(GRegex) regex = g_regex_new(REDIRECTION, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    /* After a cd, or inside quotes as in awk's '$1 > 5', what follows > is no path from here. */
    if (strstr(line, "cd "))
        return;
    for (g_regex_match(regex, line, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *target = g_match_info_fetch(match, 1);
        int start = 0;
        g_match_info_fetch_pos(match, 0, &start, NULL);
        g_autofree char *before = g_strndup(line, (size_t)start), *unquoted = g_shell_unquote(before, NULL);
        if (unquoted && !strstr(before, "((") && strstr(line, target) == g_strrstr(line, target) &&
            !strstr(target, "{seed}"))
            g_ptr_array_add(resume->targets, g_steal_pointer(&target));
    }
}

/* ---- Tasks */

static uint64_t index_on(const struct disp_sources *sources, uint32_t axis, uint64_t task)
{
    for (uint32_t later = sources->n_axes - 1; later > axis; later--)
        task /= sources->axes[later].ends->len;
    return task % sources->axes[axis].ends->len;
}

static void *key_of(const struct disp_sources *sources, uint64_t task, GString *out_payload)
{
    g_string_truncate(out_payload, 0);
    for (uint32_t axis = 0; axis < sources->n_axes; axis++)
        bytes_append(out_payload, disp_axis_value(&sources->axes[axis], index_on(sources, axis, task)));
    return GSIZE_TO_POINTER(wire_hash_key(bytes_of(out_payload)));
}

static bool has_changed(struct resume *resume, void *scope, const struct record *record)
{
    const struct changes *changes = g_hash_table_lookup(resume->changes, scope);

    if (changes && changes->foreign_unix_ns > record->submitted_unix_ns) {
        resume->cause = changes->foreign_path;
        return true;
    }
    return changes && changes->named_unix_ns > record->entry.taken_unix_ns;
}

static bool has_its_outputs(const struct resume *resume, const struct record *record,
                            struct wire_values values)
{
    struct stat status;

    for (struct bytes paths = record->entry.paths, each; wire_list_next(&paths, &each);) {
        g_autofree char *path = bytes_to_text(each);
        if (lstat(path, &status) < 0 ||
            (!S_ISDIR(status.st_mode) && !is_own_work(resume, path, base_ns_of(status.st_ctim))))
            return false;
    }
    for (guint i = 0; i < resume->targets->len; i++) {
        g_autoptr(GString) path = g_string_new(NULL);
        wire_template_fill(path, resume->targets->pdata[i], values);
        if (lstat(path->str, &status) < 0)
            return false;
    }
    return true;
}

static bool still_holds(struct resume *resume, const struct record *record, struct wire_values values)
{
    const struct disp_sources *sources = &resume->feed->sources;

    if (has_changed(resume, disp_scope_key(WIRE_AXIS_JOB, 0), record) ||
        has_changed(resume, disp_scope_key(WIRE_AXIS_TASK, values.task), record))
        return false;
    for (uint32_t axis = 0; axis < sources->n_axes; axis++)
        if (has_changed(resume, disp_scope_key(axis + 1, index_on(sources, axis, values.task)), record))
            return false;
    return has_its_outputs(resume, record, values);
}

static bool uses_numbers(char *const *words)
{
    for (; *words; words++)
        for (struct wire_placeholder each = {.end = *words}; wire_template_find(each.end, &each);)
            if (each.column == WIRE_TASK_NUMBER || each.column == WIRE_TASK_SEED)
                return true;
    return false;
}

static guint hash_record(const void *record)
{
    const msg_LedgerEntry *entry = &((const struct record *)record)->entry;
    return (guint)(entry->values_key + entry->task);
}

static gboolean is_same_task(const void *a, const void *b)
{
    const msg_LedgerEntry *first = &((const struct record *)a)->entry,
                          *second = &((const struct record *)b)->entry;
    return first->values_key == second->values_key && first->task == second->task;
}

/* Sets a bit for each task that is done, and returns their number. A task is known by its values, wherever
 * they stand in the list; by its number too if the command uses that, or if other tasks have the same values.
 */
static uint64_t mark_done(struct resume *resume, uint64_t n_tasks, uint8_t *bits)
{
    const struct disp_sources *sources = &resume->feed->sources;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL), repeated = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) by_number = g_hash_table_new(hash_record, is_same_task);
    g_autoptr(GString) payload = g_string_new(NULL);
    bool is_numbered = uses_numbers(resume->feed->job.words);
    uint64_t n_done = 0;

    for (uint64_t task = 0; task < n_tasks; task++) {
        void *key = key_of(sources, task, payload);
        if (g_hash_table_contains(resume->latest, key) && (!g_hash_table_add(seen, key) || is_numbered))
            g_hash_table_add(repeated, key);
    }
    for (guint i = 0; i < resume->records->len; i++) {
        struct record *record = resume->records->pdata[i];
        if (g_hash_table_contains(repeated, GSIZE_TO_POINTER(record->entry.values_key)))
            g_hash_table_add(by_number, record);
    }
    for (uint64_t task = 0; task < n_tasks; task++) {
        void *key = key_of(sources, task, payload);
        const struct record *record =
            g_hash_table_contains(repeated, key)
                ? g_hash_table_lookup(by_number, &(struct record){{task, GPOINTER_TO_SIZE(key)}})
                : g_hash_table_lookup(resume->latest, key);
        if (record && record->entry.done &&
            still_holds(resume, record, (struct wire_values){bytes_of(payload), task})) {
            bits[task / 8] |= 1U << task % 8;
            n_done++;
        }
    }
    return n_done;
}

static void report(const struct resume *resume, uint64_t n_done, uint64_t n_tasks)
{
    g_autofree char *cause = resume->cause ? base_text_printable(bytes_of_text(resume->cause)) : NULL;

    if (resume->records->len == 0)
        disp_screen_log("nothing to resume: no result of this command has been delivered to this folder.\n"
                        "If an earlier job still holds some, `fallow wait` brings them home.");
    else
        disp_screen_log("skipping %lu of %lu task%s, done before%s%s%s.", n_done, n_tasks,
                        base_plural(n_tasks), cause ? "; " : "", cause ? cause : "",
                        cause ? " has changed since" : "");
}

void disp_resume_add_skips(const struct disp_feed *feed)
{
    uint64_t n_tasks = 1, n_done = 0;

    for (uint32_t axis = 0; axis < feed->sources.n_axes; axis++)
        n_tasks *= feed->sources.axes[axis].ends->len;
    if (n_tasks > WIRE_MAX_RESUMED_TASKS)
        base_die(BASE_EXIT_USAGE, "--resume takes at most %d tasks.\nSplit the job.", WIRE_MAX_RESUMED_TASKS);

    size_t size = (n_tasks + 7) / 8;
    g_autofree uint8_t *bits = g_malloc0(size + 1);
    g_autoptr(GString) ledger = disp_ledger_read(&feed->job.spec, feed->job.folder);
    g_autoptr(GPtrArray) records = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) landed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) changes = g_hash_table_new_full(NULL, NULL, NULL, free_changes);
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    struct resume resume = {feed, records, latest, landed, changes, spans, targets};
    struct bytes pages = bytes_of(ledger);

    for (msg_LedgerPage page; WIRE_LIST_NEXT(&pages, LedgerPage, &page);)
        take_page(&resume, page);
    if (records->len) {
        find_targets(&resume);
        find_changes(&resume);
        n_done = mark_done(&resume, n_tasks, bits);
    }
    report(&resume, n_done, n_tasks);
    for (size_t first = 0; n_done && first < size; first += WIRE_SKIP_MAX_BYTES)
        wire_frame_add(
            feed->frames,
            WIRE_MESSAGE(skip, first * 8, bytes_at(bits + first, MIN(size - first, WIRE_SKIP_MAX_BYTES))));
}
