/* From the keys and the input to the state at step 0. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tasks/md/dispatcher/dispatcher.h"

/* The edge, in the smallest sigma, at which a tick is still only 2e-5 of it. */
#define WIDEST_BOX 1e5
/* The most damping that MD_MAX_TERMS terms can follow. */
#define MAX_ALPHA_CUTOFF 6

static void check_writable(struct fallow_job *job, const char *key)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s", job->text(job, key));
    if (*path && access(dirname(path), W_OK | X_OK) < 0)
        job->fail(job, "cannot write %s=%s: %s.", key, job->text(job, key), strerror(errno));
}

static void read_settings(struct fallow_job *job, struct md_state *state)
{
    struct md_system *system = &state->system;

    system->cutoff = job->number(job, "cutoff", 1e-6, 1e6);
    system->coulomb = (unsigned[]){MD_COULOMB_DSF, MD_COULOMB_ALL,
                                   MD_COULOMB_NONE}[md_key_choice(job, "coulomb", "dsf, all or none")];
    system->alpha = md_key_number_or(job, "alpha", 0, MAX_ALPHA_CUTOFF / system->cutoff, 2 / system->cutoff);
    system->coulomb_k = job->number(job, "coulomb_k", 1e-9, 1e9);
    system->boltzmann = job->number(job, "boltzmann", 1e-9, 1e9);
    system->dt = job->number(job, "dt", 1e-9, 1e6);
    system->steps = job->integer(job, "steps", 0, INT64_C(1) << 40);
    system->swing = job->number(job, "swing", 0, 1e18);
    system->window = job->integer(job, "window", 1, INT64_C(1) << 40);
    system->temperature = job->number(job, "temperature", 0, 1e9);
    double tau = md_key_number_or(job, "tau", system->dt, 1e12, 100 * system->dt);
    system->tau = md_key_choice(job, "thermostat", "none or berendsen") ? tau : 0;
    if (md_key_is_set(job, "every"))
        system->every = job->integer(job, "every", 1, INT64_C(1) << 40);
    else
        system->every = system->steps < 1000 ? 1 : system->steps < 10000 ? 10 : 100;
    system->isa = md_key_choice(job, "kernel", "auto, avx512, avx2 or portable");
    state->plan.split = md_key_choice(job, "split", "auto, always or never");
    check_writable(job, "output");
    check_writable(job, "plot");
}

static void read_source(struct fallow_job *job, struct md_source *source)
{
    static const char *const lattice_keys[] = {"lattice", "atoms", "density", "species"};

    if (!md_key_is_set(job, "input")) {
        if (md_key_is_set(job, "box"))
            job->fail(job, "box= is for an input file. Size a lattice with atoms= and density=.");
        md_lattice_make(job, source);
        return;
    }
    for (size_t k = 0; k < sizeof(lattice_keys) / sizeof(*lattice_keys); k++)
        if (md_key_is_set(job, lattice_keys[k]))
            job->fail(job, "%s= describes a lattice, and input= gives the atoms already. Leave one out.",
                      lattice_keys[k]);
    md_xyz_read(job, job->text(job, "input"), source);
}

static void read_species(struct fallow_job *job, struct md_state *state)
{
    struct md_system *system = &state->system;
    double smallest = INFINITY;

    md_key_by_species(job, "sigma", &state->names, 1e-6, system->sigma);
    md_key_by_species(job, "epsilon", &state->names, 0, system->epsilon);
    for (size_t s = 0; s < system->n_species; s++) {
        system->sigma[s] = isnan(system->sigma[s]) ? 1 : system->sigma[s];
        system->epsilon[s] = isnan(system->epsilon[s]) ? 1 : system->epsilon[s];
        smallest = fmin(smallest, system->sigma[s]);
    }
    system->longest_move = fmin(smallest / 2, system->box / 4);

    /* The margin lets a box that was written with a few digits pass. */
    if (system->cutoff > system->box / 2 * (1 + 1e-7))
        job->fail(job,
                  "cutoff=%g is more than half the box, whose edge is %.8g. Lower it, or use more atoms.",
                  system->cutoff, system->box);
    if (system->box > WIDEST_BOX * smallest)
        job->fail(job, "the box's edge, %g, is over %g times sigma, so positions would be too coarse.",
                  system->box, WIDEST_BOX);
}

static void place_atoms(struct fallow_job *job, struct md_system *system, const struct md_source *source)
{
    struct md_atoms atoms = md_system_atoms(system);
    double mass[MD_MAX_SPECIES], charge[MD_MAX_SPECIES];
    bool is_charged = false;

    md_key_by_species(job, "mass", &source->names, 1e-9, mass);
    md_key_by_species(job, "charge", &source->names, -1e9, charge);
    for (size_t a = 0; a < atoms.n; a++) {
        const struct md_source_atom *atom = &source->atoms[a];
        uint8_t s = atoms.species[a] = atom->species;

        /* ASE leaves out masses that are the element's own, which is not the 1 of reduced units. */
        if (source->has_momenta && !source->has_masses && isnan(mass[s]))
            job->fail(job,
                      "%s, line 2: there are momenta but no masses. Give the mass of %s that they were made "
                      "with, as mass=%s:NUMBER, or mass=1 for all.",
                      job->text(job, "input"), source->names.of[s], source->names.of[s]);
        atoms.mass[a] = !isnan(mass[s]) ? mass[s] : source->has_masses ? atom->mass : 1;
        atoms.charge[a] = !isnan(charge[s]) ? charge[s] : atom->charge;
        is_charged |= atoms.charge[a] != 0;

        double divisor = !source->has_momenta ? 1 : source->has_masses ? atom->mass : mass[s];
        for (size_t axis = 0; axis < 3; axis++) {
            double edges = atom->x[axis] / system->box;
            atoms.x[axis][a] = llround((edges - floor(edges)) * MD_TICKS);
            atoms.v[axis][a] = atom->v[axis] / divisor;
        }
    }
    for (size_t a = atoms.n; a < md_padded(atoms.n); a++)
        atoms.mass[a] = 1;

    if (!is_charged && system->coulomb == MD_COULOMB_ALL)
        job->fail(job, "coulomb=all, but no atom has a charge. Give some, as in charge=Na:1,Cl:-1.");
    if (!is_charged)
        system->coulomb = MD_COULOMB_NONE;
}

/* Marsaglia's polar method. */
static void draw_two_normals(unsigned short *random, double *out)
{
    double radius2;

    do {
        out[0] = 2 * erand48(random) - 1;
        out[1] = 2 * erand48(random) - 1;
        radius2 = out[0] * out[0] + out[1] * out[1];
    } while (radius2 >= 1 || radius2 == 0);
    double factor = sqrt(-2 * log(radius2) / radius2);
    out[0] *= factor;
    out[1] *= factor;
}

/* Maxwell's distribution, with no net momentum and exactly at the temperature. */
static void draw_velocities(struct md_system *system, uint32_t seed)
{
    struct md_atoms atoms = md_system_atoms(system);
    unsigned short random[3] = {0x330e, seed, seed >> 16};
    double kinetic = 0, normals[2];

    for (size_t axis = 0; axis < 3; axis++) {
        double momentum = 0, mass = 0;
        for (size_t a = 0; a < atoms.n; a++) {
            if (a % 2 == 0)
                draw_two_normals(random, normals);
            atoms.v[axis][a] = normals[a % 2] / sqrtf(atoms.mass[a]);
            momentum += (double)atoms.mass[a] * atoms.v[axis][a];
            mass += atoms.mass[a];
        }
        for (size_t a = 0; a < atoms.n; a++) {
            atoms.v[axis][a] -= momentum / mass;
            kinetic += 0.5 * atoms.mass[a] * atoms.v[axis][a] * atoms.v[axis][a];
        }
    }
    double factor = atoms.n > 1 ? sqrt(system->temperature / md_system_temperature(system, kinetic)) : 0;
    for (size_t axis = 0; axis < 3; axis++)
        for (size_t a = 0; a < atoms.n; a++)
            atoms.v[axis][a] *= factor;
}

void md_start(struct fallow_job *job)
{
    struct md_source source = {0};
    uint32_t seed = job->integer(job, "seed", 0, UINT32_MAX);

    read_settings(job, job->state);
    read_source(job, &source);

    struct md_state *state = job->resize(job, MD_STATE_HEAD + md_system_size(source.n));
    state->names = source.names;
    state->system.n_atoms = source.n;
    state->system.n_species = source.names.n;
    state->system.box = source.box;
    read_species(job, state);
    place_atoms(job, &state->system, &source);
    if (!source.has_velocities && !source.has_momenta)
        draw_velocities(&state->system, seed);
    free(source.atoms);
}
