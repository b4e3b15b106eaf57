/* Cuts the box into slabs along x, each slab into columns along y, and each column into clusters along z. The
 * cuts go by counts of atoms and not by lengths, so every cluster is full, and small wherever atoms are
 * dense. */
#include <string.h>

#include "tasks/md/worker/worker.h"

/* A counting sort on the leading bits. Ties cost a little speed, since the search goes by true boxes. */
static void order_by(const uint32_t *x, size_t n, uint32_t *counts, uint32_t *out)
{
    size_t n_bins = 256;
    int shift = 24;

    for (; n_bins < n / 8 && n_bins < MD_SORT_BINS; n_bins *= 2)
        shift--;
    memset(counts, 0, n_bins * sizeof(*counts));
    for (size_t a = 0; a < n; a++)
        counts[x[a] >> shift]++;
    for (uint32_t bin = 0, start = 0; bin < n_bins; bin++) {
        uint32_t count = counts[bin];
        counts[bin] = start;
        start += count;
    }
    for (size_t a = 0; a < n; a++)
        out[counts[x[a] >> shift]++] = a;
}

static size_t first_place(const struct md_clusters *clusters, size_t column)
{
    return column ? MD_CLUSTER * (size_t)clusters->column_start[column] : clusters->n_blanks;
}

/* Takes `atom` as groups of `width` columns, and orders each group by x. */
static void order_groups(struct md_sorted *sorted, const uint32_t *x, size_t n, size_t width)
{
    const struct md_clusters *clusters = &sorted->clusters;
    uint32_t *next = sorted->counts;

    order_by(x, n, sorted->counts, sorted->by_axis);
    for (size_t g = 0; g * width < clusters->n_columns; g++) {
        next[g] = first_place(clusters, g * width);
        for (size_t place = next[g], end = first_place(clusters, (g + 1) * width); place < end; place++)
            sorted->group[sorted->atom[place]] = g;
    }
    for (size_t k = 0; k < n; k++) {
        uint32_t a = sorted->by_axis[k];
        sorted->atom[next[sorted->group[a]]++] = a;
    }
}

void md_sorted_order(struct md_sorted *sorted, const struct md_atoms *atoms)
{
    size_t n_blanks = sorted->clusters.n_blanks;

    order_by(atoms->x[0], atoms->n, sorted->counts, sorted->atom + n_blanks);
    order_groups(sorted, atoms->x[1], atoms->n, sorted->side);
    order_groups(sorted, atoms->x[2], atoms->n, 1);
    for (size_t place = 0; place < n_blanks; place++)
        sorted->atom[place] = sorted->atom[n_blanks];
}
