/* Loads bpf/owner.bpf.c and reads its totals straight from shared memory. */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agentd/meter/meter.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "bpf/owner.h"
#include "bpf/owner.skel.h"

#define READ_TRIES 1000
#define PIN_DIR "/sys/fs/bpf/fallow"

struct probe {
    struct agent_meter meter;
    struct owner_bpf *object;
    struct ring_buffer *rings;
    const volatile struct probe_cpu *cpus;
};

/* The reader's half of a sequence lock. */
static struct probe_cpu snapshot(const volatile struct probe_cpu *shared, uint64_t *out_now_mono_ns)
{
    struct probe_cpu cpu;
    uint32_t sequence;
    int tries = 0;

    do {
        sequence = shared->sequence;
        atomic_thread_fence(memory_order_acquire);
        cpu = *shared;
        *out_now_mono_ns = (uint64_t)base_mono_ns();
        atomic_thread_fence(memory_order_acquire);
    } while ((sequence & 1 || sequence != shared->sequence) && ++tries < READ_TRIES);
    return cpu;
}

static void read_probe(struct agent_meter *meter)
{
    for (uint32_t number = 0; number < meter->n_cpus; number++) {
        uint64_t now_mono_ns;
        struct probe_cpu cpu = snapshot(&((struct probe *)meter)->cpus[number], &now_mono_ns);
        __u64 *totals[] = {&cpu.owner_ns, &cpu.guest_ns, &cpu.system_ns, &cpu.idle_ns};

        /* A task that never switches is all slice in flight. */
        if (cpu.since_mono_ns && cpu.since_mono_ns < now_mono_ns && cpu.running <= PROBE_IDLE)
            *totals[cpu.running] += now_mono_ns - cpu.since_mono_ns;
        meter->cpus[number] = (msg_CpuTime){number, cpu.owner_ns, cpu.guest_ns, cpu.system_ns, cpu.idle_ns};
    }
}

static int request_alarm(const struct probe *probe, struct probe_alarm_request request)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &request, .ctx_size_in = sizeof request);
    int error = bpf_prog_test_run_opts(bpf_program__fd(probe->object->progs.fallow_set_alarm), &run);
    return error < 0 ? error : run.retval ? -EINVAL : 0;
}

static void set_alarm(struct agent_meter *meter, int64_t threshold_ns, uint32_t leak_permille)
{
    const struct probe *probe = (const struct probe *)meter;

    ring_buffer__consume(probe->rings);
    int error = request_alarm(probe, (struct probe_alarm_request){(__u64)threshold_ns, leak_permille});
    if (error < 0)
        base_die(BASE_EXIT_FAILED, "cannot set the probe's alarm: %s.", g_strerror(-error));
}

static int ignore_ring(void *context, void *data, size_t size)
{
    return 0;
}

/* The probe learns what runs on a CPU at its first switch there, so this thread visits each. */
static void visit_cpus(uint32_t n_cpus)
{
    cpu_set_t allowed, one;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    for (uint32_t cpu = 0; cpu < MIN(n_cpus, CPU_SETSIZE); cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof one, &one) == 0)
            g_usleep(1);
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
}

static int load(struct probe *probe, uint64_t guest_cgroup_id)
{
    int n_cpus = libbpf_num_possible_cpus();
    struct owner_bpf *object = probe->object = owner_bpf__open();
    if (!object || n_cpus < 0)
        return -errno;

    probe->meter.n_cpus = object->rodata->n_cpus = (uint32_t)n_cpus;
    object->rodata->guest_cgroup_id = guest_cgroup_id;
    if (bpf_map__set_max_entries(object->maps.fallow_cpus, (uint32_t)n_cpus) < 0 ||
        owner_bpf__load(object) < 0 || owner_bpf__attach(object) < 0)
        return -errno;

    /* Rehearses the alarm, and switches it off again. */
    int error = request_alarm(probe, (struct probe_alarm_request){.threshold_ns = NS_PER_S});
    if (error < 0 || (error = request_alarm(probe, (struct probe_alarm_request){0})) < 0)
        return error;

    probe->cpus = mmap(NULL, (size_t)n_cpus * sizeof(struct probe_cpu), PROT_READ, MAP_SHARED,
                       bpf_map__fd(object->maps.fallow_cpus), 0);
    probe->meter.alarm_fd = bpf_map__fd(object->maps.fallow_rings);
    probe->rings = ring_buffer__new(probe->meter.alarm_fd, ignore_ring, NULL, NULL);
    return probe->cpus == MAP_FAILED || !probe->rings ? -errno : 0;
}

struct agent_meter *agent_meter_open_probe(uint64_t guest_cgroup_id, char **out_why)
{
    g_autofree struct probe *probe = g_new0(struct probe, 1);

    if (!g_getenv("FALLOW_DEBUG_BPF"))
        libbpf_set_print(NULL);
    int error = load(probe, guest_cgroup_id);
    /* Loading reads the kernel's type information, which is megabytes. */
    malloc_trim(0);
    if (error < 0) {
        owner_bpf__destroy(probe->object);
        base_fail(out_why, error, "%s (it needs root, and Linux 5.15 or later with BTF)", g_strerror(-error));
        return NULL;
    }
    visit_cpus(probe->meter.n_cpus);
    probe->meter.read = read_probe;
    probe->meter.set_alarm = set_alarm;
    return (struct agent_meter *)g_steal_pointer(&probe);
}

static char *pin_folder(unsigned instance)
{
    return g_strdup_printf(PIN_DIR "/agent-%u", instance);
}

void agent_meter_unpin(unsigned instance)
{
    g_autofree char *folder = pin_folder(instance);

    base_remove_tree(AT_FDCWD, folder);
    rmdir(PIN_DIR);
}

void agent_meter_pin(const struct agent_meter *meter, unsigned instance)
{
    g_autofree char *folder = pin_folder(instance);

    agent_meter_unpin(instance);
    if (meter->read != read_probe || g_mkdir_with_parents(folder, 0700) < 0)
        return;

    const struct owner_bpf *object = ((const struct probe *)meter)->object;
    g_autofree char *cpus = g_build_filename(folder, "cpus", NULL),
                    *alarm = g_build_filename(folder, "alarm", NULL);
    bpf_map__pin(object->maps.fallow_cpus, cpus);
    bpf_map__pin(object->maps.fallow_alarm, alarm);
}
