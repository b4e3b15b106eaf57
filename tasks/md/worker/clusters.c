/* The sorted copy of the atoms: its memory, and the way in and out. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tasks/md/worker/worker.h"

#define CACHE_LINE 64

struct arena {
    char *base; /* NULL while only the size is wanted */
    size_t used;
};

/* Room for `n` words of four bytes, and a vector more. */
static void *carve(struct arena *arena, size_t n)
{
    void *place = arena->base ? arena->base + arena->used : NULL;
    arena->used += 4 * (md_padded(n) + MD_MAX_LANES);
    return place;
}

static void carve_boxes(struct arena *arena, struct md_boxes *boxes, size_t n)
{
    for (size_t axis = 0; axis < 3; axis++) {
        boxes->centre[axis] = carve(arena, n);
        boxes->half[axis] = carve(arena, n);
    }
}

static void lay_out(struct md_sorted *sorted, struct arena *arena)
{
    struct md_clusters *clusters = &sorted->clusters;
    size_t n = clusters->atoms.n;

    for (size_t axis = 0; axis < 3; axis++) {
        clusters->atoms.x[axis] = carve(arena, n);
        clusters->atoms.v[axis] = carve(arena, n);
        clusters->atoms.f[axis] = carve(arena, n);
        sorted->origin[axis] = carve(arena, n);
    }
    clusters->atoms.mass = carve(arena, n);
    clusters->atoms.charge = carve(arena, n);
    clusters->half_sigma = carve(arena, n);
    clusters->root_epsilon = carve(arena, n);
    clusters->column_start = carve(arena, clusters->n_columns + 1);
    carve_boxes(arena, &clusters->boxes, clusters->n_clusters);
    carve_boxes(arena, &clusters->column_boxes, clusters->n_columns);
    clusters->searched.first = carve(arena, 2 * (clusters->n_clusters + 1));
    clusters->pruned.first = carve(arena, 2 * (n + 1));
    clusters->near_columns = carve(arena, clusters->n_columns);
    clusters->runs = carve(arena, 2 * clusters->n_columns);
    clusters->reactions = carve(arena, clusters->n_clusters * 3 * MD_MAX_LANES);
    sorted->atom = carve(arena, n);
    sorted->by_axis = carve(arena, n);
    sorted->group = carve(arena, n);
    sorted->counts = carve(arena, MD_SORT_BINS);
}

int md_sorted_init(struct md_sorted *sorted, size_t n_atoms)
{
    struct md_clusters *clusters = &sorted->clusters;
    struct arena arena = {0};

    *sorted = (struct md_sorted){0};
    clusters->n_clusters = (n_atoms + MD_CLUSTER - 1) / MD_CLUSTER;
    clusters->atoms.n = MD_CLUSTER * clusters->n_clusters;
    clusters->n_blanks = clusters->atoms.n - n_atoms;
    sorted->side = lround(cbrt(clusters->n_clusters));
    clusters->n_columns = sorted->side * sorted->side;

    lay_out(sorted, &arena);
    sorted->memory = calloc(1, arena.used + CACHE_LINE);
    if (!sorted->memory)
        return -ENOMEM;
    arena = (struct arena){.base = (char *)sorted->memory + -(uintptr_t)sorted->memory % CACHE_LINE};
    lay_out(sorted, &arena);

    for (size_t column = 0; column <= clusters->n_columns; column++)
        clusters->column_start[column] = clusters->n_clusters * column / clusters->n_columns;
    for (size_t place = 0; place < md_padded(clusters->atoms.n); place++)
        clusters->atoms.mass[place] = 1;
    return 0;
}

void md_sorted_fini(struct md_sorted *sorted)
{
    free(sorted->memory);
    free(sorted->clusters.searched.partners);
    free(sorted->clusters.pruned.partners);
}

static inline void bound(const struct md_boxes *boxes, size_t axis, size_t box, const uint32_t *x, size_t n)
{
    uint32_t low = UINT32_MAX, high = 0;

    for (size_t a = 0; a < n; a++) {
        low = x[a] < low ? x[a] : low;
        high = x[a] > high ? x[a] : high;
    }
    uint32_t half = (high - low) / 2;
    boxes->centre[axis][box] = low + half;
    boxes->half[axis][box] = half;
}

static void find_boxes(const struct md_clusters *clusters, size_t axis)
{
    const uint32_t *x = clusters->atoms.x[axis], *start = clusters->column_start;

    for (size_t i = 0; i < clusters->n_clusters; i++)
        bound(&clusters->boxes, axis, i, x + MD_CLUSTER * i, MD_CLUSTER);
    for (size_t c = 0; c < clusters->n_columns; c++)
        bound(&clusters->column_boxes, axis, c, x + MD_CLUSTER * start[c],
              MD_CLUSTER * (start[c + 1] - start[c]));
}

static void load_parameters(const struct md_sorted *sorted, const struct md_system *system,
                            const struct md_atoms *atoms)
{
    const struct md_clusters *clusters = &sorted->clusters;
    float half_sigma[MD_MAX_SPECIES], root_epsilon[MD_MAX_SPECIES];
    double root_k = sqrt(system->coulomb_k);

    for (size_t s = 0; s < system->n_species; s++) {
        half_sigma[s] = system->sigma[s] / 2;
        root_epsilon[s] = sqrt(system->epsilon[s]);
    }
    for (size_t place = 0; place < clusters->atoms.n; place++) {
        uint32_t a = sorted->atom[place];
        clusters->half_sigma[place] = half_sigma[atoms->species[a]];
        clusters->root_epsilon[place] = root_epsilon[atoms->species[a]];
        clusters->atoms.charge[place] = root_k * atoms->charge[a];
    }
}

void md_sorted_load(struct md_sorted *sorted, struct md_system *system)
{
    const struct md_atoms from = md_system_atoms(system), to = sorted->clusters.atoms;
    size_t n_blanks = sorted->clusters.n_blanks;

    md_sorted_order(sorted, &from);
    for (size_t axis = 0; axis < 3; axis++) {
        for (size_t place = 0; place < to.n; place++)
            to.x[axis][place] = from.x[axis][sorted->atom[place]];
        for (size_t place = n_blanks; place < to.n; place++)
            to.v[axis][place] = from.v[axis][sorted->atom[place]];
        find_boxes(&sorted->clusters, axis);
    }
    for (size_t place = n_blanks; place < to.n; place++)
        to.mass[place] = from.mass[sorted->atom[place]];
    if (!md_system_is_plain(system))
        load_parameters(sorted, system, &from);
}

void md_sorted_store(const struct md_sorted *sorted, const void *from, void *to)
{
    const uint32_t *atom = sorted->atom;

    for (size_t place = sorted->clusters.n_blanks, n = sorted->clusters.atoms.n; place < n; place++)
        memcpy((uint32_t *)to + atom[place], (const uint32_t *)from + place, sizeof(uint32_t));
}
