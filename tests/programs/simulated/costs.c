/* Each function makes a known number of thousands of stores in its own code, or of cache misses. */
#include <signal.h>
#include <string.h>

#include "pages.h"

static volatile int sink;
static volatile char table[64 * 100000];

INLINE void store(long thousands) {
    for (long n = 0; n < 1000 * thousands; n++) sink = 1; /* stores */
}

/* 1,000 of its own and 2,000 in leaf(), at each of five levels, which alternate with down(). */
KEEP void leaf(void) { store(2); }
KEEP void up(int depth);
KEEP void down(int depth) { up(depth), sink = 0; }
KEEP void up(int depth) {
    store(1), leaf();
    if (depth) down(depth - 1);
}

KEEP void large(void) { store(900); }
KEEP void small(void) { store(300); }
KEEP void wrapper(void) { large(), small(), sink = 0; }

/* Few instructions, and nearly all of the misses. */
KEEP int strides(void) {
    int sum = 0;
    for (long at = 0; at < 100000; at++) sum += table[64 * at]; /* misses */
    return sum;
}

KEEP void handler(int number) { store(7), leaf(), sink = 0; }

int main(void) {
    up(4), wrapper();
    signal(SIGUSR1, handler), raise(SIGUSR1);
    return strides();
}
