/* What serve() does is named by the argument. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile/work.h"

static const char *kind;
static int silent[2], number;
static volatile int is_over;

static int is(const char *name) { return !strcmp(kind, name); }

APART void parse(void) { STAY(); }

APART void flush(int ms) {
    poll(&(struct pollfd){silent[0], POLLIN, 0}, 1, ms);
    STAY();
}

APART void store(int ms) {
    parse();
    if (ms) flush(ms);
    STAY();
}

APART void serve(void) {
    if (is("crowded")) BURN(20)
    if (is("brief")) usleep(200);
    if (is("outside")) BURN(1)
    if (is("tail")) {
        usleep(50);
        for (int rows = number == 100 ? 7 : 2; rows--;) store(number == 100 && !rows ? 300 : 0);
    }
    if (is("fork")) {
        if (!fork()) {
            flush(100);
            return;
        }
        wait(0);
    }
    if (is("flock")) flock(open("/proc/self/exe", O_RDONLY), LOCK_EX);
    if (is("for-ever")) {
        dprintf(1, "ready %d\n", getpid());
        flush(-1);
    }
    STAY();
}

static void *spin(void *unused) {
    while (!is_over) {
    }
    return unused;
}

static void *unlock_later(void *file) {
    usleep(200000);
    flock((long)file, LOCK_UN);
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    kind = argv[argc - 1];
    if (pipe(silent)) abort();
    if (is("crowded")) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(sched_getcpu(), &one);
        sched_setaffinity(0, sizeof one, &one);
        pthread_create(&thread, 0, spin, 0);
    }
    if (is("flock")) {
        long file = open("/proc/self/exe", O_RDONLY);
        flock(file, LOCK_EX);
        pthread_create(&thread, 0, unlock_later, (void *)file);
    }
    int calls = is("brief") || is("tail") ? 2500 : is("crowded") || is("outside") ? 10 : 1;
    for (number = 0; number < calls; number++) {
        serve();
        if (is("outside")) flush(20);
        if (is("brief")) ppoll(&(struct pollfd){silent[0], POLLIN, 0}, 1, &(struct timespec){0, 200000}, 0);
    }
    is_over = 1;
}
