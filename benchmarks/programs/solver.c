/* Jacobi sweeps with OpenMP. Five regions nest: solve, sweep, relax_block, relax_row (inlined), and
   stencil, which takes about a microsecond. Prints the time of solve() in seconds. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 64, ROWS_PER_BLOCK = 8, PIECES = 4, WIDEST = 16384 };

static double grids[2][ROWS + 2][WIDEST];
static int width;

__attribute__((noipa)) void stencil(double *to, const double *from, int count) {
    for (int i = 0; i < count; i++) to[i] = 0.25 * (from[i - 1] + from[i + 1] + from[i - WIDEST] + from[i + WIDEST]);
}

static inline __attribute__((always_inline)) void relax_row(int side, int row) {
    for (int piece = 0; piece < PIECES; piece++)
        stencil(&grids[!side][row][1 + piece * width], &grids[side][row][1 + piece * width], width);
}

__attribute__((noipa)) void relax_block(int side, int block) {
    for (int row = 1 + block * ROWS_PER_BLOCK; row <= (block + 1) * ROWS_PER_BLOCK; row++) relax_row(side, row);
}

__attribute__((noipa)) void sweep(int side) {
#pragma omp parallel for schedule(static)
    for (int block = 0; block < ROWS / ROWS_PER_BLOCK; block++) relax_block(side, block);
}

__attribute__((noipa)) void solve(int sweeps) {
    for (int number = 0; number < sweeps; number++) sweep(number & 1);
}

/* solver WIDTH SWEEPS */
int main(int argc, char **argv) {
    width = atoi(argv[1]);
    int sweeps = atoi(argv[argc - 1]);
    for (int row = 0; row < ROWS + 2; row++)
        for (int i = 0; i < WIDEST; i++) grids[0][row][i] = grids[1][row][i] = 1 + i % 7;
    double start = omp_get_wtime();
    solve(sweeps);
    double took = omp_get_wtime() - start;
    printf("took: %f\neach stencil: %f\n", took, took * 1e6 * omp_get_max_threads() / sweeps / ROWS / PIECES);
    return 0;
}
