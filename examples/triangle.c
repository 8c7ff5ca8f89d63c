// Sums over all pairs of points. Later rows are longer, so equal shares of rows are unequal work.
#include <stdio.h>
#include <stdlib.h>

__attribute__((noinline)) double pairs(int points) {
    double sum = 0;
#pragma omp parallel for schedule(runtime) reduction(+ : sum)
    for (int i = 0; i < points; i++)
        for (int j = 0; j < i; j++)
            sum += 1.0 / (i - j);
    return sum;
}

int main(int argc, char **argv) {
    int points = argc > 1 ? atoi(argv[1]) : 4000;
    double sum = 0;
    for (int step = 0; step < 10; step++)
        sum += pairs(points + step);
    printf("%.0f\n", sum);
}
