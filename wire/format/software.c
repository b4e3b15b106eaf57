#include "wire/format/software.h"

#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"

const char *wire_folder_holding(const char *const *folders, const char *path)
{
    while (*folders && !base_path_within(*folders, path))
        folders++;
    return *folders;
}

bool wire_path_is_system(const char *path)
{
    static const char *const folders[] = {"/usr",   "/bin",    "/sbin", "/lib", "/lib32",
                                          "/lib64", "/libx32", "/etc",  NULL};
    return wire_folder_holding(folders, path);
}

bool wire_path_takes_bundle(const char *path)
{
    static const char *const kernels[] = {"/proc", "/sys", "/dev", NULL};

    return path[0] == '/' && base_path_is_beneath(bytes_of_text(path + 1)) && !wire_path_is_system(path) &&
           !wire_folder_holding(kernels, path) && strcmp(path, "/tmp") != 0;
}

bool wire_bundle_path_is_valid(struct bytes path)
{
    g_autofree char *text = bytes_to_text(path);
    return strlen(text) == path.size && wire_path_takes_bundle(text);
}

bool wire_folders_are_valid(struct bytes folders)
{
    if (folders.size > WIRE_FOLDERS_MAX_BYTES)
        return false;
    for (struct bytes path; wire_list_next(&folders, &path);)
        if (!path.size || path.data[0] != '/' || !base_path_is_beneath(bytes_after(path, 1)))
            return false;
    return folders.size == 0;
}

char *wire_site_text(const msg_Site *site)
{
    GString *text = g_string_new(site->sandbox ? "a sandbox" : "");
    struct bytes folders = site->folders;

    for (struct bytes path; wire_list_next(&folders, &path);)
        base_text_append_printable(
            g_string_append(text, text->len ? " and the shared folder " : "the shared folder "), path);
    return g_string_free(text, text->len == 0);
}

char *wire_path_search(const char *search_path, const char *name, const char *folder)
{
    g_auto(GStrv) entries = g_strsplit(search_path ? search_path : WIRE_SYSTEM_PATH, ":", -1);

    for (char **entry = entries; *entry; entry++) {
        g_autofree char *joined = g_build_filename(*entry, name, NULL),
                        *path = g_canonicalize_filename(joined, folder ? folder : "/");
        if ((folder || (joined[0] == '/' && wire_path_is_system(path))) && access(path, X_OK) == 0 &&
            g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* An agent tells whether it has the file, so a name must not lead out of what its guests see anyway. */
static bool is_valid_program(struct bytes name)
{
    g_autofree char *text = bytes_to_text(name);

    if (text[0] == '/')
        return base_path_is_beneath(bytes_after(name, 1)) && wire_path_is_system(text);
    return base_path_is_beneath(name) && !strchr(text, '/');
}

bool wire_software_is_valid(const msg_JobSpec *spec)
{
    struct bytes programs = spec->programs, bundles = spec->bundles;
    unsigned n_bundles = 0;

    if (MAX(programs.size, bundles.size) > WIRE_SOFTWARE_MAX_BYTES)
        return false;
    for (msg_Program program; WIRE_LIST_NEXT(&programs, Program, &program);)
        if (!is_valid_program(program.name))
            return false;
    for (msg_Bundle bundle; WIRE_LIST_NEXT(&bundles, Bundle, &bundle); n_bundles++)
        if (!wire_bundle_path_is_valid(bundle.path) || bundle.blob.size > INT64_MAX)
            return false;
    return !programs.size && !bundles.size && n_bundles <= WIRE_MAX_BUNDLES;
}
