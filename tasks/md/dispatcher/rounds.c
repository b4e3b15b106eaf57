/* Results in, rows out, and the end of a run. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tasks/md/dispatcher/dispatcher.h"
#include "tasks/md/step.h"

#define RESCUE_FILE "md-last-good.xyz"

static struct md_row *rows_of(struct md_state *state)
{
    return (struct md_row *)((char *)&state->system + md_system_size(state->system.n_atoms));
}

static bool fits_the_round(const struct md_state *state, const struct fallow_result *result)
{
    const struct md_report *report = result->data;
    size_t vectors = md_vectors_size(state->system.n_atoms);
    int64_t step = state->system.clock.step, n_steps = state->plan.n_steps;

    if (result->size < sizeof(*report) || report->n_rows > (uint64_t)n_steps)
        return false;
    if (state->plan.n_shares)
        return result->size == sizeof(*report) + vectors;

    bool goes_on = report->clock.outcome == MD_RUNNING;
    return result->size ==
               sizeof(*report) + report->n_rows * sizeof(struct md_row) + (goes_on ? 2 : 3) * vectors &&
           report->clock.outcome <= MD_BLOWN_UP && report->clock.step <= state->system.steps &&
           report->clock.step >= step + (goes_on ? n_steps : 0);
}

void md_take(struct fallow_job *job, const struct fallow_result *result)
{
    struct md_state *state = job->state;
    const struct md_report *report = result->data;
    size_t n = state->system.n_atoms, vectors = md_vectors_size(n);

    if (!fits_the_round(state, result))
        job->fail(job, "agent %" PRIu32 " gave a result that does not fit its task.", result->agent);
    size_t rows = report->n_rows * sizeof(struct md_row);
    state = job->resize(job, MD_STATE_HEAD + md_system_size(n) + rows);
    state->plan.longest_run_s = fmax(state->plan.longest_run_s, result->run_s);

    struct md_atoms atoms = md_system_atoms(&state->system);
    if (state->plan.n_shares) {
        const float *forces = (const float *)(report + 1);
        for (size_t axis = 0; axis < 3; axis++)
            for (size_t a = 0; a < n; a++)
                atoms.f[axis][a] += forces[axis * md_padded(n) + a];
        state->potential += report->clock.potential;
        return;
    }

    const char *body = (const char *)(report + 1);
    state->system.clock = report->clock;
    state->n_rows = report->n_rows;
    memcpy(rows_of(state), body, rows);
    memcpy(atoms.x[0], body + rows, vectors);
    memcpy(atoms.v[0], body + rows + vectors, vectors);
    if (report->clock.outcome != MD_RUNNING)
        memcpy(atoms.f[0], body + rows + 2 * vectors, vectors);
}

static void print_row(struct md_state *state, const struct md_row *row)
{
    printf("%" PRId64 ",%.8g,%.8g,%.8g\n", row->step, row->potential, row->kinetic,
           md_system_temperature(&state->system, row->kinetic));
    md_history_add(&state->history, row);
}

static void close_round(struct md_state *state)
{
    if (state->plan.n_shares) {
        struct md_atoms atoms = md_system_atoms(&state->system);
        struct md_step step =
            md_step_take(&state->system, md_kernel_choose(MD_ISA_AUTO), &atoms, NULL, state->potential);
        if (step.has_row)
            print_row(state, &step.row);
    }
    for (size_t r = 0; r < state->n_rows; r++)
        print_row(state, &rows_of(state)[r]);
    state->n_rows = 0;
    state->potential = 0;
}

static size_t wildest_atom(struct md_system *system)
{
    struct md_atoms atoms = md_system_atoms(system);
    size_t wildest = 0;
    double top = 0;

    for (size_t a = 0; a < atoms.n; a++) {
        for (size_t axis = 0; axis < 3; axis++) {
            double speed = fabs(atoms.v[axis][a] + system->dt * atoms.f[axis][a] / atoms.mass[a]);
            if (!isfinite(speed))
                return a;
            if (speed > top) {
                top = speed;
                wildest = a;
            }
        }
    }
    return wildest;
}

static void report_blow_up(struct fallow_job *job)
{
    struct md_system *system = &((struct md_state *)job->state)->system;
    const char *path = md_key_is_set(job, "output") ? job->text(job, "output") : RESCUE_FILE;
    size_t atom = wildest_atom(system) + 1;
    int64_t step = system->clock.step;

    md_step_undo(system, md_kernel_choose(MD_ISA_AUTO));
    md_xyz_write(job, path, false);
    job->fail(job,
              "the run blew up at step %" PRId64 ": atom %zu would move more than %g in one step.\n"
              "Atoms overlap, or dt=%g is too long. The last good state, of step %" PRId64 ", is in %s.",
              step, atom, system->longest_move, system->dt, system->clock.step, path);
}

static void finish(struct fallow_job *job)
{
    const struct md_state *state = job->state;
    const struct md_system *system = &state->system;

    if (md_key_is_set(job, "plot") && state->history.n > 0)
        md_plot_write(job, job->text(job, "plot"));
    if (system->clock.outcome == MD_BLOWN_UP)
        report_blow_up(job);
    if (md_key_is_set(job, "output"))
        md_xyz_write(job, job->text(job, "output"), true);
    if (system->clock.outcome == MD_SETTLED)
        fprintf(stderr,
                "md: settled at step %" PRId64 ": the potential swung less than %g in %" PRId64 " steps.\n",
                system->clock.step, system->swing, system->window);
}

void md_round(struct fallow_job *job)
{
    struct md_state *state = job->state;
    size_t n = state->system.n_atoms;

    if (job->round == 0) {
        puts("step,potential,kinetic,temperature");
    } else {
        md_plan_learn(job);
        close_round(state);
    }
    fflush(stdout);

    bool goes_on = state->system.clock.outcome == MD_RUNNING;
    if (goes_on)
        md_plan_emit(job);
    else
        finish(job);
    /* Forces are not worth saving, and the next round's shares are summed from zero. */
    job->resize(job, goes_on ? MD_STATE_HEAD + md_system_motion_size(n) : sizeof(*state));
}
