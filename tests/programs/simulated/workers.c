/* Each mode has outer() start OpenMP code in a callee, for 400 thousand stores that miss the cache.
   other() starts more. */
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "pages.h"

/* Not a tail call, so that the caller keeps a frame. */
#define CALL(call) (call, sink = 0)
#define MODE(name) if (!strcmp(mode, name))

static volatile int sink;
static const char *mode;
static long scale = 1;

/* The rows begin in one set of the cache, which holds 8 of them. */
KEEP void work(long thousands) {
    volatile char rows[20][4096];
    for (long n = 0; n < 1000 * thousands; n++) rows[n % 20][0] = 1;
}

/* In workers_twin.c, where clang gives the body the same name as the first one here. */
void twin(void);

KEEP void loop(void) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < 2; i++) work(i ? 200 * scale : 200);
}

KEEP void dynamic(void) {
#pragma omp parallel for num_threads(2) schedule(dynamic)
    for (int i = 0; i < 4; i++) work(100);
}

KEEP void other_loop(void) {
#pragma omp parallel num_threads(2)
    work(300);
}

KEEP void pair(void) {
#pragma omp parallel num_threads(2)
    work(100);
}

KEEP void nested(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    CALL(pair());
}

KEEP void halves(int depth) {
    if (!depth) {
        work(50);
        return;
    }
#pragma omp task
    halves(depth - 1);
#pragma omp task
    halves(depth - 1);
#pragma omp taskwait
}

KEEP void recursive(void) {
#pragma omp parallel num_threads(2)
#pragma omp single
    halves(3);
}

KEEP void task_loop(void) {
#pragma omp taskloop num_tasks(4)
    for (int i = 0; i < 4; i++) work(100);
}

/* It returns when another thread has begun the task, which may go on after that. */
KEEP void hand_over(void) {
    static volatile int has_begun;
#pragma omp task
    has_begun = 1, work(400);
    while (!has_begun) usleep(1000);
}

/* These run when outer() has returned. */
KEEP void leave_tasks(void) {
    for (int i = 0; i < 4; i++) {
#pragma omp task
        work(100);
    }
}

KEEP void league(void) {
#pragma omp teams num_teams(2)
    work(400 / omp_get_num_teams());
}

KEEP void dispatch(void (*function)(void)) { CALL(function()); }

KEEP void descend(int depth);
KEEP void step(int depth) { CALL(descend(depth - 1)); }
KEEP void descend(int depth) { CALL(depth ? step(depth) : loop()); }

KEEP void as_asked(void) {
#pragma omp parallel
    work(400 / omp_get_num_threads());
}

KEEP void outer(void) {
    MODE("loop") dispatch(loop);
    MODE("thread") nested();
    MODE("dynamic") dynamic();
    MODE("deep") descend(20);
    MODE("nested") nested();
    MODE("recursive") recursive();
    MODE("league") league();
    MODE("in-team-taskloop") task_loop();
    MODE("in-team-handed") hand_over();
    MODE("in-team-left") leave_tasks();
    MODE("shared") as_asked();
    sink = 0;
}

KEEP void other(void) {
    dispatch(other_loop);
    twin();
    MODE("shared") as_asked();
    sink = 0;
}

static void *in_thread(void *unused) { return outer(), NULL; }

int main(int argc, char **argv) {
    mode = argv[1];
    if (argc > 2) scale = atol(argv[2]);
    other();
    if (!strncmp(mode, "in-team", 7)) {
#pragma omp parallel num_threads(2)
#pragma omp master
        outer();
    } else MODE("thread") {
        pthread_t thread;
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else {
        outer();
    }
    other();
}
