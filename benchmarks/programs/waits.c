/* Calls that nest, that wait for a pipe, or that four threads make under one lock, as the argument says.
   Prints the wall time per call, in nanoseconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2];
static long calls;

__attribute__((noipa)) long inner(long value) { return value * 3; }

__attribute__((noipa)) long middle(long value) { return inner(value) + 1; }

__attribute__((noipa)) long outer(long value) { return middle(value) + 1; }

__attribute__((noipa)) void exchange(void) {
    char byte = 0;
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) abort();
}

__attribute__((noipa)) void update(void) {
    pthread_mutex_lock(&lock);
    for (volatile int turn = 0; turn < 10000; turn++) {
    }
    if (pthread_mutex_unlock(&lock)) abort();
}

static void *echo(void *unused) {
    for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;) {
    }
    return unused;
}

static void *updates(void *unused) {
    for (long call = 0; call < calls / THREADS; call++) update();
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    const char *kind = argv[argc - 1];
    if (pipe(there) || pipe(back)) abort();
    double start = now();
    if (!strcmp(kind, "nested")) {
        calls = 2000000;
        for (long call = 0; call < calls; call++) outer(call);
    } else if (!strcmp(kind, "pipe")) {
        calls = 30000;
        pthread_create(&threads[0], NULL, echo, NULL);
        for (long call = 0; call < calls; call++) exchange();
    } else {
        calls = 100000;
        for (int n = 0; n < THREADS; n++) pthread_create(&threads[n], NULL, updates, NULL);
        for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    }
    printf("per call: %f\n", (now() - start) / calls);
    return 0;
}
