/* Files that users write, or name. */
#include <elf.h>
#include <getopt.h>
#include <math.h>

#include "base/config.h"
#include "base/log.h"
#include "base/table.h"
#include "dispatcher/estimate/estimate.h"
#include "dispatcher/map/files.h"
#include "dispatcher/simulate/simulate.h"
#include "dispatcher/submit/submit.h"
#include "tasks/md/dispatcher/dispatcher.h"
#include "tests/fuzz/fuzz.h"

static bool parse_params(struct bytes input)
{
    char *command = "run {n} {file name/.} ${n} {a,b}";
    struct base_table *table = disp_params_read(fuzz_file(input), &command, 1);

    assert(table->n_rows > 0 && table->cells->len == (table->n_rows + 1) * table->n_columns);
    assert(table->lines->len == table->n_rows + 1);
    g_free(disp_params_resolve(table, command));
    base_table_free(table);
    return true;
}

static bool parse_values(struct bytes input)
{
    char *path = (char *)fuzz_file(input);
    struct disp_request request = {
        .arguments = (char *[]){"::::", path, "::::+", path, NULL}, .separator = '\n', .colsep = ","};
    struct disp_sources sources;

    disp_sources_init(&sources, &request, 0);
    assert(sources.n_axes == 1);
    g_regex_unref(sources.colsep);
    return true;
}

static bool parse_trace(struct bytes input)
{
    struct disp_trace trace = disp_trace_read(fuzz_file(input));
    const struct disp_row *rows = (struct disp_row *)trace.rows->data;

    for (guint i = 0; i < trace.rows->len; i++)
        assert((rows[i].load == -1 || (rows[i].load >= 0 && rows[i].load <= 1)) &&
               (i == 0 || rows[i - 1].unix_s < rows[i].unix_s));
    g_byte_array_unref(disp_trace_slots(&trace, disp_trace_end(&trace), 100).values);
    g_array_unref(trace.rows);
    return true;
}

static bool parse_run_log(struct bytes input)
{
    static struct sc_cost_model model;
    struct disp_run_log *log = disp_run_log_read(fuzz_file(input));

    sc_cost_init(&model, SC_COST_LAW);
    for (size_t i = 0; i < log->n_runs; i++)
        if (!isnan(log->real_s[i]))
            assert(isfinite(sc_cost_learn(&model, &log->tasks[i], log->real_s[i]).high_s));
    disp_run_log_free(log);
    return true;
}

static bool parse_job(struct bytes input)
{
    struct sim_world world = {.tasks = g_array_new(FALSE, FALSE, sizeof(struct sim_task))};

    disp_sim_read_job(&world, fuzz_file(input));
    assert(world.tasks->len > 0);
    return true;
}

static bool parse_traffic(struct bytes input)
{
    struct map_graph graph = map_traffic_read(fuzz_file(input));

    map_graph_fini(&graph);
    return true;
}

static bool parse_hosts(struct bytes input)
{
    struct map_topology topology = map_topology_parse("2:10,4:1");

    g_ptr_array_unref(map_hosts_read(fuzz_file(input), &topology, 0).names);
    return true;
}

static int take_duration(void *settings, const char *name, const char *value, char **out_why)
{
    return base_duration_take(name, value, settings, out_why);
}

static int take_anything(void *settings, const char *name, const char *value, char **out_why)
{
    assert(value);
    return 0;
}

static bool parse_config(struct bytes input)
{
    static const struct base_option options[] = {
        {"idle", "T", "", "", take_duration},
        {"share", "PATH", "", "", take_anything, BASE_OPTION_PATH | BASE_OPTION_REPEATS},
        {"dedicated", NULL, "", "", take_anything},
    };
    struct base_config config = {"fuzz", .options = options, .n_options = G_N_ELEMENTS(options)};
    double idle_s;

    optind = 0;
    base_config_load(&config, 3, (char *[]){"fuzz", "--config", (char *)fuzz_file(input), NULL}, &idle_s);
    assert(base_config_reload(&config, &idle_s));
    return true;
}

static const char *no_value(struct fallow_job *job, const char *key)
{
    return "";
}

G_GNUC_PRINTF(2, 3) G_GNUC_NORETURN static void fail(struct fallow_job *job, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    base_die(BASE_EXIT_USAGE, "%s", g_strdup_vprintf(format, arguments));
}

static bool parse_xyz(struct bytes input)
{
    struct md_source source = {0};

    md_xyz_read(&(struct fallow_job){.text = no_value, .fail = fail}, fuzz_file(input), &source);
    assert(source.box > 0 && isfinite(source.box));
    for (size_t i = 0; i < source.n; i++)
        assert(source.atoms[i].species < source.names.n && isfinite(source.atoms[i].x[0]));
    free(source.atoms);
    return true;
}

static bool parse_elf(struct bytes input)
{
    g_autoptr(GPtrArray) libraries = g_ptr_array_new_with_free_func(g_free);
    const char *path = fuzz_file(input);

    g_free(disp_elf_search_path(path, libraries));
    return disp_elf_read(path, &(msg_Platform){0}, libraries) && libraries->len;
}

/* Only the sections that are read, so that most changes hit one. */
static void make_elf(GString *out)
{
    struct image {
        Elf64_Ehdr header;
        Elf64_Shdr sections[5];
        char names[24];
        Elf64_Dyn dynamic[3];
        Elf64_Verneed file;
        Elf64_Vernaux version;
        Elf64_Nhdr note;
        char owner[4];
        uint32_t property[4];
    };
#define SECTION(type, member, size)                                                           \
    {                                                                                         \
        .sh_type = (type), .sh_offset = offsetof(struct image, member), (size), .sh_link = 1, \
        .sh_addralign = 8                                                                     \
    }
    static const struct image image = {
        {ELFMAG "\2\1\1", ET_DYN, EM_X86_64, EV_CURRENT, .e_shoff = sizeof(Elf64_Ehdr),
         .e_shentsize = sizeof(Elf64_Shdr), 5},
        {{0},
         SECTION(SHT_STRTAB, names, 24),
         SECTION(SHT_DYNAMIC, dynamic, 48),
         SECTION(SHT_GNU_verneed, file, 32),
         SECTION(SHT_NOTE, note, 32)},
        "\0libc.so\0GLIBC_2.34",
        {{DT_NEEDED, {1}}, {DT_RUNPATH, {1}}},
        {1, 1, 1, sizeof(Elf64_Verneed)},
        {.vna_name = 9},
        {4, 16, NT_GNU_PROPERTY_TYPE_0},
        ELF_NOTE_GNU,
        {GNU_PROPERTY_X86_ISA_1_NEEDED, 4, GNU_PROPERTY_X86_ISA_1_V3},
    };

    bytes_append(out, bytes_at(&image, sizeof image));
}

const struct fuzz_target fuzz_files[] = {
    {"params", parse_params, "title\nn;File Name\r\n1;\"a \"\"b\"\"\nc\"\n\n2,5;d.txt\n", .may_leak = true},
    {"values", parse_values, "\xef\xbb\xbfx, 1\r\ny,2\nz,3\n\n", .may_leak = true},
    {"trace", parse_trace,
     "time,load\n2027-01-31T18:00+01:00,0.5\n1801418700,\n2027-01-31 18:10:00Z,40%\n1801418700,1\n",
     .may_leak = true},
    {"run-log", parse_run_log, "|n|kind|seconds|\n|---|---|---|\n|10|a|1|\n|20|b|4.5|\n|-4e3|a|16|\n|0|a||\n",
     .may_leak = true},
    {"job", parse_job, "cost\testimate\tround\n10\t12\t1\n0.5\t1\t2\n", .may_leak = true},
    {"traffic", parse_traffic, "from,to,bytes\n0,1,1000\n1,0,5e3\n2,2,0\n", .may_leak = true},
    {"hosts", parse_hosts, "one slots=4\r\none\n# none\n two.example\n", .may_leak = true},
    {"config", parse_config, "# all\nidle = 15m # why\nshare = \"/a b\"\nshare=/c\ndedicated = yes\n",
     .may_leak = true},
    {"xyz", parse_xyz,
     "1\n\nH 0 0 0\n2\nLattice=\"9 0 0 0 9 0 0 0 9\" Properties=species:S:1:pos:R:3:mass:R:1 pbc=[T,T,T]\n"
     "Na 0 1 2 23\nCl 3.5 -4 5e0 35\n",
     .may_leak = true},
    {"elf", parse_elf, .make_seed = make_elf},
    {NULL},
};
