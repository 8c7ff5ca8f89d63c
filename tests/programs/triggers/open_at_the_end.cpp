// After the test's line, work() touches 10 pages. With "throw" it then throws, and another function is
// called from the same place; with "stay" it does not. Whichever runs then waits for the test again.
#include <cstring>

#include "pages.h"

static volatile bool throws;

KEEP void wait_a_while() { wait_for_test(), exit(0); }

extern "C" KEEP void work() {
    fault(10);
    if (throws) throw 1;
    if (!throws) wait_a_while();
    fault(1);
}

KEEP void other() {
    volatile char untouched[4096];  // The return addresses of work()'s callees stay on the stack.
    fault(1000);
    wait_a_while();
    untouched[0] = 0;
}

static void (*volatile jobs[])() = {work, other};

int main(int argc, char **argv) {
    throws = !strcmp(argv[argc - 1], "throw");
    warm_up();
    try {
        throw 1;
    } catch (int) {
    }
    wait_for_test();
    for (volatile int job = 0; job < 2; job = job + 1) {
        try {
            jobs[job]();
        } catch (int) {
        }
    }
}
