/* An MPI program that does little but talk: each rank trades a block with its two neighbours in a ring. With
 * a seed, ranks stand in the ring in shuffled order, as a mesh partitioner would number them. Usage: ring
 * SEED ROUNDS KIB. It prints a checksum, and the seconds that the rounds took. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void find_neighbours(int rank, int size, long seed, int out_neighbours[2])
{
    int *ring = calloc((size_t)size, sizeof *ring);

    srand48(seed);
    for (int i = 0; i < size; i++) {
        int place = seed ? (int)(lrand48() % (i + 1)) : i;
        ring[i] = ring[place];
        ring[place] = i;
    }
    for (int i = 0; i < size; i++) {
        if (ring[i] == rank) {
            out_neighbours[0] = ring[(i + 1) % size];
            out_neighbours[1] = ring[(i + size - 1) % size];
        }
    }
    free(ring);
}

int main(int argc, char **argv)
{
    int rank, size, neighbours[2] = {0};

    if (argc != 4)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    find_neighbours(rank, size, strtol(argv[1], NULL, 10), neighbours);

    int count = (int)strtol(argv[3], NULL, 10) * 1024 / (int)sizeof(unsigned);
    unsigned *own = calloc(2 * (size_t)count, sizeof *own), *other = own + count, sum = 0, total = 0;
    for (int i = 0; i < count; i++)
        own[i] = (unsigned)(rank * count + i);

    MPI_Barrier(MPI_COMM_WORLD);
    double start_s = MPI_Wtime();
    for (long turn = 2 * strtol(argv[2], NULL, 10); turn > 0; turn--) {
        MPI_Sendrecv(own, count, MPI_UNSIGNED, neighbours[turn % 2], 0, other, count, MPI_UNSIGNED,
                     neighbours[1 - turn % 2], 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            own[i] = 3 * own[i] + 2 * other[i] + 1;
    }
    for (int i = 0; i < count; i++)
        sum = 31 * sum + own[i];
    MPI_Reduce(&sum, &total, 1, MPI_UNSIGNED, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%u %.6f\n", total, MPI_Wtime() - start_s);
    free(own);
    return MPI_Finalize();
}
