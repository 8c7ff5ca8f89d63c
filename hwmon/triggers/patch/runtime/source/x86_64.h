/* x86-64. The way from a stub into the C code is in x86_64.s. */

#define ASSEMBLY "x86_64.s"
#define RETURN_POP 8
#define INSTRUCTIONS_IN_A_NUMBER 1
#define STACK_BORROWED 0 /* bytes of the program's stack that a stub writes to */
#define FIRST_FIXED_COUNTER (1 << 30)
#define FIXED_COUNTERS_OF_ANY_CORE 3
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
#define PR_GET_TSC 25
#define PR_SET_TSC 26
#define PR_TSC_SIGSEGV 2
#define SECCOMP_MODE_STRICT 1
#define SECCOMP_SET_MODE_STRICT 0

/* What `probe_entry` has saved. `stub` is where it returns to. */
struct saved {
    uint64_t arguments[4], others[6];
    struct thread *thread;
    uint64_t sp, target, stub;
};

/* The call is followed by a `nopl NUMBER(%rax)` for each probe. Returns what follows this one, or NULL. */
ALWAYS_INLINE const uint8_t *read_probe_number(const uint8_t *code, uint32_t *number) {
    if (code[0] != 0x0F) return NULL;
    __builtin_memcpy(number, code + 3, sizeof *number);
    return code + 7;
}

ALWAYS_INLINE uint64_t seventh_argument(const struct saved *saved) {
    return ((const uint64_t *)saved->sp)[1];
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

/* After these, a stub cannot find its gate, or reading the CPU's ticks is fatal. */
ALWAYS_INLINE bool breaks_probes(uint64_t system_call, int option, uint64_t value) {
    if (system_call == SYS_arch_prctl) return option == ARCH_SET_GS;
    /* With any flags it fails, which is how libseccomp learns that the kernel has the call. */
    if (system_call == SYS_seccomp) return option == SECCOMP_SET_MODE_STRICT && !(uint32_t)value;
    if (system_call == SYS_prctl && option == PR_SET_SECCOMP) return value == SECCOMP_MODE_STRICT;
    return system_call == SYS_prctl && option == PR_SET_TSC && value == PR_TSC_SIGSEGV;
}

/* Otherwise a reading overtakes the loads before it, and their time goes to whatever comes next. */
ALWAYS_INLINE void finish_earlier_work(void) { __asm__ volatile("lfence" ::: "memory"); }

ALWAYS_INLINE uint64_t read_ticks(void) {
    finish_earlier_work();
    return __builtin_ia32_rdtsc();
}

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

ALWAYS_INLINE bool may_read_ticks(void) {
    int mode = 0;
    system_call(SYS_prctl, PR_GET_TSC, (long)&mode, 0, 0, 0, 0);
    return mode != PR_TSC_SIGSEGV;
}
