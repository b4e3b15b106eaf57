/* A Gantt chart's layout, whatever it is drawn on. Its times count from its left edge. */
#pragma once

#include "base/bytes.h"

#define VIEW_GANTT_SAMPLES 450

enum view_bar_kind {
    VIEW_BAR_DONE,
    VIEW_BAR_CANCELLED,
    VIEW_BAR_LOST,
    VIEW_BAR_FAILED,
    VIEW_BAR_RUNNING,
    VIEW_BAR_FROZEN,
    VIEW_BAR_COPY,
    VIEW_BAR_PLANNED,
    VIEW_N_BAR_KINDS,
};

struct view_bar_look {
    const char *name, *glyph, *colour;
};

extern const struct view_bar_look view_bar_looks[VIEW_N_BAR_KINDS];

struct view_bar {
    uint32_t lane;
    uint64_t task;
    double start_s, end_s;
    enum view_bar_kind kind;
};

struct view_gantt {
    double wall_s, span_s; /* the clock at the left edge, and the width */
    GPtrArray *lanes;      /* their names, printable */
    GArray *bars;          /* of view_bar; those of a lane in order of time */
    float *loads;   /* NULL, or VIEW_GANTT_SAMPLES of the owner's load for each lane; negative is off */
    unsigned kinds; /* a bit for each that occurs */
};

struct view_gantt *view_gantt_new(double wall_s, double span_s);
void view_gantt_free(struct view_gantt *gantt);

/* A long name is shortened. */
void view_gantt_add_lane(struct view_gantt *gantt, const char *name);

/* What lies outside the span is cut off. */
void view_gantt_add_bar(struct view_gantt *gantt, struct view_bar bar);

/* In a terminal's columns. */
int view_gantt_name_width(const char *name);

struct view_tick {
    double at; /* from 0 to 1 */
    char label[16];
};

/* Fills in round times of the clock, and returns how many. */
int view_gantt_ticks(const struct view_gantt *gantt, struct view_tick *ticks, int max_count);

/* A time of the wall clock, by a format of strftime(), as a new string. */
char *view_wall_text(int64_t wall_s, const char *format);
