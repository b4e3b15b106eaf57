/* When guests give way to the owner. Samples of the owner's CPU time go in; out comes how many cores guests
 * may use, which CPUs they keep off, and when to look again.
 *
 * Guests are frozen at the first sign of a burst and judged afterwards. A lone burst costs them little more
 * than its length. Bursts that last, or come faster than the machine's own background noise, are a visit: the
 * freeze holds until the owner has been quiet for a while, and then the cores come back by doubling. A load
 * that stays at a whole number of cores, with nobody there, is a steady job, and guests work beside it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Further CPUs are not looked at. */
#define SC_MAX_CPUS 512
#define SC_CPU_OFFLINE UINT16_MAX

struct sc_yield_policy {
    const char *name;
    int64_t hold_ns;         /* the longest wait after a visit */
    int64_t present_hold_ns; /* the wait while an unlocked session is in use */
    int64_t steady_ns;       /* how long a load must be steady before guests join it; 0 for never */
    bool guards_cache;       /* beside a steady job, guests that sweep through memory stay frozen */
    bool needs_absence;      /* no work at all while an unlocked session is in use */
};

enum {
    SC_POLICY_GENTLE,
    SC_POLICY_STRICT,
    SC_POLICY_EAGER,
    SC_N_POLICIES
};
extern const struct sc_yield_policy sc_yield_policies[SC_N_POLICIES];

struct sc_yield_machine {
    uint32_t cores; /* that guests may have at most */
    uint32_t n_cpus;
    const uint16_t
        *core_of;     /* for each CPU, a number that its SMT siblings share, or SC_CPU_OFFLINE; borrowed */
    int64_t grain_ns; /* the step in which time is measured; 0 means exactly, and with an alarm */
};

enum sc_yield_state {
    SC_YIELD_OPEN,  /* guests run */
    SC_YIELD_BURST, /* frozen until this burst ends */
    SC_YIELD_HOLD,  /* frozen until the owner has been quiet for a while */
};

struct sc_yield_sample {
    int64_t now_mono_ns;
    const int64_t *owner_ns; /* the owner's time so far, on each CPU */
    bool alarm;              /* the probe has seen a burst begin */
    bool has_guests;
    bool present; /* an unlocked session is in use */
};

struct sc_cpu_set {
    uint64_t words[SC_MAX_CPUS / 64];
};

struct sc_yield_action {
    uint32_t thawed_cores;  /* what guests may use at this instant */
    uint32_t offered_cores; /* what the pool may plan with: a burst does not change it */
    bool beside_job;
    struct sc_cpu_set avoided; /* the steady job's CPUs and their siblings */
    int64_t next_look_ns;      /* from now */
    /* If not 0, raise the alarm once the owner has used this much more than `alarm_leak_permille` of a core.
     */
    int64_t alarm_ns;
    uint32_t alarm_leak_permille;
};

struct sc_yield {
    const struct sc_yield_policy *policy;
    struct sc_yield_machine machine;
    enum sc_yield_state state;
    int64_t last_mono_ns, last_owner_ns;
    bool was_armed, was_busy;

    int64_t unalarmed_ns;                  /* the alarm's bucket, kept here while the alarm is off */
    float bursts;                          /* recent ones, leaking away */
    int64_t burst_mono_ns, gap_ns;         /* when this one began, and the quiet that ends it */
    int64_t visit_mono_ns, active_mono_ns; /* when the latest visit began, and was last seen */
    int64_t released_mono_ns;              /* when the latest hold ended */

    float noise_per_s; /* bursts that the machine makes by itself */
    int64_t noise_mono_ns, noise_owner_ns;
    uint32_t n_noise_bursts;
    bool noise_is_spoiled;

    int64_t window_mono_ns, window_owner_ns[SC_MAX_CPUS];
    uint32_t candidate_cores, steady_cores;
    int64_t candidate_mono_ns;
    struct sc_cpu_set avoided;
    uint32_t n_online, n_avoided;
};

static inline bool sc_cpu_set_has(const struct sc_cpu_set *set, uint32_t cpu)
{
    return cpu < SC_MAX_CPUS && set->words[cpu / 64] >> cpu % 64 & 1;
}

void sc_yield_init(struct sc_yield *yield, const struct sc_yield_policy *policy,
                   struct sc_yield_machine machine, struct sc_yield_sample first);

struct sc_yield_action sc_yield_step(struct sc_yield *yield, struct sc_yield_sample sample);

/* Whether a cell that touches this much memory in SC_SWEEP_PROBE_NS would push a steady job out of the last
 * level of cache. One that would is frozen, and tried again after SC_SWEEP_PAUSE_NS. */
#define SC_SWEEP_PROBE_NS INT64_C(400000000)
#define SC_SWEEP_PAUSE_NS (50 * SC_SWEEP_PROBE_NS)
bool sc_yield_sweeps_cache(uint64_t touched_bytes, uint32_t cell_cores, uint64_t cache_bytes,
                           uint32_t n_cpus);
