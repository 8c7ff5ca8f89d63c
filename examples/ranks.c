// Rank 0 works for 2 ms in each step, and the others for 8 ms. Then all meet in an Allreduce.
#include <mpi.h>
#include <time.h>

static double cpu_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

__attribute__((noinline)) double step(int rank) {
    double began = MPI_Wtime();
    for (double end = cpu_ms() + (rank ? 8 : 2); cpu_ms() < end;) continue;
    double taken = MPI_Wtime() - began, longest;
    MPI_Allreduce(&taken, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return longest;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 20; i++) step(rank);
    return MPI_Finalize();
}
