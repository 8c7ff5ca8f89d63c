/* A fiber with 512 bytes of stack, right above other data, calls work() 20,000 times. It first reads a
   line, so that a test can attach while the only thread stands on that stack. */
#include "stacks.h"

#include <ucontext.h>

static struct {
    unsigned char neighbour[8192];
    _Alignas(16) char stack[512];
} memory;
static volatile long sum;

KEEP void work(long value) { sum += value; }

static void fiber(void) {
    char line[8];
    CHECK(read(0, line, sizeof line) > 0);
    for (int call = 0; call < 20000; call++) work(1);
}

int main(void) {
    static ucontext_t in_main, in_fiber;
    memset(memory.neighbour, PAINT, sizeof memory.neighbour);
    getcontext(&in_fiber);
    in_fiber.uc_stack = (stack_t){.ss_sp = memory.stack, .ss_size = sizeof memory.stack};
    in_fiber.uc_link = &in_main;
    makecontext(&in_fiber, fiber, 0);
    say_ready();
    swapcontext(&in_main, &in_fiber);
    printf("%ld bytes overwritten\n", overwritten(memory.neighbour, sizeof memory.neighbour));
    return sum != 20000;
}
