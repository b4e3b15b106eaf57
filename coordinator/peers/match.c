#include "coordinator/peers/match.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"
#include "sched-core/memory.h"
#include "wire/format/platform.h"
#include "wire/format/software.h"

enum resource {
    CORES,
    MEMORY,
    DISK,
    N_RESOURCES
};

struct machine {
    uint32_t user; /* whose jobs alone it takes, or 0 */
    msg_Shape most;
    msg_Platform platform;
    char **folders;
    bool allows_mpi, has_open_mpi, is_pool, is_pilot;
};

static void free_machine(void *machine)
{
    g_strfreev(((struct machine *)machine)->folders);
    g_free(machine);
}

msg_Shape coord_match_most(const struct coord_member *agent, const msg_Facts *facts)
{
    return (msg_Shape){facts->cores, agent->user ? facts->memory_bytes : sc_memory_most(facts->memory_bytes),
                       facts->disk_bytes};
}

void coord_match_note(struct coord_pool *pool, const struct coord_member *agent, const msg_Facts *facts)
{
    struct machine machine = {agent->user,
                              coord_match_most(agent, facts),
                              facts->platform,
                              wire_list_to_strings(facts->folders),
                              facts->has_mpi,
                              facts->mpi.has_open_mpi,
                              agent->role == msg_ROLE_POOL,
                              agent->is_pilot};

    g_hash_table_insert(pool->machines, GUINT_TO_POINTER(agent->id), g_memdup2(&machine, sizeof machine));
}

static void recall(void *pool, const struct coord_member *agent, const msg_Facts *facts)
{
    coord_match_note(pool, agent, facts);
}

void coord_match_init(struct coord_pool *pool)
{
    pool->machines = g_hash_table_new_full(NULL, NULL, NULL, free_machine);
    coord_store_visit_agents(&pool->store, recall, pool);
}

/* An embedded pool's first job can come before its agent does. */
static struct machine this_machine(const struct coord_pool *pool)
{
    struct statvfs disk;

    return (struct machine){
        .most = {g_get_num_processors(), (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
                 statvfs(pool->store.folder, &disk) == 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX},
        .platform = wire_platform_here(),
        .allows_mpi = true,
        .has_open_mpi = true,
    };
}

static GArray *machines_of(const struct coord_pool *pool, uint32_t user, bool with_pools)
{
    GArray *machines = g_array_new(FALSE, FALSE, sizeof(struct machine));
    GHashTableIter each;

    if (pool->embedded)
        return g_array_append_vals(machines, (struct machine[]){this_machine(pool)}, 1);
    g_hash_table_iter_init(&each, pool->machines);
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        const struct machine *machine = value;
        /* A neighbour's facts are the sum of its machines', and say nothing while it has none. */
        if (machine->is_pool ? with_pools && machine->most.memory_bytes
                             : !machine->user || machine->user == user)
            g_array_append_vals(machines, machine, 1);
    }
    return machines;
}

static bool has_site(const struct machine *machine, const msg_Site *site)
{
    struct bytes folders = site->folders;

    for (struct bytes each; wire_list_next(&folders, &each);) {
        g_autofree char *folder = bytes_to_text(each);
        if (!machine->folders || !wire_folder_holding((const char *const *)machine->folders, folder))
            return false;
    }
    return !site->sandbox || !machine->user;
}

bool coord_match_has_site(const struct coord_pool *pool, uint32_t agent_id, const msg_Site *site)
{
    const struct machine *machine = g_hash_table_lookup(pool->machines, GUINT_TO_POINTER(agent_id));
    return machine && has_site(machine, site);
}

void coord_match_list_folders(const struct coord_pool *pool, uint32_t user, GString *out_list)
{
    g_autoptr(GArray) machines = machines_of(pool, user, false);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < machines->len; i++)
        for (char **folder = g_array_index(machines, struct machine, i).folders; folder && *folder; folder++)
            if (g_hash_table_add(seen, *folder))
                wire_list_add(out_list, bytes_of_text(*folder));
}

/* ---- Each need in turn drops the machines that lack it, and is to blame if it drops the last. */

static char *sift_site(GArray *machines, const msg_Site *site, GString *met)
{
    g_autofree char *text = wire_site_text(site);
    guint before = machines->len;
    bool has_sandbox = false;

    for (guint i = before; i-- > 0;) {
        has_sandbox |= !g_array_index(machines, struct machine, i).user;
        if (!has_site(&g_array_index(machines, struct machine, i), site))
            g_array_remove_index_fast(machines, i);
    }
    if (machines->len < before)
        g_string_append_printf(met, " with %s", text);
    if (machines->len)
        return NULL;
    if (site->sandbox && !has_sandbox)
        return g_strdup(
            "the job needs files from outside the working folder, and your machines are all personal agents, "
            "which have no sandbox to show those in.\n"
            "Link to them from the working folder and name the link; or, if the machines have them, list "
            "their folder with `fallow-agentd --folder` and name them by their full path.");
    return g_strdup_printf(
        "no one machine has %s, as the job needs.\nCopy some of its files into the working folder.", text);
}

static int count_lacks(msg_Platform has, msg_Platform needs)
{
    return __builtin_popcountll(needs.features & ~has.features) + (has.libc < needs.libc);
}

static bool is_nearer(msg_Platform a, msg_Platform b, msg_Platform needs)
{
    if (count_lacks(a, needs) != count_lacks(b, needs))
        return count_lacks(a, needs) < count_lacks(b, needs);
    if (a.libc != b.libc && MIN(a.libc, b.libc) < needs.libc)
        return a.libc > b.libc;
    return __builtin_popcountll(a.features) > __builtin_popcountll(b.features);
}

static char *sift_platform(GArray *machines, msg_Platform needs, GString *met)
{
    msg_Platform nearest = g_array_index(machines, struct machine, 0).platform;
    guint before = machines->len;

    for (guint i = before; i-- > 0;) {
        const struct machine *machine = &g_array_index(machines, struct machine, i);
        nearest = is_nearer(machine->platform, nearest, needs) ? machine->platform : nearest;
        if (count_lacks(machine->platform, needs))
            g_array_remove_index_fast(machines, i);
    }
    if (machines->len == before)
        return NULL;

    g_autofree char *all = wire_platform_lack((msg_Platform){0}, needs);
    g_autofree char *lack = wire_platform_lack(nearest, needs);
    g_autofree char *libc = wire_platform_lack((msg_Platform){0}, (msg_Platform){.libc = nearest.libc});
    g_string_append_printf(met, " %s %s", met->len ? "and" : "with", all);
    if (machines->len)
        return NULL;
    return g_strdup_printf(
        "no machine can run this job, which needs %s: the nearest, %s with %s, lacks %s.\n%s", all,
        wire_platform_class(nearest.features), libc ? libc : "no glibc", lack,
        needs.features & ~nearest.features
            ? "Build its programs for the pool's machines, or ask less with --cpu."
            : "Build its programs on an older system, or link them statically.");
}

static uint64_t amount_of(const msg_Shape *shape, enum resource resource)
{
    return resource == CORES ? shape->cores : resource == MEMORY ? shape->memory_bytes : shape->disk_bytes;
}

static char *spell(uint64_t amount, enum resource resource)
{
    return resource == CORES ? g_strdup_printf("%lu", amount) : base_text_size(amount);
}

static char *sift_resource(GArray *machines, const msg_Shape *shape, enum resource resource, GString *met)
{
    static const char *const nouns[] = {"cores", "of memory", "of disk"};
    static const char *const options[] = {"--cores", "--mem", "--disk"};
    uint64_t best = 0;
    guint before = machines->len;

    for (guint i = before; i-- > 0;) {
        uint64_t amount = amount_of(&g_array_index(machines, struct machine, i).most, resource);
        best = MAX(best, amount);
        if (amount < amount_of(shape, resource))
            g_array_remove_index_fast(machines, i);
    }
    if (machines->len == before)
        return NULL;

    g_autofree char *need = spell(amount_of(shape, resource), resource), *offer = spell(best, resource);
    if (machines->len == 0)
        return g_strdup_printf("a task needs %s %s, and the largest machine%s offers %s.\nLower %s.", need,
                               nouns[resource], met->str, offer, options[resource]);
    g_string_append_printf(met, " %s %s %s", met->len ? "and" : "with", need, nouns[resource]);
    return NULL;
}

static char *sift_mpi(GArray *machines, GString *met)
{
    guint before = machines->len;
    bool is_allowed = false;

    for (guint i = before; i-- > 0;) {
        is_allowed |= g_array_index(machines, struct machine, i).allows_mpi;
        if (!g_array_index(machines, struct machine, i).has_open_mpi)
            g_array_remove_index_fast(machines, i);
    }
    if (machines->len < before)
        g_string_append(met, " with MPI");
    if (machines->len)
        return NULL;
    return g_strdup(is_allowed ? "Open MPI is missing on every machine that may run ranks.\nAsk the pool's "
                                 "admin to install openmpi-bin there, and restart their agents."
                               : "this pool forbids MPI programs: none of its machines may run ranks.\nIts "
                                 "admin can allow that with `fallow-agentd --mpi`.");
}

static int most_first(const void *a, const void *b)
{
    return (*(const uint64_t *)a < *(const uint64_t *)b) - (*(const uint64_t *)a > *(const uint64_t *)b);
}

static char *count_ranks(const GArray *machines, const msg_JobSpec *spec, const GString *met)
{
    msg_Shape shape = wire_task_shape(spec, &(msg_Traits){0});
    g_autofree uint64_t *rooms = g_new(uint64_t, machines->len);
    uint64_t ranks = 0;

    for (guint i = 0; i < machines->len; i++) {
        const msg_Shape *most = &g_array_index(machines, struct machine, i).most;
        rooms[i] = UINT64_MAX;
        for (enum resource resource = CORES; resource < N_RESOURCES; resource++) {
            uint64_t need = amount_of(&shape, resource);
            rooms[i] = need ? MIN(rooms[i], amount_of(most, resource) / need) : rooms[i];
        }
    }
    qsort(rooms, machines->len, sizeof *rooms, most_first);
    for (guint i = 0; i < MIN(machines->len, WIRE_MAX_SEATS); i++)
        ranks += rooms[i];
    if (ranks >= spec->mpi.ranks)
        return NULL;
    if (spec->in_place)
        return g_strdup_printf("%u ranks do not fit: this machine holds %lu.\nLower -n, or join a pool.",
                               spec->mpi.ranks, ranks);
    return g_strdup_printf(
        "%u ranks can never run here: the pool's machines%s hold %lu at most.\nLower -n%s.", spec->mpi.ranks,
        met->str, ranks,
        shape.cores > 1 || shape.memory_bytes || shape.disk_bytes
            ? ", or --cores, --mem or --disk, which count for each rank"
            : "");
}

/* The next pilot may be of any kind, so those that are here can speak for a job, but not against it. */
static bool are_all_pilots(const GArray *machines)
{
    for (guint i = 0; i < machines->len; i++)
        if (!g_array_index(machines, struct machine, i).is_pilot)
            return false;
    return true;
}

char *coord_match_refusal(const struct coord_pool *pool, uint32_t user, const msg_JobSpec *spec)
{
    g_autoptr(GArray) machines = machines_of(pool, user, spec->may_travel && !spec->has_mpi);
    g_autoptr(GString) met = g_string_new(NULL); /* the needs that have narrowed the choice so far */

    if (are_all_pilots(machines) && !spec->has_mpi)
        return NULL;

    char *refusal = spec->has_mpi ? sift_mpi(machines, met) : NULL;
    if (!refusal)
        refusal = sift_site(machines, &spec->site, met);
    if (!refusal)
        refusal = sift_platform(machines, spec->needs, met);
    for (enum resource resource = CORES; !refusal && resource < N_RESOURCES; resource++)
        refusal = sift_resource(machines, &spec->shape, resource, met);
    return refusal || !spec->has_mpi ? refusal : count_ranks(machines, spec, met);
}
