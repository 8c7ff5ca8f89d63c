/* Calls work() 40,000 times. With an argument, it locks all its memory half way, under a limit of 4 MiB, of
   which it needs about 2.5. Without, it merely imports mlockall. */
#include "common.h"

#define NOBODY 65534

static volatile long calls;

KEEP void work(void) { calls++; }

static void lock(void) {
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){4 << 20, 4 << 20})) {
        puts("the hard limit is too low");
        exit(1);
    }
    if (geteuid() == 0) CHECK(setuid(NOBODY) == 0); /* The limit does not bind root. */
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
}

int main(int argc, char **argv) {
    while (calls < 20000) work();
    if (argc > 1) lock();
    while (calls < 40000) work();
    puts("right");
    return 0;
}
