/* In each in_*() rank 0 is in burn(), and rank 1 waits for it in the way that the name says. */
#include <mpi.h>

#include "parallel/burn.h"

#define WORLD MPI_COMM_WORLD
#define LATE(name, ...)                                                                                      \
    KEEP void name(void) {                                                                                   \
        if (!rank) burn();                                                                                   \
        __VA_ARGS__;                                                                                         \
    }
#define SEND_OR(...)                                                                                         \
    if (rank) {                                                                                              \
        __VA_ARGS__;                                                                                         \
    } else                                                                                                   \
        MPI_Send(&one, 1, MPI_INT, 1, 0, WORLD)

static int rank, one = 1, sum, flag;
static MPI_Comm copy;
static MPI_Win window;
static MPI_File file;
static MPI_Request request;

#if MPI_VERSION >= 4
LATE(in_large_count, MPI_Allreduce_c(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD))
#else
LATE(in_large_count, MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD))
#endif
LATE(in_comm_split, MPI_Comm_split(WORLD, 0, 0, &copy))
LATE(in_win_free, MPI_Win_free(&window))
LATE(in_file_write, MPI_File_write_ordered(file, &one, 1, MPI_INT, MPI_STATUS_IGNORE))
LATE(in_test, MPI_Ibarrier(WORLD, &request); for (flag = 0; !flag;) MPI_Test(&request, &flag, MPI_STATUS_IGNORE))
LATE(in_iprobe, SEND_OR(for (flag = 0; !flag;) MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
                        MPI_Recv(&sum, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE)))

/* This is work, with a poll now and then. */
KEEP void overlapping(void) {
    for (long end = cpu_ns() + BURN_MS * 1000000L; cpu_ns() < end;) {
        for (volatile int i = 0; i < 30000; i++) {}
        MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv) {
    void (*ways[])(void) = {in_large_count, in_comm_split, in_win_free, in_file_write, in_test, in_iprobe, overlapping};
    int *base;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_allocate(sizeof one, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (unsigned i = 0; i < sizeof ways / sizeof *ways; i++) MPI_Barrier(WORLD), ways[i]();
    MPI_File_close(&file);
    return MPI_Finalize();
}
