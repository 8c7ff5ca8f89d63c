/* Functions that keep nothing in their frames, and so look much the same whether optimised or not. */
#include <unistd.h>

#define KEEP __attribute__((noinline))

int counter;

KEEP void job(void) { counter++; }

KEEP int answer(void) { return 42; }

KEEP void only_calls(void) {
    job();
    getppid();
    job();
}

#ifndef __clang__
__attribute__((optimize("O2"))) int tuned(int number) { return number * counter + 1; }
#endif

int main(void) {
    only_calls();
    return 0;
}
