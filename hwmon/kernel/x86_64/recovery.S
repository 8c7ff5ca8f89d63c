/* The routine of recovery.py. rbx points at the block: the mask, the first 15 words of user_regs_struct, the
   flags and rip. */

#define SYS_rt_sigprocmask 14
#define SYS_getpid 39
#define SIG_SETMASK 2

    .globl system_call, kept_bytes
    .set kept_bytes, 272

    /* A function returns to here, and a harmless call shows us its result. */
    mov %rax, %rdi
    mov $SYS_getpid, %eax
system_call:
    syscall

    /* Only a task that has lost its tracer gets this far. */
    mov %rbx, %rsp
    mov $SYS_rt_sigprocmask, %eax
    mov $SIG_SETMASK, %edi
    mov %rsp, %rsi
    xor %edx, %edx
    mov $8, %r10d
    syscall
    pop %rax
    .irp saved, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
    pop %\saved
    .endr
    popf
    ret $kept_bytes
