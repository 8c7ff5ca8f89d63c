# A stub has closed the thread's gate and moved to the probe's own stack when it calls this.
# popf is slow, so the arithmetic flags travel in %ax. The C code leaves the direction flag alone.
    .globl probe_entry, probe_entry_end
probe_entry:
    endbr64
    push %gs:GATE_TARGET - GS_ABOVE_GATE
    push %gs:GATE_SP - GS_ABOVE_GATE
    push %gs:GATE_THREAD - GS_ABOVE_GATE
    push %rax; lahf; seto %al; push %rax
    push %r11; push %r10; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi
    mov %rsp, %rdi
    call on_stub
    pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9; pop %r10; pop %r11
    test %al, %al; jz 1f
    pop %rax; add $0x7f, %al; sahf; pop %rax
    lea 24(%rsp), %rsp
    ret
    # hwmon is dead. Go on behind the stub's numbers and its 21 bytes that would open the gate again.
1:  mov 40(%rsp), %rax
2:  add $7, %rax; cmpb $0x0f, (%rax); je 2b
    add $21, %rax; mov %rax, %gs:GATE_TARGET - GS_ABOVE_GATE
    pop %rax; add $0x7f, %al; sahf; pop %rax
    mov %gs:GATE_SP - GS_ABOVE_GATE, %rsp
    jmp *%gs:GATE_TARGET - GS_ABOVE_GATE
probe_entry_end:

# Copied to the end of each detour. hwmon stops the thread at the first system call, and skips that.
# The rest runs only if hwmon has gone, and gives the thread its signal mask back.
    .globl way_out, way_out_stop, way_out_mask
way_out:
    .set kept, GATE_KEPT - GS_ABOVE_GATE
    .irp register, rax, rcx, r11, rdi, rsi, rdx, r10
    mov %\register, %gs:kept; .set kept, kept + 8
    .endr
    mov $39, %eax; syscall # getpid
way_out_stop:
    mov $2, %edi; lea way_out_mask(%rip), %rsi; mov $0, %edx; mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax; syscall
    .irp register, r10, rdx, rsi, rdi, r11, rcx, rax
    .set kept, kept - 8; mov %gs:kept, %\register
    .endr
    jmp way_out_mask + 8
way_out_mask:
    .quad 0

# start_thread(flags, stack, where its id goes, function)
start_thread:
    mov %rcx, %r9; mov $56, %eax; syscall
    test %rax, %rax; jz 1f
    ret
1:  call *%r9
