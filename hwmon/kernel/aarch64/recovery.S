/* The routine of recovery.py. sp points at the frame. rt_sigreturn forgets how much is left of a sleep, so
   that is finished first. */

#define SYS_restart_syscall 128
#define SYS_rt_sigprocmask 135
#define SYS_rt_sigreturn 139
#define SYS_getpid 172
#define SIG_SETMASK 2

/* Places in the frame. */
#define IS_IN_A_SLEEP 0
#define UC_SIGMASK 168
#define SAVED_X0 312

    .globl system_call

    mov x8, SYS_getpid
system_call:
    svc 0

    ldr x0, [sp, IS_IN_A_SLEEP]
    cbz x0, 1f
    mov x0, SIG_SETMASK
    add x1, sp, UC_SIGMASK
    mov x2, 0
    mov x3, 8
    mov x8, SYS_rt_sigprocmask
    svc 0
    mov x8, SYS_restart_syscall
    svc 0
    str x0, [sp, SAVED_X0]
1:  mov x8, SYS_rt_sigreturn
    svc 0
