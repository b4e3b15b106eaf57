/* The platform that a job needs: that of the shipped programs which it runs, of those which its shell scripts
 * run, and of the shipped libraries which they load. */
#include "base/log.h"
#include "base/paths.h"
#include "dispatcher/submit/submit.h"
#include "wire/format/platform.h"

struct survey {
    const struct disp_shipment *shipment;
    GQueue certain, possible; /* paths to look at, by whether they are sure to be run */
    GHashTable *seen;         /* paths */
    GHashTable *libraries; /* paths by file name, once one is looked for; NULL where several have the name */
    msg_Platform needs;
    bool brings_libc;
};

uint64_t disp_needs_parse(const char *list)
{
    g_auto(GStrv) names = g_strsplit(*list ? list : ",", ",", -1);
    uint64_t features = 0;

    for (char **name = names; *name; name++) {
        uint64_t more = strcmp(g_strstrip(*name), "native") == 0 ? wire_platform_here().features
                                                                 : wire_platform_feature(*name);
        if (!more) {
            GString *known = g_string_new("native");
            for (unsigned bit = 0; wire_platform_name(bit); bit++)
                g_string_append_printf(known, ", %s", wire_platform_name(bit));
            base_die(BASE_EXIT_USAGE, "--cpu does not know \"%s\".\nChoose from %s.", *name, known->str);
        }
        features |= more;
    }
    return features;
}

const char *disp_needs_find(const struct disp_shipment *shipment, const char *program)
{
    /* A bare name is PATH's program, even if a file here has it; but bash finds a script by one. */
    if (!g_hash_table_size(shipment->files) || !(strchr(program, '/') || g_str_has_suffix(program, ".sh")))
        return NULL;

    g_autofree char *absolute = g_canonicalize_filename(program, shipment->folder);
    const char *within = base_path_within(shipment->folder, absolute);
    void *path = NULL;
    return within && g_hash_table_lookup_extended(shipment->files, within, &path, NULL) ? path : NULL;
}

static const char *find_library(struct survey *survey, const char *name)
{
    if (!survey->libraries) {
        GHashTableIter each;
        survey->libraries = g_hash_table_new(g_str_hash, g_str_equal);
        g_hash_table_iter_init(&each, survey->shipment->of_job);
        for (void *path; g_hash_table_iter_next(&each, &path, NULL);) {
            char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
            if (strstr(file, ".so"))
                g_hash_table_insert(survey->libraries, file,
                                    g_hash_table_contains(survey->libraries, file) ? NULL : path);
        }
    }
    return g_hash_table_lookup(survey->libraries, name);
}

/* A program that may not be run, as in one branch of a script, counts only if this machine could run it. */
static void add_file(struct survey *survey, const char *path, bool is_certain)
{
    g_autoptr(GPtrArray) next = g_ptr_array_new_with_free_func(g_free);
    msg_Platform needs;

    if (!path || !g_hash_table_add(survey->seen, (char *)path))
        return;
    if (!disp_elf_read(path, &needs, next)) {
        disp_script_list(path, next);
        for (guint i = 0; i < next->len; i++)
            g_queue_push_tail(&survey->possible, (char *)disp_needs_find(survey->shipment, next->pdata[i]));
        return;
    }

    g_autofree char *lack = is_certain ? NULL : wire_platform_lack(wire_platform_here(), needs);
    if (lack)
        return;
    survey->needs.features |= needs.features;
    survey->needs.libc = MAX(survey->needs.libc, needs.libc);
    for (guint i = 0; i < next->len; i++) {
        const char *library = find_library(survey, next->pdata[i]);
        survey->brings_libc |= library && strcmp(next->pdata[i], "libc.so.6") == 0;
        g_queue_push_tail(is_certain ? &survey->certain : &survey->possible, (char *)library);
    }
}

void disp_needs_add(msg_JobSpec *spec, char *const *words, const struct disp_shipment *shipment)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    struct survey survey = {shipment, .seen = seen, .needs = spec->needs};
    bool is_certain = true;
    GHashTableIter each;

    for (char *const *word = words; *word; word++)
        is_certain &= !disp_line_has_choice(*word);
    g_hash_table_iter_init(&each, shipment->programs);
    for (void *path; g_hash_table_iter_next(&each, &path, NULL);)
        g_queue_push_tail(is_certain ? &survey.certain : &survey.possible, path);
    while (survey.certain.length)
        add_file(&survey, g_queue_pop_head(&survey.certain), true);
    while (survey.possible.length)
        add_file(&survey, g_queue_pop_head(&survey.possible), false);
    g_clear_pointer(&survey.libraries, g_hash_table_unref);

    spec->needs = (msg_Platform){survey.needs.features, survey.brings_libc ? 0 : survey.needs.libc};
    spec->has_needs = spec->needs.features || spec->needs.libc;
}
