/* Multiply a lower-triangular matrix by a square one, with OpenMP.
   Row i costs i steps, so under a static schedule the last thread has far more work than the first. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) void multiply(int n, const double *a, const double *b, double *c) {
#pragma omp parallel for schedule(static)
    for (int i = 0; i < n; i++)
        for (int k = 0; k <= i; k++)
            for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 600;
    double *a = malloc(sizeof *a * n * n), *b = malloc(sizeof *b * n * n), *c = calloc(n * n, sizeof *c);
    if (n < 1 || !a || !b || !c) return 1;
    for (int i = 0; i < n * n; i++) {
        a[i] = i % 7;
        b[i] = i % 5;
    }
    multiply(n, a, b, c);
    printf("corner = %.0f\n", c[n * n - 1]);
    return 0;
}
