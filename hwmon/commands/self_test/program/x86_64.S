/* The loops of main.c, with the rounds in %rdi and the memory in %rsi. aarch64.S has the same
   number of each kind of instruction in a round. */

.macro function name
    .p2align 4
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* The no-ops leave room for a jump at the entry and at the return, outside the rounds. */
.macro loop_function name
    function \name
    nopl 0(%rax, %rax, 1)
    nop
.endm

.macro repeat_and_end name
    dec %rdi
    jnz 1b
    nopl 0(%rax, %rax, 1)
    nop
    ret
    end \name
.endm

.macro follow_chain name
    loop_function \name
1:  mov (%rsi), %rsi
    repeat_and_end \name
.endm

.macro system_call name, number
    function \name
    mov %rcx, %r10
    mov $\number, %eax
    syscall
    ret
    end \name
.endm

    .text

/* Each rotation waits for the one before, so a round takes at least eight cycles. */
loop_function rotate_bits
1:  .rept 8
    ror $3, %rax
    .endr
repeat_and_end rotate_bits

/* The top bit of a linear congruential generator decides the branch. */
loop_function branch_at_random
    mov $1, %eax
    movabs $6364136223846793005, %rcx
1:  imul %rcx, %rax
    add $1, %rax
    jns 2f
    nop
2:
repeat_and_end branch_at_random

follow_chain read_from_l1
follow_chain read_from_l2
follow_chain read_from_memory

loop_function write_to_l1
1:  mov %rdi, (%rsi)
repeat_and_end write_to_l1

loop_function add_doubles
    pxor %xmm0, %xmm0
    pxor %xmm1, %xmm1
1:  addsd %xmm0, %xmm0
    addpd %xmm1, %xmm1
repeat_and_end add_doubles

loop_function add_singles
    pxor %xmm0, %xmm0
    pxor %xmm1, %xmm1
1:  addss %xmm0, %xmm0
    addps %xmm1, %xmm1
repeat_and_end add_singles

loop_function touch_pages
1:  movb $1, (%rsi)
    add $0x10000, %rsi
repeat_and_end touch_pages

function flush_line
    clflush (%rdi)
    mfence
    ret
end flush_line

system_call sys_mmap, 9
system_call sys_madvise, 28
system_call sys_exit, 231

function _start
    .cfi_undefined %rip
    mov (%rsp), %rdi
    lea 8(%rsp), %rsi
    call run
end _start

    .section .note.GNU-stack, "", @progbits
