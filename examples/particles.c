// A small particle simulation with nested steps. `attract` visits each pair once, so its later rows are
// longer and its threads are out of balance.
#include <stdio.h>
#include <stdlib.h>

#define STEP __attribute__((noinline))
enum { PARTICLES = 3000, SPRINGS = 400 };
static double position[PARTICLES], speed[PARTICLES], force[PARTICLES];

STEP void attract(void) {
#pragma omp parallel for schedule(static)
    for (int i = 0; i < PARTICLES; i++) {
        double sum = 0;
        for (int j = 0; j < i; j++) {
            double gap = position[j] - position[i];
            sum += gap / (1 + gap * gap);
        }
        force[i] = sum;
    }
}

STEP void springs(void) {
#pragma omp parallel for schedule(static)
    for (int i = 0; i < PARTICLES; i++)
        for (int k = 1; k <= SPRINGS; k++) force[i] += (position[(i + k) % PARTICLES] - position[i]) / (k * k);
}

STEP void forces(void) {
    attract();
    springs();
}

STEP void move(void) {
    for (int part = 0; part < 300; part++)
        for (int i = 0; i < PARTICLES; i++) position[i] += 1e-5 * (speed[i] += 1e-5 * force[i]);
}

STEP double energy(void) {
    double sum = 0;
    for (int i = 0; i < PARTICLES; i++)
        for (int j = 0; j < i; j++) sum += 1 / (1 + (position[j] - position[i]) * (position[j] - position[i]));
    return sum;
}

STEP double step(int number) {
    forces();
    move();
    return number % 10 ? 0 : energy();
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 200;
    double sum = 0;
    for (int i = 0; i < PARTICLES; i++) position[i] = i * 0.01;
    for (int number = 0; number < steps; number++) sum += step(number);
    printf("%.0f\n", sum);
}
