/* FUNCTIONS is a file with a line EACH(number) for each function, which is called ten times. One more
   function makes an indirect tail call. Then the libraries that are given are loaded. */
#include <dlfcn.h>
#include <stdlib.h>

volatile long sum;

#define EACH(number) \
    void fn##number(void) { sum += number; }
#include FUNCTIONS
#undef EACH

#define EACH(number) fn##number,
void (*volatile table[])(void) = {
#include FUNCTIONS
};

static void far_end(void) { sum--; }
void (*volatile onward)(void) = far_end;

__attribute__((noinline)) void fn_tail_call(void) {
    sum++;
    onward();
}

int main(int argc, char **argv) {
    for (int round = 0; round < 10; round++) {
        for (size_t at = 0; at < sizeof table / sizeof *table; at++) table[at]();
        fn_tail_call();
    }
    for (int at = 1; at < argc; at++)
        if (!dlopen(argv[at], RTLD_NOW)) abort();
    return 0;
}
