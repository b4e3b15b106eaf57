#include "wire/format/plugin.h"

#include <dlfcn.h>
#include <errno.h>

#include "base/log.h"

int wire_plugin_load(const char *path, const struct fallow_plugin **out_plugin, char **out_why)
{
    /* Binding now names a missing symbol here, and not in the middle of a task. */
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return base_fail(out_why, -ENOEXEC,
                         "%s.\nBuild it as a shared object, linked to the libraries that it uses", dlerror());

    const struct fallow_plugin *plugin = dlsym(library, "fallow_plugin");
    if (!plugin)
        return base_fail(
            out_why, -ENOEXEC,
            "it lacks the symbol fallow_plugin.\n`fallow plugin new NAME` writes a plugin to start from");
    if (plugin->version != FALLOW_TASK_VERSION)
        return base_fail(out_why, -ENOEXEC,
                         "it has version %u of the plugin interface, and this fallow has version %d.\n"
                         "Set .version = FALLOW_TASK_VERSION, and build it with this release's fallow/task.h",
                         plugin->version, FALLOW_TASK_VERSION);

    const char *missing = !plugin->round ? "round" : !plugin->take ? "take" : !plugin->work ? "work" : NULL;
    if (missing)
        return base_fail(out_why, -ENOEXEC, "its fallow_plugin has no .%s.\nAdd that function", missing);
    *out_plugin = plugin;
    return 0;
}
