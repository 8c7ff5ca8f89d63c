/* Each rank faults in 100 pages for each of its rank plus one, in work(). Only rank 0 calls conclude(),
   after MPI_Finalize, and it waits there until the other rank's hwmon is gone. Nobody calls unused(). */
#include <mpi.h>

#include "pages.h"

KEEP void work(char *memory, long pages) { touch(memory, pages); }

KEEP void unused(void) { puts("unused"); }

KEEP void conclude(int other_hwmon) {
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/exe", other_hwmon); /* A zombie has none. */
    while (access(link, F_OK) == 0) usleep(1000);
    puts("concluded");
}

int main(int argc, char **argv) {
    int rank, other_hwmon = argc > 1 ? atoi(argv[1]) : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    warm_up();
    work(fresh(100 * (rank + 1)), 100 * (rank + 1));
    MPI_Bcast(&other_hwmon, 1, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 0 && other_hwmon) conclude(other_hwmon);
    return 0;
}
