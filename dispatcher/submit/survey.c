/* The files that stay at home: their names, sizes, modes and times, from which a cell makes stand-ins.
 *
 * Every cell pays for each, so they are bounded. Outer folders come first. Of a crowded folder goes a sample
 * in which each kind of name is present: one config.ini among a million run-NNN.dat is, and so are some of
 * those. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"
#include "dispatcher/screen.h"
#include "dispatcher/submit/software.h"

#define MAX_STANDINS 1536
#define MAX_NAMES_READ 100000 /* below the working folder, whose own listing is at hand */
#define MAX_DEPTH 32
#define CROWD 200
/* Python lists the working folder at each import, so there a listing cannot count as a miss. */
#define TOP_CROWD 1000
#define SAMPLE_PER_PATTERN 4
#define SAMPLE_PER_EXTENSION 100

struct survey {
    struct disp_shipment *shipment;
    GQueue plain, hidden; /* of paths: folders to look into */
    unsigned n_taken, n_read;
};

/* Programs probe these, and do the same without them. */
static bool is_ignored(const char *name)
{
    static const char *const names[] = {".git", ".hg", ".svn", ".bzr", "__pycache__", NULL};
    return g_strv_contains(names, name) || g_str_has_prefix(name, ".fallow-");
}

/* Installed software is not the job's data. */
static bool is_environment(const char *path)
{
    g_autofree char *venv = g_build_filename(path, "pyvenv.cfg", NULL);
    g_autofree char *conda = g_build_filename(path, "conda-meta", NULL);

    return access(venv, F_OK) == 0 || access(conda, F_OK) == 0;
}

static void list(struct survey *survey, const char *path, const struct stat *status, bool is_partial)
{
    msg_Input input = {bytes_of_text(path), status->st_mode,          base_ns_of(status->st_mtim),
                       .stays_home = true,  .is_partial = is_partial, .home_size = (uint64_t)status->st_size};

    disp_shipment_list(survey->shipment, &input);
}

static bool count_in(GHashTable *counts, const char *key, unsigned most)
{
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));

    if (count < most)
        g_hash_table_insert(counts, g_strdup(key), GUINT_TO_POINTER(count + 1));
    return count < most;
}

/* A name's pattern is what is left of it without digits. */
static bool is_sampled(GHashTable *patterns, GHashTable *extensions, const char *name)
{
    char pattern[NAME_MAX + 1];
    size_t length = 0;

    for (const char *at = name; *at && length < NAME_MAX; at++)
        if (!g_ascii_isdigit(*at))
            pattern[length++] = *at;
    pattern[length] = '\0';

    const char *extension = strrchr(pattern, '.') ? strrchr(pattern, '.') : "";
    return GPOINTER_TO_UINT(g_hash_table_lookup(extensions, extension)) < SAMPLE_PER_EXTENSION &&
           count_in(patterns, pattern, SAMPLE_PER_PATTERN) &&
           count_in(extensions, extension, SAMPLE_PER_EXTENSION);
}

/* Returns a new array of the paths to take among `names`, and whether those are all. */
static GPtrArray *choose(struct survey *survey, const char *folder, const GPtrArray *names, bool *is_whole)
{
    g_autoptr(GHashTable) patterns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) extensions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) path = g_string_new(folder);
    GPtrArray *chosen = g_ptr_array_new_with_free_func(g_free);
    size_t length = *folder ? g_string_append_c(path, '/')->len : 0;

    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_string_append(g_string_truncate(path, length), name);
        /* A folder that is shipped may hold files that are not. */
        bool is_shipped = g_hash_table_contains(survey->shipment->of_job, path->str);
        if (is_ignored(name) || path->len >= PATH_MAX ||
            (is_shipped && g_hash_table_contains(survey->shipment->files, path->str)))
            continue;
        if (survey->n_taken < MAX_STANDINS &&
            (names->len <= (*folder ? CROWD : TOP_CROWD) || is_sampled(patterns, extensions, name))) {
            g_ptr_array_add(chosen, g_strdup(path->str));
            survey->n_taken++;
        } else {
            *is_whole &= is_shipped;
        }
    }
    return chosen;
}

static void take(struct survey *survey, const GPtrArray *paths)
{
    struct stat status;

    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (stat(path, &status) < 0 || disp_software_holds(survey->shipment, path))
            continue;
        if (S_ISREG(status.st_mode))
            list(survey, path, &status, false);
        else if (S_ISDIR(status.st_mode) && !is_environment(path))
            g_queue_push_tail(path[0] == '.' || strstr(path, "/.") ? &survey->hidden : &survey->plain,
                              g_strdup(path));
    }
}

static unsigned depth_of(const char *path)
{
    unsigned depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

static void visit(struct survey *survey, const char *folder)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(DIR) dir = opendir(folder);
    bool has_room = survey->n_taken < MAX_STANDINS && depth_of(folder) < MAX_DEPTH, is_whole = true;
    struct stat status;

    if (!dir || fstat(dirfd(dir), &status) < 0)
        return;
    /* No one folder uses up the reading. */
    guint most = has_room ? (MAX_NAMES_READ - survey->n_read) / 2 : 0;
    for (const char *name; is_whole && (name = base_dir_next(dir));)
        if ((is_whole = names->len < most))
            g_ptr_array_add(names, g_strdup(name));
    survey->n_read += names->len;

    g_autoptr(GPtrArray) chosen = choose(survey, folder, names, &is_whole);
    list(survey, folder, &status, !is_whole);
    survey->shipment->n_sampled += !is_whole;
    take(survey, chosen);
}

void disp_survey_add(struct disp_shipment *shipment)
{
    struct survey survey = {shipment};
    bool is_whole = true;

    if (shipment->has_all)
        return;

    g_autoptr(GPtrArray) chosen = choose(&survey, "", disp_listing(&shipment->listings, ""), &is_whole);
    shipment->n_sampled += !is_whole;
    if (!is_whole)
        disp_screen_log(
            "this folder has over %d entries, so a task that lists it sees its own files and only a sample "
            "of the rest.\nIf tasks look for others, add --in for those; if not, --hide-rest.",
            TOP_CROWD);
    take(&survey, chosen);
    while (survey.plain.length || survey.hidden.length) {
        g_autofree char *folder = g_queue_pop_head(survey.plain.length ? &survey.plain : &survey.hidden);
        visit(&survey, folder);
    }
}
