// Cancels 40 threads at any instruction of a loop that calls work() and libm's cbrt(). Each has an object
// to destroy further up its stack.
#include "common.h"

#include <math.h>

static volatile long calls, destroyed;
static volatile double value = 2;
// Not through the PLT, which has no unwind data on arm64: a thread cancelled there skips its destructors.
static double (*volatile cube_root)(double) = cbrt;

struct Resource {
    ~Resource() { destroyed = destroyed + 1; }
};

extern "C" KEEP void work() { calls = calls + 1; }

static KEEP void compute() {
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
    for (;;) {
        value = cube_root(value) + 2;
        work();
    }
}

static void *run(void *) {
    Resource resource;
    compute();
    return nullptr;
}

int main() {
    for (int round = 0; round < 40; round++) {
        pthread_t thread;
        calls = 0;
        pthread_create(&thread, nullptr, run, nullptr);
        while (calls < 500) usleep(50);
        pthread_cancel(thread);
        pthread_join(thread, nullptr);
    }
    printf("%ld destroyed\n", destroyed);
}
