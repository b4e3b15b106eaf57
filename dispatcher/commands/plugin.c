/* `fallow plugin`: starting a plugin, and finding out about those that there are. */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "dispatcher/commands/commands.h"
#include "dispatcher/plugin/plugin.h"
#include "dispatcher/show.h"

static char *in_prefix(const char *name)
{
    g_autofree char *relative = g_build_filename("..", name, NULL), *path = base_path_program(relative);
    return g_canonicalize_filename(path, NULL);
}

/* The template is itself a plugin, named "template". */
static void copy_template(const char *file, const char *name)
{
    g_autofree char *folder = in_prefix("share/fallow/template"), *prefix = in_prefix("");
    g_autofree char *from = g_build_filename(folder, file, NULL), *content = NULL;
    g_autoptr(GString) to = g_string_new(file);
    g_autoptr(GError) error = NULL;

    g_string_replace(to, "template", name, 0);
    g_string_prepend(g_string_prepend_c(to, '/'), name);
    if (g_file_get_contents(from, &content, NULL, &error)) {
        g_autoptr(GString) text = g_string_new(content);
        g_string_replace(text, "template", name, 0);
        g_string_replace(text, "@PREFIX@", prefix, 0);
        g_file_set_contents(to->str, text->str, -1, &error);
    }
    if (error)
        base_die(BASE_EXIT_USAGE,
                 "cannot write the template: %s.\nCheck this folder, and fallow's installation.",
                 error->message);
}

static int make_new(const char *name)
{
    g_autofree char *search_path = in_prefix("share/pkgconfig"), *quoted = g_shell_quote(search_path);

    if (!g_ascii_isalpha(*name) || name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-")])
        base_die(BASE_EXIT_USAGE, "a plugin's name is a letter and then letters, digits, _ or -; not \"%s\".",
                 name);
    if (mkdir(name, 0777) < 0)
        base_die(BASE_EXIT_USAGE, "cannot make the folder %s: %s.\nChoose another name or place.", name,
                 g_strerror(errno));
    copy_template("template.c", name);
    copy_template("CMakeLists.txt", name);
    printf("Wrote %s/%s.c. Build and run it:\n\n"
           "  cd %s\n"
           "  cmake -B build && cmake --build build\n"
           "  fallow run --plugin ./%s.so\n\n"
           "Or build it without CMake:\n\n"
           "  cc -O2 -o %s.so %s.c $(PKG_CONFIG_PATH=%s pkg-config --cflags --libs fallow)\n",
           name, name, name, name, name, name, quoted);
    return BASE_EXIT_DONE;
}

static int list(bool as_json)
{
    g_autofree char *folder = disp_plugins_folder();
    g_autoptr(DIR) dir = base_dir_open(AT_FDCWD, folder);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) table = g_string_new(NULL);
    json_t *all = json_array();

    for (const char *file; dir && (file = base_dir_next(dir));)
        if (g_str_has_suffix(file, ".so"))
            g_ptr_array_add(names, g_strndup(file, strlen(file) - strlen(".so")));
    g_ptr_array_sort(names, base_text_compare);
    for (guint i = 0; i < names->len; i++) {
        struct disp_plugin plugin;
        disp_plugin_open(&plugin, names->pdata[i]);
        const char *summary = plugin.calls->summary ? plugin.calls->summary : "";
        g_string_append_printf(table, "%s\t%s\n", plugin.name, summary);
        json_array_append_new(all, json_pack("{ss ss}", "name", plugin.name, "summary", summary));
        g_free(plugin.path);
    }
    if (as_json)
        disp_json_print(json_incref(all));
    else
        disp_table_print(table);
    json_decref(all);
    return BASE_EXIT_DONE;
}

static int run_plugin(const struct disp_command *command, int argc, char **argv)
{
    const char *verb = argc > 1 ? argv[1] : "";
    bool as_json = false;

    if (strcmp(verb, "new") == 0)
        return make_new(disp_command_parse(command, argc - 1, argv + 1, "a name", NULL));
    if (strcmp(verb, "help") == 0)
        return disp_plugin_describe(disp_command_parse(command, argc - 1, argv + 1, "a plugin", NULL));
    if (strcmp(verb, "list") == 0) {
        disp_command_parse(command, argc - 1, argv + 1, NULL, &as_json);
        return list(as_json);
    }
    disp_command_parse(command, argc, argv, "new, list or help", NULL);
    base_die(BASE_EXIT_USAGE,
             "`fallow plugin` takes new, list or help, not \"%s\".\nSee `fallow plugin --help`.", verb);
}

const struct disp_command disp_plugin_command = {
    "plugin",
    "write a plugin, or see fallow's own",
    "Usage: fallow plugin new NAME | list [--json] | help PLUGIN\n"
    "A plugin is C code that makes tasks and combines their results, round after round.\n"
    "`fallow run --plugin PLUGIN [KEY=VALUE...]` runs one.\n"
    "\n"
    "  new NAME     write a working plugin to start from, in a new folder\n"
    "  list         show the plugins that come with fallow\n"
    "  help PLUGIN  show the keys of one of those, or of a file such as ./mine.so\n"
    "\n"
    "Example:\n"
    "  fallow plugin new mine\n",
    run_plugin,
};
