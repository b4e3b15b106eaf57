/* Resources, POSIX limits and SPMD processes, as a job's shape. */
#include <math.h>

#include "base/log.h"
#include "dispatcher/jsdl/jsdl.h"

#define SIZE_MIN_BYTES (8.0 * MIB)
#define SIZE_MAX_BYTES 1e18
/* What a job asks for is also its limit. So "at least this", if it is little, is left to the roomier default.
 */
#define DEFAULT_COVERS_BYTES (512.0 * MIB)
#define VARIATIONS "/jsdl/2007/02/jsdl-spmd/"

/* The whole numbers from `low` to `high`. */
struct span {
    const xmlNode *node; /* NULL if the document does not ask */
    double low, high;
};

/* ---- Range values */

static double read_bound(struct jsdl_job *job, xmlNode *node, bool is_upper)
{
    bool is_exclusive = jsdl_is_true(job, jsdl_attribute(job, node, "exclusiveBound"));
    double bound = is_upper ? INFINITY : 0;

    jsdl_number(job, node, &bound);
    if (is_upper)
        return is_exclusive ? ceil(bound) - 1 : floor(bound);
    return is_exclusive ? floor(bound) + 1 : ceil(bound);
}

static void offer(struct span *best, double least, double most, double low, double high)
{
    low = MAX(low, least);
    if (low <= MIN(high, most) && low < best->low)
        *best = (struct span){best->node, low, high};
}

/* Of the alternatives that a resource lists, the lowest that has a number from `least` to `most`. */
static struct span read_range(struct jsdl_job *job, xmlNode *resources, const char *name, double least,
                              double most)
{
    xmlNode *node = jsdl_child(job, resources, JSDL_CORE, name);
    struct span best = {node, INFINITY, INFINITY};

    JSDL_EACH (each, job, node, JSDL_CORE, "Exact") {
        double value = 0, epsilon = 0;
        jsdl_number(job, each, &value);
        jsdl_number(job, jsdl_attribute(job, each, "epsilon"), &epsilon);
        offer(&best, least, most, ceil(value - epsilon), floor(value + epsilon));
    }
    /* The two are alternatives, but are often meant as one range. What lies in both suits either reading. */
    xmlNode *lower = jsdl_child(job, node, JSDL_CORE, "LowerBoundedRange");
    xmlNode *upper = jsdl_child(job, node, JSDL_CORE, "UpperBoundedRange");
    double from = read_bound(job, lower, false), to = read_bound(job, upper, true);
    if (lower)
        offer(&best, least, most, from, from <= to ? to : INFINITY);
    if (upper && (!lower || from > to))
        offer(&best, least, most, 0, to);
    JSDL_EACH (each, job, node, JSDL_CORE, "Range") {
        double low = read_bound(job, jsdl_required(job, each, JSDL_CORE, "LowerBound"), false);
        offer(&best, least, most, low,
              read_bound(job, jsdl_required(job, each, JSDL_CORE, "UpperBound"), true));
    }
    if (isfinite(best.low))
        return best;
    if (node && least == most)
        jsdl_problem(job, node, "does not allow %.0f, which is what this job gets. Change it, or remove it.",
                     least);
    else if (node)
        jsdl_problem(job, node,
                     "allows no whole number from %.0f to %.0f. Give an Exact or a range that does.", least,
                     most);
    return (struct span){NULL, least, INFINITY};
}

/* What satisfies both Individual... and Total..., for one task or rank. */
static struct span read_both(struct jsdl_job *job, xmlNode *resources, const char *what, double least,
                             double most)
{
    double ranks = MAX(job->ranks, 1);
    struct span each = read_range(job, resources, g_strconcat("Individual", what, NULL), least, most);
    struct span all = read_range(job, resources, g_strconcat("Total", what, NULL), least, most);
    struct span both = {all.node ? all.node : each.node, MAX(each.low, ceil(all.low / ranks)),
                        MIN(each.high, floor(all.high / ranks))};

    if (both.low > both.high)
        jsdl_problem(job, both.node, "contradicts Individual%s or the number of processes. Make them agree.",
                     what);
    return both;
}

static uint64_t read_size(struct jsdl_job *job, xmlNode *resources, const char *what)
{
    struct span span = read_both(job, resources, what, 1, SIZE_MAX_BYTES);

    if (isinf(span.high))
        return span.low > DEFAULT_COVERS_BYTES ? (uint64_t)span.low : 0;
    return (uint64_t)CLAMP(MAX(span.low, MIN(span.high, DEFAULT_COVERS_BYTES)), SIZE_MIN_BYTES,
                           SIZE_MAX_BYTES);
}

/* ---- Processes */

static bool has_number(const xmlNode *node)
{
    return node && *g_strstrip(jsdl_content(node));
}

/* The schema spells these attributes in lower case, and some systems do not. */
static bool has_flag(struct jsdl_job *job, xmlNode *node, const char *name)
{
    const xmlNode *lower = jsdl_attribute(job, node, g_ascii_strdown(name, -1));
    return jsdl_is_true(job, lower ? lower : jsdl_attribute(job, node, name));
}

static void read_variation(struct jsdl_job *job, const xmlNode *node)
{
    const char *text = node ? jsdl_constant(job, node) : NULL;

    if (text && !g_str_has_suffix(text, VARIATIONS "MPI") && !g_str_has_suffix(text, VARIATIONS "OpenMPI"))
        jsdl_problem(job, node,
                     "is %s, and fallow starts only Open MPI. Build the program with that, and write "
                     "http://www.ogf.org" VARIATIONS "OpenMPI.",
                     text);
}

static void read_processes(struct jsdl_job *job, xmlNode *resources, xmlNode *program)
{
    xmlNode *processes = jsdl_child(job, program, JSDL_SPMD, "NumberOfProcesses");
    xmlNode *threads = jsdl_child(job, program, JSDL_SPMD, "ThreadsPerProcess");
    const xmlNode *per_host = jsdl_child(job, program, JSDL_SPMD, "ProcessesPerHost");
    bool takes_total = has_flag(job, processes, "actualTotalCPUCount");
    bool takes_host = has_flag(job, threads, "actualIndividualCPUCount");
    gint64 ranks = 1, cores = 1, ranks_per_host = 0;

    read_variation(job, jsdl_child(job, program, JSDL_SPMD, "SPMDVariation"));
    if (has_number(threads))
        jsdl_integer(job, threads, 1, WIRE_MAX_CORES, &cores);
    else if (takes_host)
        cores = (gint64)read_range(job, resources, "IndividualCPUCount", 1, WIRE_MAX_CORES).low;
    if (has_number(processes))
        jsdl_integer(job, processes, 1, WIRE_MAX_RANKS, &ranks);
    else if (takes_total || jsdl_child(job, resources, JSDL_CORE, "TotalCPUCount"))
        ranks = (gint64)read_range(job, resources, "TotalCPUCount", 1, WIRE_MAX_RANKS).low;
    else
        jsdl_problem(job, program, "does not say how many processes to start. Give NumberOfProcesses.");
    job->ranks = (uint32_t)ranks;

    /* More CPUs than threads are shared out among the ranks. */
    double total = read_range(job, resources, "TotalCPUCount", 1, WIRE_MAX_CORES * (double)ranks).low;
    job->shape.cores = (uint32_t)MAX((double)cores, ceil(total / (double)ranks));
    if (threads)
        g_ptr_array_insert(job->command, 0, g_strdup_printf("OMP_NUM_THREADS=%ld", cores));

    bool has_one_host = job->in_place || ranks == 1;
    double sure_cores = job->shape.cores * (has_one_host ? (double)ranks : 1);
    struct span host = read_range(job, resources, "IndividualCPUCount", 1, WIRE_MAX_CORES);
    const xmlNode *placings[] = {
        jsdl_integer(job, per_host, 1, WIRE_MAX_RANKS, &ranks_per_host) &&
                !(has_one_host && ranks_per_host >= ranks)
            ? per_host
            : NULL,
        host.low > sure_cores ? host.node : NULL,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(placings); i++)
        if (placings[i])
            jsdl_problem(job, placings[i],
                         "cannot be honoured: fallow chooses how many ranks share a machine. "
                         "Remove it.");

    struct span hosts = read_range(job, resources, "TotalResourceCount", 1, WIRE_MAX_RANKS);
    if (hosts.low > 1 || (!has_one_host && hosts.high < (double)ranks))
        jsdl_problem(job, hosts.node,
                     "cannot be honoured: fallow chooses the number of machines. Remove it.");
    if (job->n_axes)
        jsdl_problem(job, program, "cannot be swept: an MPI job is one task. Make a job for each value.");
}

/* ---- Limits */

static void add_limit(struct jsdl_job *job, const char *resource, double value)
{
    JSDL_STEP(job, "jsdl_limit", resource, g_strdup_printf("%.0f", MIN(value, SIZE_MAX_BYTES)));
}

static void read_limits(struct jsdl_job *job, xmlNode *program)
{
    /* With their names in prlimit(1). */
    static const char *const limits[][2] = {
        {"FileSizeLimit", "fsize"},   {"CoreDumpLimit", "core"},          {"DataSegmentLimit", "data"},
        {"StackSizeLimit", "stack"},  {"LockedMemoryLimit", "memlock"},   {"CPUTimeLimit", "cpu"},
        {"VirtualMemoryLimit", "as"}, {"OpenDescriptorsLimit", "nofile"},
    };
    gint64 value;

    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        if (jsdl_integer(job, jsdl_child(job, program, JSDL_POSIX, limits[i][0]), 0, G_MAXINT64, &value))
            add_limit(job, limits[i][1], (double)value);
    if (jsdl_integer(job, jsdl_child(job, program, JSDL_POSIX, "WallTimeLimit"), 1, G_MAXINT64, &value))
        job->shape.time_s = (float)value;

    const xmlNode *memory = jsdl_child(job, program, JSDL_POSIX, "MemoryLimit");
    if (!jsdl_integer(job, memory, (gint64)SIZE_MIN_BYTES, G_MAXINT64, &value))
        return;
    job->shape.memory_bytes = (uint64_t)value;
    if (job->in_place)
        base_log("MemoryLimit is not enforced with no pool; VirtualMemoryLimit would be.");
}

/* ---- The platform */

static void read_platform(struct jsdl_job *job, xmlNode *resources)
{
    static const char *const architectures[][2] = {{"x86", "x86_64"},
                                                   {"x86_32", "x86_64"},
                                                   {"x86_64", "x86_64"},
                                                   {"arm", "aarch64"},
                                                   {"powerpc", "ppc64"}};
    xmlNode *system = jsdl_child(job, resources, JSDL_CORE, "OperatingSystem");
    xmlNode *type = jsdl_child(job, system, JSDL_CORE, "OperatingSystemType");
    const xmlNode *name = jsdl_required(job, type, JSDL_CORE, "OperatingSystemName");
    const xmlNode *exclusive = jsdl_child(job, resources, JSDL_CORE, "ExclusiveExecution");

    jsdl_take_labels(job, system, (const char *[]){"Description", NULL});
    if (name && g_ascii_strcasecmp(jsdl_constant(job, name), "LINUX") != 0)
        jsdl_problem(job, name, "is %s, and fallow runs only on Linux. Write LINUX.",
                     jsdl_constant(job, name));
    if (jsdl_is_true(job, exclusive))
        jsdl_problem(job, exclusive, "cannot be honoured: desktops are shared with their owners. Remove it.");

    name = jsdl_required(job, jsdl_child(job, resources, JSDL_CORE, "CPUArchitecture"), JSDL_CORE,
                         "CPUArchitectureName");
    for (size_t i = 0; name && i < G_N_ELEMENTS(architectures); i++)
        if (g_ascii_strcasecmp(jsdl_constant(job, name), architectures[i][0]) == 0)
            job->architecture = architectures[i][1];
    if (name && !*job->architecture)
        jsdl_problem(job, name, "is %s, on which fallow does not run. Write x86_64, arm or powerpc.",
                     jsdl_constant(job, name));
}

static void read_file_systems(struct jsdl_job *job, xmlNode *resources)
{
    double needed_bytes = 0;

    JSDL_EACH (system, job, resources, JSDL_CORE, "FileSystem") {
        const char *root = jsdl_file_system(job, jsdl_required(job, system, NULL, "name"));
        const xmlNode *point = jsdl_child(job, system, JSDL_CORE, "MountPoint");
        if (root && point && strcmp(jsdl_constant(job, point), root) != 0)
            jsdl_problem(job, point, "cannot be honoured: fallow mounts nothing. Remove it.");
        jsdl_take_labels(job, system, (const char *[]){"Description", "FileSystemType", NULL});
        needed_bytes += read_range(job, system, "DiskSpace", 0, SIZE_MAX_BYTES).low;
    }
    if (needed_bytes > (job->shape.disk_bytes ? (double)job->shape.disk_bytes : DEFAULT_COVERS_BYTES))
        job->shape.disk_bytes = (uint64_t)MIN(needed_bytes, SIZE_MAX_BYTES);
}

void jsdl_resources_read(struct jsdl_job *job, xmlNode *description, xmlNode *application)
{
    xmlNode *resources = jsdl_child(job, description, JSDL_CORE, "Resources");

    read_platform(job, resources);
    if (application && xmlStrEqual(application->name, BAD_CAST "SPMDApplication")) {
        read_processes(job, resources, application);
    } else {
        job->shape.cores = (uint32_t)read_both(job, resources, "CPUCount", 1, WIRE_MAX_CORES).low;
        read_range(job, resources, "TotalResourceCount", 1, 1);
    }
    job->shape.memory_bytes = read_size(job, resources, "PhysicalMemory");
    job->shape.disk_bytes = read_size(job, resources, "DiskSpace");
    read_file_systems(job, resources);

    /* With no upper bound, any is satisfied. */
    double cpu_s = read_both(job, resources, "CPUTime", 1, SIZE_MAX_BYTES).high;
    if (isfinite(cpu_s))
        add_limit(job, "cpu", cpu_s);
    read_limits(job, application);
}
