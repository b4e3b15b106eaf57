/* Atoms on the smallest cubic lattice that holds them. Spare sites are spread evenly. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tasks/md/dispatcher/dispatcher.h"

static const struct basis {
    size_t n;
    double sites[4][3];
} bases[] = {
    {4, {{0, 0, 0}, {0.5, 0.5, 0}, {0.5, 0, 0.5}, {0, 0.5, 0.5}}},
    {2, {{0, 0, 0}, {0.5, 0.5, 0.5}}},
    {1, {{0, 0, 0}}},
};

/* A name may be repeated, to give a mixture its proportions. Returns the length of the cycle. */
static size_t read_turns(struct fallow_job *job, struct md_names *names, uint8_t *turns)
{
    const char *text = md_key_is_set(job, "species") ? job->text(job, "species") : "Ar";
    size_t n = 0;

    for (const char *name = text; *name; name += strspn(name, ", ")) {
        size_t length = strcspn(name, ", ");
        int species = length && n < MD_MAX_SPECIES ? md_names_enter(names, name, length) : -1;
        if (species < 0)
            job->fail(job, "species=%s: write up to %d names of up to %d characters, such as Na,Cl.", text,
                      MD_MAX_SPECIES, MD_NAME_SIZE - 1);
        turns[n++] = species;
        name += length;
    }
    return n;
}

/* The cells are walked to and fro, each beside the last: two species in turn on `sc` then make rock salt. */
static void locate_cell(size_t cell, size_t side, size_t *out)
{
    size_t row = cell / side, layer = row / side;

    out[0] = row % 2 ? side - 1 - cell % side : cell % side;
    out[1] = layer % 2 ? side - 1 - row % side : row % side;
    out[2] = layer;
}

void md_lattice_make(struct fallow_job *job, struct md_source *source)
{
    const struct basis *basis = &bases[md_key_choice(job, "lattice", "fcc, bcc or sc")];
    uint8_t turns[MD_MAX_SPECIES] = {0};
    size_t n_turns = read_turns(job, &source->names, turns), side = 1, turn = 0;

    source->n = md_key_is_set(job, "atoms") ? job->integer(job, "atoms", 1, MD_MAX_ATOMS) : 4000;
    source->box = cbrt(source->n / md_key_number_or(job, "density", 1e-9, 1e9, 0.8442));
    source->atoms = calloc(source->n, sizeof(*source->atoms));
    if (!source->atoms)
        job->fail(job, "there is not enough memory for %zu atoms.", source->n);
    while (basis->n * side * side * side < source->n)
        side++;

    for (size_t a = 0; a < source->n; a++) {
        size_t site = a * basis->n * side * side * side / source->n, cell[3];
        locate_cell(site / basis->n, side, cell);
        for (size_t axis = 0; axis < 3; axis++)
            source->atoms[a].x[axis] =
                (cell[axis] + basis->sites[site % basis->n][axis]) * source->box / side;
        source->atoms[a].species = turns[turn];
        turn = turn + 1 < n_turns ? turn + 1 : 0;
    }
}
