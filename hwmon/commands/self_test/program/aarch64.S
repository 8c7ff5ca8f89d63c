/* The loops of main.c, with the rounds in x0 and the memory in x1. x86_64.S has the same
   number of each kind of instruction in a round. */

.macro function name
    .p2align 4
    .globl \name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* The no-op keeps the entry outside the rounds. */
.macro loop_function name
    function \name
    nop
.endm

.macro repeat_and_end name
    subs x0, x0, #1
    b.ne 1b
    ret
    end \name
.endm

.macro follow_chain name
    loop_function \name
1:  ldr x1, [x1]
    repeat_and_end \name
.endm

.macro system_call name, number
    function \name
    mov x8, #\number
    svc #0
    ret
    end \name
.endm

    .text

/* Each rotation waits for the one before, so a round takes at least eight cycles. */
loop_function rotate_bits
1:  .rept 8
    ror x2, x2, #3
    .endr
repeat_and_end rotate_bits

/* The top bit of a linear congruential generator decides the branch. */
loop_function branch_at_random
    mov x2, #1
    movz x3, #0x5851, lsl #48
    movk x3, #0xf42d, lsl #32
    movk x3, #0x4c95, lsl #16
    movk x3, #0x7f2d
1:  mul x2, x2, x3
    adds x2, x2, #1
    b.pl 2f
    nop
2:
repeat_and_end branch_at_random

follow_chain read_from_l1
follow_chain read_from_l2
follow_chain read_from_memory

loop_function write_to_l1
1:  str x0, [x1]
repeat_and_end write_to_l1

loop_function add_doubles
    movi v0.2d, #0
    movi v1.2d, #0
1:  fadd d0, d0, d0
    fadd v1.2d, v1.2d, v1.2d
repeat_and_end add_doubles

loop_function add_singles
    movi v0.2d, #0
    movi v1.2d, #0
1:  fadd s0, s0, s0
    fadd v1.4s, v1.4s, v1.4s
repeat_and_end add_singles

loop_function touch_pages
1:  strb w0, [x1]
    add x1, x1, #0x10000
repeat_and_end touch_pages

function flush_line
    dc civac, x0
    dsb sy
    ret
end flush_line

system_call sys_mmap, 222
system_call sys_madvise, 233
system_call sys_exit, 94

function _start
    .cfi_undefined x30
    ldr x0, [sp]
    add x1, sp, #8
    bl run
end _start

    .section .note.GNU-stack, "", %progbits
