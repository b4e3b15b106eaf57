/* A cell's part in an MPI program. The lead's launcher runs Open MPI's mpirun, which starts its daemon in
 * each follower's cell. Every cell has its own copy of the working folder, so the lead gathers what the
 * others have written: for a checkpoint, and at the end. */
#pragma once

#include "agentd/cell/sandbox/sandbox.h"
#include "agentd/cell/saves/saves.h"

/* Where a follower takes the lead's connection, and then the one that brings the daemon's command line. */
#define CELL_MPI_PORT 7411

struct cell_mpi {
    /* Set before cell_mpi_run(), with the rest zero. */
    const msg_JobSpec *spec;
    const msg_Task *task;
    struct cell_runner *runner; /* whose `folder` is NULL in place */
    struct cell_output *output;
    struct cell_saver *saver; /* NULL without checkpoints; it has only restored one */
    const char *tmp;

    uint32_t place, n_seats;
    msg_Seat seats[WIRE_MAX_SEATS];
    uint32_t *places;        /* of each rank */
    char *folder;            /* for Open MPI's files; the same in every cell */
    int fds[WIRE_MAX_SEATS]; /* to each follower; or in a follower, the first is to the lead */
    GHashTable *inherited;   /* by path: a struct stat of each file that the checkpoint has brought */
};

/* ---- network.c: as root, in the cell's new namespaces */

/* Makes the tunnel device, and hands it to the worker. */
void cell_network_join(const struct agent_cell_order *order);

/* New strings: the cell's host name, and its /etc/hosts. */
char *cell_network_name(uint32_t place, uint32_t n_seats);
char *cell_network_hosts(const struct agent_cell_order *order);

/* ---- launch.c */

/* Runs the program. A follower returns only if it has failed. */
msg_Result cell_mpi_run(struct cell_mpi *mpi, char **argv);

/* The gang has lost a machine: stops the ranks, and waits for the coordinator to end the cell. */
_Noreturn void cell_mpi_give_up(const struct cell_mpi *mpi);

/* ---- lead.c */

msg_Result cell_mpi_lead(struct cell_mpi *mpi, char **mpirun);

/* ---- follow.c */

msg_Result cell_mpi_follow(struct cell_mpi *mpi);

/* The answer to ERRAND_LOOK. It changes with any file of the checkpoint folder. */
msg_Errand cell_mpi_stamp(const struct cell_mpi *mpi);

/* ---- gather.c */

/* Takes every follower's answer to ERRAND_SAVE or ERRAND_FINISH, and appends each as a GMappedFile. -EAGAIN
 * if one is not whole; -EEXIST if two machines have written one file. */
int cell_mpi_gather(const struct cell_mpi *mpi, msg_ErrandKind kind, GPtrArray *out_spools, char **out_why);

/* ---- traffic.c */

/* Appends a Piece for each rank that has run here. */
void cell_mpi_report(const struct cell_mpi *mpi, GString *out_pieces);
