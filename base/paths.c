#include "base/paths.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

static const char *home_override(void)
{
    const char *home = g_getenv("FALLOW_HOME");
    return home && *home ? home : NULL;
}

static char *user_path(const char *(*xdg_dir)(void), const char *name)
{
    g_autofree char *path = home_override() ? g_build_filename(home_override(), name, NULL)
                                            : g_build_filename(xdg_dir(), "fallow", name, NULL);
    return g_canonicalize_filename(path, NULL);
}

char *base_path_config(const char *name)
{
    return user_path(g_get_user_config_dir, name);
}

char *base_path_state(const char *name)
{
    return user_path(g_get_user_state_dir, name);
}

bool base_path_is_system_daemon(void)
{
    return !home_override() && (geteuid() == 0 || strcmp(g_get_user_name(), BASE_SERVICE_USER) == 0);
}

char *base_path_daemon_state(const char *name)
{
    if (base_path_is_system_daemon())
        return g_build_filename("/var/lib/fallow", name, NULL);
    return base_path_state(name);
}

char *base_path_program(const char *name)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ? self : program_invocation_name);
    return g_build_filename(folder, name, NULL);
}

bool base_path_is_beneath(struct bytes path)
{
    if (path.size == 0 || path.size >= PATH_MAX || memchr(path.data, '\0', path.size))
        return false;

    for (size_t start = 0, end = 0; end <= path.size; end++) {
        if (end < path.size && path.data[end] != '/')
            continue;
        size_t size = end - start;
        if (size <= 2 && memcmp(path.data + start, "..", size) == 0)
            return false;
        start = end + 1;
    }
    return true;
}

const char *base_path_within(const char *folder, const char *path)
{
    if (!g_str_has_prefix(path, folder))
        return NULL;

    const char *rest = path + strlen(folder);
    if (*rest == '/')
        return rest + 1;
    return *rest == '\0' || strcmp(folder, "/") == 0 ? rest : NULL;
}
