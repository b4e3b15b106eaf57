/* The state as extended XYZ. OVITO takes velocities from `velo`, and ASE from `momenta` and `masses`. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tasks/md/dispatcher/dispatcher.h"

#define HEAD_SIZE 512
#define NUMBER_SIZE 24
#define LINE_SIZE (MD_NAME_SIZE + 14 * NUMBER_SIZE)
#define DECIMALS 10

/* A blank and the number. Common sizes bypass printf(), which would take as long as a hundred steps. */
static char *put_number(char *out, double value)
{
    char digits[NUMBER_SIZE], *end = digits + sizeof(digits), *start = end;

    if (value != 0 && !(fabs(value) >= 1e-3 && fabs(value) < 1e8))
        return out + snprintf(out, NUMBER_SIZE, " %.9g", value);
    uint64_t scaled = llround(fabs(value) * 1e10);
    for (int place = 0; place <= DECIMALS || scaled; place++, scaled /= 10) {
        if (place == DECIMALS)
            *--start = '.';
        *--start = '0' + scaled % 10;
    }
    if (value < 0)
        *--start = '-';
    *--start = ' ';
    while (end[-1] == '0' && end[-2] != '.')
        end--;
    return mempcpy(out, start, end - start);
}

static char *put_head(char *out, const struct md_system *system, bool with_charges, bool with_forces)
{
    out += sprintf(out,
                   "%" PRIu32 "\nLattice=\"%.15g 0 0 0 %.15g 0 0 0 %.15g\" "
                   "Properties=species:S:1:pos:R:3:velo:R:3:masses:R:1:momenta:R:3%s%s step=%" PRId64,
                   system->n_atoms, system->box, system->box, system->box,
                   with_charges ? ":initial_charges:R:1" : "", with_forces ? ":forces:R:3" : "",
                   system->clock.step);
    if (with_forces)
        out += sprintf(out, " energy=%.10e", system->clock.potential);
    return stpcpy(out, " pbc=\"T T T\"\n");
}

void md_xyz_write(struct fallow_job *job, const char *path, bool with_forces)
{
    struct md_state *state = job->state;
    struct md_atoms atoms = md_system_atoms(&state->system);
    char *text = malloc(HEAD_SIZE + atoms.n * LINE_SIZE);
    bool with_charges = false;

    if (!text)
        job->fail(job, "there is not enough memory to write %s.", path);
    for (size_t a = 0; a < atoms.n; a++)
        with_charges |= atoms.charge[a] != 0;

    char *out = put_head(text, &state->system, with_charges, with_forces);
    for (size_t a = 0; a < atoms.n; a++) {
        out = stpcpy(out, state->names.of[atoms.species[a]]);
        for (size_t axis = 0; axis < 3; axis++)
            out = put_number(out, atoms.x[axis][a] / MD_TICKS * state->system.box);
        for (size_t axis = 0; axis < 3; axis++)
            out = put_number(out, atoms.v[axis][a]);
        out = put_number(out, atoms.mass[a]);
        for (size_t axis = 0; axis < 3; axis++)
            out = put_number(out, (double)atoms.mass[a] * atoms.v[axis][a]);
        if (with_charges)
            out = put_number(out, atoms.charge[a]);
        for (size_t axis = 0; axis < 3 && with_forces; axis++)
            out = put_number(out, atoms.f[axis][a]);
        *out++ = '\n';
    }
    job->write(job, path, text, out - text);
    free(text);
}
