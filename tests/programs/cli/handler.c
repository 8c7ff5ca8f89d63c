// handler CALLS MS: each call of work() spins for MS of CPU time.
#include <stdlib.h>
#include <time.h>

#include "pages.h"

static double cpu_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

KEEP void work(int ms) {
    for (double end = cpu_ms() + ms; cpu_ms() < end;) continue;
}

int main(int argc, char **argv) {
    for (int call = atoi(argv[1]); call > 0; call--) work(atoi(argv[2]));
    return 0;
}
