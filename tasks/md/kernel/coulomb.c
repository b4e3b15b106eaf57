/* Coulomb forces between all pairs, each with its nearest image. */
#include "tasks/md/kernel/simd.h"

/* A tile's atoms and sums stay in the first-level cache, and its sums are short enough for single precision.
 */
#define TILE_ROWS 256
#define TILE_COLUMNS 768

/* Atoms that meet a vector of others at once: as many as the registers hold. */
#define BUNDLE (LANES == 16 ? 4 : 2)

struct tile {
    size_t start, end;
    _Alignas(64) uint32_t x[3][TILE_COLUMNS];
    float charge[TILE_COLUMNS];
    float reaction[3][TILE_COLUMNS];
};

struct bundle {
    int32_t first, n_atoms;
    uint32_t x[BUNDLE][3];
    float charge[BUNDLE];
    floats force[BUNDLE][3];
    floats energy;
};

/* `ragged`: some lanes may be past the last atom, or not past the bundle's. */
INLINE void meet(struct bundle *bundle, struct tile *tile, size_t j, bool ragged)
{
    size_t k = j - tile->start;
    ints others = lane_numbers() + (int32_t)j;
    floats reaction[3];

    for (int axis = 0; axis < 3; axis++)
        reaction[axis] = FLOATS(tile->reaction[axis] + k);
    for (int b = 0; b < BUNDLE; b++) {
        floats d[3];
        for (int axis = 0; axis < 3; axis++)
            d[axis] = separation(bundle->x[b][axis] + (ticks){0}, TICKS(tile->x[axis] + k));
        floats over_r = rsqrt(square(d));
        if (ragged)
            over_r = keep(over_r, (others > bundle->first + b) & (others < bundle->n_atoms));
        floats energy = bundle->charge[b] * FLOATS(tile->charge + k) * over_r;
        floats force = energy * (over_r * over_r);
        bundle->energy += energy;
        for (int axis = 0; axis < 3; axis++) {
            bundle->force[b][axis] += force * d[axis];
            reaction[axis] -= force * d[axis];
        }
    }
    for (int axis = 0; axis < 3; axis++)
        FLOATS(tile->reaction[axis] + k) = reaction[axis];
}

INLINE double cross_tile(const struct md_atoms *atoms, size_t i, struct tile *tile, float scale,
                         double *const *sums)
{
    struct bundle bundle = {.first = i, .n_atoms = atoms->n};
    size_t j = tile->start, own = i / LANES * LANES, full = atoms->n / LANES * LANES;

    for (int b = 0; b < BUNDLE; b++) {
        for (int axis = 0; axis < 3; axis++)
            bundle.x[b][axis] = atoms->x[axis][i + b];
        bundle.charge[b] = scale * atoms->charge[i + b];
    }
    if (own >= j) {
        meet(&bundle, tile, own, true);
        j = own + LANES;
    }
    for (size_t end = tile->end < full ? tile->end : full; j < end; j += LANES)
        meet(&bundle, tile, j, false);
    if (j < tile->end)
        meet(&bundle, tile, j, true);

    for (int b = 0; b < BUNDLE; b++)
        for (int axis = 0; axis < 3; axis++)
            sums[axis][i + b] += sum_lanes(bundle.force[b][axis]);
    return sum_lanes(bundle.energy);
}

static void load_tile(struct tile *tile, const struct md_atoms *atoms, size_t start, float scale)
{
    tile->start = start;
    tile->end = start + TILE_COLUMNS < atoms->n ? start + TILE_COLUMNS : atoms->n;
    for (size_t k = 0; start + k < tile->end; k += LANES) {
        for (int axis = 0; axis < 3; axis++) {
            TICKS(tile->x[axis] + k) = TICKS(atoms->x[axis] + start + k);
            FLOATS(tile->reaction[axis] + k) = splat(0);
        }
        FLOATS(tile->charge + k) = scale * FLOATS(atoms->charge + start + k);
    }
}

double KERNEL(md_coulomb)(const struct md_atoms *atoms, size_t from, size_t to, float scale,
                          double *const *sums)
{
    struct tile tile;
    double energy = 0;

    to = to < atoms->n ? to : atoms->n;
    for (size_t top = from; top < to; top += TILE_ROWS) {
        for (size_t start = top; start < atoms->n; start += TILE_COLUMNS) {
            load_tile(&tile, atoms, start, scale);
            for (size_t i = top; i < top + TILE_ROWS && i < to; i += BUNDLE)
                energy += cross_tile(atoms, i, &tile, scale, sums);
            for (int axis = 0; axis < 3; axis++)
                for (size_t j = start; j < tile.end; j++)
                    sums[axis][j] += tile.reaction[axis][j - start];
        }
    }
    return energy;
}
