/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the probe shares with its loader. */
#pragma once

#include <linux/types.h>

enum probe_class {
    PROBE_OWNER, /* first, so that a CPU not yet seen counts as busy */
    PROBE_GUEST,
    PROBE_SYSTEM, /* kernel threads and fallow's own programs */
    PROBE_IDLE,
};

/* One CPU's totals, written only by that CPU. They leave out the slice in flight, which belongs to
 * `running` and began at `since_mono_ns`. `sequence` is odd while they change. */
struct probe_cpu {
    __u32 sequence;
    __u32 pid;
    enum probe_class running;
    __u32 n_missed; /* switches away from a task that was never seen to arrive */
    __u64 since_mono_ns;
    __u64 owner_ns;
    __u64 guest_ns;
    __u64 system_ns;
    __u64 idle_ns;
    __u64 padding; /* to a cache line */
};

/* The alarm rings once the owner has used `threshold_ns` more than `leak_permille` of a core allows. */
struct probe_alarm_request {
    __u64 threshold_ns; /* 0 switches it off */
    __u32 leak_permille;
    __u32 padding;
};
