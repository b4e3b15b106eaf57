/* The dispatcher's half. Whatever is given the job reports a wrong input through it, and does not return. */
#pragma once

#include <fallow/task.h>

#include "tasks/md/system.h"

#define MD_NAME_SIZE 16
#define MD_HISTORY_ROWS 1024

struct md_names {
    size_t n;
    char of[MD_MAX_SPECIES][MD_NAME_SIZE];
};

/* Every `stride`th row so far, and the last one. */
struct md_history {
    size_t n, n_seen, stride;
    struct md_row rows[MD_HISTORY_ROWS];
};

enum md_split {
    MD_SPLIT_AUTO,
    MD_SPLIT_ALWAYS,
    MD_SPLIT_NEVER,
};

struct md_plan {
    uint32_t split;
    size_t n_shares; /* of the round in hand; 0 if one task has the whole box */
    int64_t n_steps;
    double expected_s, longest_run_s; /* of its tasks: by the model, and as measured */

    /* Measured time over the model's; 0 until known. */
    double whole_pace, share_pace, traffic_pace;
};

/* The system's arrays follow it. While a round's results are taken, so do its forces, and then its rows. */
struct md_state {
    struct md_names names;
    struct md_history history;
    struct md_plan plan;
    size_t n_rows;
    double potential; /* of the shares taken so far */
    struct md_system system;
};

#define MD_STATE_HEAD offsetof(struct md_state, system)

/* Atoms as a file or a lattice gives them, in the user's units. */
struct md_source {
    size_t n;
    double box;
    struct md_names names;
    bool has_velocities, has_momenta, has_masses; /* momenta stand in v */
    struct md_source_atom {
        double x[3], v[3], mass, charge;
        uint8_t species;
    } * atoms; /* the caller frees them */
};

void md_start(struct fallow_job *job);
void md_round(struct fallow_job *job);
void md_take(struct fallow_job *job, const struct fallow_result *result);

/* keys.c */
bool md_key_is_set(struct fallow_job *job, const char *key);
double md_key_number_or(struct fallow_job *job, const char *key, double least, double most, double preset);
/* The place of the value among `words`, which are written "a, b or c". An empty value is the first. */
unsigned md_key_choice(struct fallow_job *job, const char *key, const char *words);
/* Reads "1.5" or "Na:1,Cl:2". A species that is not given a value has NAN. */
void md_key_by_species(struct fallow_job *job, const char *key, const struct md_names *names, double least,
                       double *out);
/* Adds the name if it is new. Returns its number, or -1 if it is too long or one too many. */
int md_names_enter(struct md_names *names, const char *name, size_t length);

void md_lattice_make(struct fallow_job *job, struct md_source *source);
void md_xyz_read(struct fallow_job *job, const char *path, struct md_source *source);
void md_xyz_write(struct fallow_job *job, const char *path, bool with_forces);

/* Emits the next round's tasks, in the way that should be fastest. */
void md_plan_emit(struct fallow_job *job);
/* Corrects the model by the round that has just ended. */
void md_plan_learn(struct fallow_job *job);

void md_history_add(struct md_history *history, const struct md_row *row);
void md_plot_write(struct fallow_job *job, const char *path);
