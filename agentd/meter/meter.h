/* Measures each CPU's time by class: exactly with the probe, or else in ticks from /proc/stat. */
#pragma once

#include "wire/format/message.h"

struct agent_meter {
    uint32_t n_cpus;
    int64_t grain_ns;  /* 0 for the probe */
    int alarm_fd;      /* readable once the alarm has rung; -1 if there is no alarm */
    msg_CpuTime *cpus; /* the latest reading */

    /* Fills `cpus`. It needs no descriptor, so a forked child can call it too. */
    void (*read)(struct agent_meter *meter);
    /* Clears the alarm and sets it anew; a threshold of 0 leaves it off. */
    void (*set_alarm)(struct agent_meter *meter, int64_t threshold_ns, uint32_t leak_permille);
};

/* A meter lasts as long as its process. Guests are those in the cgroup with this id, and personal agents'.
 * If the probe cannot be used, *out_why says why. */
struct agent_meter *agent_meter_open(uint64_t guest_cgroup_id, char **out_why);

/* Shows the probe's maps in /sys/fs/bpf/fallow/agent-N, if there is a probe and that file system is mounted.
 */
void agent_meter_pin(const struct agent_meter *meter, unsigned instance);
void agent_meter_unpin(unsigned instance);

/* Takes a reading, as a Load whose list is in `storage`. */
msg_Load agent_meter_read_load(struct agent_meter *meter, GString *storage);

/* Answers Load messages on `fd` until it closes, for `fallow load` on a machine with no agent. */
int agent_meter_serve(int fd, uint64_t guest_cgroup_id);

/* The two kinds. The first returns NULL if the kernel or the caller's rights do not allow it. */
struct agent_meter *agent_meter_open_probe(uint64_t guest_cgroup_id, char **out_why);
struct agent_meter *agent_meter_open_stat(void);
