/* Who runs what. Events go in, actions come out, and the caller carries them out.
 *
 * The heaviest waiting task goes to the fastest free core, and jobs share the pool evenly. Once no core is
 * free, agents get a short queue, so that none waits for the network; when a core then runs dry, queued
 * tasks are recalled for it.
 *
 * Agents, jobs and tasks are slots: numbers below the limits, which the caller picks and may use again.
 * The caller shows the planner a bounded window of each job's tasks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SC_NONE UINT32_MAX

struct sc_planner_limits {
    uint32_t agents, jobs, tasks;
};

enum sc_event_kind {
    SC_AGENT_SET,  /* it is new or has changed; with no cores it is gone */
    SC_JOB_OPEN,   /* before its first task */
    SC_JOB_CLOSE,  /* after its last is gone */
    SC_TASK_READY, /* enters the window */
    SC_TASK_HELD,  /* `agent` has it, whatever the planner thought */
    SC_TASK_BACK,  /* its agent will not finish it */
    SC_TASK_GONE,  /* leaves the window: finished, or cancelled */
};

struct sc_agent {
    uint32_t cores;
    uint32_t free_cores; /* that the owner leaves to guests now */
    float index;
    uint32_t only_user; /* or SC_NONE for anyone's jobs */
};

struct sc_job {
    uint32_t user;
    uint32_t max_running; /* or 0 */
};

struct sc_task {
    uint64_t number; /* breaks ties: lowest first */
    float cost_s;    /* only compared within a job; 0 if unknown */
    uint32_t cores;
    uint32_t preferred_agent; /* or SC_NONE */
};

struct sc_event {
    enum sc_event_kind kind;
    uint32_t agent, job, task;
    union {
        struct sc_agent agent_is; /* SC_AGENT_SET */
        struct sc_job job_is;     /* SC_JOB_OPEN */
        struct sc_task task_is;   /* SC_TASK_READY, with `job` */
        float run_s;              /* SC_TASK_GONE: how long it ran, or 0 */
    };
};

enum sc_action_kind {
    SC_ASSIGN,
    SC_RECALL, /* ask for it back if it has not started; answered, if at all, by SC_TASK_BACK */
};

struct sc_action {
    enum sc_action_kind kind;
    uint32_t task, agent;
};

/* How a job stands, for a progress report. */
struct sc_prospect {
    uint32_t agents, free_cores; /* that could take its tasks */
    uint32_t running;
    float left_s; /* 0 until a task has finished */
};

struct sc_planner;

/* The arena must be aligned like malloc's and needs no clearing; slots are touched only when used. */
size_t sc_planner_bytes(struct sc_planner_limits limits);
struct sc_planner *sc_planner_init(void *arena, struct sc_planner_limits limits);

void sc_planner_apply(struct sc_planner *planner, const struct sc_event *event);

/* Decides one thing, in time bounded by jobs times agents. False when there is nothing to do. */
bool sc_planner_next(struct sc_planner *planner, struct sc_action *out_action);

/* `tasks_left` counts all of the job's unfinished tasks, in the window or not. */
struct sc_prospect sc_planner_prospect(const struct sc_planner *planner, uint32_t job, uint64_t tasks_left);

/* How many of an agent's tasks are running rather than queued. */
uint32_t sc_planner_running_on(const struct sc_planner *planner, uint32_t agent);
