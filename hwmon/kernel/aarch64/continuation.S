/* Makes the rest of a call that a stop has cut short. sp points at the frame of transfers/frame.py, which
   knows by these labels how far a stopped thread has come. No instruction here sets the flags. */

#define KEPT 0
#define EXIT 16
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

    /* The registers hold a call of ppoll. */
wait:
    svc 0
    sub x0, x0, 1
    cbnz x0, done
    ldrh w0, [sp, POLL_RESULT]
    ldr x1, [sp, GIVE_UP_ON]
    and x0, x0, x1
    cbnz x0, done

first_call:
    ldp x8, x0, [sp, FIRST_CALL]
    ldp x1, x2, [sp, FIRST_CALL + 16]
    ldp x3, x4, [sp, FIRST_CALL + 32]
    ldr x5, [sp, FIRST_CALL + 48]
    svc 0
first_returned:
    str x0, [sp, FIRST_RESULT]
    ldr x1, [sp, FIRST_LENGTH]
    sub x1, x1, x0
    cbnz x1, done
    ldr x0, [sp, FIRST_CALL + 8]
    ldp x1, x2, [sp, SECOND_CALL]
    svc 0
second_returned:
    str x0, [sp, SECOND_RESULT]

done:
    ldp x17, x0, [sp, EXIT]
    ldp x1, x2, [sp, FIRST_RESULT]
    bic x1, x1, x1, asr 63 /* An error counts as 0. */
    bic x2, x2, x2, asr 63
    add x0, x0, x1
    add x0, x0, x2
    ldr x8, [sp, OWN_CALL]
    ldp x1, x2, [sp, OWN_CALL + 16]
    ldp x3, x4, [sp, OWN_CALL + 32]
    ldr x5, [sp, OWN_CALL + 48]
    br x17
    .balign 8

    /* A system call keeps every register but x0, and only a direct branch needs none. So each place that is
       returned to gets an exit, whose last instruction continuation.py writes. */
leaving:
    .rept 6
    hint 36 /* bti j */
    ldr x17, [sp, KEPT]
    add sp, sp, frame_bytes
    udf 0
    .endr
