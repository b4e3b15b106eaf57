/* The planner's state, for its own files. Inside, times are floats that count from now, unless they are
 * doubles. */
#pragma once

#include <math.h>

#include "sched-core/plan/paper.h"
#include "sched-core/plan/planner.h"

#define SC_MAX_LANES 256
#define SC_MAX_ORDERS 1024
#define SC_N_KNOTS 54

/* Work queued for each core: the agent's batching, with room to spare; and so many of its round trips. */
#define SC_AHEAD_S 0.1F
#define SC_AHEAD_TRIPS 1.5F
/* A task this short is not worth planning for, and others may queue behind it. */
#define SC_BRIEF_S 2.0F

/* From this load on, a machine counts as its owner's. */
#define SC_FROZEN_LOAD 0.5F

/* How long a frozen guest that resumes from checkpoints is waited for. */
#define SC_RESUMING_FROZEN_MAX_S 900.0F

/* Costs and speeds come from users and agents. Within these, times and their squares fit in a float. */
#define SC_MOST_COST_S 1e10F
#define SC_LEAST_SPEED 1e-3F

/* Smaller inputs take no time to speak of. */
#define SC_NOTABLE_BYTES 1e5F

/* The ways in which an agent could take a task. */
enum sc_hunger {
    SC_IDLE,     /* it has a free core */
    SC_AHEAD,    /* it runs brief tasks, and their queue is short */
    SC_FETCHING, /* it could fetch the inputs of each core's next task */
    SC_N_HUNGERS,
};

struct hungry {
    uint32_t *agents, count;
};

struct agent {
    struct sc_agent is;
    uint32_t slot;
    uint32_t first, last, first_queued; /* its attempts, in the order assigned, which is that of starting */
    struct sc_shape used;
    uint32_t n_running, running_cores, recalled_cores, brief_cores;
    float brief_s;                 /* in core-seconds */
    uint32_t places[SC_N_HUNGERS]; /* among the hungry, or SC_NONE */
    uint32_t reserver;             /* the job that waits for room here, or SC_NONE */
    double clock_s, clock_at_s;    /* the time that a guest has had, as of then */
    float pace;                    /* of that clock */
    double changed_s;              /* when it last froze, thawed, went or came */
    double forecast_s;
    double overdue_since_s;      /* its forecasts have called it free, and it has been frozen; or infinite */
    uint32_t timed_job, n_timed; /* the last job that it finished tasks of */
    float mean_run_s;
    float lanes_s[SC_MAX_LANES]; /* while laying out: when each place for a task comes free */
    struct sc_curve curve;
};

struct user {
    float weight;
    float claim_cores;                /* of its attempts */
    double recent_cores, usage_cores; /* means of the last minute and days, as of `at_s` */
    double at_s;
    bool is_counted;
};

/* Of finished tasks: the means, variances and covariance of log(estimate) and log(real cost / estimate). */
struct spread {
    float count, mean_size, mean_error;
    float size_variance, error_variance, covariance;
};

/* The pool as one job sees it. */
struct survey {
    double at_s;
    uint32_t n_lanes, n_knots;
    float speed;                                     /* of a lane that a task would likely get */
    float supply_s[SC_N_KNOTS], spare_s[SC_N_KNOTS]; /* work by each knot: of all lanes, and of a good one */
    float work_s;                                    /* that is left */
    float fluid_s;                                   /* when the lanes could have done it */
    float rate;      /* of the job's share of all lanes, if they were always free */
    float longest_s; /* when its longest task could end */
    float horizon_s; /* when the job could end */
};

struct job {
    struct sc_job is;
    bool open;
    bool has_adopted;     /* an attempt beside another, since it was last looked at */
    uint32_t ready, held; /* ladders of tasks */
    uint32_t n_ready, n_held, n_attempts;
    struct sc_shape shape; /* of its latest task */
    double ready_stated_s, ready_learned_s, ready_saved_s;
    uint32_t n_ready_unknown;
    struct spread stated, learned, unknown;
    float claim_cores;
    double opened_s, done_s, served_s;
    float mean_cost_s; /* of its latest tasks */
    uint32_t n_timed;
    uint32_t reserved;           /* an agent, or SC_NONE */
    double reserved_until_s;     /* without one, when it may look for one again */
    uint64_t declined, reviewed; /* the planner's epoch at those times */
    double review_s, rest_s;     /* when it is next looked at, and until when it is not laid out */
    double moved_s;              /* when a gang was last seen with no machine frozen, */
    float unsaved_s;             /* and what a restart would have lost then */
    struct survey survey;
};

/* Known by task × SC_MAX_ATTEMPTS + its place. */
struct attempt {
    uint32_t agent; /* SC_NONE if the place is empty */
    uint32_t before, after;
    float speed, fetch_s, saved_s;
    float run_s;   /* expected, or infinite */
    float ran_s;   /* before the planner heard of it */
    uint32_t lane; /* while laying out */
    bool is_running, recalled, stopped;
    double clock_s, start_s; /* its agent's clock and the planner's, when it began to run */
};

struct task {
    struct sc_task is;
    float weight;
    uint32_t job, n_attempts;
    uint32_t rungs[2]; /* the heavier and the lighter part of its ladder */
    struct attempt attempts[SC_MAX_ATTEMPTS];
};

/* An agent's part in a layout. */
struct row {
    uint32_t agent, n_lanes, n_free, lane; /* `lane` comes free first */
    float free_s;                          /* when it does */
    float reopened_s;                      /* the end of what is planned after its next outage */
    float speed, fetch_s;
    float slowness; /* seconds for a second of cost, owner and outages included */
};

struct sc_planner {
    struct sc_planner_setup setup;
    double now_s;
    uint64_t epoch; /* counts changes */
    double budget;  /* of steps that laying out may take */
    struct task *tasks;
    struct agent *agents;
    struct user *users;
    struct job *jobs;
    uint32_t n_agents, n_users, n_jobs; /* slots ever used */
    struct hungry hungry[SC_N_HUNGERS];
    uint32_t all_cores, idle_cores;
    uint32_t recalled_cores; /* since the last event */
    uint32_t random;

    /* What a policy has decided for one job, beyond its first action. An event voids it. */
    uint32_t ordering_job, n_orders, next_order;
    bool is_run; /* of brief tasks for one agent, which no other job's turn interrupts */
    struct sc_action orders[SC_MAX_ORDERS];

    uint32_t n_seats;
    struct sc_seat seats[SC_MAX_SEATS];

    struct row *rows;
    float (*times_s)[SC_PAPER_MAX]; /* only for SC_POLICY_PAPER */
};

static inline struct attempt *sc_attempt_at(const struct sc_planner *planner, uint32_t id)
{
    return &planner->tasks[id / SC_MAX_ATTEMPTS].attempts[id % SC_MAX_ATTEMPTS];
}

static inline struct job *sc_job_of(const struct sc_planner *planner, const struct task *task)
{
    return &planner->jobs[task->job];
}

static inline uint32_t sc_task_slot(const struct sc_planner *planner, const struct task *task)
{
    return (uint32_t)(task - planner->tasks);
}

static inline uint32_t sc_job_slot(const struct sc_planner *planner, const struct job *job)
{
    return (uint32_t)(job - planner->jobs);
}

/* How many tasks of `shape` fit in `room`, beside what is `used`. */
static inline uint32_t sc_shape_count(struct sc_shape room, struct sc_shape used, struct sc_shape shape)
{
    const uint32_t rooms[] = {room.cores, room.memory_mib, room.disk_mib},
                   useds[] = {used.cores, used.memory_mib, used.disk_mib},
                   needs[] = {shape.cores, shape.memory_mib, shape.disk_mib};
    uint32_t count = UINT32_MAX;

    for (int i = 0; i < 3; i++) {
        uint32_t fitting = !needs[i]             ? UINT32_MAX
                           : rooms[i] > useds[i] ? (rooms[i] - useds[i]) / needs[i]
                                                 : 0;
        count = fitting < count ? fitting : count;
    }
    return count;
}

/* Whether it could run the job's tasks when it is on and free. */
static inline bool sc_agent_suits(const struct agent *agent, const struct job *job, struct sc_shape shape)
{
    if (agent->is.is_closed || (agent->is.is_foreign && !job->is.may_travel) ||
        (job->is.barred && job->is.barred[agent->slot / 8] >> agent->slot % 8 & 1))
        return false;
    return (agent->is.only_user == SC_NONE || agent->is.only_user == job->is.user) &&
           sc_platform_meets(agent->is.platform, job->is.needs) && shape.cores <= agent->is.most.cores &&
           shape.memory_mib <= agent->is.most.memory_mib && shape.disk_mib <= agent->is.most.disk_mib;
}

static inline bool sc_task_shuns(const struct sc_planner *planner, const struct task *task, uint32_t agent)
{
    return task->is.is_picky &&
           planner->setup.shuns(planner->setup.context, sc_task_slot(planner, task), agent);
}

static inline bool sc_agent_is_frozen(const struct agent *agent)
{
    return agent->is.free.cores == 0 || agent->is.load >= SC_FROZEN_LOAD;
}

static inline void sc_order(struct sc_planner *planner, enum sc_action_kind kind, uint32_t task,
                            uint32_t agent)
{
    if (planner->n_orders < SC_MAX_ORDERS)
        planner->orders[planner->n_orders++] = (struct sc_action){kind, task, agent};
}

/* ---- books.c */

void sc_attempt_begin(struct sc_planner *planner, struct task *task, uint32_t agent, float ran_s);

void sc_attempt_cancel(struct sc_planner *planner, struct task *task, uint32_t agent);

/* The task's attempt on the agent, or NULL. */
struct attempt *sc_attempt_find(struct task *task, uint32_t agent);

/* The cost that it has behind it, with its checkpoint's. */
float sc_attempt_done_s(const struct sc_planner *planner, const struct attempt *attempt);

/* The most that any of its attempts, or its checkpoint, has. */
float sc_task_done_s(const struct sc_planner *planner, const struct task *task);
struct sc_fit sc_fit_of(const struct sc_planner *planner, uint32_t job, uint32_t task, uint32_t agent);

/* Caps the queue of very short tasks at SC_AHEAD_S / SC_SHORTEST_S a core. */
#define SC_SHORTEST_S 0.0004F

/* The core-seconds of brief tasks that its queue lacks. */
float sc_agent_appetite_s(const struct agent *agent);

/* Whether a task of `shape` could wait in its queue without waiting long. */
bool sc_agent_takes_ahead(const struct agent *agent, struct sc_shape shape);

/* ---- ladder.c: tasks, heaviest first. Each call takes time that grows as the logarithm of their number. */

void sc_ladder_add(struct sc_planner *planner, uint32_t *ladder, struct task *task);
void sc_ladder_remove(struct sc_planner *planner, uint32_t *ladder, const struct task *task);

/* Each returns NULL if there is none. */
struct task *sc_ladder_heaviest(const struct sc_planner *planner, uint32_t ladder, float max_weight);
struct task *sc_ladder_lightest(const struct sc_planner *planner, uint32_t ladder);
struct task *sc_ladder_next(const struct sc_planner *planner, uint32_t ladder, const struct task *task);

#define SC_FOR_TASKS(task, planner, ladder)                                            \
    for (struct task * (task) = sc_ladder_heaviest(planner, ladder, INFINITY); (task); \
         (task) = sc_ladder_next(planner, ladder, task))

/* ---- guess.c */

void sc_guess_learn(struct job *job, const struct task *task, float cost_s);

/* What the task's whole cost is likely to be, given how far its attempts have got; 0 if nothing tells. */
float sc_guess_cost_s(const struct sc_planner *planner, const struct task *task);

/* Of all the job's tasks that wait, in the window or beyond it. */
float sc_guess_waiting_s(const struct job *job);

/* The standard deviation of log(real cost / guess) for such a task. */
float sc_guess_doubt(const struct job *job, const struct task *task);
bool sc_job_is_brief(const struct job *job);

/* Whether it has brief tasks beyond its window, so that no single one's place matters. */
static inline bool sc_job_is_flood(const struct job *job)
{
    return job->is.n_unshown && sc_job_is_brief(job);
}

/* ---- share.c */

/* Brings the slot into use, if it is not. */
struct user *sc_user_at(struct sc_planner *planner, uint32_t slot);

/* Books an attempt that ends now. */
void sc_share_charge(struct sc_planner *planner, struct user *user, uint32_t cores, float ran_s);

/* Whether the next core is due to `job` rather than to `other`. */
bool sc_share_prefers(const struct sc_planner *planner, const struct job *job, const struct job *other);

/* The share of the pool that the job can count on. */
float sc_share_of(const struct sc_planner *planner, const struct job *job);

/* ---- room.c */

/* Whether the task could start on the agent now, as far as its shape and others' reservations go. */
bool sc_room_admits(const struct sc_planner *planner, const struct task *task, uint32_t agent);
bool sc_room_is_reserved(const struct sc_planner *planner, const struct task *task, uint32_t agent);

/* For a job whose next task fits nowhere. True if it has taken a machine that it did not hold. */
bool sc_room_reserve(struct sc_planner *planner, struct job *job, const struct task *task);
void sc_room_release(struct sc_planner *planner, struct job *job);

/* When all that the agent runs now will have ended. */
float sc_room_drained_s(const struct sc_planner *planner, const struct agent *agent);

/* Whether the job is at its max_running. */
bool sc_job_is_full(const struct sc_planner *planner, const struct job *job);

/* ---- gang.c: for a job with ranks, in place of room.c and the policies */

bool sc_gang_has_room(const struct sc_planner *planner, const struct job *job);
bool sc_gang_reserve(struct sc_planner *planner, struct job *job);
void sc_gang_release(struct sc_planner *planner, const struct job *job);
void sc_gang_order(struct sc_planner *planner, const struct job *job);

/* Breaks up a gang that has waited too long for a frozen machine. */
void sc_gang_review(struct sc_planner *planner, struct job *job);

/* ---- survey.c */

void sc_survey_take(struct sc_planner *planner, struct job *job);

/* When a good lane, found at `from_s`, would have done so much work. */
float sc_survey_redo_s(const struct survey *survey, float from_s, float work_s);

/* The work of all lanes by then, and its inverse. */
float sc_survey_supply_s(const struct survey *survey, float until_s);
float sc_survey_time_s(const struct survey *survey, float work_s);

/* ---- Policies. Each adds orders for one job, or none. */

/* bulk.c: for a job with far more tasks than lanes, or of which too little is known to lay it out. */
void sc_bulk_order(struct sc_planner *planner, struct job *job, enum sc_hunger hunger);

/* Whether some agent could take the task in that way. */
bool sc_bulk_has_place(const struct sc_planner *planner, const struct task *task, enum sc_hunger hunger);

/* The heaviest waiting task, past a few picky ones that have no such place. */
struct task *sc_bulk_first(const struct sc_planner *planner, const struct job *job, enum sc_hunger hunger);

/* dispatch.c: whether few enough of its tasks wait to lay them all out. */
bool sc_job_is_in_sight(const struct job *job);

/* layout.c. With `out_end_s` it orders nothing, and says when the last task that it laid out ends. */
void sc_layout(struct sc_planner *planner, struct job *job, bool starts, struct sc_chart *chart,
               float *out_end_s);

/* paper.c, baseline.c */
void sc_paper_order(struct sc_planner *planner, struct job *job);
void sc_baseline_order(struct sc_planner *planner, struct job *job);
