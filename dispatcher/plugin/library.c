/* Finding a plugin, and checking the user's keys against it. */
#include <stdio.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/show.h"

char *disp_plugins_folder(void)
{
    g_autofree char *path = base_path_program("../lib/fallow");
    return g_canonicalize_filename(path, NULL);
}

void disp_plugin_open(struct disp_plugin *plugin, const char *name)
{
    g_autofree char *folder = disp_plugins_folder(), *why = NULL;
    bool is_file = strchr(name, '/') || g_str_has_suffix(name, ".so");

    *plugin = (struct disp_plugin){name, is_file ? g_canonicalize_filename(name, NULL)
                                                 : g_strdup_printf("%s/%s.so", folder, name)};
    if (!g_file_test(plugin->path, G_FILE_TEST_IS_REGULAR))
        base_die(BASE_EXIT_USAGE,
                 "there is no plugin \"%s\".\n`fallow plugin list` shows fallow's own; name yours by "
                 "its file, such as ./mine.so.",
                 name);
    if (wire_plugin_load(plugin->path, &plugin->calls, &why) < 0)
        base_die(BASE_EXIT_USAGE, "cannot load the plugin %s: %s.", name, why);
}

int disp_plugin_describe(const char *name)
{
    static struct disp_plugin plugin;
    g_autoptr(GString) table = g_string_new(NULL);

    disp_plugin_open(&plugin, name);
    const struct fallow_plugin *calls = plugin.calls;
    printf("Usage: fallow run [OPTION...] --plugin %s [KEY=VALUE...]\n%s\n\n", name,
           calls->summary ? calls->summary : "");
    for (const struct fallow_key *key = calls->keys; key && key->name; key++)
        g_string_append_printf(table, "  %s=%s\t%s%s\n", key->name, key->preset ? key->preset : "...",
                               key->help ? key->help : "", key->preset ? "" : " (required)");
    disp_table_print(table);
    return BASE_EXIT_DONE;
}

static void take_word(struct disp_plugin *plugin, const char *word)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    g_autoptr(GString) known = g_string_new(NULL);

    if (*word == '-' || !strchr(word, '='))
        base_die(BASE_EXIT_USAGE, "a plugin takes words such as KEY=VALUE, not \"%s\".\n%s", word,
                 *word == '-' ? "Put options before the first of those." : "Leave no space around the =.");
    for (const struct fallow_key *key = plugin->calls->keys; key && key->name; key++) {
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", key->name);
        if (g_ascii_strcasecmp(key->name, name) != 0)
            continue;
        if (!g_hash_table_insert(plugin->values, (char *)key->name, strchr(word, '=') + 1))
            base_die(BASE_EXIT_USAGE, "the key %s is given twice.\nKeep one.", key->name);
        return;
    }
    base_die(BASE_EXIT_USAGE, "%s has no key \"%s\".\nIt takes %s.", plugin->name, name,
             known->len ? known->str : "none");
}

void disp_plugin_take_keys(struct disp_plugin *plugin, char *const *words)
{
    plugin->values = g_hash_table_new(g_str_hash, g_str_equal);
    for (; *words; words++)
        take_word(plugin, *words);
    for (const struct fallow_key *key = plugin->calls->keys; key && key->name; key++) {
        if (g_hash_table_contains(plugin->values, key->name))
            continue;
        if (!key->preset)
            base_die(BASE_EXIT_USAGE, "%s needs %s=...: %s.", plugin->name, key->name,
                     key->help ? key->help : "add it");
        g_hash_table_insert(plugin->values, (char *)key->name, (char *)key->preset);
    }
}
