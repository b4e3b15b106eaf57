/* Leap-frog, the thermostat and the reasons to stop. A worker that holds the whole box takes these steps
 * itself; when the forces come from several tasks, the dispatcher does. */
#pragma once

#include "tasks/md/kernel/kernel.h"

struct md_step {
    bool has_row;
    struct md_row row;
    double strayed; /* the farthest that an atom now is from its place in `origin` */
};

bool md_step_needs_potential(const struct md_system *system);

/* Given the forces at the clock's step, moves the atoms to the next one or ends the run. A run that blows up
 * leaves them as they were. `origin` may be NULL. */
struct md_step md_step_take(struct md_system *system, const struct md_kernel *kernel,
                            const struct md_atoms *atoms, uint32_t *const *origin, double potential);

/* Takes the positions of a run that blew up one step back. */
void md_step_undo(struct md_system *system, const struct md_kernel *kernel);
