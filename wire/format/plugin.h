/* Loading a plugin, as both of its halves do. */
#pragma once

#include <fallow/task.h>

/* Where a task finds the plugin that was shipped with it, if that lay outside the working folder. */
#define WIRE_PLUGIN_NAME ".fallow-plugin.so"

/* `path` has a slash. The plugin stays loaded. -ENOEXEC with a phrase and the next step, if it cannot serve.
 */
int wire_plugin_load(const char *path, const struct fallow_plugin **out_plugin, char **out_why);
