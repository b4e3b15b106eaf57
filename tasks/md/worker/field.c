/* The constants of the forces within the cutoff. Damping needs erf and exp for every pair; both enter through
 * functions that are smooth in r^2, so one short polynomial stands for each. */
#include <math.h>

#include "tasks/md/worker/worker.h"

#define NODES 64
#define TOLERANCE 2e-7 /* of a dropped term, relative to the first: single precision */

static double screen_energy(double alpha, double r)
{
    return erf(alpha * r) / r;
}

static double screen_force(double alpha, double r)
{
    return (screen_energy(alpha, r) - M_2_SQRTPI * alpha * exp(-alpha * alpha * r * r)) / (r * r);
}

static void chebyshev_series(double (*function)(double, double), const struct md_system *system,
                             double *series)
{
    for (int node = 0; node < NODES; node++) {
        double angle = M_PI * (node + 0.5) / NODES;
        double value = function(system->alpha, system->cutoff * sqrt((1 + cos(angle)) / 2));
        for (int k = 0; k < MD_MAX_TERMS; k++)
            series[k] += value * cos(k * angle) * (k ? 2.0 : 1.0) / NODES;
    }
}

static void to_powers(const double *series, size_t n_terms, float *out)
{
    double chebyshev[MD_MAX_TERMS][MD_MAX_TERMS] = {{1}, {0, 1}};

    for (size_t k = 2; k < n_terms; k++)
        for (size_t power = 0; power <= k; power++)
            chebyshev[k][power] = (power ? 2 * chebyshev[k - 1][power - 1] : 0) - chebyshev[k - 2][power];
    for (size_t power = 0; power < n_terms; power++) {
        double sum = 0;
        for (size_t k = power; k < n_terms; k++)
            sum += series[k] * chebyshev[k][power];
        out[power] = sum;
    }
}

/* The damped force of unit charges at the cutoff. */
static double force_shift(const struct md_system *system)
{
    return 1 / (system->cutoff * system->cutoff) -
           system->cutoff * screen_force(system->alpha, system->cutoff);
}

static double energy_shift(const struct md_system *system)
{
    return erfc(system->alpha * system->cutoff) / system->cutoff + system->cutoff * force_shift(system);
}

struct md_field md_field_of(const struct md_system *system)
{
    struct md_field field = {.plain = md_system_is_plain(system),
                             .damped = system->coulomb == MD_COULOMB_DSF,
                             .tick = system->box / MD_TICKS,
                             .cutoff = system->cutoff,
                             .sigma = system->sigma[0],
                             .epsilon = system->epsilon[0]};
    double energy[MD_MAX_TERMS] = {0}, force[MD_MAX_TERMS] = {0};

    if (!field.damped)
        return field;
    chebyshev_series(screen_energy, system, energy);
    chebyshev_series(screen_force, system, force);
    field.n_terms = 2;
    while (field.n_terms < MD_MAX_TERMS && fabs(force[field.n_terms]) > TOLERANCE * force[0])
        field.n_terms += 2;
    to_powers(energy, field.n_terms, field.screen_energy);
    to_powers(force, field.n_terms, field.screen_force);
    field.energy_shift = energy_shift(system);
    field.force_shift = force_shift(system);
    return field;
}

double md_field_self_energy(struct md_system *system)
{
    struct md_atoms atoms = md_system_atoms(system);
    double squares = 0;

    if (system->coulomb != MD_COULOMB_DSF)
        return 0;
    for (size_t a = 0; a < atoms.n; a++)
        squares += (double)atoms.charge[a] * atoms.charge[a];
    return -system->coulomb_k * squares * (energy_shift(system) + M_2_SQRTPI * system->alpha) / 2;
}
