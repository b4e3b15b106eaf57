#include "sched-core/yield.h"

#define MS INT64_C(1000000)
#define SECOND (1000 * MS)
#define LONG_AGO_NS (86400 * SECOND)

/* An owner that uses this much beyond the leak is in a burst: two frames of a 60 Hz program. */
#define BURST_NS (4 * MS)
#define LEAK_PERMILLE 50
/* A burst is over after a short gap; one that follows another, only after more than a frame's. */
#define LONE_GAP_NS (4 * MS)
#define FRAME_GAP_NS (18 * MS)
#define LASTING_NS (500 * MS)

/* On a silent machine, more than this many bursts in the bucket are a visit. */
#define VISIT_BURSTS 2.2F
#define BURSTS_LEAK_PER_S 2.0F
/* A hold lasts twice as long as the visit did, so that cron costs a second and a person the whole hold. */
#define HOLD_MIN_NS SECOND
#define SAME_VISIT_NS (20 * SECOND)
#define RAMP_NS (500 * MS)

/* Noise is learned in windows, and only up to a level well below that of anything animated. */
#define NOISE_WINDOW_NS (4 * SECOND)
#define NOISE_MAX_PER_S 8.0F
#define NOISE_MAX_PERMILLE 120

#define STEADY_WINDOW_NS SECOND

/* Looks in a hold count at most one burst each, so they must come faster than noise can. */
#define HOLD_LOOK_NS (50 * MS)
#define SLOW_LOOK_NS SECOND
#define IDLE_LOOK_NS (5 * SECOND)
/* A sample longer than this shows a load, not bursts. */
#define COARSE_NS (300 * MS)
#define COARSE_BUSY_PERMILLE 100

const struct sc_yield_policy sc_yield_policies[SC_N_POLICIES] = {
    [SC_POLICY_GENTLE] = {"gentle", 5 * SECOND, 300 * SECOND, 20 * SECOND, .guards_cache = true},
    [SC_POLICY_STRICT] = {"strict", 60 * SECOND, 300 * SECOND, 0, .needs_absence = true},
    [SC_POLICY_EAGER] = {"eager", 2 * SECOND, 2 * SECOND, 5 * SECOND},
};

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

static int64_t total_ns(const struct sc_yield *yield, const int64_t *owner_ns)
{
    int64_t total = 0;

    for (uint32_t cpu = 0; cpu < yield->machine.n_cpus; cpu++)
        total += owner_ns[cpu];
    return total;
}

static void start_window(struct sc_yield *yield, struct sc_yield_sample sample)
{
    yield->window_mono_ns = sample.now_mono_ns;
    for (uint32_t cpu = 0; cpu < yield->machine.n_cpus; cpu++)
        yield->window_owner_ns[cpu] = sample.owner_ns[cpu];
}

void sc_yield_init(struct sc_yield *yield, const struct sc_yield_policy *policy,
                   struct sc_yield_machine machine, struct sc_yield_sample first)
{
    int64_t long_ago_ns = first.now_mono_ns - LONG_AGO_NS;

    machine.n_cpus = machine.n_cpus < SC_MAX_CPUS ? machine.n_cpus : SC_MAX_CPUS;
    *yield = (struct sc_yield){
        .policy = policy,
        .machine = machine,
        .last_mono_ns = first.now_mono_ns,
        .visit_mono_ns = long_ago_ns,
        .active_mono_ns = long_ago_ns,
        .released_mono_ns = long_ago_ns,
        .noise_mono_ns = first.now_mono_ns,
    };
    for (uint32_t cpu = 0; cpu < machine.n_cpus; cpu++)
        yield->n_online += machine.core_of[cpu] != SC_CPU_OFFLINE;
    yield->last_owner_ns = yield->noise_owner_ns = total_ns(yield, first.owner_ns);
    start_window(yield, first);
}

/* ---- A steady job */

static void avoid(struct sc_yield *yield, uint32_t busy_cpu)
{
    const uint16_t *core_of = yield->machine.core_of;

    for (uint32_t cpu = 0; cpu < yield->machine.n_cpus; cpu++) {
        if (core_of[cpu] == core_of[busy_cpu] && !sc_cpu_set_has(&yield->avoided, cpu)) {
            yield->avoided.words[cpu / 64] |= UINT64_C(1) << cpu % 64;
            yield->n_avoided++;
        }
    }
}

/* The job is taken to be on the CPUs where the owner was busiest in the last window. */
static void place_job(struct sc_yield *yield, const int64_t *owner_ns)
{
    struct sc_cpu_set taken = {{0}};

    yield->avoided = taken;
    yield->n_avoided = 0;
    for (uint32_t n = 0; n < yield->steady_cores; n++) {
        uint32_t busiest = 0;
        int64_t most_ns = INT64_MIN;
        for (uint32_t cpu = 0; cpu < yield->machine.n_cpus; cpu++) {
            int64_t used_ns = owner_ns[cpu] - yield->window_owner_ns[cpu];
            if (!sc_cpu_set_has(&taken, cpu) && used_ns > most_ns) {
                busiest = cpu;
                most_ns = used_ns;
            }
        }
        taken.words[busiest / 64] |= UINT64_C(1) << busiest % 64;
        avoid(yield, busiest);
    }
}

static void follow_job(struct sc_yield *yield, struct sc_yield_sample sample)
{
    int64_t span_ns = sample.now_mono_ns - yield->window_mono_ns;

    if (span_ns < STEADY_WINDOW_NS * 9 / 10)
        return;

    int64_t load_permille =
        (total_ns(yield, sample.owner_ns) - total_ns(yield, yield->window_owner_ns)) / (span_ns / 1000);
    uint32_t cores = (uint32_t)clamp((load_permille + 500) / 1000, 0, yield->machine.n_cpus);
    int64_t off_permille = load_permille - 1000 * (int64_t)cores;
    bool is_whole = off_permille <= NOISE_MAX_PERMILLE && -off_permille <= 100 + 50 * (int64_t)cores;
    bool attended = sample.present && yield->policy->present_hold_ns > yield->policy->hold_ns;

    if (!is_whole || attended || cores != yield->candidate_cores) {
        yield->candidate_cores = cores;
        yield->candidate_mono_ns = sample.now_mono_ns;
    }
    if (attended || !yield->policy->steady_ns)
        yield->steady_cores = 0;
    else if (cores < yield->steady_cores ||
             sample.now_mono_ns - yield->candidate_mono_ns >= yield->policy->steady_ns)
        yield->steady_cores = cores;
    place_job(yield, sample.owner_ns);
    start_window(yield, sample);
}

bool sc_yield_sweeps_cache(uint64_t touched_bytes, uint32_t cell_cores, uint64_t cache_bytes, uint32_t n_cpus)
{
    /* An interpreter touches about this much to do nothing, and part of it stays in the core's own cache. */
    const uint64_t harmless_bytes = UINT64_C(6) << 20;

    /* All guests together get half of the cache. */
    return touched_bytes > harmless_bytes && touched_bytes > cache_bytes / 2 * cell_cores / n_cpus;
}

/* ---- Bursts and visits */

static uint32_t leak_permille(const struct sc_yield *yield)
{
    return LEAK_PERMILLE + 1000 * yield->steady_cores;
}

static void learn_noise(struct sc_yield *yield, struct sc_yield_sample sample, int64_t owner_ns)
{
    int64_t span_ns = sample.now_mono_ns - yield->noise_mono_ns;

    yield->noise_is_spoiled |= sample.present || !sample.has_guests;
    if (span_ns < NOISE_WINDOW_NS)
        return;

    float per_s = (float)yield->n_noise_bursts * SECOND / (float)span_ns;
    int64_t load_permille =
        (owner_ns - yield->noise_owner_ns) / (span_ns / 1000) - 1000 * (int64_t)yield->steady_cores;
    /* Quick to tolerate and slow to forget, since noise comes in fits. */
    if (!yield->noise_is_spoiled && per_s <= NOISE_MAX_PER_S && load_permille <= NOISE_MAX_PERMILLE)
        yield->noise_per_s += (per_s - yield->noise_per_s) * (per_s > yield->noise_per_s ? 0.75F : 0.05F);
    yield->noise_mono_ns = sample.now_mono_ns;
    yield->noise_owner_ns = owner_ns;
    yield->n_noise_bursts = 0;
    yield->noise_is_spoiled = false;
}

/* Returns whether bursts now come faster than noise explains. With someone there, nothing is noise. */
static bool count_bursts(struct sc_yield *yield, struct sc_yield_sample sample, int64_t span_ns,
                         bool one_more)
{
    float noise_per_s = sample.present ? 0 : yield->noise_per_s;
    float limit = VISIT_BURSTS + noise_per_s;

    yield->bursts -= (BURSTS_LEAK_PER_S + 1.5F * noise_per_s) * (float)span_ns / SECOND;
    yield->bursts = (yield->bursts > 0 ? yield->bursts : 0) + (float)one_more;
    yield->n_noise_bursts += one_more;
    if (yield->bursts <= limit)
        return false;
    yield->bursts = limit;
    return one_more;
}

/* Sets *out_busy if the owner is in a burst, and returns whether this is a visit. */
static bool judge(struct sc_yield *yield, struct sc_yield_sample sample, int64_t used_ns, bool *out_busy)
{
    int64_t span_ns = sample.now_mono_ns - yield->last_mono_ns;
    int64_t excess_ns = used_ns - span_ns / 1000 * leak_permille(yield);
    int64_t full_ns = BURST_NS + yield->machine.grain_ns;

    if (yield->was_armed) {
        *out_busy = sample.alarm;
        return count_bursts(yield, sample, span_ns, sample.alarm);
    }
    if (span_ns > COARSE_NS) {
        bool again = yield->was_busy || yield->state == SC_YIELD_HOLD;
        count_bursts(yield, sample, span_ns, false);
        *out_busy = excess_ns > span_ns / 1000 * COARSE_BUSY_PERMILLE;
        return *out_busy && again;
    }
    if (yield->state == SC_YIELD_BURST) {
        count_bursts(yield, sample, span_ns, false);
        *out_busy = excess_ns > 0;
        return *out_busy && sample.now_mono_ns - yield->burst_mono_ns > LASTING_NS;
    }

    yield->unalarmed_ns = clamp(yield->unalarmed_ns + excess_ns, 0, full_ns);
    *out_busy = yield->unalarmed_ns == full_ns;
    if (*out_busy)
        yield->unalarmed_ns = 0;
    return count_bursts(yield, sample, span_ns, *out_busy);
}

static bool is_held(const struct sc_yield *yield, struct sc_yield_sample sample)
{
    const struct sc_yield_policy *policy = yield->policy;
    int64_t hold_ns = clamp(2 * (yield->active_mono_ns - yield->visit_mono_ns), HOLD_MIN_NS, policy->hold_ns);

    if (sample.present && policy->needs_absence)
        return true;
    return sample.now_mono_ns - yield->active_mono_ns < (sample.present ? policy->present_hold_ns : hold_ns);
}

static void change_state(struct sc_yield *yield, struct sc_yield_sample sample, bool busy, bool visit)
{
    int64_t now_mono_ns = sample.now_mono_ns;

    if (visit && now_mono_ns - yield->active_mono_ns > SAME_VISIT_NS)
        yield->visit_mono_ns = now_mono_ns;
    if (visit) {
        yield->active_mono_ns = now_mono_ns;
        yield->bursts = VISIT_BURSTS + yield->noise_per_s;
    }

    if (is_held(yield, sample)) {
        yield->state = SC_YIELD_HOLD;
        yield->released_mono_ns = now_mono_ns;
    } else if (busy && sample.has_guests) {
        if (yield->state != SC_YIELD_BURST) {
            yield->burst_mono_ns = now_mono_ns;
            yield->gap_ns = yield->bursts > 1.5F + yield->noise_per_s / 4 ? FRAME_GAP_NS : LONE_GAP_NS;
        }
        yield->state = SC_YIELD_BURST;
    } else {
        yield->state = SC_YIELD_OPEN;
    }
    yield->was_busy = busy;
}

/* ---- The answer */

static uint32_t free_cores(const struct sc_yield *yield)
{
    uint32_t cores = yield->machine.cores;
    return yield->n_avoided ? (uint32_t)clamp((int64_t)yield->n_online - yield->n_avoided, 0, cores) : cores;
}

static uint32_t offer(const struct sc_yield *yield, int64_t now_mono_ns)
{
    int64_t doublings = clamp((now_mono_ns - yield->released_mono_ns) / RAMP_NS, 0, 16);
    return yield->state == SC_YIELD_HOLD ? 0 : (uint32_t)clamp(1 << doublings, 0, free_cores(yield));
}

static int64_t next_look_ns(const struct sc_yield *yield, struct sc_yield_sample sample,
                            uint32_t offered_cores)
{
    int64_t ticks_ns = 3 * yield->machine.grain_ns;

    if (yield->state != SC_YIELD_HOLD && offered_cores < free_cores(yield) && !sample.has_guests)
        return RAMP_NS;
    if (!sample.has_guests)
        return yield->was_busy || yield->state == SC_YIELD_HOLD || yield->steady_cores ? SLOW_LOOK_NS
                                                                                       : IDLE_LOOK_NS;
    if (yield->state == SC_YIELD_HOLD)
        return HOLD_LOOK_NS;
    if (yield->state == SC_YIELD_BURST)
        return ticks_ns + yield->gap_ns;
    return ticks_ns ? ticks_ns : RAMP_NS;
}

struct sc_yield_action sc_yield_step(struct sc_yield *yield, struct sc_yield_sample sample)
{
    int64_t owner_ns = total_ns(yield, sample.owner_ns);
    bool busy;
    bool visit = judge(yield, sample, owner_ns - yield->last_owner_ns, &busy);

    change_state(yield, sample, busy, visit);
    follow_job(yield, sample);
    learn_noise(yield, sample, owner_ns);
    yield->last_mono_ns = sample.now_mono_ns;
    yield->last_owner_ns = owner_ns;
    yield->was_armed = yield->state == SC_YIELD_OPEN && sample.has_guests && !yield->machine.grain_ns;

    uint32_t offered_cores = offer(yield, sample.now_mono_ns);
    return (struct sc_yield_action){
        .thawed_cores = yield->state == SC_YIELD_OPEN ? offered_cores : 0,
        .offered_cores = offered_cores,
        .beside_job = yield->steady_cores > 0,
        .avoided = yield->avoided,
        .next_look_ns = next_look_ns(yield, sample, offered_cores),
        .alarm_ns = yield->was_armed ? BURST_NS : 0,
        .alarm_leak_permille = leak_permille(yield),
    };
}
