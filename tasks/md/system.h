/* The simulated box, as both halves of the plugin see it: one block of bytes with no pointers, which is the
 * bulk of the job's state and, whole or in part, every task.
 *
 * A position is three 32-bit fractions of the box's edge. The difference of two wraps round to the nearest
 * image by itself and is exact, so forces in single precision are as good at one end of the box as at the
 * other, and no kernel knows about boundaries. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MD_MAX_SPECIES 32
#define MD_MAX_ATOMS 16000000
#define MD_MAX_LANES 16
#define MD_TICKS 4294967296.0 /* along an edge */

enum md_coulomb {
    MD_COULOMB_NONE,
    MD_COULOMB_DSF,
    MD_COULOMB_ALL,
};

enum md_outcome {
    MD_RUNNING,
    MD_FINISHED,
    MD_SETTLED,
    MD_BLOWN_UP,
};

/* While it runs, positions are those of `step` and velocities are half a step older (at step 0 they are not).
 * A run that has finished or settled has both at `step`. */
struct md_clock {
    int64_t step;
    uint32_t outcome;
    double potential;       /* at the end */
    double lowest, highest; /* potential in the present window */
};

/* What a task is to do: `n_steps` with the whole box, or if that is 0, a share of one step's pairs. */
struct md_order {
    int64_t n_steps;
    double from, to; /* of 0 to 1 */
};

/* The arrays of md_atoms follow it. */
struct md_system {
    _Alignas(16) struct md_order order;
    struct md_clock clock;
    uint32_t n_atoms, n_species;
    uint32_t coulomb, isa;
    int64_t steps, every, window;
    double box, cutoff, dt;
    double alpha, coulomb_k, boltzmann;
    double temperature, tau; /* tau is 0 without a thermostat */
    double swing;            /* 0: never settles */
    double longest_move;     /* in one step, of a run that has not blown up */
    double sigma[MD_MAX_SPECIES], epsilon[MD_MAX_SPECIES];
};

/* Each array has md_padded(n) places. The spare ones have a mass of 1 and zeros otherwise. */
struct md_atoms {
    size_t n;
    uint32_t *x[3];
    float *charge;
    uint8_t *species;
    float *mass;
    float *v[3];
    float *f[3];
};

struct md_row {
    int64_t step;
    double potential, kinetic;
};

/* A task's result starts with this. A share's forces follow. After steps come the rows, the positions, the
 * velocities and, if the run has ended, the forces. */
struct md_report {
    _Alignas(16) struct md_clock clock; /* of a share, only its part of `potential` */
    uint64_t n_rows;
};

static inline size_t md_padded(size_t n)
{
    return (n + MD_MAX_LANES - 1) / MD_MAX_LANES * MD_MAX_LANES;
}

/* Of x, v or f, whose three arrays adjoin. */
static inline size_t md_vectors_size(size_t n_atoms)
{
    return 3 * sizeof(float) * md_padded(n_atoms);
}

/* The first bytes of a system: all that forces depend on, then all that steps need, then forces too. */
size_t md_system_share_size(size_t n_atoms);
size_t md_system_motion_size(size_t n_atoms);
size_t md_system_size(size_t n_atoms);

struct md_atoms md_system_atoms(struct md_system *system);
double md_system_temperature(const struct md_system *system, double kinetic);

/* Whether only Lennard-Jones forces of one sigma and epsilon act within the cutoff. */
bool md_system_is_plain(const struct md_system *system);
