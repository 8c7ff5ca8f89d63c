/* 300 page faults in the inlined `first`, 200 in `second`, and 100 in `third`. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

static volatile char *pages;

static inline __attribute__((always_inline)) void first(void) {
    for (int i = 0; i < 300; i++) pages[4096 * i] = 1;
}

__attribute__((noinline)) void host(void) { first(); }

__attribute__((noinline)) void second(void) {
    for (int i = 300; i < 500; i++) pages[4096 * i] = 2;
}

__attribute__((noinline)) void third(void) {
    for (int i = 500; i < 600; i++) pages[4096 * i] = 3;
}

int main(int argc, char **argv) {
    pages = mmap(0, 4096 * 600, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, 4096 * 600, MADV_NOHUGEPAGE);
    host();
    second();
    third();
    puts("done");
    return argc > 1 ? atoi(argv[1]) : 0;
}
