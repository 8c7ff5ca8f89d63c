/* Work that takes a known CPU time, however busy the machine is. */
#include <time.h>

#define APART __attribute__((noinline))
/* After a call, so that it is no tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double milliseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

#define BURN(ms)                                                                                        \
    for (double end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + (ms); milliseconds(CLOCK_THREAD_CPUTIME_ID) < end;) \
        for (volatile int turn = 0; turn < 100000; turn++) {                                            \
        }
