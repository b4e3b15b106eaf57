/* The libraries that a shipped program loads from below the working folder, looked for where the loader
 * would: in its RPATH or RUNPATH, in those of what led to it, and in LD_LIBRARY_PATH. */
#include <unistd.h>

#include "base/paths.h"
#include "dispatcher/submit/submit.h"

#define MAX_LIBRARIES 1024

static void add_folders(GPtrArray *folders, const char *search_path, const char *file)
{
    g_auto(GStrv) entries = g_strsplit(search_path ? search_path : "", ":", -1);
    g_autofree char *origin = g_path_get_dirname(file);

    for (char **entry = entries; *entry; entry++) {
        GString *folder = g_string_new(**entry ? *entry : ".");
        g_string_replace(folder, "${ORIGIN}", origin, 0);
        g_string_replace(folder, "$ORIGIN", origin, 0);
        g_ptr_array_add(folders, g_string_free(folder, FALSE));
    }
}

/* The new path below the working folder, or NULL if the library is not there. */
static char *find(const struct disp_shipment *shipment, const GPtrArray *folders, const char *name)
{
    for (guint i = 0; i < (strchr(name, '/') ? 1 : folders->len); i++) {
        g_autofree char *path = g_build_filename(strchr(name, '/') ? "" : folders->pdata[i], name, NULL);
        g_autofree char *absolute = g_canonicalize_filename(path, shipment->folder);
        const char *within = base_path_within(shipment->folder, absolute);
        if (within && access(within, R_OK) == 0)
            return g_strdup(within);
    }
    return NULL;
}

/* A new array: the program, then its libraries. */
static GPtrArray *list(const struct disp_shipment *shipment, const char *program)
{
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    GPtrArray *files = g_ptr_array_new();

    g_ptr_array_add(files, (char *)program);
    add_folders(folders, shipment->library_path, program);
    for (guint i = 0; i < MIN(files->len, MAX_LIBRARIES); i++) {
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        g_autofree char *search_path = disp_elf_search_path(files->pdata[i], names);

        add_folders(folders, search_path, files->pdata[i]);
        for (guint j = 0; j < names->len; j++) {
            g_autofree char *path = find(shipment, folders, names->pdata[j]);
            if (path && !g_ptr_array_find_with_equal_func(files, path, g_str_equal, NULL))
                g_ptr_array_add(files, g_steal_pointer(&path));
        }
    }
    return files;
}

void disp_libraries_ship(struct disp_shipment *shipment, const char *program)
{
    GPtrArray *files = g_hash_table_lookup(shipment->libraries, program);

    if (!files)
        g_hash_table_insert(shipment->libraries, (char *)program, files = list(shipment, program));
    for (guint i = 1; i < files->len; i++)
        disp_shipment_add(shipment, files->pdata[i], DISP_ASKED | DISP_ALONE);
}
