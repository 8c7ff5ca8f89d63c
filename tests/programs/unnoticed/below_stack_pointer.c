/* Calls the named function 20,000 times on a painted stack. None of them uses any stack. It then prints how
   far below the function's stack pointer each changed byte lies: 1 is the nearest. */
#include "stacks.h"

static _Alignas(16) unsigned char stack[8192];
static volatile long first, second, third;

KEEP void leaf(void) { first++; }

KEEP void tail_call(void) {
    second++;
    leaf();
}

static void (*volatile pointer)(void) = leaf;

KEEP void indirect_tail_call(void) {
    third++;
    pointer();
}

INLINE void inlined(void) {
    second += 3;
    third += 5;
}

KEEP void around_inlined(void) {
    first++;
    inlined();
    first++;
}

int main(int argc, char **argv) {
    void (*function)(void) = leaf;
    if (!strcmp(argv[1], "tail_call")) function = tail_call;
    if (!strcmp(argv[1], "indirect_tail_call")) function = indirect_tail_call;
    if (!strcmp(argv[1], "inlined")) function = around_inlined;
    memset(stack, PAINT, sizeof stack);
    for (int call = 0; call < 20000; call++) call_on_stack(stack + sizeof stack, function);
    long size = sizeof stack - RETURN_ADDRESS_SIZE;
    for (long depth = 1; depth <= size; depth++)
        if (overwritten(stack + size - depth, 1)) printf("%ld\n", depth);
    return 0;
}
