/* The assignment problem of Smirnov's planner. */
#pragma once

#include <stdint.h>

#define SC_PAPER_MAX 256

/* Gives each row a column of its own, so that the largest of their times is as small as can be. Rows are
 * taken in order; one that could only have a column at an infinite time, or by taking it from an earlier row
 * with no other, gets none. `out_rows` has each column's row, or -1. Takes rows × columns² steps at most. */
void sc_bottleneck_assign(const float (*times_s)[SC_PAPER_MAX], int n_rows, int n_columns, int16_t *out_rows);
