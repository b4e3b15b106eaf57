// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Sorts each CPU's time into owner, guest, system and idle, and rings an alarm when the owner starts a burst.
 * It counts; sched-core judges.
 *
 * Needs BTF, tp_btf programs, mappable arrays, ring buffers and BPF timers: Linux 5.15. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel.h"
#include "owner.h"

#define ALARM_PERIOD_NS 2000000
#define MAX_CPUS 1024
#define MAX_CGROUP_DEPTH 5
#define MAX_PROCESS_DEPTH 12

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile __u32 n_cpus = 1;
const volatile __u64 guest_cgroup_id; /* fallow.slice, or 0 */

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1); /* the loader sets n_cpus */
    __type(key, __u32);
    __type(value, struct probe_cpu);
} fallow_cpus SEC(".maps");

struct alarm {
    struct bpf_timer timer;
    struct probe_alarm_request request;
    __u64 last_mono_ns;
    __u64 last_owner_ns;
    __s64 level_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct alarm);
} fallow_alarm SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 65536); /* at least a page, on any architecture */
} fallow_rings SEC(".maps");

/* Whether the first `size` bytes of the process's name are those of `name`. */
static __always_inline int is_named(const struct task_struct *task, const char *name, int size)
{
    const char *comm = task->group_leader->comm;

#pragma unroll
    for (int i = 0; i < size; i++)
        if (comm[i] != name[i])
            return 0;
    return 1;
}

static __always_inline int is_fallow(const struct task_struct *task)
{
    const char *comm = task->group_leader->comm;
    return is_named(task, "fallow", 6) &&
           (!comm[6] || (comm[6] == '-' && (comm[7] == 'a' || comm[7] == 'c')));
}

/* A shared agent's guests are in the slice; a personal agent's descend from a launcher. */
static __always_inline int is_guest(const struct task_struct *task)
{
    const struct cgroup *cgroup = task->cgroups->dfl_cgrp;

    for (int i = 0; i < MAX_CGROUP_DEPTH && cgroup->self.parent; i++, cgroup = cgroup->self.parent->cgroup)
        if (cgroup->kn->id == guest_cgroup_id)
            return 1;
    for (int i = 0; i < MAX_PROCESS_DEPTH && task->pid > 1; i++, task = task->real_parent)
        if (is_named(task, "fallow-ce", 9))
            return 1;
    return 0;
}

static __always_inline enum probe_class classify(const struct task_struct *task)
{
    if (task->pid == 0)
        return PROBE_IDLE;
    if (task->flags & PF_KTHREAD)
        return PROBE_SYSTEM;
    /* Guests cannot leave SCHED_IDLE, so the owner's switches skip the walks. */
    if (task->policy == SCHED_IDLE && is_guest(task))
        return PROBE_GUEST;
    return is_fallow(task) ? PROBE_SYSTEM : PROBE_OWNER;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(fallow_switch, _Bool preempt, struct task_struct *prev, struct task_struct *next)
{
    __u32 key = bpf_get_smp_processor_id();
    volatile struct probe_cpu *cpu = bpf_map_lookup_elem(&fallow_cpus, &key);
    if (!cpu)
        return 0;

    enum probe_class was = cpu->running, is = classify(next);
    if (cpu->pid != (__u32)prev->pid) {
        was = classify(prev);
        cpu->n_missed++;
    }
    cpu->pid = next->pid;
    /* Most switches stay within a class, and need no clock. */
    if (was == is && was == cpu->running && cpu->since_mono_ns)
        return 0;

    __u64 now_mono_ns = bpf_ktime_get_ns();
    __u64 slice_ns = cpu->since_mono_ns ? now_mono_ns - cpu->since_mono_ns : 0;
    cpu->sequence++;
    if (was == PROBE_OWNER)
        cpu->owner_ns += slice_ns;
    else if (was == PROBE_GUEST)
        cpu->guest_ns += slice_ns;
    else if (was == PROBE_SYSTEM)
        cpu->system_ns += slice_ns;
    else
        cpu->idle_ns += slice_ns;
    cpu->running = is;
    cpu->since_mono_ns = now_mono_ns;
    cpu->sequence++;
    return 0;
}

/* Not static: the verifier then checks it once, not once for each turn of its caller's loop. A reading that
 * races with a switch is off by one slice, and the next one makes up for it. */
__noinline __u64 owner_time_on(__u32 key, __u64 now_mono_ns)
{
    volatile const struct probe_cpu *cpu = bpf_map_lookup_elem(&fallow_cpus, &key);
    if (!cpu)
        return 0;

    __u64 owner_ns = cpu->owner_ns, since_mono_ns = cpu->since_mono_ns;
    if (cpu->running == PROBE_OWNER && since_mono_ns && since_mono_ns < now_mono_ns)
        owner_ns += now_mono_ns - since_mono_ns;
    return owner_ns;
}

static __always_inline __u64 owner_time(__u64 now_mono_ns)
{
    __u64 total_ns = 0;

    for (__u32 cpu = 0; cpu < n_cpus && cpu < MAX_CPUS; cpu++)
        total_ns += owner_time_on(cpu, now_mono_ns);
    return total_ns;
}

/* A leaky bucket of the owner's time. A timer fills it, since a burst may pass without a switch. */
static int check_alarm(void *map, __u32 *key, struct alarm *alarm)
{
    __u64 now_mono_ns = bpf_ktime_get_ns(), owner_ns = owner_time(now_mono_ns);
    __u64 leak_ns = (now_mono_ns - alarm->last_mono_ns) * alarm->request.leak_permille / 1000;

    if (!alarm->request.threshold_ns)
        return 0;
    if (owner_ns < alarm->last_owner_ns)
        owner_ns = alarm->last_owner_ns;
    alarm->level_ns += (__s64)(owner_ns - alarm->last_owner_ns - leak_ns);
    if (alarm->level_ns < 0)
        alarm->level_ns = 0;
    alarm->last_mono_ns = now_mono_ns;
    alarm->last_owner_ns = owner_ns;

    if ((__u64)alarm->level_ns >= alarm->request.threshold_ns)
        bpf_ringbuf_output(&fallow_rings, &now_mono_ns, sizeof now_mono_ns, BPF_RB_FORCE_WAKEUP);
    else
        bpf_timer_start(&alarm->timer, ALARM_PERIOD_NS, 0);
    return 0;
}

/* The loader runs this to set the alarm, which then rings at most once. */
SEC("syscall")
int fallow_set_alarm(const struct probe_alarm_request *request)
{
    __u32 key = 0;
    struct alarm *alarm = bpf_map_lookup_elem(&fallow_alarm, &key);
    if (!alarm)
        return 1;

    alarm->request.threshold_ns = request->threshold_ns;
    alarm->request.leak_permille = request->leak_permille;
    if (!alarm->request.threshold_ns)
        return 0;

    alarm->last_mono_ns = bpf_ktime_get_ns();
    alarm->last_owner_ns = owner_time(alarm->last_mono_ns);
    alarm->level_ns = 0;
    /* Refused, harmlessly, from the second time on. */
    bpf_timer_init(&alarm->timer, &fallow_alarm, CLOCK_MONOTONIC);
    return bpf_timer_set_callback(&alarm->timer, check_alarm) ||
           bpf_timer_start(&alarm->timer, ALARM_PERIOD_NS, 0);
}
