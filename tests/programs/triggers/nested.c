/* Regions that nest. Each of two threads calls outer() 3 times, then inner() once by itself.
   outer faults 10 pages, calls inner twice, and leaf once. inner faults 100 and calls leaf, which faults 1.
   Arguments: "cycle" runs ping, pong, ping instead; "jump" leaves inner and outer by longjmp;
   "wait" stops for the test inside the first inner. */
#include <pthread.h>
#include <setjmp.h>
#include <string.h>

#include "pages.h"

static const char *mode = "";
static jmp_buf place;
static int jumps, waits;
#define NO_TAIL_CALL asm volatile("")

KEEP void leaf(void) { fault(1); }

KEEP void inner(void) {
    fault(100);
    leaf();
    if (jumps) _longjmp(place, 1);
    if (waits) waits = 0, wait_for_test();
    NO_TAIL_CALL;
}

KEEP void outer(void) {
    fault(10);
    inner();
    inner();
    leaf();
    NO_TAIL_CALL;
}

KEEP void ping(int again);

KEEP void pong(void) {
    fault(20);
    ping(0);
    NO_TAIL_CALL;
}

KEEP void ping(int again) {
    fault(3);
    if (again) pong();
    NO_TAIL_CALL;
}

static void *run(void *unused) {
    warm_up();
    for (int call = 0; call < 3; call++) outer();
    inner();
    return unused;
}

int main(int argc, char **argv) {
    if (argc > 1) mode = argv[1];
    warm_up();
    if (!strcmp(mode, "cycle")) {
        ping(1);
    } else if (!strcmp(mode, "jump")) {
        if (!_setjmp(place)) _longjmp(place, 1); /* Pages in its code. */
        jumps = 1;
        if (!_setjmp(place)) outer();
        jumps = 0;
        inner();
    } else if (!strcmp(mode, "wait")) {
        waits = 1;
        outer();
    } else {
        pthread_t thread;
        pthread_create(&thread, NULL, run, NULL);
        run(NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
