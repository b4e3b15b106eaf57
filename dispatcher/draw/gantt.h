/* A Gantt chart, for terminals and as SVG. Its times count from its left edge. */
#pragma once

#include "base/bytes.h"

#define DISP_GANTT_SAMPLES 450

enum disp_bar_kind {
    DISP_BAR_DONE,
    DISP_BAR_CANCELLED,
    DISP_BAR_LOST,
    DISP_BAR_RUNNING,
    DISP_BAR_FROZEN,
    DISP_BAR_COPY,
    DISP_BAR_PLANNED,
    DISP_N_BAR_KINDS,
};

struct disp_bar_look {
    const char *name, *glyph, *colour;
};

extern const struct disp_bar_look disp_bar_looks[DISP_N_BAR_KINDS];

struct disp_bar {
    uint32_t lane;
    uint64_t task;
    double start_s, end_s;
    enum disp_bar_kind kind;
};

struct disp_gantt {
    double wall_s, span_s; /* the clock at the left edge, and the width */
    GPtrArray *lanes;      /* their names, printable */
    GArray *bars;          /* of disp_bar; those of a lane in order of time */
    float *loads;   /* NULL, or DISP_GANTT_SAMPLES of the owner's load for each lane; negative is off */
    unsigned kinds; /* a bit for each that occurs */
};

/* ---- gantt.c */

struct disp_gantt *disp_gantt_new(double wall_s, double span_s);
void disp_gantt_free(struct disp_gantt *gantt);

/* A long name is shortened. */
void disp_gantt_add_lane(struct disp_gantt *gantt, const char *name);

/* What lies outside the span is cut off. */
void disp_gantt_add_bar(struct disp_gantt *gantt, struct disp_bar bar);

/* In a terminal's columns. */
int disp_gantt_name_width(const char *name);

struct disp_tick {
    double at; /* from 0 to 1 */
    char label[16];
};

/* Fills in round times of the clock, and returns how many. */
int disp_gantt_ticks(const struct disp_gantt *gantt, struct disp_tick *ticks, int max_count);

/* ---- gantt_text.c */

/* Where the lanes would not fit a screen, a row sums up several. */
void disp_gantt_print(const struct disp_gantt *gantt);

/* ---- gantt_svg.c */

void disp_gantt_write_svg(const struct disp_gantt *gantt, const char *title, const char *caption,
                          const char *path);
