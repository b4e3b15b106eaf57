/* A Gantt chart, for terminals and as SVG. */
#pragma once

#include "view/gantt.h"

/* ---- gantt_text.c */

/* Where the lanes would not fit a screen, a row sums up several. */
void disp_gantt_print(const struct view_gantt *gantt);

/* ---- gantt_svg.c */

void disp_gantt_write_svg(const struct view_gantt *gantt, const char *title, const char *caption,
                          const char *path);
