/* A sampling profiler inside the program. Of 200 samples of a loop that calls work(), it prints how many
   were outside every loaded object, how many backtraces did not reach main(), and then the calls. */
#include "signals.h"

#include <dlfcn.h>
#include <execinfo.h>

#define SAMPLES 200
#define DEPTH 16

static volatile long calls, samples, unknown, cut;
static void *volatile in_main;

KEEP void work(void) { calls++; }

static int reaches_main(void) {
    void *frames[DEPTH];
    for (int depth = backtrace(frames, DEPTH); depth > 0; depth--)
        if (frames[depth - 1] == in_main) return 1;
    return 0;
}

static void on_tick(int number, siginfo_t *info, void *context) {
    Dl_info object;
    unknown += !dladdr(interrupted_pc(context), &object);
    cut += !reaches_main();
    if (++samples < SAMPLES) tick_soon();
}

static KEEP void loop(void) {
    in_main = __builtin_return_address(0);
    CHECK(reaches_main()); /* The first backtrace loads the unwinder, which a handler must not do. */
    tick_soon();
    while (samples < SAMPLES) work();
}

int main(void) {
    handle(SIGALRM, on_tick);
    loop();
    printf("%ld %ld %ld\n", unknown, cut, calls);
    return 0;
}
