#include "base/config.h"

#include <errno.h>
#include <getopt.h>
#include <ini.h>
#include <stdio.h>

#include "base/input.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"

/* What inih's buffer holds besides a line's end. */
#define LINE_MAX_BYTES (INI_MAX_LINE - 3)
#define FILE_MAX_BYTES MIB
#define HELP_INDENT 22
#define DURATION_MAX_S (365 * 86400)

/* The strings last as long as the process. */
struct setting {
    const char *key, *value;
    unsigned line; /* 0 on the command line */
};

enum {
    OPTION_CONFIG = 256,
    OPTION_CHECK,
    OPTION_EXAMPLE,
    OPTION_VERSION,
    OPTION_OF_TABLE
};

static const struct base_option common[] = {
    {"config", "FILE",
     "take settings from this file, as lines of `cores = 4`; options win\n"
     "(default: the one in " BASE_CONFIG_DIR ", for root with no --state)"},
    {"check", NULL, "only check the options and that file"},
    {"example-config", NULL, "print such a file, with every key explained"},
    {"version", NULL, "print the version"},
};

static const struct base_option users_file = {
    "config", "FILE",
    "take settings from this file, as lines of `cores = 4`; options win\n"
    "(default: the one of this command's name in ~/.config/fallow)"};

static GArray *settings_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct setting));
}

static const struct setting *find(const GArray *list, const char *key)
{
    for (guint i = 0; i < list->len; i++)
        if (strcmp(g_array_index(list, struct setting, i).key, key) == 0)
            return &g_array_index(list, struct setting, i);
    return NULL;
}

static const struct base_option *option_named(const struct base_config *config, const char *key)
{
    for (size_t i = 0; i < config->n_options; i++)
        if (strcmp(config->options[i].name, key) == 0)
            return &config->options[i];
    return NULL;
}

/* ---- The file */

static char *default_path(const char *name)
{
    return base_path_is_system_daemon() ? g_strdup_printf(BASE_CONFIG_DIR "/%s.conf", name) : NULL;
}

static char *users_path(const char *name)
{
    g_autofree char *file = g_strconcat(name, ".conf", NULL);
    return base_path_config(file);
}

static int note_pair(void *setting, const char *section, const char *key, const char *value)
{
    g_autofree char *plain = *value == '"' || *value == '\'' ? g_shell_unquote(value, NULL) : g_strdup(value);

    ((struct setting *)setting)->key = g_intern_string(key);
    ((struct setting *)setting)->value = g_intern_string(plain);
    return plain != NULL;
}

/* Where `mark` starts a word, or NULL. */
static char *find_mark(char *line, char mark)
{
    for (char *at = line; (at = strchr(at, mark)); at++)
        if (at == line || g_ascii_isspace(at[-1]))
            return at;
    return NULL;
}

/* Appends every well-formed line, and reports the first that is not. inih gets one line at a time: it tells
 * its handler no line numbers, and would join an indented line to the one before. */
static int read_file(const char *path, GArray *out_list, char **out_why)
{
    g_autofree char *text = NULL;
    int error = base_input_read(path, FILE_MAX_BYTES, "Check that it is the right file.", &text, out_why);

    if (error < 0)
        return error;

    g_auto(GStrv) lines = g_strsplit_set(text, "\n", -1);
    for (unsigned i = 0; lines[i]; i++) {
        struct setting setting = {.line = i + 1};
        char *line = g_strstrip(lines[i]), *comment = find_mark(line, '#');
        if (comment)
            *comment = '\0';
        /* inih would drop what follows, which may be meant as part of a list. */
        if (*line != ';' && find_mark(line, ';')) {
            error =
                error
                    ? error
                    : base_fail(out_why, -EINVAL,
                                "%s:%u: start a comment with #, and part a list with commas, not with \";\".",
                                path, setting.line);
        } else if (strlen(line) <= LINE_MAX_BYTES && *line != '[' &&
                   ini_parse_string(line, note_pair, &setting) == 0) {
            if (setting.key)
                g_array_append_val(out_list, setting);
        } else if (!error) {
            error = base_fail(out_why, -EINVAL,
                              "%s:%u: a line is `key = value`, in up to %d bytes, not \"%.60s\".", path,
                              setting.line, LINE_MAX_BYTES, line);
        }
    }
    return error;
}

static int check_line(const struct base_config *config, const GArray *list, const struct setting *setting,
                      char **out_why)
{
    const struct base_option *option = option_named(config, setting->key);
    const struct setting *first = find(list, setting->key);

    if (!option || !option->help)
        return base_fail(out_why, -EINVAL, "there is no key \"%s\".\n`%s --example-config` lists them.",
                         setting->key, config->program);
    if (first != setting && !(option->traits & BASE_OPTION_REPEATS))
        return base_fail(out_why, -EINVAL, "%s is set on line %u already.", setting->key, first->line);
    if (option->traits & BASE_OPTION_PATH && setting->value[0] != '/')
        return base_fail(out_why, -EINVAL, "%s takes an absolute path, not \"%s\".", setting->key,
                         setting->value);
    if (option->traits & BASE_OPTION_SECRET && !g_str_has_prefix(setting->value, "@/"))
        return base_fail(out_why, -EINVAL, "%s takes @/PATH here, since others can read this file.",
                         setting->key);
    return 0;
}

/* ---- Taking settings */

int base_duration_take(const char *name, const char *value, double *out_duration_s, char **out_why)
{
    double duration_s = base_text_parse_duration(value);

    if (duration_s <= 0 || duration_s > DURATION_MAX_S)
        return base_fail(out_why, -EINVAL, "%s takes a time such as 90s, 15m or 8h, not \"%s\".", name,
                         value);
    *out_duration_s = duration_s;
    return 0;
}

static int take(const struct base_config *config, const struct setting *setting, void *settings,
                char **out_why)
{
    static const char *const on[] = {"yes", "true", "on", "1", NULL}, *const off[] = {"no", "false", "off",
                                                                                      "0", NULL};
    const struct base_option *option = option_named(config, setting->key);
    g_autofree char *name = g_strconcat(setting->line ? "" : "--", setting->key, NULL);
    g_autofree char *word = g_ascii_strdown(setting->value, -1);

    if (option->value || g_strv_contains(on, word))
        return option->take(settings, name, setting->value, out_why);
    if (g_strv_contains(off, word))
        return 0;
    return base_fail(out_why, -EINVAL, "%s takes yes or no, not \"%s\".", name, setting->value);
}

static int take_file(const struct base_config *config, GArray *out_list, void *settings, char **out_why)
{
    g_autofree char *why = NULL;
    int error = config->path ? read_file(config->path, out_list, &why) : 0;

    if (error == -ENOENT && !config->is_path_given)
        return 0;
    if (error < 0)
        return base_fail(out_why, error, "%s", why);
    for (guint i = 0; i < out_list->len; i++) {
        const struct setting *setting = &g_array_index(out_list, struct setting, i);
        if (check_line(config, out_list, setting, &why) < 0 ||
            (!find(config->arguments, setting->key) && take(config, setting, settings, &why) < 0))
            return base_fail(out_why, -EINVAL, "%s:%u: %s", config->path, setting->line, why);
    }
    return 0;
}

/* Only those with all of `traits`. */
static int take_arguments(const struct base_config *config, unsigned traits, void *settings, char **out_why)
{
    int error = 0;

    for (guint i = 0; i < config->arguments->len && !error; i++) {
        const struct setting *setting = &g_array_index(config->arguments, struct setting, i);
        if ((option_named(config, setting->key)->traits & traits) == traits)
            error = take(config, setting, settings, out_why);
    }
    return error;
}

static int check_whole(const struct base_config *config, const GArray *list, const void *settings,
                       char **out_why)
{
    g_autofree char *why = NULL;
    const char *key = config->find_fault ? config->find_fault(settings, &why) : NULL;

    if (!key)
        return 0;
    if (find(config->arguments, key))
        return base_fail(out_why, -EINVAL, "--%s %s", key, why);
    return base_fail(out_why, -EINVAL, "%s:%u: %s %s", config->path, find(list, key)->line, key, why);
}

/* ---- Texts */

static void print_lines(const char *text, const char *between)
{
    g_autoptr(GString) joined = g_string_new(text);

    g_string_replace(joined, "\n", between, 0);
    puts(joined->str);
}

static void print_options(const struct base_option *options, size_t count)
{
    g_autofree char *between = g_strdup_printf("\n%*s", HELP_INDENT, "");

    for (const struct base_option *option = options; option < options + count; option++) {
        if (!option->help)
            continue;
        g_autofree char *call =
            g_strdup_printf("  --%s %s", option->name, option->value ? option->value : "");
        printf("%-*s  ", HELP_INDENT - 2, call);
        print_lines(option->help, between);
    }
}

static void print_help(const struct base_config *config)
{
    printf("%s\n", config->usage);
    print_options(config->options, config->n_options);
    print_options(config->is_users ? &users_file : common, 1);
    print_options(common + 1, G_N_ELEMENTS(common) - 1);
    printf("\nExample:\n%s", config->examples);
}

static void print_example(const struct base_config *config)
{
    printf("# Settings of %s. None is needed; the values below are examples.\n", config->program);
    if (!config->is_users)
        printf("# After a change: systemctl reload %s\n", config->program);
    for (const struct base_option *option = config->options; option < config->options + config->n_options;
         option++) {
        if (!option->help)
            continue;
        printf("\n# ");
        print_lines(option->help, "\n# ");
        printf("%s#%s = %s\n",
               config->is_users || option->traits & BASE_OPTION_LIVE ? "" : "# A change needs a restart.\n",
               option->name, option->value ? option->example : "yes");
    }
}

/* ---- The command line */

static struct option *getopt_table(const struct base_config *config)
{
    struct option *table = g_new0(struct option, G_N_ELEMENTS(common) + config->n_options + 2), *next = table;

    *next++ = (struct option){"help", no_argument, NULL, 'h'};
    for (size_t i = 0; i < G_N_ELEMENTS(common); i++)
        *next++ = (struct option){common[i].name, common[i].value ? required_argument : no_argument, NULL,
                                  OPTION_CONFIG + (int)i};
    for (size_t i = 0; i < config->n_options; i++)
        *next++ = (struct option){config->options[i].name,
                                  config->options[i].value ? required_argument : optional_argument, NULL,
                                  OPTION_OF_TABLE + (int)i};
    return table;
}

static void note_argument(struct base_config *config, const struct base_option *option, char *value)
{
    struct setting setting = {option->name, g_intern_string(value ? value : "yes")};

    g_array_append_val(config->arguments, setting);
    if (value && option->traits & BASE_OPTION_SECRET)
        base_config_wipe_secret(value);
}

void base_config_wipe_secret(char *argument)
{
    if (argument[0] != '@' && strlen(argument) > 1)
        memset(argument, 'x', strlen(argument));
}

/* Returns whether only a check is wanted. */
static bool read_arguments(struct base_config *config, int argc, char **argv)
{
    g_autofree struct option *table = getopt_table(config);
    bool only_checks = false;

    for (int option; (option = getopt_long(argc, argv, ":h", table, NULL)) != -1;) {
        if (option >= OPTION_OF_TABLE) {
            note_argument(config, &config->options[option - OPTION_OF_TABLE], optarg);
        } else if (option == OPTION_CONFIG) {
            g_free(config->path);
            config->path = g_canonicalize_filename(optarg, NULL);
            config->is_path_given = true;
        } else if (option == OPTION_CHECK) {
            only_checks = true;
        } else if (option == OPTION_VERSION) {
            printf("%s " FALLOW_VERSION "\n", config->program);
            exit(BASE_EXIT_DONE);
        } else if (option == OPTION_EXAMPLE || option == 'h') {
            (option == 'h' ? print_help : print_example)(config);
            exit(BASE_EXIT_DONE);
        } else {
            base_die_of_option(option, argv, config->program);
        }
    }
    return only_checks;
}

void base_config_load(struct base_config *config, int argc, char **argv, void *settings)
{
    g_autofree char *why = NULL;

    config->arguments = settings_new();
    config->at_start = settings_new();
    bool only_checks = read_arguments(config, argc, argv);

    /* A daemon with a state folder of its own is not the machine's service. */
    if (!config->path && !find(config->arguments, "state"))
        config->path = config->is_users ? users_path(config->name) : default_path(config->name);
    if (take_file(config, config->at_start, settings, &why) < 0 ||
        take_arguments(config, 0, settings, &why) < 0 ||
        check_whole(config, config->at_start, settings, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    if (only_checks)
        exit(BASE_EXIT_DONE);
}

/* ---- Reloading */

static char *values_of(const GArray *list, const char *key)
{
    GString *values = g_string_new(NULL);

    for (guint i = 0; i < list->len; i++)
        if (strcmp(g_array_index(list, struct setting, i).key, key) == 0)
            g_string_append_printf(values, "%s\n", g_array_index(list, struct setting, i).value);
    return g_string_free(values, FALSE);
}

bool base_config_reload(const struct base_config *config, void *settings)
{
    g_autoptr(GArray) now = settings_new();
    g_autoptr(GString) waiting = g_string_new(NULL);
    g_autofree char *why = NULL;

    if (take_file(config, now, settings, &why) < 0 ||
        take_arguments(config, config->find_fault ? 0 : BASE_OPTION_LIVE, settings, &why) < 0 ||
        check_whole(config, now, settings, &why) < 0) {
        base_warn("%s\nThe settings stay as they were.", why);
        return false;
    }
    for (size_t i = 0; i < config->n_options; i++) {
        const char *key = config->options[i].name;
        g_autofree char *before = values_of(config->at_start, key), *after = values_of(now, key);
        if (!(config->options[i].traits & BASE_OPTION_LIVE) && !find(config->arguments, key) &&
            strcmp(before, after) != 0)
            g_string_append_printf(waiting, "%s%s", waiting->len ? ", " : "", key);
    }
    if (waiting->len)
        base_warn("reloaded %s; these need a restart: %s.", config->path, waiting->str);
    else
        base_log("reloaded %s.", config->path);
    return true;
}

char *base_config_daemon_state(const char *name)
{
    g_autofree char *path = default_path(name), *why = NULL;
    g_autoptr(GArray) list = settings_new();

    if (path)
        read_file(path, list, &why);
    const struct setting *state = find(list, "state");
    return state ? g_strdup(state->value) : base_path_daemon_state(name);
}
