/* Romanchuk and Lukashenko's model of a parallel program: in each iteration all ranks compute, the slowest
 * setting the pace, and then send messages in one pattern. */
#pragma once

#include "sim/sim.h"

enum sim_pattern {
    SIM_RANDOM,
    SIM_PAIRS,
    SIM_RING,
    SIM_ONE_TO_ALL,
    SIM_ALL_TO_ALL,
    SIM_N_PATTERNS
};

enum sim_reservation {
    SIM_STATIC,  /* the machines that are fastest at the start, to the end */
    SIM_DYNAMIC, /* those that are fastest before each iteration */
    SIM_N_RESERVATIONS
};

struct sim_program {
    uint32_t n_ranks; /* each takes a machine */
    uint32_t n_iterations;
    double compute_s; /* of a rank in an iteration, on the reference core */
    double message_bytes, state_bytes;
    /* Machines, in their order, form sites of this many, each around a switch. */
    uint32_t site_machines;
    double link_bits_per_s; /* between two sites */
};

struct sim_program_result {
    bool is_complete;  /* false if the traces ended first, or */
    bool was_given_up; /* it kept waiting for machines, or losing them */
    double makespan_s;
    double exchanging_s, moving_s;
    uint64_t n_moves;
};

/* The world has a machine for each rank. Its tasks are not used. */
struct sim_program_result sim_program_run(const struct sim_world *world, const struct sim_program *program,
                                          enum sim_pattern pattern, enum sim_reservation reservation);
