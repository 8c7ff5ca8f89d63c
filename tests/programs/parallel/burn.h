/* Work for a fixed time on a CPU, so that the machine's load does not matter. */
#pragma once
#include <time.h>

#include "pages.h"

#define BURN_MS 40

static long cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

KEEP void burn(void) {
    for (long end = cpu_ns() + BURN_MS * 1000000L; cpu_ns() < end;)
        for (volatile int i = 0; i < 10000; i++) {}
}
