/* arm64. x86_64.h explains the shared names. */

#define RETURN_POP 0
#define RED_ZONE 0
#define SYS_close 57
#define SYS_exit 93
#define SYS_rt_sigprocmask 135
#define SYS_prctl 167
#define SYS_socket 198
#define SYS_connect 203
#define SYS_sendto 206
#define SYS_recvmsg 212
#define SYS_munmap 215
#define SYS_mmap 222
#define SYS_madvise 233
#define SYS_seccomp 277

struct saved {
    uint64_t arguments[4], x4_to_x15[12], number, x17, x18, flags, frame_pointer, stub;
    uint64_t x16, link, target, padding;
};

__asm__(".globl probe_entry\n"
        "probe_entry:\n"
        "    stp x0, x1, [sp, #-176]!; stp x2, x3, [sp, #16]; stp x4, x5, [sp, #32]; stp x6, x7, [sp, #48]\n"
        "    stp x8, x9, [sp, #64]; stp x10, x11, [sp, #80]; stp x12, x13, [sp, #96]\n"
        "    stp x14, x15, [sp, #112]; stp x16, x17, [sp, #128]\n"
        "    mrs x0, nzcv; stp x18, x0, [sp, #144]; stp x29, x30, [sp, #160]\n"
        "    mov x0, sp\n"
        "    bl on_probe\n"
        "    ldp x29, x30, [sp, #160]; ldp x18, x0, [sp, #144]; msr nzcv, x0\n"
        "    ldp x16, x17, [sp, #128]; ldp x14, x15, [sp, #112]\n"
        "    ldp x12, x13, [sp, #96]; ldp x10, x11, [sp, #80]; ldp x8, x9, [sp, #64]\n"
        "    ldp x6, x7, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #176\n"
        "    ret\n"

        "start_thread:\n"
        "    mov x9, x3; mov x8, #220; svc #0\n"
        "    cbz x0, 1f\n"
        "    ret\n"
        "1:  blr x9\n"

        "empty_function:\n"
        "    stp x16, x30, [sp, #-32]!; mov w16, #1; bl probe_entry; ldp x16, x30, [sp], #32\n"
        "    b 2f\n"
        "2:  b 3f\n"
        "3:  stp x16, x30, [sp, #-32]!; mov w16, #0; bl probe_entry; ldp x16, x30, [sp], #32\n"
        "    ret\n");

ALWAYS_INLINE uint64_t program_sp(const struct saved *saved) { return (uint64_t)(saved + 1); }

/* It may be signed, in the upper bits. */
ALWAYS_INLINE uint64_t return_address(const struct saved *saved) { return saved->link & 0xFFFFFFFFFFFF; }

#define SYSTEM_REGISTER(name)                                                                                \
    ({                                                                                                       \
        uint64_t value;                                                                                      \
        __asm__ volatile("mrs %0, " name : "=r"(value));                                                     \
        value;                                                                                               \
    })

ALWAYS_INLINE uint64_t stack_pointer(void) {
    uint64_t sp;
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    return sp;
}

ALWAYS_INLINE uint64_t thread_pointer(void) { return SYSTEM_REGISTER("tpidr_el0"); }

ALWAYS_INLINE uint64_t read_ticks(void) {
    __asm__ volatile("isb");
    return SYSTEM_REGISTER("cntvct_el0");
}

/* The counter's number is part of the instruction. */
#define COUNTER(n)                                                                                           \
    case n:                                                                                                  \
        return SYSTEM_REGISTER("pmevcntr" #n "_el0");

static uint64_t read_hardware_counter(uint32_t number) {
    switch (number) {
        /* clang-format off */
    COUNTER(0) COUNTER(1) COUNTER(2) COUNTER(3) COUNTER(4) COUNTER(5) COUNTER(6) COUNTER(7)
    COUNTER(8) COUNTER(9) COUNTER(10) COUNTER(11) COUNTER(12) COUNTER(13) COUNTER(14) COUNTER(15)
    COUNTER(16) COUNTER(17) COUNTER(18) COUNTER(19) COUNTER(20) COUNTER(21) COUNTER(22) COUNTER(23)
    COUNTER(24) COUNTER(25) COUNTER(26) COUNTER(27) COUNTER(28) COUNTER(29) COUNTER(30)
        /* clang-format on */
        case 31:
        return SYSTEM_REGISTER("pmccntr_el0");
        default : return SYSTEM_REGISTER("s3_3_c9_c4_0"); /* pmicntr_el0, the fixed instruction counter */
    }
}

ALWAYS_INLINE void relax(void) { __asm__ volatile("yield"); }

ALWAYS_INLINE uint64_t saved_sp(const uint64_t *jmp_buf) { return jmp_buf[13]; }

ALWAYS_INLINE uint64_t unmangle(uint64_t pointer, uint64_t guard) { return pointer ^ guard; }

ALWAYS_INLINE long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}
