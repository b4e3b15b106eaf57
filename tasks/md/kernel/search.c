/* The list of cluster pairs, narrowed in three passes: columns' boxes, clusters' boxes, atoms. */
#include <errno.h>
#include <stdlib.h>

#include "tasks/md/kernel/simd.h"

/* Lists the boxes from `from` up to `to` that are within reach of box `own`. */
INLINE size_t list_near_boxes(const struct md_boxes *boxes, size_t own, size_t from, size_t to, floats reach2,
                              uint32_t *out)
{
    ticks centre[3];
    floats half[3];
    size_t n = 0;

    for (int axis = 0; axis < 3; axis++) {
        centre[axis] = boxes->centre[axis][own] + (ticks){0};
        half[axis] = splat(boxes->half[axis][own]);
    }
    for (size_t b = from; b < to; b += LANES) {
        floats gap[3];
        for (int axis = 0; axis < 3; axis++) {
            floats apart = magnitude(separation(centre[axis], TICKS(boxes->centre[axis] + b)));
            gap[axis] = larger(apart - (half[axis] + FLOATS(boxes->half[axis] + b)), splat(0));
        }
        unsigned present = (1U << (to - b < LANES ? to - b : LANES)) - 1;
        n += list_lanes(out + n, b, below(square(gap), reach2) & present);
    }
    return n;
}

/* Keeps the candidates that have an atom within reach of one of cluster i's. */
INLINE size_t keep_near_clusters(uint32_t *const *x, size_t i, uint32_t *candidates, size_t n_candidates,
                                 floats reach2)
{
    ticks own[ROWS][3];
    size_t n = 0;

    for (int r = 0; r < ROWS; r++)
        for (int axis = 0; axis < 3; axis++)
            own[r][axis] = spread(x[axis] + MD_CLUSTER * i, r);
    for (size_t c = 0; c < n_candidates; c++) {
        size_t j = candidates[c];
        unsigned near = 0;
        for (int r = 0; r < ROWS; r++) {
            floats d[3];
            for (int axis = 0; axis < 3; axis++)
                d[axis] = separation(own[r][axis], tile(x[axis] + MD_CLUSTER * j));
            near |= below(square(d), reach2);
        }
        candidates[n] = j;
        n += near != 0;
    }
    return n;
}

/* The clusters of this column and of the later ones near it, as pairs of start and end in `runs`. */
static size_t find_runs(const struct md_clusters *clusters, size_t column, floats reach2)
{
    size_t n_near = list_near_boxes(&clusters->column_boxes, column, column, clusters->n_columns, reach2,
                                    clusters->near_columns);
    uint32_t *runs = clusters->runs;
    size_t n = 0;

    for (size_t k = 0; k < n_near; k++) {
        const uint32_t *bounds = clusters->column_start + clusters->near_columns[k];
        if (n == 0 || runs[2 * n - 1] != bounds[0])
            runs[2 * n++] = bounds[0];
        runs[2 * n - 1] = bounds[1];
    }
    return n;
}

static int make_room(struct md_clusters *clusters, size_t needed)
{
    if (needed <= clusters->partners_room)
        return 0;
    uint32_t *partners = realloc(clusters->partners, 2 * needed * sizeof(*partners));
    if (!partners)
        return -ENOMEM;
    clusters->partners = partners;
    clusters->partners_room = 2 * needed;
    return 0;
}

int KERNEL(md_search)(struct md_clusters *clusters, size_t from, size_t to, float reach)
{
    floats reach2 = splat(reach * reach);
    size_t n = 0;

    for (size_t column = 0; column < clusters->n_columns; column++) {
        size_t start = clusters->column_start[column], end = clusters->column_start[column + 1];
        size_t n_runs = start < to && end > from ? find_runs(clusters, column, reach2) : 0;

        for (size_t i = start; i < end; i++) {
            clusters->first[i] = n;
            if (i < from || i >= to)
                continue;
            if (make_room(clusters, n + clusters->n_clusters + LANES) < 0)
                return -ENOMEM;

            uint32_t *candidates = clusters->partners + n;
            size_t n_candidates = 0;
            for (size_t run = 0; run < n_runs; run++)
                n_candidates += list_near_boxes(&clusters->boxes, i, run ? clusters->runs[2 * run] : i,
                                                clusters->runs[2 * run + 1], reach2, candidates + n_candidates);
            n += keep_near_clusters(clusters->atoms.x, i, candidates, n_candidates, reach2);
        }
    }
    clusters->first[clusters->n_clusters] = n;
    return 0;
}
