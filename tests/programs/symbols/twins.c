/* first is called once and faults in 10 pages; second has the same code, and is called twice for 20 each. */
#include "pages.h"

#define BODY                                     \
    {                                            \
        for (long page = 0; page < pages; page++) { \
            *(volatile char *)next = 1;          \
            next += page_size;                   \
        }                                        \
        BULK                                     \
        return sink;                             \
    }
#define FIVE(x) x x x x x
#ifdef SMALL
#define BULK
#else
#define BULK FIVE(FIVE(sink = sink * 3 + 1;)) /* too much to inline */
#endif

char *next;
long page_size;
volatile long sink;

LINKAGE int first(long pages) BODY
LINKAGE int second(long pages) BODY

/* The same types, but other code. */
static __attribute__((noinline)) int other(long pages) {
    sink = pages;
    return page_size;
}

int start(long scale) {
    page_size = getpagesize();
    next = fresh(60);
    volatile int sum = sink = 0;
    other(scale);
#ifdef DROP_RESULTS /* gcc then clones the survivor */
    first(10 * scale), second(20 * scale), second(20 * scale);
#else
    sum += first(10 * scale) + second(20 * scale) + second(20 * scale);
#endif
    return sum & 0;
}

#ifndef LIBRARY
int main(int count, char **arguments) {
    warm_up();
    return start(count) + (arguments == NULL);
}
#endif
