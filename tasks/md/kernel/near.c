/* Lennard-Jones and damped Coulomb forces over the list of cluster pairs. */
#include "tasks/md/kernel/simd.h"

/* Constants at each call of sweep(), so that the compiler makes a loop for each case. */
struct variant {
    bool plain, damped, with_energy;
};

/* One vector's worth of the cluster in hand. */
struct row {
    ticks x[3];
    floats half_sigma, root_epsilon, charge;
    floats force[3];
};

struct constants {
    floats sigma2; /* in ticks */
    floats tick2, to_unit_range;
};

INLINE floats polynomial(const float *terms, size_t n_terms, floats t)
{
    floats t2 = t * t, even = splat(terms[n_terms - 2]), odd = splat(terms[n_terms - 1]);

    for (size_t k = n_terms - 2; k > 0; k -= 2) {
        even = even * t2 + terms[k - 2];
        odd = odd * t2 + terms[k - 1];
    }
    return even + odd * t;
}

/* Returns force over distance, in units of 48 epsilon / sigma^2. The energy is in units of 4 epsilon. */
INLINE floats plain_pairs(const struct constants *constants, floats r2, floats limit, floats *energy)
{
    floats u = keep_below(constants->sigma2 / r2, r2, limit), u2 = u * u;
    floats excess = u2 * u - 0.5F;

    *energy += u2 * u * (excess - 0.5F);
    return u2 * u2 * excess;
}

/* The same in the user's units, with Lorentz-Berthelot mixing and Fennell and Gezelter's damped shifted force. */
INLINE floats mixed_pairs(const struct md_clusters *clusters, const struct md_field *field,
                          const struct constants *constants, struct variant variant, const struct row *row,
                          size_t j, floats ticks2, floats limit, floats *energy)
{
    floats r2 = ticks2 * constants->tick2;
    floats over_r = variant.damped ? keep_below(rsqrt(r2), ticks2, limit) : splat(0);
    floats over_r2 = variant.damped ? over_r * over_r : keep_below(1 / r2, ticks2, limit);
    floats sigma = row->half_sigma + (floats)tile(clusters->half_sigma + j);
    floats u = sigma * sigma * over_r2, u3 = u * u * u;
    floats attraction = row->root_epsilon * (floats)tile(clusters->root_epsilon + j) * u3;
    floats force = attraction * (48 * u3 - 24) * over_r2;

    *energy += attraction * (4 * u3 - 4);
    if (!variant.damped)
        return force;

    floats charges = keep_below(row->charge * (floats)tile(clusters->atoms.charge + j), ticks2, limit);
    floats t = keep_below(r2 * constants->to_unit_range - 1, ticks2, limit);
    if (variant.with_energy)
        *energy += charges * (over_r - polynomial(field->screen_energy, field->n_terms, t) -
                              field->energy_shift + field->force_shift * r2 * over_r);
    return force + charges * (over_r * (over_r2 - field->force_shift) -
                              polynomial(field->screen_force, field->n_terms, t));
}

/* A lane counts if its pair is nearer than its `limit`, squared; a limit of 0 leaves it out. */
INLINE void meet(const struct md_clusters *clusters, const struct md_field *field,
                 const struct constants *constants, struct variant variant, struct row *rows, size_t partner,
                 const floats *limits, floats *energy)
{
    size_t j = MD_CLUSTER * partner;
    floats *reactions = (floats *)clusters->reactions + 3 * partner;
    floats reaction[3] = {reactions[0], reactions[1], reactions[2]};

    for (int r = 0; r < ROWS; r++) {
        floats d[3];
        for (int axis = 0; axis < 3; axis++)
            d[axis] = separation(rows[r].x[axis], tile(clusters->atoms.x[axis] + j));
        floats force = variant.plain ? plain_pairs(constants, square(d), limits[r], energy)
                                     : mixed_pairs(clusters, field, constants, variant, &rows[r], j,
                                                   square(d), limits[r], energy);
        for (int axis = 0; axis < 3; axis++) {
            rows[r].force[axis] += force * d[axis];
            reaction[axis] -= force * d[axis];
        }
    }
    for (int axis = 0; axis < 3; axis++)
        reactions[axis] = reaction[axis];
}

INLINE quad add_neighbours(quad a, quad b)
{
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

/* Reactions stay whole vectors, which spares each pair of clusters a sum across lanes. As partners are never
 * earlier clusters, those on cluster i are complete when it has had its turn. */
INLINE void settle(const struct md_clusters *clusters, size_t i, const struct row *rows, float scale)
{
    floats *reactions = (floats *)clusters->reactions + 3 * i;

    for (int axis = 0; axis < 3; axis++) {
        quad atom[MD_CLUSTER];
        for (int a = 0; a < MD_CLUSTER; a++)
            atom[a] = quad_of(rows[a / QUADS].force[axis], a % QUADS);
        quad own = add_neighbours(add_neighbours(atom[0], atom[1]), add_neighbours(atom[2], atom[3]));
        *(quad *)(clusters->atoms.f[axis] + MD_CLUSTER * i) = scale * (own + sum_quads(reactions[axis]));
        reactions[axis] = splat(0);
    }
}

INLINE double sweep(const struct md_clusters *shared, const struct md_field *field, struct variant variant)
{
    const struct md_clusters clusters = *shared; /* a copy, which no store can be thought to change */
    const struct constants constants = {splat(pow(field->sigma / field->tick, 2)),
                                        splat(field->tick * field->tick),
                                        splat(2 / (field->cutoff * field->cutoff))};
    const floats cutoff2 = splat(pow(field->cutoff / field->tick, 2));
    float scale = field->tick * (variant.plain ? 48 * field->epsilon / (field->sigma * field->sigma) : 1);
    double total = 0;

    for (size_t i = 0; i < clusters.n_clusters; i++) {
        struct row rows[ROWS];
        floats limits[ROWS], own_limits[ROWS], energy = splat(0);

        for (int r = 0; r < ROWS; r++) {
            for (int axis = 0; axis < 3; axis++) {
                rows[r].x[axis] = spread(clusters.atoms.x[axis] + MD_CLUSTER * i, r);
                rows[r].force[axis] = splat(0);
            }
            rows[r].half_sigma = (floats)spread(clusters.half_sigma + MD_CLUSTER * i, r);
            rows[r].root_epsilon = (floats)spread(clusters.root_epsilon + MD_CLUSTER * i, r);
            rows[r].charge = (floats)spread(clusters.atoms.charge + MD_CLUSTER * i, r);
            ints atom = (lane_numbers() >> 2) + QUADS * r;
            limits[r] = i ? cutoff2 : keep(cutoff2, atom >= (int32_t)clusters.n_blanks);
            own_limits[r] = keep(limits[r], (lane_numbers() & 3) > atom);
        }

        size_t first = clusters.first[i], end = clusters.first[i + 1];
        if (first < end)
            meet(&clusters, field, &constants, variant, rows, i, own_limits, &energy);
        for (size_t p = first + 1; p < end; p++)
            meet(&clusters, field, &constants, variant, rows, clusters.partners[p], limits, &energy);
        settle(&clusters, i, rows, scale);
        if (variant.with_energy)
            total += sum_lanes(energy);
    }
    return variant.plain ? 4 * field->epsilon * total : total;
}

INLINE double sweep_field(const struct md_clusters *clusters, const struct md_field *field, bool with_energy)
{
    if (field->plain)
        return sweep(clusters, field, (struct variant){.plain = true, .with_energy = with_energy});
    if (field->damped)
        return sweep(clusters, field, (struct variant){.damped = true, .with_energy = with_energy});
    return sweep(clusters, field, (struct variant){.with_energy = with_energy});
}

double KERNEL(md_near)(const struct md_clusters *clusters, const struct md_field *field, bool with_energy)
{
    return with_energy ? sweep_field(clusters, field, true) : sweep_field(clusters, field, false);
}
