/* Replays machines' traces under sched-core's planner and forecaster, on virtual time. Times are Unix
 * seconds. */
#pragma once

#include <glib.h>

#include "sched-core/plan/planner.h"

#define SIM_OFF (-1.0F)

/* A machine's load from then until the next change. */
struct sim_change {
    double time_s;
    float load; /* or SIM_OFF */
};

/* It has one core, and is off before its first change and after its last, which must be to SIM_OFF. */
struct sim_machine {
    char *name;
    float index;
    GArray *changes; /* of sim_change, in order of time */
    /* The same as its forecaster learns it, in slots of its wall clock. */
    GByteArray *slots;
    int64_t first_slot;
    int32_t offset_s;
};

struct sim_task {
    double cost_s;
    float estimate_s; /* what the policy is told; 0 for nothing */
    uint32_t round;   /* from 0, with none skipped; a round starts when the one before it is complete */
};

struct sim_world {
    GArray *machines, *tasks;
    double start_s;
    uint32_t seed;
    bool copies;
};

enum sim_outcome {
    SIM_DONE,
    SIM_LOST,
    SIM_CANCELLED,
};

struct sim_attempt {
    uint32_t task, machine;
    double start_s, end_s;
    enum sim_outcome outcome;
};

/* Its times count from its own start. */
struct sim_round {
    double took_s;
    float low_s, forecast_s, high_s; /* what the planner said once it had begun */
};

struct sim_result {
    bool is_complete; /* false if the traces ended first */
    double makespan_s;
    double wasted_s; /* cost done by attempts that gave no result */
    GArray *attempts, *rounds;
};

/* ---- run.c */

struct sim_result sim_run(const struct sim_world *world, enum sc_policy policy);
void sim_result_fini(struct sim_result *result);

/* ---- machine.c */

static inline const struct sim_machine *sim_machine_at(const struct sim_world *world, uint32_t index)
{
    return &g_array_index(world->machines, struct sim_machine, index);
}

static inline const struct sim_task *sim_task_at(const struct sim_world *world, uint32_t index)
{
    return &g_array_index(world->tasks, struct sim_task, index);
}

static inline const struct sim_change *sim_change_at(const struct sim_machine *machine, guint index)
{
    return &g_array_index(machine->changes, struct sim_change, index);
}

/* The index of the first change after `time_s`. */
guint sim_machine_seek(const struct sim_machine *machine, double time_s);

/* Walks a machine's trace from `from_s` until `until_s`, or until it has done `most_s` of work; with
 * `in_one_go`, an outage loses what was done. Returns the work, and sets the time. */
double sim_machine_work_s(const struct sim_machine *machine, double from_s, double *until_s, double most_s,
                          bool in_one_go);

/* Adds a change after the others, unless the load stays as it is. */
void sim_machine_change(struct sim_machine *machine, double time_s, float load);

/* From `from_s` on, switches it off for ten minutes at random, once in `mean_s` on average. */
void sim_machine_add_failures(struct sim_machine *machine, double from_s, double mean_s, GRand *random);
void sim_world_fini(struct sim_world *world);

/* ---- bound.c */

/* No policy ends sooner, even one that knows the future: each round takes until the pool could have done its
 * work, and until its heaviest task could have run on the best machine. Infinite if the traces end first. */
double sim_lower_bound_s(const struct sim_world *world);

/* ---- office.c */

/* Adds so many made-up desktops with the indices of Smirnov's five, with four weeks of past and eight to
 * come. Returns the start: the world's, or if that is 0, a Monday morning. */
double sim_office_add(struct sim_world *world, uint32_t count, GRand *random);

/* A log-normal factor with median 1. */
double sim_random_factor(GRand *random, double sigma);
