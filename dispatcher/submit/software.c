/* Follows a command's programs as this machine would: through PATH, links, #! lines, shell scripts and the
 * loader. What lies in the system's folders has to be on the agent already; the rest goes in bundles. */
#include "dispatcher/submit/software.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/auxv.h>

#include "base/auto.h"
#include "base/input.h"
#include "base/log.h"
#include "base/paths.h"
#include "wire/format/platform.h"
#include "wire/format/software.h"

#define MAX_LINKS 40
/* The kernel reads no more of a #! line. */
#define FIRST_LINE_BYTES 256

struct search {
    struct disp_job *job;
    char **environment; /* the job's */
    char **home;        /* the one that it was submitted in */
    GPtrArray *words;   /* that stand as programs; it grows as they are followed */
    GPtrArray *systems; /* the words that mean a program of the system */
    GPtrArray *places;  /* the paths to ship; an environment's ends with a slash */
    bool ships_library;
};

static bool lists(GPtrArray *texts, const char *text)
{
    return g_ptr_array_find_with_equal_func(texts, text, g_str_equal, NULL);
}

static void add_once(GPtrArray *texts, const char *text)
{
    if (!lists(texts, text))
        g_ptr_array_add(texts, g_strdup(text));
}

static bool is_among(const GPtrArray *places, const char *path)
{
    for (guint i = 0; i < places->len; i++) {
        const char *place = places->pdata[i];
        size_t length = strlen(place) - g_str_has_suffix(place, "/");
        if (strncmp(path, place, length) == 0 && (!path[length] || path[length] == place[length]))
            return true;
    }
    return false;
}

static bool has_entry(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return access(path, F_OK) == 0;
}

/* ---- Environments */

static void add_environment(struct search *search, const char *prefix)
{
    g_autofree char *place = g_strconcat(prefix, "/", NULL), *python = g_strconcat(place, "bin/python", NULL);

    if (!wire_path_takes_bundle(prefix) || !g_file_test(prefix, G_FILE_TEST_IS_DIR))
        return;
    if (base_path_within(prefix, search->job->folder))
        base_die(BASE_EXIT_USAGE,
                 "the working folder is inside the environment %s, which tasks get read-only.\n"
                 "Run from another folder, or make the environment in a subfolder such as .venv.",
                 prefix);
    add_once(search->places, place);
    /* A venv's is a link to the Python that it was made with. */
    add_once(search->words, python);
}

static bool is_pythons_home(const char *prefix, const char *program)
{
    g_autofree char *landmark = g_build_filename(prefix, "lib/python*/os.py", NULL);
    glob_t found = {0};
    bool is_home = g_str_has_prefix(program, "python") && glob(landmark, 0, NULL, &found) == 0;

    globfree(&found);
    return is_home;
}

/* A program in an environment's bin is of no use without the rest, whether that is active or not. */
static void add_environment_around(struct search *search, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path), *prefix = g_path_get_dirname(folder);

    if (g_str_has_suffix(folder, "/bin") &&
        (has_entry(prefix, "pyvenv.cfg") || has_entry(prefix, "conda-meta") ||
         is_pythons_home(prefix, strrchr(path, '/') + 1)))
        add_environment(search, prefix);
}

/* A venv that was made with copies has no link to say where its standard library is. */
static void add_base_python(struct search *search, const char *prefix)
{
    g_autofree char *path = g_build_filename(prefix, "pyvenv.cfg", NULL), *text = NULL, *why = NULL;
    g_auto(GStrv) parts =
        base_input_read(path, MIB, "", &text, &why) == 0
            ? g_regex_split_simple("^executable = (/.*)$", text, G_REGEX_MULTILINE | G_REGEX_RAW, 0)
            : NULL;

    if (parts && parts[0] && parts[1])
        add_once(search->words, parts[1]);
}

static void add_active_environment(struct search *search, const char *variable)
{
    const char *value = g_environ_getenv(search->home, variable);
    g_autofree char *prefix = value && value[0] == '/' ? g_canonicalize_filename(value, NULL) : NULL;

    if (prefix) {
        add_environment(search, prefix);
        add_base_python(search, prefix);
    }
}

/* ---- Files */

/* Ships a file and the links that lead to it. Returns the new path of the last, or of the system's first. */
static char *add_file(struct search *search, const char *start)
{
    char *path = g_strdup(start);

    for (int n_links = 0; n_links < MAX_LINKS && wire_path_takes_bundle(path); n_links++) {
        g_autofree char *target = g_file_read_link(path, NULL), *folder = g_path_get_dirname(path);
        add_environment_around(search, path);
        if (!is_among(search->places, path))
            add_once(search->places, path);
        if (!target)
            break;
        g_free(path);
        path = g_canonicalize_filename(target, folder);
    }
    return path;
}

static bool is_of_libc(const char *library)
{
    return strcmp(library, "libc.so.6") == 0 || strcmp(library, "libm.so.6") == 0;
}

/* As ldd does, but without starting a shell. */
static char *ask_loader(const char *program, char **environment)
{
    Dl_info loader;
    char *listing = NULL;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the loader's address as a number */
    if (dladdr((void *)getauxval(AT_BASE), &loader))
        g_spawn_sync(NULL, (char *[]){(char *)loader.dli_fname, "--list", (char *)program, NULL}, environment,
                     G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &listing, NULL, NULL, NULL);
    return listing ? listing : g_strdup("");
}

/* The libraries that a program of the working folder has there are inputs, like the program itself. */
static void add_libraries(struct search *search, const char *program, bool is_input)
{
    g_autofree char *listing = ask_loader(program, search->home);
    g_auto(GStrv) lines = g_strsplit(listing, "\n", -1);

    for (char **line = lines; *line; line++) {
        char *arrow = strstr(*line, " => /"), *address = g_strrstr(*line, " (0x");
        if (!arrow || !address)
            continue;
        *address = '\0';
        g_autofree char *library = g_canonicalize_filename(arrow + strlen(" => "), NULL);
        if (wire_path_is_system(library) || (is_input && base_path_within(search->job->folder, library)))
            continue;
        g_free(add_file(search, library));
        search->ships_library = true;
    }
}

/* Returns whether it is one. */
static bool add_binary(struct search *search, const char *path, bool is_input)
{
    g_autoptr(GPtrArray) libraries = g_ptr_array_new_with_free_func(g_free);
    msg_Platform needs, *all = &search->job->spec.needs;
    bool needs_more = false;

    if (!disp_elf_read(path, &needs, libraries))
        return false;

    g_autofree char *lack = wire_platform_lack(wire_platform_here(), needs);
    if (!lack && !is_input)
        *all = (msg_Platform){all->features | needs.features, MAX(all->libc, needs.libc)};
    for (guint i = 0; i < libraries->len; i++)
        needs_more |= !is_of_libc(libraries->pdata[i]);
    if (needs_more && !lack)
        add_libraries(search, path, is_input);
    return true;
}

/* ---- Programs */

static void add_words(struct search *search, const GPtrArray *programs, bool by_shell)
{
    static const char *const builtins[] = {"echo",  "printf", "test", "[", "true",
                                           "false", "pwd",    "kill", NULL};

    for (guint i = 0; i < programs->len; i++)
        if (!by_shell || !g_strv_contains(builtins, programs->pdata[i]))
            add_once(search->words, programs->pdata[i]);
}

static void add_interpreter(struct search *search, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char line[FIRST_LINE_BYTES + 1] = "";
    g_auto(GStrv) words = NULL;

    if (fd < 0 || read(fd, line, FIRST_LINE_BYTES) < 0 || !g_str_has_prefix(line, "#!"))
        return;
    *strchrnul(line, '\n') = '\0';
    if (!g_shell_parse_argv(line + strlen("#!"), NULL, &words, NULL))
        return;

    char **word = words;
    if (g_str_has_suffix(*word, "/env"))
        for (word++; *word && (**word == '-' || strchr(*word, '=')); word++)
            ;
    if (*word)
        add_once(search->words, *word);
}

static char *find_program(const struct search *search, const char *word)
{
    if (strchr(word, '/'))
        return g_canonicalize_filename(word, search->job->folder);

    char *path = wire_path_search(g_environ_getenv(search->environment, "PATH"), word, search->job->folder);
    /* bash finds a script by its bare name. */
    return path || !g_str_has_suffix(word, ".sh") ? path : g_canonicalize_filename(word, search->job->folder);
}

static void add_program(struct search *search, const char *word)
{
    g_autofree char *found = find_program(search, word);
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);

    if (!found || !g_file_test(found, G_FILE_TEST_IS_REGULAR))
        return;
    add_environment_around(search, found);

    bool is_named = strchr(word, '/') || access(found, X_OK) < 0;
    bool is_input = is_named && base_path_within(search->job->folder, found) && !wire_path_is_system(found) &&
                    !is_among(search->places, found);
    if (!is_input && access(found, X_OK) < 0 && !g_str_has_suffix(found, ".sh"))
        return;

    g_autofree char *path = is_input ? g_strdup(found) : add_file(search, found);
    if (!is_input && wire_path_is_system(path)) {
        add_once(search->systems, !is_named && wire_path_is_system(found) ? word : path);
    } else if (!add_binary(search, path, is_input)) {
        disp_script_list(path, programs);
        add_words(search, programs, true);
    }
    add_interpreter(search, path);
}

/* ---- The spec */

static bool mentions_environment(const struct search *search, const char *value)
{
    for (guint i = 0; i < search->places->len; i++) {
        const char *place = search->places->pdata[i];
        if (g_str_has_suffix(place, "/") && (strstr(value, place) || is_among(search->places, value)))
            return true;
    }
    return false;
}

/* Activation sets variables that lead into the environment, such as GDAL_DATA and JAVA_HOME. */
static void pass_variables(struct search *search)
{
    static const char *const of_shell[] = {"_", "OLDPWD", "PWD", NULL};

    for (char **entry = search->home; *entry; entry++) {
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));
        const char *value = g_environ_getenv(search->home, name);
        if (value && !g_environ_getenv(search->environment, name) &&
            ((mentions_environment(search, value) && !g_strv_contains(of_shell, name)) ||
             (search->ships_library && strcmp(name, "LD_LIBRARY_PATH") == 0)))
            wire_list_add(search->job->environment, bytes_of_text(*entry));
    }
}

static void list_systems(const struct search *search)
{
    for (guint i = 0; i < search->systems->len; i++) {
        const char *word = search->systems->pdata[i];
        g_autofree char *found = find_program(search, word), *real = realpath(found, NULL);
        msg_Program program = {bytes_of_text(word), real && !search->job->spec.any_version};
        if (program.has_blob)
            program.blob = disp_stock_hash(real);
        WIRE_LIST_ADD(search->job->programs, Program, &program);
    }
}

void disp_software_pack(struct disp_shipment *shipment, const char *path, const struct wire_bundle_data *data,
                        msg_Bundle *bundle)
{
    char *packed = disp_stock_pack(path, data, bundle);

    if (g_hash_table_contains(shipment->paths, bundle->blob.hash))
        g_free(packed);
    else
        g_hash_table_insert(shipment->paths, g_memdup2(bundle->blob.hash, WIRE_HASH_BYTES), packed);
    shipment->n_files++;
    shipment->size_bytes += bundle->blob.size;
}

static void list_bundle(struct disp_job *job, const char *place, struct disp_shipment *shipment)
{
    bool is_folder = g_str_has_suffix(place, "/");
    g_autofree char *path = g_strndup(place, strlen(place) - is_folder), *above = g_path_get_dirname(path);
    msg_Bundle bundle = {bytes_of_text(path), .is_folder = is_folder};
    const char *within = base_path_within(job->folder, above);

    if (!within && disp_sharing_use(shipment->sharing, path, true))
        return;
    disp_software_pack(shipment, place, NULL, &bundle);
    WIRE_LIST_ADD(job->bundles, Bundle, &bundle);
    /* The folders that lead to it are inputs, or they would be taken for a task's own. */
    if (within && *within)
        disp_shipment_add(shipment, within, DISP_ASKED | DISP_ENCLOSING);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void disp_software_add(struct disp_job *job, char **home, struct disp_shipment *shipment)
{
    g_auto(GStrv) environment = wire_list_to_strings(job->spec.environment);
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) systems = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func(g_free);
    struct search search = {job, environment, home, words, systems, g_ptr_array_new()};

    disp_programs_list(job->spec.kind, job->words, programs);
    add_words(&search, programs, job->spec.kind == msg_TASK_SHELL);
    if (job->spec.has_mpi)
        add_once(words, "mpirun");
    add_active_environment(&search, "CONDA_PREFIX");
    add_active_environment(&search, "VIRTUAL_ENV");
    for (guint i = 0; i < words->len; i++)
        add_program(&search, words->pdata[i]);

    job->programs = g_string_new(NULL);
    job->bundles = g_string_new(NULL);
    list_systems(&search);
    /* One that lies inside another is mounted after it. */
    g_ptr_array_sort(search.places, by_text);
    shipment->listings.round++;
    pass_variables(&search);
    g_ptr_array_extend_and_steal(shipment->bundled, search.places);
    for (guint i = 0; i < shipment->bundled->len; i++)
        list_bundle(job, shipment->bundled->pdata[i], shipment);
    job->spec.environment = bytes_of(job->environment);
    job->spec.programs = bytes_of(job->programs);
    job->spec.bundles = bytes_of(job->bundles);
    if (!wire_software_is_valid(&job->spec))
        base_die(
            BASE_EXIT_USAGE,
            "the command needs too many programs and libraries: %u from the system, and %u to ship.\n"
            "Up to %d can be shipped singly; put them in a conda environment, or below the working folder.",
            systems->len, shipment->bundled->len, WIRE_MAX_BUNDLES);
}

bool disp_software_lies_in(const struct disp_shipment *shipment, const char *path)
{
    g_autofree char *absolute = g_build_filename(shipment->folder, path, NULL);

    for (guint i = 0; i < shipment->bundled->len; i++)
        if (base_path_within(absolute, shipment->bundled->pdata[i]))
            return true;
    return false;
}

bool disp_software_holds(const struct disp_shipment *shipment, const char *path)
{
    if (!shipment->bundled->len)
        return false;

    g_autofree char *absolute = g_canonicalize_filename(path, shipment->folder);
    return is_among(shipment->bundled, absolute);
}
