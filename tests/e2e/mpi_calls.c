/* Uses a shared window, and writes each rank's digit to ranks.txt: collectively with "all", else singly. Like
 * many programs, it ignores what the file calls return. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv)
{
    MPI_Comm machine;
    MPI_Win window;
    MPI_File file;
    MPI_Aint size;
    int rank, unit;
    void *memory;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, machine, &memory, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, &memory);
    MPI_Win_free(&window);

    char digit = (char)('0' + rank);
    MPI_File_open(MPI_COMM_WORLD, "ranks.txt", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    (strcmp(argv[1], "all") == 0 ? MPI_File_write_at_all : MPI_File_write_at)(file, rank, &digit, 1, MPI_CHAR,
                                                                              MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return MPI_Finalize();
}
