/* forces() has two parallel loops, with allocation around them, and is inlined into step(). 20 calls. */
#include <cstdlib>

#include "pages.h"

static double *nodes;

KEEP void between(double *scratch) { nodes[0] += scratch[0]; }

static inline __attribute__((always_inline)) void forces(double *input, int count, int threads) {
    double *scratch = threads > 1 ? (double *)malloc(count * sizeof(double)) : input;
#pragma omp parallel for firstprivate(count) num_threads(2)
    for (int i = 0; i < count; i++) scratch[i] = input[i] * 3;
    if (threads > 1) {
        int half = count / 2;
#pragma omp parallel for firstprivate(half) num_threads(2)
        for (int i = 0; i < half; i++) nodes[i] += scratch[2 * i];
        free(scratch);
    }
}

KEEP void step(int count, int threads) {
    double *input = (double *)calloc(count, sizeof(double));
    between(input);
    if (count > 2) forces(input, count, threads);
    free(input);
}

int main(int argc, char **) {
    nodes = (double *)calloc(1000, sizeof(double));
    for (int call = 0; call < 20; call++) step(1000, argc + 1);
}
