/* arm64. x86_64.h explains the shared names. */

#define ASSEMBLY "aarch64.s"
#define RETURN_POP 0
#define INSTRUCTIONS_IN_A_NUMBER 2
#define STACK_BORROWED 32
#define FIRST_FIXED_COUNTER 31
#define FIXED_COUNTERS_OF_ANY_CORE 1
#define SYS_close 57
#define SYS_exit 93
#define SYS_rt_sigprocmask 135
#define SYS_setrlimit 164
#define SYS_prctl 167
#define SYS_socket 198
#define SYS_connect 203
#define SYS_sendto 206
#define SYS_recvmsg 212
#define SYS_munmap 215
#define SYS_mmap 222
#define SYS_mprotect 226
#define SYS_mlockall 230
#define SYS_madvise 233
#define SYS_prlimit64 261
#define SYS_seccomp 277
#define SYS_pkey_mprotect 288

struct saved {
    uint64_t arguments[4], x4_to_x15[12], x18, flags;
    struct thread *thread;
    uint64_t sp, gate, stub;
};

/* What a stub and `probe_entry` keep on the program's stack. No register is free to point anywhere else. */
struct borrowed_stack {
    uint64_t x16, link, target, x17;
};

/* The call is followed by `movz wzr` and `movk wzr` with the halves of each probe's number. */
ALWAYS_INLINE const uint8_t *read_probe_number(const uint8_t *code, uint32_t *number) {
    const uint32_t *words = (const uint32_t *)code;
    if (words[0] >> 24 != 0x52) return NULL;
    *number = (words[0] >> 5 & 0xFFFF) | words[1] >> 5 << 16;
    return code + 8;
}

ALWAYS_INLINE const struct borrowed_stack *borrowed_stack(const struct saved *saved) {
    return (const struct borrowed_stack *)saved->sp - 1;
}

ALWAYS_INLINE uint64_t seventh_argument(const struct saved *saved) { return saved->x4_to_x15[2]; }

ALWAYS_INLINE uint64_t jump_target(const struct saved *saved) { return borrowed_stack(saved)->target; }

/* It may be signed, in the upper bits. */
ALWAYS_INLINE uint64_t return_address(const struct saved *saved) {
    return borrowed_stack(saved)->link & 0xFFFFFFFFFFFF;
}

long gates_keep_flags(void) { return true; }

#define SYSTEM_REGISTER(name)                                                                                \
    ({                                                                                                       \
        uint64_t value;                                                                                      \
        __asm__ volatile("mrs %0, " name : "=r"(value));                                                     \
        value;                                                                                               \
    })

ALWAYS_INLINE uint64_t thread_pointer(void) { return SYSTEM_REGISTER("tpidr_el0"); }

#define may_read_ticks() true
#define breaks_probes(system_call, option, value) false

ALWAYS_INLINE void finish_earlier_work(void) { __asm__ volatile("dsb nshld; isb" ::: "memory"); }

ALWAYS_INLINE uint64_t read_ticks(void) {
    finish_earlier_work();
    return SYSTEM_REGISTER("cntvct_el0");
}

/* The counter's number is part of the instruction. Each takes the same number of steps, as own_steps.h needs.
   After the 31 general counters come that of cycles, and the fixed one of instructions. */
static uint64_t read_hardware_counter(uint32_t number) {
    uint64_t value;
    __asm__ volatile(
        "adr %0, 1f; add %0, %0, %1, lsl #3; br %0\n"
        "1: .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
        "mrs %0, pmevcntr\\n\\()_el0; b 2f\n"
        ".endr\n"
        "mrs %0, pmccntr_el0; b 2f\n"
        "mrs %0, s3_3_c9_c4_0; b 2f\n"
        "2:"
        : "=&r"(value)
        : "r"((uint64_t)(number < 32 ? number : 32)));
    return value;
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
