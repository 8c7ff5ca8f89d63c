/* In each of 10 calls of step(), one thread or rank works for 2 ms on its CPU and the other for 10 (with
   -DMPI, 8). Then they meet: at the closing barrier, at an explicit one ("barrier"), or in MPI_Allreduce. */
#include <string.h>
#include <time.h>

#include "pages.h"

static long on_cpu(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

KEEP void work(long ms) {
    for (long end = on_cpu() + ms * 1000000; on_cpu() < end;)
        for (volatile int i = 0; i < 2000; i++) {}
}

#ifdef MPI
#include <mpi.h>

KEEP void step(int rank) {
    int sum;
    work(rank ? 8 : 2);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int call = 0; call < 10; call++) step(rank);
    return MPI_Finalize();
}
#else
#include <omp.h>

KEEP void step(int has_barrier) {
#pragma omp parallel num_threads(2)
    {
        work(omp_get_thread_num() ? 2 : 10);
        if (has_barrier) {
#pragma omp barrier
        }
    }
}

int main(int argc, char **argv) {
#pragma omp parallel num_threads(2)
    warm_up();
    for (int call = 0; call < 10; call++) step(!strcmp(argv[argc - 1], "barrier"));
    return 0;
}
#endif
