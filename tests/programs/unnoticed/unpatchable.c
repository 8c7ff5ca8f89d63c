/* Calls step_outer() as often as the argument says. Each call takes three page faults: one of its own, one in
   step_plain(), and one in step_unpatchable(). */
#include "common.h"

void step_unpatchable(char *page);
#ifdef __x86_64__
/* A loop's head is its second byte, and its neighbours leave no padding, so not even a short jump fits. */
__asm__(".text; .type before, @function; before: .fill 200, 1, 0xf4; .size before, 200\n"
        ".globl step_unpatchable; .type step_unpatchable, @function\n"
        "step_unpatchable: .cfi_startproc; cld\n"
        "1: incb (%rdi); cmpb $3, (%rdi); jne 1b\n"
        "ret; .cfi_endproc; .size step_unpatchable, . - step_unpatchable\n"
        ".type after, @function; after: .fill 200, 1, 0xf4; .size after, 200\n");
#else
/* A jump fits anywhere on arm64, but this function reads its own first instruction. */
__asm__(".text; .p2align 2; .globl step_unpatchable; .type step_unpatchable, %function\n"
        "step_unpatchable: .cfi_startproc\n"
        "1: ldr w1, 1b; str w1, [x0]\n"
        "ret; .cfi_endproc; .size step_unpatchable, . - step_unpatchable\n");
#endif

static long page_size;

KEEP void step_plain(volatile long *page) { *page = 1000; }

KEEP void step_outer(char *pages) {
    step_plain((long *)pages);
    step_unpatchable(pages + page_size);
    *(volatile char *)(pages + 2 * page_size) = 1;
}

int main(int argc, char **argv) {
    long calls = atol(argv[1]);
    char *pages = fresh(3 * calls);
    page_size = getpagesize();
    warm_up();
    if (argc > 2) wait_for_test();
    for (long call = 0; call < calls; call++) step_outer(pages + 3 * call * page_size);
    return 0;
}
