/* bound WAY CALLS SIZE [THREADS]: calls the function WAY so often, each time with SIZE steps of work.
   The ways are bound by different things. Prints the seconds that it took, with filling its table. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noipa, aligned(256)))
#define WORDS (1 << 25) /* far more than a cache holds */

static uint64_t *table, shared;
static long calls, size;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;

static inline uint64_t scattered(uint64_t number) { return number * 0x9E3779B97F4A7C15 >> 39; }

static inline uint64_t spin(uint64_t value) {
    for (long step = 0; step < size; step++) value = value * value + 1;
    return value;
}

KEEP uint64_t compute(uint64_t call) { return spin(call); }

KEEP uint64_t stream(uint64_t call) {
    uint64_t sum = 0, *words = table + call * size % (WORDS - size);
    for (long step = 0; step < size; step++) sum += words[step];
    return sum;
}

/* Its cache misses can overlap. */
KEEP uint64_t gather(uint64_t call) {
    uint64_t sum = 0;
    for (long step = 0; step < size; step++) sum += table[scattered(call * size + step)];
    return sum;
}

/* Each miss must wait for the one before it, but those of the next call need not. */
KEEP uint64_t chase(uint64_t call) {
    uint64_t at = scattered(call);
    for (long step = 0; step < size; step++) at = scattered(table[at] + call);
    return at;
}

KEEP uint64_t locked(uint64_t call) { return shared += spin(call); }

KEEP uint64_t in_step(uint64_t call) {
    for (int part = 0; part < 100; part++) call += compute(call);
    pthread_barrier_wait(&barrier);
    return call;
}

static const struct way {
    const char *name;
    uint64_t (*function)(uint64_t);
    int needs_table;
} ways[] = {{"compute", compute, 0}, {"stream", stream, 1}, {"gather", gather, 1},
            {"chase", chase, 1},     {"locked", locked, 0}, {"in_step", in_step, 0}};

static void *run(void *argument) {
    uint64_t (*function)(uint64_t) = ((const struct way *)argument)->function, sum = 0;
    for (long call = 0; call < calls; call++) {
        if (function == locked) pthread_mutex_lock(&mutex);
        sum += function(call);
        if (function == locked) pthread_mutex_unlock(&mutex);
    }
    return (void *)sum;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    const struct way *way = ways;
    while (strcmp(way->name, argv[1])) way++;
    calls = atol(argv[2]);
    size = atol(argv[3]);
    int count = argc > 4 ? atoi(argv[4]) : 1;
    pthread_t threads[count];
    pthread_barrier_init(&barrier, NULL, count);
    double start = now();
    if (way->needs_table) {
        table = malloc(WORDS * sizeof *table);
        for (uint64_t word = 0; word < WORDS; word++) table[word] = word;
    }
    for (int n = 1; n < count; n++) pthread_create(&threads[n], NULL, run, (void *)way);
    run((void *)way);
    for (int n = 1; n < count; n++) pthread_join(threads[n], NULL);
    printf("seconds %f\n", now() - start);
    return 0;
}
