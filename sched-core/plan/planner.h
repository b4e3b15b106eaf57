/* Who runs what. Events go in, actions come out, and the caller carries them out. docs/planning.md explains
 * the policies.
 *
 * Agents, users, jobs and tasks are slots: numbers below the limits, which the caller picks and may use
 * again. The caller shows the planner a bounded window of each job's tasks. A task has at most one attempt on
 * an agent, so the two slots name it. */
#pragma once

#include <stddef.h>

#include "sched-core/forecast/outlook.h"

#define SC_NONE UINT32_MAX
#define SC_MAX_ATTEMPTS 3
#define SC_MAX_SEATS 256
/* A job's `doubt` when its costs are a person's estimates. */
#define SC_STATED_DOUBT 0.3F

enum sc_policy {
    SC_POLICY_DEFAULT,
    SC_POLICY_PAPER,     /* Smirnov, 2009 */
    SC_POLICY_REPLICATE, /* as the next, on machines under half load, with copies once nothing waits */
    SC_POLICY_INDEX,     /* the heaviest task to the fastest free machine */
    SC_POLICY_RANDOM,
    SC_N_POLICIES,
};

extern const char sc_policy_names[SC_N_POLICIES][10];

/* How an agent suits a task. */
struct sc_fit {
    float speed;   /* its index, for this program */
    float fetch_s; /* to get the inputs that it lacks */
};

struct sc_planner_setup {
    uint32_t agents, users, jobs, tasks; /* slots */
    enum sc_policy policy;
    uint32_t seed;
    bool is_remote; /* agents are a round trip away, so they get a short queue */
    /* `task` may be SC_NONE, for what all of the job's tasks share. Without it, only the index counts. */
    struct sc_fit (*fit)(void *context, uint32_t job, uint32_t task, uint32_t agent);
    void *context;
    /* Whether a picky task would rather wait than run there. The answer changes only with an event. */
    bool (*shuns)(void *context, uint32_t task, uint32_t agent);
};

/* For a task, memory and disk are 0 unless it reserves them. */
struct sc_shape {
    uint32_t cores, memory_mib, disk_mib;
};

/* What a machine has, or a job's programs need. */
struct sc_platform {
    uint64_t features; /* a bit for each architecture and CPU extension */
    uint32_t libc;     /* its version, as a number that grows */
};

static inline bool sc_platform_meets(struct sc_platform has, struct sc_platform needs)
{
    return !(needs.features & ~has.features) && has.libc >= needs.libc;
}

struct sc_agent {
    struct sc_shape most; /* with no cores, it is gone for good */
    struct sc_shape free; /* what the owner leaves to guests now */
    float load;           /* the share of the free cores' time that the owner takes even so */
    float index;
    uint32_t only_user; /* or SC_NONE for anyone's jobs */
    uint32_t site;      /* equal for machines with a fast network between them */
    float trip_s;       /* of a message there and back */
    struct sc_platform platform;
    bool is_off;     /* and may come back */
    bool is_open;    /* its guests reach the network, so a copy could do something twice */
    bool is_foreign; /* it stands for another pool */
    bool is_closed;  /* it finishes what it has, and suits nothing more */
};

enum sc_copying {
    SC_COPY_SEALED, /* among agents that are not open */
    SC_COPY_ANYWHERE,
    SC_COPY_NEVER, /* a frozen task is moved instead */
    SC_RUN_ONCE,   /* nor moved */
};

struct sc_job {
    uint32_t user;
    int32_t priority;     /* among its user's jobs: the highest goes first */
    uint32_t max_running; /* or 0 */
    enum sc_copying copying;
    struct sc_platform needs;
    const uint8_t *barred; /* NULL, or a bit for each agent's slot; borrowed until the job is set again */
    float doubt;           /* the standard deviation of log(real / stated cost) that is expected at first */
    float limit_s;         /* that no task runs past, or 0 */
    uint64_t n_unshown;    /* tasks that wait beyond the window */
    float unshown_cost_s;  /* their mean stated cost, or 0 */
    bool is_held;          /* none of its tasks may start */
    bool in_order;         /* tasks start by number */
    bool resumes;          /* from checkpoints, so losing a machine costs little */
    bool may_travel;       /* to foreign agents */
    uint32_t ranks;        /* not 0 for a gang, whose one ready task stands for so many of `rank_shape` */
    struct sc_shape rank_shape;
};

struct sc_task {
    uint64_t number;   /* breaks ties: lowest first */
    float cost_s;      /* an estimate, or 0 */
    float saved_s;     /* of that cost, what a checkpoint holds */
    float input_bytes; /* its own, which order tasks that have no cost */
    struct sc_shape shape;
    uint32_t preferred_agent; /* or SC_NONE */
    bool is_single;           /* it is not to be copied */
    bool is_learned;          /* the estimate already follows finished tasks, and needs no scaling */
    bool is_picky;            /* the setup's `shuns` is asked about it */
};

struct sc_user {
    float weight;
    float usage_cores; /* its decayed mean; negative to keep the planner's */
    float age_s;       /* of that figure */
};

enum sc_event_kind {
    SC_TIME,       /* never goes back; other events happen at the last one given */
    SC_AGENT_SET,  /* it is new or has changed */
    SC_FORECAST,   /* of an agent that is set; without one, it is expected to stay as it is */
    SC_USER_SET,   /* until then, its weight is 1 */
    SC_JOB_OPEN,   /* before its first task */
    SC_JOB_SET,    /* has changed, but not its user */
    SC_JOB_CLOSE,  /* after its last task is gone */
    SC_TASK_READY, /* enters the window */
    SC_TASK_SET,   /* has changed, but not its shape */
    SC_TASK_HELD,  /* `agent` has it, whatever the planner thought; ignored past SC_MAX_ATTEMPTS */
    SC_TASK_BACK,  /* `agent` will not finish it */
    SC_TASK_GONE,  /* leaves the window with all its attempts: finished on `agent`, or cancelled */
};

struct sc_event {
    enum sc_event_kind kind;
    uint32_t agent, user, job, task;
    union {
        double now_s;
        struct sc_agent agent_is;
        struct sc_outlook outlook;
        struct sc_user user_is;
        struct sc_job job_is;
        struct sc_task task_is; /* SC_TASK_READY also takes `job` */
        float run_s;            /* SC_TASK_HELD, SC_TASK_GONE: how long it ran, freezes apart, or 0 */
    };
};

/* The last two are requests, answered, if at all, by SC_TASK_BACK. */
enum sc_action_kind {
    SC_ASSIGN,
    SC_GANG,   /* replace the task with a held one for each of sc_planner_seats(), numbered from 0 */
    SC_CANCEL, /* it has lost to another attempt of its task */
    SC_RECALL, /* ask for it back if it has not started */
    SC_EVICT,  /* ask for it back, with a checkpoint if it can give one */
};

struct sc_action {
    enum sc_action_kind kind;
    uint32_t task, agent;
};

struct sc_planner;

/* The arena must be aligned like malloc's and needs no clearing; slots are touched only when used. */
size_t sc_planner_bytes(const struct sc_planner_setup *setup);
struct sc_planner *sc_planner_init(void *arena, const struct sc_planner_setup *setup);

void sc_planner_apply(struct sc_planner *planner, const struct sc_event *event);

/* Decides one thing. False when there is nothing to do until the next event, or sc_planner_wake_s(). */
bool sc_planner_next(struct sc_planner *planner, struct sc_action *out_action);

/* A machine's part in a gang. */
struct sc_seat {
    uint32_t agent, ranks;
};

/* Those of the SC_GANG that has just been decided. They last until the next decision. */
const struct sc_seat *sc_planner_seats(const struct sc_planner *planner, uint32_t *out_count);

/* When to ask again if nothing happens; infinite if there is no job. */
double sc_planner_wake_s(const struct sc_planner *planner);

/* ---- Reports */

/* The agents that hold a task; returns their number. */
uint32_t sc_planner_holders(const struct sc_planner *planner, uint32_t task,
                            uint32_t out_agents[SC_MAX_ATTEMPTS]);

/* How many of an agent's tasks are running rather than queued. */
uint32_t sc_planner_running_on(const struct sc_planner *planner, uint32_t agent);

/* Whether the agent suits the task and lends cores now, free or not. */
bool sc_planner_could_run(const struct sc_planner *planner, uint32_t task, uint32_t agent);

/* What an agent could do for a job's tasks of one shape. */
struct sc_capacity {
    uint32_t lanes, idle_lanes; /* with the cores that its owner leaves; and beside what it runs now */
    float index, free_share;    /* the second is its forecast's mean over the horizon */
};

struct sc_capacity sc_planner_capacity(const struct sc_planner *planner, uint32_t job, uint32_t agent,
                                       struct sc_shape shape, float horizon_s);

/* The idle cores that anyone's tasks could have, on this pool's own machines. */
uint32_t sc_planner_spare_cores(const struct sc_planner *planner);

float sc_planner_usage_cores(struct sc_planner *planner, uint32_t user);

/* What a job's next task waits for. */
enum sc_wait {
    SC_WAIT_NOTHING, /* all its tasks have started */
    SC_WAIT_AGENT,   /* none is on */
    SC_WAIT_MATCH,   /* none that is on could run it */
    SC_WAIT_OWNERS,
    SC_WAIT_LIMIT, /* its own max_running */
    SC_WAIT_OWN_TASKS,
    SC_WAIT_OWN_JOBS,
    SC_WAIT_OTHER_USERS,
    SC_WAIT_ROOM,   /* cores are free, but not its whole shape on one machine */
    SC_WAIT_BETTER, /* cores are free, but waiting should end it sooner or lose less */
    SC_WAIT_RANKS,  /* too few cores are idle for all of a gang */
};

struct sc_standing {
    uint32_t agents, free_cores; /* that could take its tasks */
    uint32_t running, frozen, copies;
    enum sc_wait wait;
};

struct sc_standing sc_planner_standing(const struct sc_planner *planner, uint32_t job);

/* Every job's `running` by its slot, in the time that one standing takes. `n_jobs` is past the last in use.
 */
void sc_planner_count_running(const struct sc_planner *planner, uint32_t n_jobs, uint32_t *out_running);

/* When a job should end, counted from now, with an 80% range. All 0 if its costs are unknown, or no machine
 * suits it. */
struct sc_prospect {
    float left_s, low_s, high_s;
};

/* An attempt in a plan. */
struct sc_bar {
    uint32_t task, agent, lane;
    float start_s, end_s;
    float p_failure;
    enum {
        SC_BAR_RUNNING,
        SC_BAR_FROZEN,
        SC_BAR_COPY,
        SC_BAR_PLANNED
    } kind;
};

struct sc_chart {
    struct sc_bar *bars;
    uint32_t count, max_count;
};

/* With a `chart`, also adds the job's attempts to it, running and planned, as far as they fit. */
struct sc_prospect sc_planner_prospect(struct sc_planner *planner, uint32_t job, struct sc_chart *chart);
