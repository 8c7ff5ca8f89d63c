/* Calls work() 20,000 times, lowers a limit of its own to 64 MiB, takes all the memory that it can, and calls
   work() as often again. It prints the KiB that it got. The arguments are "address-space" or "data", and
   "setrlimit" or "prlimit". */
#include "common.h"

#define CHUNK_KIB 64

static volatile long calls;

KEEP void work(void) { calls++; }

int main(int argc, char **argv) {
    int kind = strcmp(argv[1], "data") ? RLIMIT_AS : RLIMIT_DATA;
    struct rlimit limit = {64 << 20, 64 << 20};
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    long taken = 0;
    warm_up(); /* Later, the stack cannot grow. */
    while (calls < 20000) work();
    CHECK((strcmp(argv[2], "prlimit") ? setrlimit(kind, &limit) : prlimit(0, kind, &limit, NULL)) == 0);
    while (mmap(NULL, CHUNK_KIB << 10, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
        taken += CHUNK_KIB;
    while (calls < 40000) work();
    char line[32];
    return write(1, line, sprintf(line, "%ld\n", taken)) < 0;
}
