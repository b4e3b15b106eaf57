/* One task: a share of a step's forces, or many steps with the whole box. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tasks/md/step.h"
#include "tasks/md/worker/worker.h"

/* How far past the cutoff the searched and the pruned list reach, in the largest sigma. They change the speed
 * alone, and are the fastest for the liquid of `scripts/bench md_melt`. */
#define SEARCH_SKIN 0.8
#define PRUNE_SKIN 0.2
/* Ticks added to the reach, for the rounding of boxes and distances to single precision. */
#define SLACK 2048

struct worker {
    struct md_system *system;
    const struct md_kernel *kernel;
    struct md_field field;
    double self_energy;
    struct md_sorted sorted;
    double *sums; /* of Coulomb forces over all pairs */
    struct md_row *rows;
    size_t n_rows;
};

static float reach_of(const struct worker *worker, double skin)
{
    return (worker->field.cutoff + skin) / worker->field.tick + SLACK;
}

static int sort_and_search(struct worker *worker, double from, double to, double skin)
{
    struct md_clusters *clusters = &worker->sorted.clusters;

    md_sorted_load(&worker->sorted, worker->system);
    return worker->kernel->search(clusters, lround(from * clusters->n_clusters),
                                  lround(to * clusters->n_clusters), reach_of(worker, skin));
}

/* The pairs form a triangle. Returns the row above which this share of them lies. */
static size_t row_of_share(size_t n_atoms, double share)
{
    return md_padded(lround(n_atoms * (1 - sqrt(1 - share))));
}

static double add_all_pairs(struct worker *worker, double from, double to)
{
    struct md_atoms atoms = md_system_atoms(worker->system);
    size_t places = md_padded(atoms.n);
    double *sums[3] = {worker->sums, worker->sums + places, worker->sums + 2 * places};

    memset(worker->sums, 0, 3 * places * sizeof(double));
    /* With this scale, distances in ticks give forces in the user's units. */
    float scale = sqrt(worker->system->coulomb_k) / worker->field.tick;
    double energy =
        worker->kernel->coulomb(&atoms, row_of_share(atoms.n, from), row_of_share(atoms.n, to), scale, sums);
    for (size_t axis = 0; axis < 3; axis++)
        for (size_t a = 0; a < atoms.n; a++)
            atoms.f[axis][a] += sums[axis][a];
    return energy * worker->field.tick;
}

/* Sets the system's forces to those of a share of its pairs. */
static int find_forces(struct worker *worker, double from, double to, double *out_potential)
{
    struct md_atoms atoms = md_system_atoms(worker->system);

    if (sort_and_search(worker, from, to, 0) < 0 ||
        worker->kernel->prune(&worker->sorted.clusters, reach_of(worker, 0)) < 0)
        return -ENOMEM;
    *out_potential = worker->kernel->near(&worker->sorted.clusters, &worker->field, true) +
                     (to - from) * worker->self_energy;
    for (size_t axis = 0; axis < 3; axis++)
        md_sorted_store(&worker->sorted, worker->sorted.clusters.atoms.f[axis], atoms.f[axis]);
    if (worker->system->coulomb == MD_COULOMB_ALL)
        *out_potential += add_all_pairs(worker, from, to);
    return 0;
}

static double take_step(struct worker *worker, const struct md_atoms *atoms, uint32_t *const *origin,
                        double potential)
{
    struct md_step step = md_step_take(worker->system, worker->kernel, atoms, origin, potential);

    if (step.has_row)
        worker->rows[worker->n_rows++] = step.row;
    worker->system->order.n_steps--;
    return step.strayed;
}

static bool has_steps_left(const struct md_system *system)
{
    return system->order.n_steps > 0 && system->clock.outcome == MD_RUNNING;
}

static int step_with_all_pairs(struct worker *worker)
{
    struct md_atoms atoms = md_system_atoms(worker->system);
    double potential;

    while (has_steps_left(worker->system)) {
        if (find_forces(worker, 0, 1, &potential) < 0)
            return -ENOMEM;
        take_step(worker, &atoms, NULL, potential);
    }
    return 0;
}

/* Prunes, and steps until two atoms could have crossed the skin between them. Adds the farthest move to
 * `strayed`. */
static int step_with_pruned_list(struct worker *worker, double skin, double *strayed)
{
    struct md_sorted *sorted = &worker->sorted;
    const struct md_atoms *copy = &sorted->clusters.atoms;
    double moved;

    if (worker->kernel->prune(&sorted->clusters, reach_of(worker, skin)) < 0)
        return -ENOMEM;
    for (size_t axis = 0; axis < 3; axis++)
        memcpy(sorted->origin[axis], copy->x[axis], copy->n * sizeof(uint32_t));
    do {
        double potential =
            worker->kernel->near(&sorted->clusters, &worker->field, md_step_needs_potential(worker->system));
        moved = take_step(worker, copy, sorted->origin, potential + worker->self_energy);
    } while (2 * moved <= skin && has_steps_left(worker->system));
    *strayed += moved;
    return 0;
}

/* Steps the sorted copy. A list is kept only while no pair can be missing from it. */
static int step_with_lists(struct worker *worker)
{
    struct md_system *system = worker->system;
    struct md_sorted *sorted = &worker->sorted;
    struct md_atoms atoms = md_system_atoms(system), *copy = &sorted->clusters.atoms;
    double sigma = 0;

    for (size_t s = 0; s < system->n_species; s++)
        sigma = fmax(sigma, system->sigma[s]);
    while (has_steps_left(system)) {
        double skin = SEARCH_SKIN * sigma, strayed = 0;

        if (sort_and_search(worker, 0, 1, skin) < 0)
            return -ENOMEM;
        while (2 * strayed < skin - PRUNE_SKIN * sigma / 2 && has_steps_left(system))
            if (step_with_pruned_list(worker, fmin(PRUNE_SKIN * sigma, skin - 2 * strayed), &strayed) < 0)
                return -ENOMEM;
        for (size_t axis = 0; axis < 3; axis++) {
            md_sorted_store(sorted, copy->x[axis], atoms.x[axis]);
            md_sorted_store(sorted, copy->v[axis], atoms.v[axis]);
        }
    }
    for (size_t axis = 0; axis < 3; axis++)
        md_sorted_store(sorted, copy->f[axis], atoms.f[axis]);
    return 0;
}

static int run(struct worker *worker, struct fallow_task *task)
{
    struct md_system *system = worker->system;
    struct md_atoms atoms = md_system_atoms(system);
    size_t size = md_vectors_size(atoms.n);
    bool is_share = system->order.n_steps == 0;
    int error;

    if (is_share)
        error = find_forces(worker, system->order.from, system->order.to, &system->clock.potential);
    else
        error = system->coulomb == MD_COULOMB_ALL ? step_with_all_pairs(worker) : step_with_lists(worker);
    if (error < 0)
        return error;

    task->reply(task, &(struct md_report){system->clock, worker->n_rows}, sizeof(struct md_report));
    if (!is_share) {
        task->reply(task, worker->rows, worker->n_rows * sizeof(struct md_row));
        task->reply(task, atoms.x[0], size);
        task->reply(task, atoms.v[0], size);
    }
    if (is_share || system->clock.outcome != MD_RUNNING)
        task->reply(task, atoms.f[0], size);
    return 0;
}

void md_work(struct fallow_task *task)
{
    const struct md_system *given = task->data;
    struct worker worker = {.kernel = md_kernel_choose(given->isa), .field = md_field_of(given)};

    if (!worker.kernel)
        task->fail(task, "this machine's processor lacks the kernel that was asked for. Use kernel=auto.");
    int error = md_sorted_init(&worker.sorted, given->n_atoms);
    worker.system = calloc(1, md_system_size(given->n_atoms));
    worker.sums = malloc(3 * md_padded(given->n_atoms) * sizeof(double));
    worker.rows = malloc((given->order.n_steps / given->every + 2) * sizeof(struct md_row));
    if (error == 0 && worker.system && worker.sums && worker.rows) {
        memcpy(worker.system, given, task->size);
        worker.self_energy = md_field_self_energy(worker.system);
        error = run(&worker, task);
    } else {
        error = -ENOMEM;
    }

    md_sorted_fini(&worker.sorted);
    free(worker.system);
    free(worker.sums);
    free(worker.rows);
    if (error < 0)
        task->fail(task, "there is not enough memory for %u atoms and their pairs within the cutoff.",
                   given->n_atoms);
}
