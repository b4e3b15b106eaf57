/* The worker's half: forces on a box, or steps with it. */
#pragma once

#include <fallow/task.h>

#include "tasks/md/kernel/kernel.h"

/* A sorted copy of a system's atoms. */
struct md_sorted {
    struct md_clusters clusters;
    size_t side;                        /* slabs in the box, and columns in a slab */
    uint32_t *atom;                     /* the system's number of the atom in each place */
    uint32_t *origin[3];                /* positions when the list was last pruned */
    uint32_t *by_axis, *group, *counts; /* scratch of the sort */
    void *memory;
};

#define MD_SORT_BINS 65536

/* Returns 0 or -ENOMEM. */
int md_sorted_init(struct md_sorted *sorted, size_t n_atoms);
void md_sorted_fini(struct md_sorted *sorted);

/* Fills in `atom`. */
void md_sorted_order(struct md_sorted *sorted, const struct md_atoms *atoms);

/* Sorts the system's atoms into the copy, and finds their boxes. */
void md_sorted_load(struct md_sorted *sorted, struct md_system *system);

/* Copies one axis of the sorted positions, velocities or forces back to the system's order. */
void md_sorted_store(const struct md_sorted *sorted, const void *from, void *to);

struct md_field md_field_of(const struct md_system *system);

/* The damped Coulomb energy of each charge with itself: a constant. */
double md_field_self_energy(struct md_system *system);

void md_work(struct fallow_task *task);
