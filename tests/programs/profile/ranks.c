/* Rank 0 works for 400 ms, and each other rank for 100. Then all meet in exchange(). */
#include <mpi.h>

#include "profile/work.h"

APART void solve(int rank) { BURN(rank ? 100 : 400); }
APART void exchange(void) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    STAY();
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    solve(rank);
    exchange();
    MPI_Finalize();
}
