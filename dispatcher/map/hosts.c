/* Open MPI's files: a hostfile comes in, and a rank file goes out. */
#include <errno.h>
#include <stdio.h>

#include "base/input.h"
#include "base/log.h"
#include "base/text.h"
#include "dispatcher/map/files.h"

#define NAME_LETTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_@"
#define FILE_MAX_BYTES (64 * MIB)

static uint32_t cores_of(const struct map_topology *topology, uint32_t asked)
{
    if (!asked)
        return topology->levels[topology->n_levels - 1].count;
    for (const struct map_level *level = topology->levels; level < topology->levels + topology->n_levels;
         level++)
        if (level->count * level->slots == asked || level->slots == asked)
            return asked;
    base_die(BASE_EXIT_USAGE,
             "no level of --topology has %u cores in all.\nGive --cores the product of the counts inside a "
             "machine.",
             asked);
}

/* The first word of each line. Batch systems repeat a host for each of its cores. */
static GPtrArray *read_names(const char *path)
{
    g_autofree char *text = NULL, *why = NULL;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    if (base_input_read(path, FILE_MAX_BYTES, "Name each machine once.", &text, &why) < 0)
        base_die(BASE_EXIT_USAGE, "%s", why);
    for (char *rest = text; rest;) {
        char *name = g_strchug(strsep(&rest, "\r\n"));
        name[strcspn(name, " \t#")] = '\0';
        if (name[strspn(name, NAME_LETTERS)])
            base_die(BASE_EXIT_USAGE,
                     "\"%.60s\" in %s is not a machine's name.\nWrite one name on each line, and save it as "
                     "UTF-8.",
                     name, path);
        if (*name && g_hash_table_add(seen, name))
            g_ptr_array_add(names, g_strdup(name));
    }
    return names;
}

struct map_hosts map_hosts_read(const char *path, const struct map_topology *topology, uint32_t cores)
{
    struct map_hosts hosts = {.cores = cores_of(topology, cores)};
    uint32_t n_hosts = topology->levels[0].count * topology->levels[0].slots / hosts.cores;

    hosts.names = read_names(path);
    if (hosts.names->len != n_hosts)
        base_die(
            BASE_EXIT_USAGE,
            "%s names %u machine%s, and the topology has %u of %u core%s.\nMake them agree, or set --cores.",
            path, hosts.names->len, base_plural(hosts.names->len), n_hosts, hosts.cores,
            base_plural(hosts.cores));
    return hosts;
}

void map_rank_file_write(const char *path, const struct map_hosts *hosts, const uint32_t *slots,
                         uint32_t n_ranks)
{
    FILE *file = fopen(path, "we");

    for (uint32_t rank = 0; file && rank < n_ranks; rank++)
        fprintf(file, "rank %u=%s slot=%u\n", rank,
                (const char *)hosts->names->pdata[slots[rank] / hosts->cores], slots[rank] % hosts->cores);
    if (!file || ferror(file) || fclose(file) != 0)
        base_die(BASE_EXIT_USAGE, "cannot write %s: %s.\nGive --rankfile another path.", path,
                 g_strerror(errno));
}
