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

static int make_room(struct md_list *list, size_t needed)
{
    if (needed <= list->room)
        return 0;
    uint32_t *partners = realloc(list->partners, 2 * needed * sizeof(*partners));
    if (!partners)
        return -ENOMEM;
    list->partners = partners;
    list->room = 2 * needed;
    return 0;
}

int KERNEL(md_search)(struct md_clusters *clusters, size_t from, size_t to, float reach)
{
    struct md_list *list = &clusters->searched;
    floats reach2 = splat(reach * reach);
    size_t n = 0;

    for (size_t column = 0; column < clusters->n_columns; column++) {
        size_t start = clusters->column_start[column], end = clusters->column_start[column + 1];
        size_t n_runs = start < to && end > from ? find_runs(clusters, column, reach2) : 0;

        for (size_t i = start; i < end; i++) {
            list->first[i] = n;
            if (i < from || i >= to)
                continue;
            if (make_room(list, n + clusters->n_clusters + LANES) < 0)
                return -ENOMEM;
            for (size_t run = 0; run < n_runs; run++)
                n += list_near_boxes(&clusters->boxes, i, run ? clusters->runs[2 * run] : i,
                                     clusters->runs[2 * run + 1], reach2, list->partners + n);
        }
    }
    list->first[clusters->n_clusters] = n;
    return 0;
}

int KERNEL(md_prune)(struct md_clusters *clusters, float reach)
{
    const struct md_list all = clusters->searched;
    const struct md_atoms atoms = clusters->atoms;
    floats reach2 = splat(reach * reach);
    size_t n = 0;

    if (make_room(&clusters->pruned, ROWS * all.first[clusters->n_clusters] + 2) < 0)
        return -ENOMEM;
    const struct md_list kept = clusters->pruned;
    for (size_t row = 0; row < ROWS * clusters->n_clusters; row++) {
        size_t i = row / ROWS;
        ticks own[3];

        for (int axis = 0; axis < 3; axis++)
            own[axis] = spread(atoms.x[axis] + MD_CLUSTER * i, row % ROWS);
        kept.first[row] = n;
        for (size_t p = all.first[i], end = all.first[i + 1]; p < end; p++) {
            size_t j = all.partners[p];
            floats d[3];
            for (int axis = 0; axis < 3; axis++)
                d[axis] = separation(own[axis], tile(atoms.x[axis] + MD_CLUSTER * j));
            kept.partners[n] = j;
            n += below(square(d), reach2) != 0;
        }
    }
    kept.first[ROWS * clusters->n_clusters] = n;
    kept.partners[n] = kept.partners[n + 1] = 0;
    return 0;
}
