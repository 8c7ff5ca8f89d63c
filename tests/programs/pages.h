/* The oracle: touching N fresh pages is exactly N user-level page faults. */
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
#define INLINE static inline __attribute__((always_inline))

/* Untouched pages, for a later touch(). */
INLINE char *fresh(long pages) {
    long size = (pages + 1) * getpagesize();
    char *memory = (char *)mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) abort();
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

INLINE void touch(char *memory, long pages) {
    long size = getpagesize();
    for (long page = 0; page < pages; page++) ((volatile char *)memory)[page * size] = 1;
}

INLINE void fault(long pages) { touch(fresh(pages), pages); }

/* Page in this thread's stack, the program's code and the library calls above, so that none of them
   faults later. A forked child needs it again. */
static __attribute__((noinline, unused)) void warm_up(void) {
    extern char __executable_start[], etext[];
    volatile char stack[32 * 1024];
    for (unsigned at = 0; at < sizeof stack; at += 1024) stack[at] = 0;
    for (char *code = __executable_start; code < etext; code += 4096) (void)*(volatile char *)code;
    fault(1);
}

INLINE void say_ready(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama would let only an ancestor attach. */
    puts("ready");
    fflush(stdout);
}

/* Tell the test that the program is ready, and wait for a line from it. */
INLINE void wait_for_test(void) {
    char line[16];
    say_ready();
    if (!fgets(line, sizeof line, stdin)) exit(3);
}
