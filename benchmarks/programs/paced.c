/* paced WAY THREADS TIMES STEPS: each thread does one thing TIMES times, with STEPS steps of work for each.
   The ways are calls, jumps, naps, signals, faults and forks. Prints the slowest thread's nanoseconds. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char *way, *program;
static long times, steps;

/* In a cache line of its own, since some CPUs run code slowly that shares one with a hardware breakpoint. */
__attribute__((noipa, aligned(256))) static unsigned long spin(unsigned long value) {
    for (long step = 0; step < steps; step++) value = value * value + 1;
    return value;
}

__attribute__((noipa, aligned(256))) unsigned long work(unsigned long value) { return spin(value) + 1; }

__attribute__((noipa, aligned(256))) void jump(jmp_buf place) { _longjmp(place, 1); }

static void ignore(int number) { (void)number; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void *run(void *result) {
    double start = now();
    jmp_buf place;
    char *page = mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (volatile long time = 0; time < times; time++) {
        work(time);
        if (!strcmp(way, "jumps")) {
            if (!_setjmp(place)) jump(place);
        } else if (!strcmp(way, "naps")) {
            usleep(100);
        } else if (!strcmp(way, "signals")) {
            raise(SIGUSR1);
        } else if (!strcmp(way, "faults")) {
            *page = 1;
            madvise(page, 1, MADV_DONTNEED);
        } else if (!strcmp(way, "forks")) {
            if (!fork()) _exit(execl(program, program, NULL));
            wait(NULL);
        }
    }
    *(double *)result = now() - start;
    return NULL;
}

int main(int argc, char **argv) {
    if (argc < 5) return 0;
    int count = atoi(argv[2]);
    pthread_t threads[count];
    double each[count], slowest = 0;
    program = argv[0], way = argv[1], times = atol(argv[3]), steps = atol(argv[4]);
    if (!strcmp(way, "signals")) signal(SIGUSR1, ignore);
    for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, run, &each[n]);
    for (int n = 0; n < count; n++) {
        pthread_join(threads[n], NULL);
        if (each[n] > slowest) slowest = each[n];
    }
    printf("%f\n", slowest);
    return 0;
}
