#include "tasks/md/system.h"

size_t md_system_share_size(size_t n_atoms)
{
    return sizeof(struct md_system) + md_vectors_size(n_atoms) + (sizeof(float) + 1) * md_padded(n_atoms);
}

size_t md_system_motion_size(size_t n_atoms)
{
    return md_system_share_size(n_atoms) + sizeof(float) * md_padded(n_atoms) + md_vectors_size(n_atoms);
}

size_t md_system_size(size_t n_atoms)
{
    return md_system_motion_size(n_atoms) + md_vectors_size(n_atoms);
}

struct md_atoms md_system_atoms(struct md_system *system)
{
    size_t places = md_padded(system->n_atoms);
    struct md_atoms atoms = {.n = system->n_atoms};
    uint32_t *x = (uint32_t *)(system + 1);

    atoms.charge = (float *)(x + 3 * places);
    atoms.species = (uint8_t *)(atoms.charge + places);
    atoms.mass = (float *)(atoms.species + places);
    for (size_t axis = 0; axis < 3; axis++) {
        atoms.x[axis] = x + axis * places;
        atoms.v[axis] = atoms.mass + (1 + axis) * places;
        atoms.f[axis] = atoms.mass + (4 + axis) * places;
    }
    return atoms;
}

double md_system_temperature(const struct md_system *system, double kinetic)
{
    /* The centre of mass takes three degrees of freedom. */
    return system->n_atoms > 1 ? 2 * kinetic / (3.0 * (system->n_atoms - 1) * system->boltzmann) : 0;
}

bool md_system_is_plain(const struct md_system *system)
{
    for (uint32_t s = 1; s < system->n_species; s++)
        if (system->sigma[s] != system->sigma[0] || system->epsilon[s] != system->epsilon[0])
            return false;
    return system->coulomb != MD_COULOMB_DSF;
}
