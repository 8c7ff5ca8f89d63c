/* nested CALLS: outer() calls inner() so many times, directly and through a tail call. */
#include <stdlib.h>

__attribute__((noipa)) long inner(long n) { return n * 3 + (n >> 2) + (n >> 7); }

__attribute__((noipa)) long passing(long n) { return inner(n * 5 + (n >> 3)); }

__attribute__((noipa)) long outer(long calls) {
    long sum = 0;
    for (long n = 0; n < calls; n++) sum += inner(n) + passing(n);
    return sum;
}

int main(int argc, char **argv) { return outer(atol(argv[argc - 1])) == -1; }
