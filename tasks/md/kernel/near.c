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
    floats numerator, cutoff2; /* squares, in ticks */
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

/* The first half of the work on a vector of pairs, which ends in a slow division or root. */
struct approach {
    floats d[3];
    floats r2;      /* in the user's units, unless plain */
    floats inverse; /* (sigma / r)^2 if plain, 1 / r if damped, or else 1 / r^2; 0 for a pair left out */
};

/* A pair counts if it is nearer than its lane's `limit`, squared. */
INLINE struct approach approach(const struct md_clusters *clusters, const struct constants *constants,
                                struct variant variant, const struct row *row, size_t partner, floats limit)
{
    struct approach pairs;

    for (int axis = 0; axis < 3; axis++)
        pairs.d[axis] = separation(row->x[axis], tile(clusters->atoms.x[axis] + MD_CLUSTER * partner));
    floats ticks2 = square(pairs.d);
    pairs.r2 = keep_below(ticks2 * constants->tick2, ticks2, limit);
    floats inverse = variant.damped ? rsqrt(ticks2 * constants->tick2) : constants->numerator / ticks2;
    pairs.inverse = keep_below(inverse, ticks2, limit);
    return pairs;
}

/* Returns force over distance, in units of 48 epsilon / sigma^2. The energy is in units of 4 epsilon. */
INLINE floats plain_force(const struct approach *pairs, floats *energy)
{
    floats u = pairs->inverse, u2 = u * u, excess = u2 * u - 0.5F;

    *energy += u2 * u * (excess - 0.5F);
    return u2 * u2 * excess;
}

/* The same in the user's units, with Lorentz-Berthelot mixing and Fennell and Gezelter's damped shifted
 * force. */
INLINE floats mixed_force(const struct md_clusters *clusters, const struct md_field *field,
                          const struct constants *constants, struct variant variant, const struct row *row,
                          size_t partner, const struct approach *pairs, floats *energy)
{
    size_t j = MD_CLUSTER * partner;
    floats over_r2 = variant.damped ? pairs->inverse * pairs->inverse : pairs->inverse;
    floats sigma = row->half_sigma + (floats)tile(clusters->half_sigma + j);
    floats u = sigma * sigma * over_r2, u3 = u * u * u;
    floats attraction = row->root_epsilon * (floats)tile(clusters->root_epsilon + j) * u3;
    floats force = attraction * (48 * u3 - 24) * over_r2;

    *energy += attraction * (4 * u3 - 4);
    if (!variant.damped)
        return force;

    floats over_r = pairs->inverse, t = pairs->r2 * constants->to_unit_range - 1;
    floats charges = keep_below(row->charge * (floats)tile(clusters->atoms.charge + j), splat(0), over_r);
    if (variant.with_energy)
        *energy += charges * (over_r - polynomial(field->screen_energy, field->n_terms, t) -
                              field->energy_shift + field->force_shift * pairs->r2 * over_r);
    return force + charges * (over_r * (over_r2 - field->force_shift) -
                              polynomial(field->screen_force, field->n_terms, t));
}

/* The second half. */
INLINE void push(const struct md_clusters *clusters, const struct md_field *field,
                 const struct constants *constants, struct variant variant, struct row *row, size_t partner,
                 const struct approach *pairs, floats *energy)
{
    floats *reactions = (floats *)clusters->reactions + 3 * partner;
    floats force = variant.plain
                       ? plain_force(pairs, energy)
                       : mixed_force(clusters, field, constants, variant, row, partner, pairs, energy);

    for (int axis = 0; axis < 3; axis++) {
        row->force[axis] += force * pairs->d[axis];
        reactions[axis] -= force * pairs->d[axis];
    }
}

/* Meets row r of cluster i with all its partners. The first halves run two partners ahead of the second: the
 * processor does not look far enough to fill the wait for a division by itself. */
INLINE void meet_partners(const struct md_clusters *clusters, const struct md_field *field,
                          const struct constants *constants, struct variant variant, size_t i, int r,
                          struct row *row, floats *energy)
{
    const uint32_t *partner = clusters->pruned.partners + clusters->pruned.first[ROWS * i + r];
    const uint32_t *end = clusters->pruned.partners + clusters->pruned.first[ROWS * i + r + 1];
    ints atom = (lane_numbers() >> 2) + QUADS * r;
    floats limit = i ? constants->cutoff2 : keep(constants->cutoff2, atom >= (int32_t)clusters->n_blanks);

    if (partner == end)
        return;
    struct approach now =
        approach(clusters, constants, variant, row, i, keep(limit, (lane_numbers() & 3) > atom));
    struct approach next = approach(clusters, constants, variant, row, partner[1], limit);
    for (; partner < end; partner++) {
        struct approach later = approach(clusters, constants, variant, row, partner[2], limit);
        push(clusters, field, constants, variant, row, *partner, &now, energy);
        now = next;
        next = later;
    }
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
    const struct constants constants = {.numerator =
                                            splat(pow((variant.plain ? field->sigma : 1) / field->tick, 2)),
                                        .cutoff2 = splat(pow(field->cutoff / field->tick, 2)),
                                        .tick2 = splat(field->tick * field->tick),
                                        .to_unit_range = splat(2 / (field->cutoff * field->cutoff))};
    float scale = field->tick * (variant.plain ? 48 * field->epsilon / (field->sigma * field->sigma) : 1);
    double total = 0;

    for (size_t i = 0; i < clusters.n_clusters; i++) {
        struct row rows[ROWS];
        floats energy = splat(0);

        for (int r = 0; r < ROWS; r++) {
            for (int axis = 0; axis < 3; axis++) {
                rows[r].x[axis] = spread(clusters.atoms.x[axis] + MD_CLUSTER * i, r);
                rows[r].force[axis] = splat(0);
            }
            rows[r].half_sigma = (floats)spread(clusters.half_sigma + MD_CLUSTER * i, r);
            rows[r].root_epsilon = (floats)spread(clusters.root_epsilon + MD_CLUSTER * i, r);
            rows[r].charge = (floats)spread(clusters.atoms.charge + MD_CLUSTER * i, r);
            meet_partners(&clusters, field, &constants, variant, i, r, &rows[r], &energy);
        }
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
