/* x86-64. A stub has closed the gate and moved to the probe's own stack when it calls `probe_entry`. */

#define RETURN_POP 8
#define STACK_BORROWED 0 /* bytes of the program's stack that a stub writes to */
#define CLOCK_CAN_BE_FORBIDDEN true
#define SYS_close 3
#define SYS_mmap 9
#define SYS_mprotect 10
#define SYS_munmap 11
#define SYS_rt_sigprocmask 14
#define SYS_madvise 28
#define SYS_socket 41
#define SYS_connect 42
#define SYS_sendto 44
#define SYS_recvmsg 47
#define SYS_exit 60
#define SYS_mlockall 151
#define SYS_prctl 157
#define SYS_arch_prctl 158
#define SYS_setrlimit 160
#define SYS_prlimit64 302
#define SYS_seccomp 317
#define SYS_pkey_mprotect 329
#define ARCH_SET_GS 0x1001

/* What `probe_entry` has saved. `stub` is where it returns to. */
struct saved {
    uint64_t arguments[4], others[6];
    struct thread *thread;
    uint64_t sp, target, stub;
};

#define GATE(field) "%gs:" NUMBER(field) "-" NUMBER(GS_ABOVE_GATE)

/* popf is slow, so the arithmetic flags travel in %ax. The C code leaves the direction flag alone. */
__asm__(
    ".globl probe_entry, probe_entry_end\n"
    "probe_entry:\n"
    "    endbr64\n"
    "    push " GATE(
        GATE_TARGET) "\n"
                     "    push " GATE(
                         GATE_SP) "\n"
                                  "    push " GATE(
                                      GATE_THREAD) "\n"
                                                   "    push %rax; lahf; seto %al; push %rax\n"
                                                   "    push %r11; push %r10; push %r9; push %r8; push %rcx; "
                                                   "push %rdx; push %rsi; push %rdi\n"
                                                   "    mov %rsp, %rdi\n"
                                                   "    call on_stub\n"
                                                   "    pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop "
                                                   "%r9; pop %r10; pop %r11\n"
                                                   "    test %al, %al; jz 1f\n"
                                                   "    pop %rax; add $0x7f, %al; sahf; pop %rax\n"
                                                   "    lea 24(%rsp), %rsp\n"
                                                   "    ret\n"
                                                   /* hwmon is dead. The stub's last two instructions, which
                                                      would open the gate again, are skipped. */
                                                   "1:  mov 40(%rsp), %rax\n"
                                                   "2:  add $7, %rax; cmpb $0x0f, (%rax); je 2b\n"
                                                   "    add $21, %rax; mov %rax, " GATE(
                                                       GATE_TARGET) "\n"
                                                                    "    pop %rax; add $0x7f, %al; sahf; pop "
                                                                    "%rax\n"
                                                                    "    mov " GATE(
                                                                        GATE_SP) ", %rsp\n"
                                                                                 "    jmp *" GATE(
                                                                                     GATE_TARGET) "\n"
                                                                                                  "probe_"
                                                                                                  "entry_end:"
                                                                                                  "\n"

                                                                                                  /* Copied to
                                                                                                     the end
                                                                                                     of each
                                                                                                     detour.
                                                                                                     hwmon
                                                                                                     stops the
                                                                                                     thread at
                                                                                                     the first
                                                                                                     system
                                                                                                     call, and
                                                                                                     skips it.
                                                                                                     The rest
                                                                                                     runs only
                                                                                                     if hwmon
                                                                                                     has gone,
                                                                                                     and gives
                                                                                                     the
                                                                                                     thread
                                                                                                     its
                                                                                                     signal
                                                                                                     mask
                                                                                                     back. */
                                                                                                  ".globl "
                                                                                                  "way_out, "
                                                                                                  "way_out_"
                                                                                                  "stop, "
                                                                                                  "way_out_"
                                                                                                  "mask, "
                                                                                                  "way_out_"
                                                                                                  "end\n"
                                                                                                  "way_out:\n"
                                                                                                  "    .set "
                                                                                                  "kept, 0\n"
                                                                                                  "    .irp "
                                                                                                  "register, "
                                                                                                  "rax, rcx, "
                                                                                                  "r11, rdi, "
                                                                                                  "rsi, rdx, "
                                                                                                  "r10\n"
                                                                                                  "    mov "
                                                                                                  "%\\registe"
                                                                                                  "r, " GATE(
                                                                                                      GATE_KEPT) "+kept; .set kept, kept + 8\n"
                                                                                                                 "    .endr\n"
                                                                                                                 "    mov $39, %eax; syscall\n" /* getpid */
                                                                                                                 "way_out_stop:\n"
                                                                                                                 "    mov $2, %edi; lea way_out_mask(%rip), %rsi; mov $0, %edx; mov $8, %r10d\n"
                                                                                                                 "    mov $" NUMBER(
                                                                                                                     SYS_rt_sigprocmask) ", %eax; syscall\n"
                                                                                                                                         "    .set kept, 0\n"
                                                                                                                                         "    .irp register, rax, rcx, r11, rdi, rsi, rdx, r10\n"
                                                                                                                                         "    mov " GATE(
                                                                                                                                             GATE_KEPT) "+kept, %\\register; .set kept, kept + 8\n"
                                                                                                                                                        "    .endr\n"
                                                                                                                                                        "    jmp way_out_end\n"
                                                                                                                                                        "way_out_mask: .quad 0\n"
                                                                                                                                                        "way_out_end:\n"

                                                                                                                                                        /* start_thread(flags, stack, where its id goes, function) */
                                                                                                                                                        "start_thread:\n"
                                                                                                                                                        "    mov %rcx, %r9; mov $56, %eax; syscall\n"
                                                                                                                                                        "    test %rax, %rax; jz 1f\n"
                                                                                                                                                        "    ret\n"
                                                                                                                                                        "1:  call *%r9\n");

/* The call is followed by a `nopl NUMBER(%rax)` for each probe. Returns what follows this one, or NULL. */
ALWAYS_INLINE const uint8_t *read_probe_number(const uint8_t *code, uint32_t *number) {
    if (code[0] != 0x0F) return NULL;
    __builtin_memcpy(number, code + 3, sizeof *number);
    return code + 7;
}

ALWAYS_INLINE uint64_t jump_target(const struct saved *saved) { return saved->target; }

/* Valid at a function's entry and at its return. */
ALWAYS_INLINE uint64_t return_address(const struct saved *saved) { return *(const uint64_t *)saved->sp; }

/* The manuals leave some flags undefined after the instruction that closes a gate, and stubs rely on its
   changing none but the carry. This tries every value of the flags on an open gate and on a closed one. */
long gates_keep_flags(void) {
    const uint64_t arithmetic = 0x8D5;
    for (uint64_t flags = 0; flags <= arithmetic; flags++) {
        for (uint32_t is_open = 0; is_open < 2 && !(flags & ~arithmetic); is_open++) {
            uint64_t after;
            uint32_t gate = is_open, *place = &gate;
            __asm__ volatile("lea -128(%%rsp), %%rsp; push %1; popf\n"
                             "lock btrl $0, (%2)\n"
                             "pushf; pop %0; lea 128(%%rsp), %%rsp"
                             : "=r"(after)
                             : "r"(flags), "r"(place)
                             : "cc", "memory");
            if ((after & arithmetic) != ((flags & ~1) | is_open)) return false;
        }
    }
    return true;
}

ALWAYS_INLINE uint64_t thread_pointer(void) {
    uint64_t base;
    __asm__ volatile("rdfsbase %0" : "=r"(base));
    return base;
}

ALWAYS_INLINE bool moves_the_gate(uint64_t system_call, const uint64_t *arguments) {
    return system_call == SYS_arch_prctl && (int)arguments[0] == ARCH_SET_GS;
}

ALWAYS_INLINE uint64_t read_ticks(void) { return __builtin_ia32_rdtsc(); }

ALWAYS_INLINE uint64_t read_hardware_counter(uint32_t number) { return __builtin_ia32_rdpmc(number); }

ALWAYS_INLINE void relax(void) { __builtin_ia32_pause(); }

ALWAYS_INLINE uint64_t saved_sp(const uint64_t *jmp_buf) { return jmp_buf[6]; }

/* Undoes glibc's PTR_MANGLE, whose key is in the thread's control block here. */
ALWAYS_INLINE uint64_t unmangle(uint64_t pointer, uint64_t guard) {
    if (thread_pointer()) guard = *(const uint64_t *)(thread_pointer() + 0x30);
    return (pointer >> 17 | pointer << 47) ^ guard;
}

ALWAYS_INLINE long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
