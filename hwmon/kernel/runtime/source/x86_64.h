/* x86-64. The stubs in kernel/jumps/ say what is on the stack when they call `probe_entry`. */

#define RETURN_POP 8
#define RED_ZONE 128
#define SYS_close 3
#define SYS_mmap 9
#define SYS_munmap 11
#define SYS_rt_sigprocmask 14
#define SYS_madvise 28
#define SYS_socket 41
#define SYS_connect 42
#define SYS_sendto 44
#define SYS_recvmsg 47
#define SYS_exit 60
#define SYS_prctl 157
#define SYS_seccomp 317

/* What `probe_entry` has saved, and above it what the stub has. */
struct saved {
    uint64_t arguments[4], others[6], stub, number, target, red_zone[16];
};

/* popf is slow, so the arithmetic flags travel in %ax. The C code leaves the direction flag alone. */
__asm__(".globl probe_entry\n"
        "probe_entry:\n"
        "    endbr64\n"
        "    push %rax; lahf; seto %al; push %rax\n"
        "    push %r11; push %r10; push %r9; push %r8; push %rcx; push %rdx; push %rsi; push %rdi\n"
        "    mov %rsp, %rdi\n"
        "    call on_probe\n"
        "    pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r9; pop %r10; pop %r11\n"
        "    pop %rax; add $0x7f, %al; sahf; pop %rax\n"
        "    ret\n"

        /* start_thread(flags, stack, where its id goes, function) */
        "start_thread:\n"
        "    mov %rcx, %r9; mov $56, %eax; syscall\n"
        "    test %rax, %rax; jz 1f\n"
        "    ret\n"
        "1:  call *%r9\n"

        /* A function with probe 1 at its entry and probe 0 at its return, as stubs would call them. */
        "empty_function:\n"
        "    lea -136(%rsp), %rsp; push $1; call probe_entry; lea 144(%rsp), %rsp\n"
        "    jmp 2f\n"
        "2:  jmp 3f\n"
        "3:  lea -136(%rsp), %rsp; push $0; call probe_entry; lea 144(%rsp), %rsp\n"
        "    ret\n");

ALWAYS_INLINE uint64_t program_sp(const struct saved *saved) { return (uint64_t)(saved + 1); }

/* Valid at a function's entry and at its return. */
ALWAYS_INLINE uint64_t return_address(const struct saved *saved) { return *(const uint64_t *)(saved + 1); }

ALWAYS_INLINE uint64_t stack_pointer(void) {
    uint64_t sp;
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp));
    return sp;
}

ALWAYS_INLINE uint64_t thread_pointer(void) {
    uint64_t base;
    __asm__ volatile("rdfsbase %0" : "=r"(base));
    return base;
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
