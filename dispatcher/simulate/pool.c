/* A pool: CSV of `machine,trace,index`, and the traces that it names. */
#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "base/table.h"
#include "dispatcher/simulate/simulate.h"

#define INDEX_MIN 0.001
#define INDEX_MAX 1000
#define MAX_THREADS 8

/* A trace file, which machines may share. */
struct source {
    char *path;
    struct disp_trace trace; /* while it is being converted */
    struct sim_machine machine;
};

static void source_free(void *pointer)
{
    struct source *source = pointer;

    g_array_unref(source->machine.changes);
    g_byte_array_unref(source->machine.slots);
    g_free(source->path);
    g_free(source);
}

static void source_load(void *pointer, void *start_moment)
{
    struct source *source = pointer;
    struct sim_machine *machine = &source->machine;
    struct disp_trace trace = source->trace.rows ? source->trace : disp_trace_read(source->path);
    struct disp_row start = disp_trace_locate(&trace, *(const struct disp_moment *)start_moment);

    machine->changes = g_array_new(FALSE, FALSE, sizeof(struct sim_change));
    machine->offset_s = start.offset_s;
    for (guint i = 0; i < trace.rows->len; i++) {
        struct disp_row *row = &g_array_index(trace.rows, struct disp_row, i);
        sim_machine_change(machine, (double)row->unix_s, row->load < 0 ? SIM_OFF : row->load);
        /* A simulated machine's clock is never put forward or back. */
        if (row->unix_s >= start.unix_s)
            row->offset_s = start.offset_s;
    }
    sim_machine_change(machine, (double)disp_trace_end(&trace).unix_s, SIM_OFF);

    struct disp_slots slots = disp_trace_replay_slots(&trace, start);
    machine->slots = slots.values;
    machine->first_slot = slots.first;
    g_array_unref(trace.rows);
}

static const char *cell(const struct base_table *table, size_t row, const char *column)
{
    const char *text = base_table_cell(table, row, (size_t)base_table_column(table, column));

    if (!*text)
        base_table_die(table, row, "the %s is missing.\nEach row needs a machine, a trace and an index.",
                       column);
    return text;
}

static struct source *source_of(const struct base_table *table, size_t row, GHashTable *sources)
{
    g_autofree char *folder = g_path_get_dirname(table->path);
    const char *name = cell(table, row, "trace");
    g_autofree char *path = g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
    struct source *source = g_hash_table_lookup(sources, path);

    if (source)
        return source;
    if (access(path, R_OK) < 0)
        base_table_die(table, row,
                       "cannot read the trace %s: %s.\nIts path counts from the pool file's folder.", path,
                       g_strerror(errno));
    source = g_new0(struct source, 1);
    source->path = g_steal_pointer(&path);
    g_hash_table_insert(sources, source->path, source);
    return source;
}

static struct sim_machine read_machine(const struct base_table *table, size_t row, GHashTable *names)
{
    const char *name = cell(table, row, "machine"), *text = cell(table, row, "index");
    double index;

    if (row == DISP_SIM_MAX_MACHINES)
        base_table_die(table, row, "a pool has at most 10,000 machines.\nSimulate a part of it.");
    if (!g_hash_table_add(names, (char *)name))
        base_table_die(table, row, "the machine \"%s\" is listed twice.\nGive each row a name of its own.",
                       name);
    if (!base_table_number(table, text, &index) || index < INDEX_MIN || index > INDEX_MAX)
        base_table_die(table, row,
                       "the index \"%s\" is not a number from %g to %d.\n"
                       "Write the machine's speed over the reference core's, such as 1.5.",
                       text, INDEX_MIN, INDEX_MAX);
    return (struct sim_machine){g_strdup(name), (float)index};
}

/* Returns the start, in Unix seconds. */
static int64_t load_all(GHashTable *sources, struct source *first, struct disp_moment start)
{
    GThreadPool *threads =
        g_thread_pool_new(source_load, &start, (int)MIN(g_get_num_processors(), MAX_THREADS), TRUE, NULL);
    GHashTableIter each;

    first->trace = disp_trace_read(first->path);
    start = (struct disp_moment){disp_trace_locate(&first->trace, start).unix_s, .has_offset = true};
    g_hash_table_iter_init(&each, sources);
    for (void *source; g_hash_table_iter_next(&each, NULL, &source);)
        g_thread_pool_push(threads, source, NULL);
    g_thread_pool_free(threads, FALSE, TRUE);
    return start.wall_s;
}

void disp_sim_read_pool(struct sim_world *world, const char *path, struct disp_moment start)
{
    struct base_table *table = base_table_read(path, (const char *[]){"machine", "trace", "index", NULL});
    g_autoptr(GHashTable) sources = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, source_free);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

    for (size_t row = 0; row < table->n_rows; row++) {
        g_array_append_vals(world->machines, (struct sim_machine[]){read_machine(table, row, names)}, 1);
        source_of(table, row, sources);
    }
    world->start_s = (double)load_all(sources, source_of(table, 0, sources), start);

    /* Failures are marked in a machine's slots, so it has its own. */
    for (size_t row = 0; row < table->n_rows; row++) {
        struct sim_machine *machine = &g_array_index(world->machines, struct sim_machine, row);
        const struct sim_machine *traced = &source_of(table, row, sources)->machine;
        machine->changes = g_array_ref(traced->changes);
        machine->slots = g_byte_array_append(g_byte_array_new(), traced->slots->data, traced->slots->len);
        machine->first_slot = traced->first_slot;
        machine->offset_s = traced->offset_s;
    }
    base_table_free(table);
}
