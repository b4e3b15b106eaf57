/* Molecular dynamics in a periodic cube. docs/md.md is its manual. */
#include "tasks/md/dispatcher/dispatcher.h"
#include "tasks/md/worker/worker.h"

static const struct fallow_key keys[] = {
    {"input", "", "an extended XYZ file; without one, a lattice is made"},
    {"box", "", "the cube's edge, for an input that has no Lattice"},
    {"lattice", "", "fcc (the default), bcc or sc"},
    {"atoms", "", "on the lattice (4000)"},
    {"density", "", "of the lattice, in atoms a unit volume (0.8442)"},
    {"species", "", "that take turns on the lattice, such as Na,Cl (Ar)"},
    {"sigma", "", "one number, or such as Na:0.8,Cl:1.2 (1)"},
    {"epsilon", "", "likewise (1)"},
    {"mass", "", "likewise (the input's, or 1)"},
    {"charge", "", "likewise (the input's, or 0)"},
    {"cutoff", "2.5", "of Lennard-Jones and damped Coulomb forces; at most half the box"},
    {"coulomb", "dsf", "dsf (damped and cut off), all (every pair) or none"},
    {"alpha", "", "the damping of dsf (2 / cutoff)"},
    {"coulomb_k", "1", "Coulomb's constant in your units"},
    {"boltzmann", "1", "Boltzmann's constant in your units"},
    {"dt", "0.005", "the time step"},
    {"steps", "1000", "to take at most"},
    {"swing", "0", "stop when the potential's range over a window falls below this"},
    {"window", "100", "in steps"},
    {"temperature", "1.44", "of velocities that are drawn, and of the thermostat"},
    {"seed", "1", "of velocities that are drawn"},
    {"thermostat", "none", "none or berendsen"},
    {"tau", "", "the thermostat's time constant (100 dt)"},
    {"every", "", "steps between rows (1; 10 from 1,000 steps; 100 from 10,000)"},
    {"output", "", "an extended XYZ file for the last state, with forces"},
    {"plot", "", "an SVG file of energy and temperature"},
    {"split", "auto", "each step over the pool's cores: auto (where that is faster), always or never"},
    {"kernel", "auto", "auto, avx512, avx2 or portable"},
    {NULL},
};

const struct fallow_plugin fallow_plugin = {
    .version = FALLOW_TASK_VERSION,
    .summary = "Molecular dynamics with Lennard-Jones and Coulomb forces",
    .keys = keys,
    .state_size = sizeof(struct md_state),
    .start = md_start,
    .round = md_round,
    .take = md_take,
    .work = md_work,
};
