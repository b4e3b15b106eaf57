/* What may become of an attempt, as a few fates with their chances, and what that is worth to its job. */
#pragma once

#include "sched-core/plan/books.h"

#define SC_MAX_FATES 6

/* The constants of the default policy were chosen together in the simulator (`scripts/bench gain`). Its
 * result is flat around them. */

/* How long an owner stays, on average, from any moment of a visit. */
#define SC_VISIT_S 4800.0F
/* A machine's next window is looked for this long after it is likely to have gone off. */
#define SC_REOPEN_S 5400.0F

struct sc_fate {
    float p;
    float end_s;  /* infinite if its machine goes off first */
    float redo_s; /* when another attempt, begun once this one is seen in trouble, would end; or infinite */
    float idle_s; /* it has worked as if it had begun then, */
    float stop_s; /* and stops then */
};

struct sc_odds {
    float speed, work_s; /* of what it has left */
    float free_s;        /* when its lane is likely to be free again */
    float p_failure, failure_s;
    int n_fates;
    struct sc_fate fates[SC_MAX_FATES];
};

/* An attempt that runs, or could. */
struct sc_try {
    const struct agent *agent;
    float speed, start_s;
    float work_s;  /* that it has left */
    float whole_s; /* that another attempt would have */
};

void sc_odds_init(struct sc_odds *odds, const struct sc_planner *planner, const struct job *job,
                  struct sc_try try);

/* What a job would pay, in seconds of its finish time. */
struct sc_prices {
    float due_s, width_s; /* lateness begins to count in full at `due_s`, and gradually over `width_s` */
    float work;           /* for a second of cost */
};

float sc_price_of_time(const struct sc_prices *prices, float end_s);

struct sc_verdict {
    float price, end_s; /* both expected */
    float p_last_wins;
};

/* For a task with these attempts, of which there are up to SC_MAX_ATTEMPTS. */
struct sc_verdict sc_odds_judge(const struct sc_odds *const *odds, int count, float whole_s,
                                const struct sc_prices *prices);

/* When an agent that is off or frozen is likely to be of use again, beyond what its forecast knows. */
float sc_odds_absence_s(const struct sc_planner *planner, const struct agent *agent);

/* How long it has stayed frozen against its forecasts. Those of a machine with no owner know nothing of a
 * pause, heat or a battery. */
static inline float sc_agent_overdue_s(const struct sc_planner *planner, const struct agent *agent)
{
    return planner->now_s > agent->overdue_since_s ? (float)(planner->now_s - agent->overdue_since_s) : 0;
}

/* Roughly when the first of the task's attempts will end, if no machine goes off. */
float sc_odds_end_s(const struct sc_planner *planner, const struct task *task);

/* Now, on the agent's curve. */
static inline float sc_curve_now_s(const struct sc_planner *planner, const struct agent *agent)
{
    return (float)(planner->now_s - agent->curve.start_s);
}

/* The first time from `from_s` on at which the agent is likely to be on. */
static inline float sc_next_on_s(const struct sc_planner *planner, const struct agent *agent, float from_s)
{
    float now_s = sc_curve_now_s(planner, agent), on_s = sc_curve_next_on(&agent->curve, now_s + from_s);
    return on_s > now_s + from_s ? on_s - now_s : from_s;
}

/* Of a task that starts now, and would take `run_s` undisturbed. */
static inline struct sc_run sc_agent_run(const struct sc_planner *planner, const struct agent *agent,
                                         float run_s)
{
    return sc_curve_run(&agent->curve, sc_curve_now_s(planner, agent), run_s);
}
