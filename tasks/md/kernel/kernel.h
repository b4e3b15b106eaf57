/* The loops in which a run spends its time. Lengths are in ticks unless said otherwise. */
#pragma once

#include "tasks/md/system.h"

#define MD_CLUSTER 4 /* atoms */
#define MD_MAX_TERMS 32

enum md_isa {
    MD_ISA_AUTO,
    MD_ISA_AVX512,
    MD_ISA_AVX2,
    MD_ISA_PORTABLE,
};

/* Bounding boxes. A whole vector may be read from any of them on. */
struct md_boxes {
    uint32_t *centre[3];
    float *half[3];
};

/* Entry i has partners[first[i]] up to partners[first[i + 1]]: its own cluster, then later ones. */
struct md_list {
    size_t *first;
    uint32_t *partners;
    size_t room;
};

/* Atoms in spatial order, four to a cluster, and the pairs of clusters that are near each other. */
struct md_clusters {
    size_t n_clusters, n_columns;
    size_t n_blanks;       /* places at the start of the first cluster that hold no atom */
    struct md_atoms atoms; /* with the blanks; charges are scaled by the root of Coulomb's constant */
    float *half_sigma, *root_epsilon;

    uint32_t *column_start; /* column c has the clusters from [c] up to [c + 1] */
    struct md_boxes boxes, column_boxes;

    /* The search lists, for each cluster, those whose boxes are near its own. Pruning lists, for each of its
     * rows, those with an atom that is near; and two spares at the end, for reading ahead. */
    struct md_list searched, pruned;

    uint32_t *near_columns, *runs; /* scratch of the search */
    float *reactions;              /* three vectors a cluster; zeros between calls */
};

/* The forces within the cutoff, in the user's units. */
struct md_field {
    bool plain, damped;
    double tick, cutoff;
    double sigma, epsilon; /* if plain */

    /* If damped: erf(alpha r) / r, and minus its slope over r, as polynomials of 2 (r / cutoff)^2 - 1. */
    size_t n_terms; /* even */
    float screen_energy[MD_MAX_TERMS], screen_force[MD_MAX_TERMS];
    float energy_shift, force_shift;
};

/* v = factor (v + kick_before a) + kick_after a, then x += drift v. */
struct md_move {
    float kick_before, factor, kick_after, drift;
};

struct md_survey {
    double kinetic;   /* after the first kick */
    double top_speed; /* after both */
};

struct md_kernel {
    /* Lists the partners within `reach` of the clusters from `from` up to `to`. Returns 0 or -ENOMEM. */
    int (*search)(struct md_clusters *clusters, size_t from, size_t to, float reach);

    /* Narrows what was searched to a shorter reach, by the present positions. Returns 0 or -ENOMEM. */
    int (*prune)(struct md_clusters *clusters, float reach);

    /* Sets the forces from the pruned pairs. Returns their energy if asked, or 0. */
    double (*near)(const struct md_clusters *clusters, const struct md_field *field, bool with_energy);

    /* Adds to `sums` the forces between each atom from `from` up to `to` (multiples of MD_MAX_LANES) and all
     * later ones, for charges of `scale` times theirs. Returns their energy. */
    double (*coulomb)(const struct md_atoms *atoms, size_t from, size_t to, float scale, double *const *sums);

    struct md_survey (*survey)(const struct md_atoms *atoms, const struct md_move *move);

    /* Returns the greatest distance from `origin` afterwards. */
    double (*move)(const struct md_atoms *atoms, const struct md_move *move, uint32_t *const *origin);
};

/* NULL if this processor lacks it. */
const struct md_kernel *md_kernel_choose(enum md_isa isa);

#define MD_DECLARE_KERNEL(isa) MD_DECLARE_KERNEL_(isa)
#define MD_DECLARE_KERNEL_(isa)                                     \
    __typeof__(*((struct md_kernel *)0)->search) md_search_##isa;   \
    __typeof__(*((struct md_kernel *)0)->prune) md_prune_##isa;     \
    __typeof__(*((struct md_kernel *)0)->near) md_near_##isa;       \
    __typeof__(*((struct md_kernel *)0)->coulomb) md_coulomb_##isa; \
    __typeof__(*((struct md_kernel *)0)->survey) md_survey_##isa;   \
    __typeof__(*((struct md_kernel *)0)->move) md_move_##isa
