/* A library for Python to call. fill(N) takes N page faults, and a few instructions for each. */
#include <sys/mman.h>
#include <unistd.h>

void fill(int pages) {
    long size = getpagesize();
    volatile char *memory = mmap(0, pages * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * size] = 1;
}

int unused(int number) { return number * number + 1; }
