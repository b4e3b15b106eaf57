/* Kicks and drifts. */
#include "tasks/md/kernel/simd.h"

typedef double doubles __attribute__((vector_size(4 * LANES)));

struct md_survey KERNEL(md_survey)(const struct md_atoms *atoms, const struct md_move *move)
{
    doubles sums[2] = {{0}};
    floats top = splat(0);

    for (size_t a = 0; a < atoms->n; a += LANES) {
        floats mass = FLOATS(atoms->mass + a), over_mass = 1 / mass, now[3], next[3];
        for (int axis = 0; axis < 3; axis++) {
            floats acceleration = FLOATS(atoms->f[axis] + a) * over_mass;
            now[axis] = FLOATS(atoms->v[axis] + a) + move->kick_before * acceleration;
            next[axis] = now[axis] + move->kick_after * acceleration;
        }
        floats twice_kinetic = mass * square(now);
        for (int half = 0; half < 2; half++) {
            doubles wide;
            for (int lane = 0; lane < LANES / 2; lane++)
                wide[lane] = twice_kinetic[half * LANES / 2 + lane];
            sums[half] += wide;
        }
        top = larger(square(next), top);
    }

    struct md_survey survey = {.top_speed = sqrtf(top_lane(top))};
    for (int lane = 0; lane < LANES / 2; lane++)
        survey.kinetic += (sums[0][lane] + sums[1][lane]) / 2;
    return survey;
}

double KERNEL(md_move)(const struct md_atoms *shared, const struct md_move *shared_move,
                       uint32_t *const *origin)
{
    const struct md_atoms atoms = *shared;
    const struct md_move move = *shared_move;
    floats top = splat(0);

    for (size_t a = 0; a < atoms.n; a += LANES) {
        floats over_mass = 1 / FLOATS(atoms.mass + a), strayed[3];
        for (int axis = 0; axis < 3; axis++) {
            floats acceleration = FLOATS(atoms.f[axis] + a) * over_mass;
            floats v = FLOATS(atoms.v[axis] + a) + move.kick_before * acceleration;
            v = move.factor * v + move.kick_after * acceleration;
            ticks x = TICKS(atoms.x[axis] + a) + nearest(move.drift * v);
            strayed[axis] = separation(x, TICKS(origin[axis] + a));
            FLOATS(atoms.v[axis] + a) = v;
            TICKS(atoms.x[axis] + a) = x;
        }
        top = larger(square(strayed), top);
    }
    return sqrtf(top_lane(top));
}
