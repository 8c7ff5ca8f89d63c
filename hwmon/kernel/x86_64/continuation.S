/* Makes the rest of a call that a stop has cut short. rsp points at the frame of transfers/frame.py, which
   knows by these labels how far a stopped thread has come. */

#define RETURN_TO 8
#define MOVED 24
#define FIRST_RESULT 32
#define SECOND_RESULT 40
#define FIRST_LENGTH 48
#define POLL_RESULT 62
#define GIVE_UP_ON 64
#define FIRST_CALL 72
#define SECOND_CALL 128
#define OWN_CALL 144

    .globl wait, first_call, first_returned, second_returned, done, leaving, frame_bytes
    .set frame_bytes, 480

.macro load_arguments call
    mov \call + 8(%rsp), %rdi
    mov \call + 16(%rsp), %rsi
    mov \call + 24(%rsp), %rdx
    mov \call + 32(%rsp), %r10
    mov \call + 40(%rsp), %r8
    mov \call + 48(%rsp), %r9
.endm

.macro add_unless_error result
    mov \result(%rsp), %rcx
    add %rax, %rcx
    cmp %rax, %rcx
    cmovg %rcx, %rax
.endm

    /* The registers hold a call of ppoll. */
wait:
    syscall
    test %eax, %eax
    jle done
    mov POLL_RESULT(%rsp), %ax
    test %ax, GIVE_UP_ON(%rsp)
    jnz done

first_call:
    mov FIRST_CALL(%rsp), %eax
    load_arguments FIRST_CALL
    syscall
first_returned:
    mov %rax, FIRST_RESULT(%rsp)
    cmp FIRST_LENGTH(%rsp), %rax
    jne done
    mov FIRST_CALL(%rsp), %eax
    mov SECOND_CALL(%rsp), %rsi
    mov SECOND_CALL + 8(%rsp), %rdx
    syscall
second_returned:
    mov %rax, SECOND_RESULT(%rsp)

done:
    mov MOVED(%rsp), %rax
    add_unless_error FIRST_RESULT
    add_unless_error SECOND_RESULT
    load_arguments OWN_CALL
    /* Any system call leaves its return address in rcx. A ret would not match a shadow stack. */
    mov RETURN_TO(%rsp), %rcx
    popf
leaving:
    lea frame_bytes - 8(%rsp), %rsp
    notrack jmp *%rcx
    .balign 8
