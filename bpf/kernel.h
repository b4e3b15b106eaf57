/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The few kernel fields that the probe reads. CO-RE finds their real offsets when it is loaded, so the
 * build needs no kernel headers. */
#pragma once

#define PF_KTHREAD 0x00200000
#define SCHED_IDLE 5
#define CLOCK_MONOTONIC 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct task_struct {
    unsigned int flags;
    unsigned int policy;
    int pid;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct css_set *cgroups;
    char comm[16];
};

#pragma clang attribute pop
