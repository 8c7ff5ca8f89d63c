/* Stacks on which every stray write shows. */
#pragma once
#include "common.h"

#define PAINT 0xa7

#ifdef __x86_64__
#define RETURN_ADDRESS_SIZE 8
#else
#define RETURN_ADDRESS_SIZE 0
#endif

/* Calls `function` with the stack pointer at `top`. Only the call instruction itself writes there. */
void call_on_stack(void *top, void (*function)(void));
__asm__(".text; .p2align 4; .globl call_on_stack; .type call_on_stack, %function\n"
        "call_on_stack:\n"
#ifdef __x86_64__
        "push %rbp; mov %rsp, %rbp\n"
        "mov %rdi, %rsp; call *%rsi\n"
        "mov %rbp, %rsp; pop %rbp; ret\n"
#else
        "stp x29, x30, [sp, -16]!; mov x29, sp\n"
        "mov sp, x0; blr x1\n"
        "mov sp, x29; ldp x29, x30, [sp], 16; ret\n"
#endif
        ".size call_on_stack, . - call_on_stack; .p2align 4\n");

INLINE long overwritten(const volatile unsigned char *painted, long size) {
    long bytes = 0;
    for (long at = 0; at < size; at++) bytes += painted[at] != PAINT;
    return bytes;
}
