// With two registers, and without changing the flags, this finds the gate of the thread's pointer.
// A key is 1 << 63 | the gate's number << 48 | the pointer. gates.py chooses the first slot in the same way.
    .globl probe_entry, probe_entry_end
probe_entry:
    str x17, [sp, #24]
0:  mrs x17, tpidr_el0; eor x17, x17, x17, lsr #13; ubfx x17, x17, #12, #13
1:  adrp x16, block + KEYS_AT; ldr x17, [x16, x17, lsl #3]
    cbz x17, 5f
    mrs x16, tpidr_el0; ubfx x16, x16, #0, #48; eor x17, x17, x16
    lsl x16, x17, #16; ubfx x17, x17, #48, #13
    cbz x16, 2f
    add x17, x17, #1; ubfx x17, x17, #0, #13; b 1b
    // Close the gate, and move to the probe's own stack.
2:  adrp x16, block + GATES_AT; add x16, x16, x17, lsl #7
3:  ldxr w17, [x16]; cbz w17, 4f; stxr w17, wzr, [x16]; cbnz w17, 3b
    add x17, sp, #32; str x17, [x16, #GATE_SP]
    ldr x17, [x16, #GATE_STACK]; mov sp, x17
    stp x16, x30, [sp, #-16]!
    stp x0, x1, [sp, #-160]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]
    stp x8, x9, [sp, #64]; stp x10, x11, [sp, #80]; stp x12, x13, [sp, #96]
    stp x14, x15, [sp, #112]; mrs x0, nzcv; stp x18, x0, [sp, #128]
    ldr x0, [x16, #GATE_THREAD]; ldr x1, [x16, #GATE_SP]; stp x0, x1, [sp, #144]
    mov x0, sp
    bl on_stub
    and w17, w0, #1
    ldp x18, x0, [sp, #128]; msr nzcv, x0; ldp x14, x15, [sp, #112]
    ldp x12, x13, [sp, #96]; ldp x10, x11, [sp, #80]; ldp x8, x9, [sp, #64]
    ldp x6, x7, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #160
    ldp x16, x30, [sp]
    cbz w17, 6f
    ldr x17, [x16, #GATE_SP]; sub sp, x17, #32
    mov w17, #1; stlr w17, [x16]
4:  ldr x17, [sp, #24]
    ret
    // hwmon knows each thread from its birth, but a thread may set its pointer later. It waits for a gate.
5:  adrp x16, block + PRIVATE_AT; ldr x17, [x16]; cbz x17, 4b
    adrp x16, block + GUARDIAN_AT; ldr w17, [x16]; tbnz w17, #30, 4b
    adrp x16, block + MAILBOX_AT; mov x17, #1; str x17, [x16, #8]
    yield; b 0b
    // hwmon is dead, and the gate stays closed.
6:  ldr x17, [x16, #GATE_SP]; sub sp, x17, #32; b 4b
probe_entry_end:

// x86_64.s explains the rest.
    .globl way_out, way_out_stop, way_out_mask
way_out:
    stp x0, x8, [sp, #-16]!
    mov x8, #172; svc #0 // getpid
way_out_stop:
    stp x1, x2, [sp, #-32]!; str x3, [sp, #16]
    mov x0, #2; adr x1, way_out_mask; mov x2, #0; mov x3, #8
    mov x8, #SYS_rt_sigprocmask; svc #0
    ldr x3, [sp, #16]; ldp x1, x2, [sp], #32; ldp x0, x8, [sp], #16
    b way_out_mask + 8
way_out_mask:
    .quad 0

start_thread:
    mov x9, x3; mov x8, #220; svc #0
    cbz x0, 1f
    ret
1:  blr x9
