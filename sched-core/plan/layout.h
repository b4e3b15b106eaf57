/* A layout while it is being made. */
#pragma once

#include "sched-core/plan/odds.h"

/* A job's limit on running tasks shapes what is foreseen of it up to this size. */
#define SC_MAX_TURNS 1024

struct layout {
    struct sc_planner *planner;
    struct job *job;
    struct sc_prices prices;
    uint32_t n_rows, n_free; /* lanes that could start a task now */
    uint32_t n_allowed;      /* attempts that the job may add */
    bool orders;
    struct sc_chart *chart;
    float end_s;
    /* Under a limit, a task also waits for a turn: for one of that many attempts before it to end. */
    float *turns_s, *next_turn_s;
    uint32_t n_turns;
};

struct place {
    struct row *row; /* NULL if there is none */
    float start_s;
    bool is_reopened;
    struct sc_odds odds;
    struct sc_verdict verdict;
};

/* ---- lanes.c */

/* Adds the agent, if it could run tasks such as `sample`, with its lanes taken by what it holds now. */
void sc_lanes_add_row(struct layout *layout, uint32_t slot, const struct task *sample);

/* When the row could start one more task of the job. */
float sc_lanes_start_s(const struct layout *layout, const struct row *row);

/* Books the place, and orders the attempt if it starts now. */
void sc_lanes_occupy(struct layout *layout, const struct task *task, const struct place *place);
void sc_layout_draw(const struct layout *layout, struct sc_bar bar);

/* ---- layout.c */

/* The cheapest place for one more attempt beside the `count` in `odds`, which has room for it. */
void sc_place_find(const struct layout *layout, struct task *task, const struct sc_odds **odds, int count,
                   float work_s, struct place *out_best);

/* ---- copies.c */

void sc_copies_review(struct layout *layout, struct task *task);
