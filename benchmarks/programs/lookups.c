/* Cross-section lookups in the manner of a Monte Carlo neutron code: tiny functions that wait for memory.
   Prints its own timers, in seconds. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define OWN_CODE __attribute__((noinline))
enum { NUCLIDES = 128, POINTS = 8192, KINDS = 5, MATERIALS = 12, BATCHES = 40, LOOKUPS = 4000 };

struct point {
    double energy, sections[KINDS];
};

static struct point (*grids)[POINTS];
static const int nuclides_in[MATERIALS] = {120, 5, 4, 4, 27, 21, 21, 21, 21, 21, 9, 9};

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

OWN_CODE double next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005 + 1442695040888963407;
    return (*seed >> 11) * 0x1p-53;
}

OWN_CODE int search_grid(const struct point *grid, double energy) {
    int low = 0, high = POINTS - 1;
    while (high - low > 1) {
        int middle = (low + high) / 2;
        if (grid[middle].energy > energy)
            high = middle;
        else
            low = middle;
    }
    return low;
}

OWN_CODE void nuclide_sections(int nuclide, double energy, double *sections) {
    const struct point *low = grids[nuclide] + search_grid(grids[nuclide], energy), *high = low + 1;
    double share = (energy - low->energy) / (high->energy - low->energy);
    for (int kind = 0; kind < KINDS; kind++)
        sections[kind] = low->sections[kind] + share * (high->sections[kind] - low->sections[kind]);
}

OWN_CODE double material_section(int material, double energy) {
    double sum = 0, sections[KINDS];
    for (int n = 0; n < nuclides_in[material]; n++) {
        nuclide_sections((material * 31 + n) % NUCLIDES, energy, sections);
        for (int kind = 0; kind < KINDS; kind++) sum += sections[kind];
    }
    return sum;
}

OWN_CODE double batch(uint64_t *seed) {
    double sum = 0;
    for (int n = 0; n < LOOKUPS; n++) sum += material_section(next_random(seed) * MATERIALS, next_random(seed));
    return sum;
}

OWN_CODE void fill_grids(void) {
    grids = malloc(NUCLIDES * sizeof *grids);
    for (int nuclide = 0; nuclide < NUCLIDES; nuclide++)
        for (int at = 0; at < POINTS; at++)
            grids[nuclide][at] = (struct point){(at + nuclide / 256.0) / POINTS, {at, 1, 2, 3, nuclide}};
}

int main(void) {
    uint64_t seed = 1;
    double sum = 0, began = now();
    fill_grids();
    double filled = now();
    for (int n = 0; n < BATCHES; n++) sum += batch(&seed);
    double took = now() - filled;
    printf("took: %f\ntimer fill_grids: %f\ntimer batch: %f\nsum: %g\n", took, filled - began, took, sum);
}
