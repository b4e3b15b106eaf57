#include "tasks/md/step.h"

#include <math.h>

static bool is_printed(const struct md_system *system)
{
    return system->clock.step % system->every == 0 || system->clock.step == system->steps;
}

bool md_step_needs_potential(const struct md_system *system)
{
    return is_printed(system) || system->swing > 0;
}

static bool has_settled(struct md_system *system, double potential)
{
    struct md_clock *clock = &system->clock;
    int64_t place = clock->step % system->window;

    clock->lowest = clock->step ? fmin(clock->lowest, potential) : potential;
    clock->highest = clock->step ? fmax(clock->highest, potential) : potential;
    if (place || !clock->step)
        return false;
    bool settled = clock->highest - clock->lowest < system->swing;
    clock->lowest = clock->highest = potential;
    return settled;
}

/* Berendsen's factor for the velocities, bounded so that a cold start is not one violent kick. */
static double thermostat_factor(const struct md_system *system, double kinetic)
{
    double temperature = md_system_temperature(system, kinetic);
    if (system->tau == 0 || temperature == 0)
        return 1;
    return fmin(sqrt(1 + system->dt / system->tau * (system->temperature / temperature - 1)), 1.25);
}

struct md_step md_step_take(struct md_system *system, const struct md_kernel *kernel,
                            const struct md_atoms *atoms, uint32_t *const *origin, double potential)
{
    struct md_clock *clock = &system->clock;
    struct md_move move = {.kick_before = clock->step ? system->dt / 2 : 0,
                           .factor = 1,
                           .kick_after = system->dt / 2,
                           .drift = system->dt * MD_TICKS / system->box};
    struct md_survey survey = kernel->survey(atoms, &move);

    bool too_fast = system->steps > 0 && survey.top_speed * system->dt > system->longest_move;
    if (too_fast || !isfinite(survey.kinetic + potential)) {
        clock->outcome = MD_BLOWN_UP;
        return (struct md_step){0};
    }

    if (system->swing > 0 && has_settled(system, potential))
        clock->outcome = MD_SETTLED;
    else if (clock->step == system->steps)
        clock->outcome = MD_FINISHED;

    struct md_step step = {.has_row = is_printed(system) || clock->outcome != MD_RUNNING,
                           .row = {clock->step, potential, survey.kinetic}};
    if (clock->outcome == MD_RUNNING) {
        move.factor = thermostat_factor(system, survey.kinetic);
        clock->step++;
    } else {
        move.kick_after = move.drift = 0;
        clock->potential = potential;
    }
    step.strayed = kernel->move(atoms, &move, origin ? origin : atoms->x) * system->box / MD_TICKS;
    return step;
}

void md_step_undo(struct md_system *system, const struct md_kernel *kernel)
{
    struct md_atoms atoms = md_system_atoms(system);

    if (system->clock.step == 0)
        return;
    for (size_t axis = 0; axis < 3; axis++)
        for (size_t a = 0; a < md_padded(atoms.n); a++)
            atoms.f[axis][a] = 0;
    kernel->move(&atoms, &(struct md_move){.factor = 1, .drift = -system->dt * MD_TICKS / system->box},
                 atoms.x);
    system->clock.step--;
}
