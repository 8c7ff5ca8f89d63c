/* arm64. x86_64.h explains the shared names. */

#define RETURN_POP 0
#define STACK_BORROWED 32
#define CLOCK_CAN_BE_FORBIDDEN false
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

/* With two registers, and without changing the flags, this finds the gate of the thread's pointer. A key is
   1 << 63 | the gate's number << 48 | the pointer. gates.py chooses the first slot in the same way. */
__asm__(".globl probe_entry, probe_entry_end\n"
        "probe_entry:\n"
        "    str x17, [sp, #24]\n"
        "0:  mrs x17, tpidr_el0; eor x17, x17, x17, lsr #13; ubfx x17, x17, #12, #13\n"
        "1:  adrp x16, block + " NUMBER(
            KEYS_AT) "; ldr x17, [x16, x17, lsl #3]\n"
                     "    cbz x17, 5f\n"
                     "    mrs x16, tpidr_el0; ubfx x16, x16, #0, #48; eor x17, x17, x16\n"
                     "    lsl x16, x17, #16; ubfx x17, x17, #48, #13\n"
                     "    cbz x16, 2f\n"
                     "    add x17, x17, #1; ubfx x17, x17, #0, #13; b 1b\n"
                     "2:  adrp x16, block + " NUMBER(GATES_AT) "; add x16, x16, x17, lsl #7\n"
                                                               "3:  ldxr w17, [x16]; cbz w17, 4f; stxr w17, "
                                                               "wzr, [x16]; cbnz w17, 3b\n"
                                                               "    add x17, sp, #32; str x17, [x16, "
                                                               "#" NUMBER(GATE_SP) "]\n"
                                                                                   "    ldr x17, [x16, "
                                                                                   "#" NUMBER(GATE_STACK) "];"
                                                                                                          " m"
                                                                                                          "ov"
                                                                                                          " s"
                                                                                                          "p,"
                                                                                                          " x"
                                                                                                          "17"
                                                                                                          "\n"
                                                                                                          "  "
                                                                                                          "  "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x1"
                                                                                                          "6,"
                                                                                                          " x"
                                                                                                          "30"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "-1"
                                                                                                          "6]"
                                                                                                          "!"
                                                                                                          "\n"
                                                                                                          "  "
                                                                                                          "  "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x0"
                                                                                                          ", "
                                                                                                          "x1"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "-1"
                                                                                                          "60"
                                                                                                          "]!"
                                                                                                          "; "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x2"
                                                                                                          ", "
                                                                                                          "x3"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "16"
                                                                                                          "];"
                                                                                                          " s"
                                                                                                          "tp"
                                                                                                          " x"
                                                                                                          "4,"
                                                                                                          " x"
                                                                                                          "5,"
                                                                                                          " ["
                                                                                                          "sp"
                                                                                                          ", "
                                                                                                          "#3"
                                                                                                          "2]"
                                                                                                          "; "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x6"
                                                                                                          ", "
                                                                                                          "x7"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "48"
                                                                                                          "]"
                                                                                                          "\n"
                                                                                                          "  "
                                                                                                          "  "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x8"
                                                                                                          ", "
                                                                                                          "x9"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "64"
                                                                                                          "];"
                                                                                                          " s"
                                                                                                          "tp"
                                                                                                          " x"
                                                                                                          "10"
                                                                                                          ", "
                                                                                                          "x1"
                                                                                                          "1,"
                                                                                                          " ["
                                                                                                          "sp"
                                                                                                          ", "
                                                                                                          "#8"
                                                                                                          "0]"
                                                                                                          "; "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x1"
                                                                                                          "2,"
                                                                                                          " x"
                                                                                                          "13"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "96"
                                                                                                          "]"
                                                                                                          "\n"
                                                                                                          "  "
                                                                                                          "  "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x1"
                                                                                                          "4,"
                                                                                                          " x"
                                                                                                          "15"
                                                                                                          ", "
                                                                                                          "[s"
                                                                                                          "p,"
                                                                                                          " #"
                                                                                                          "11"
                                                                                                          "2]"
                                                                                                          "; "
                                                                                                          "mr"
                                                                                                          "s "
                                                                                                          "x0"
                                                                                                          ", "
                                                                                                          "nz"
                                                                                                          "cv"
                                                                                                          "; "
                                                                                                          "st"
                                                                                                          "p "
                                                                                                          "x1"
                                                                                                          "8,"
                                                                                                          " x"
                                                                                                          "0,"
                                                                                                          " ["
                                                                                                          "sp"
                                                                                                          ", "
                                                                                                          "#1"
                                                                                                          "28"
                                                                                                          "]"
                                                                                                          "\n"
                                                                                                          "  "
                                                                                                          "  "
                                                                                                          "ld"
                                                                                                          "r "
                                                                                                          "x0"
                                                                                                          ", "
                                                                                                          "[x"
                                                                                                          "16"
                                                                                                          ", "
                                                                                                          "#" NUMBER(GATE_THREAD) "]; ldr x1, [x16, #" NUMBER(GATE_SP) "]; stp x0, x1, [sp, #144]\n"
                                                                                                                                                                       "    mov x0, sp\n"
                                                                                                                                                                       "    bl on_stub\n"
                                                                                                                                                                       "    and w17, w0, #1\n"
                                                                                                                                                                       "    ldp x18, x0, [sp, #128]; msr nzcv, x0; ldp x14, x15, [sp, #112]\n"
                                                                                                                                                                       "    ldp x12, x13, [sp, #96]; ldp x10, x11, [sp, #80]; ldp x8, x9, [sp, #64]\n"
                                                                                                                                                                       "    ldp x6, x7, [sp, #48]; ldp x4, x5, [sp, #32]; ldp x2, x3, [sp, #16]; ldp x0, x1, [sp], #160\n"
                                                                                                                                                                       "    ldr x16, [sp]; ldr x30, [sp, #8]\n"
                                                                                                                                                                       "    cbz w17, 6f\n"
                                                                                                                                                                       "    ldr x17, [x16, #" NUMBER(
                                                                                                                                                                           GATE_SP) "]; sub sp, x17, #32\n"
                                                                                                                                                                                    "    mov w17, #1; stlr w17, [x16]\n"
                                                                                                                                                                                    "4:  ldr x17, [sp, #24]\n"
                                                                                                                                                                                    "    ret\n"
                                                                                                                                                                                    /* hwmon knows each thread from its birth, but a thread may set its pointer later. */
                                                                                                                                                                                    "5:  adrp x16, block + " NUMBER(
                                                                                                                                                                                        PRIVATE_AT) "; ldr x17, [x16]; cbz x17, 4b\n"
                                                                                                                                                                                                    "    adrp x16, block + " NUMBER(
                                                                                                                                                                                                        GUARDIAN_AT) "; ldr w17, [x16]; tbnz w17, #30, 4b\n"
                                                                                                                                                                                                                     "    adrp x16, block + " NUMBER(MAILBOX_AT) "; mrs x17, tpidr_el0; orr x17, x17, #1; str x17, [x16, #8]\n"
                                                                                                                                                                                                                                                                 "    yield; b 0b\n"
                                                                                                                                                                                                                                                                 /* hwmon is dead, and the gate stays closed. */
                                                                                                                                                                                                                                                                 "6:  ldr x17, [x16, #" NUMBER(GATE_SP) "]; sub sp, x17, #32; b 4b\n"
                                                                                                                                                                                                                                                                                                        "probe_entry_end:\n"

                                                                                                                                                                                                                                                                                                        ".globl way_out, way_out_stop, way_out_mask, way_out_end\n"
                                                                                                                                                                                                                                                                                                        "way_out:\n"
                                                                                                                                                                                                                                                                                                        "    stp x0, x8, [sp, #-16]!\n"
                                                                                                                                                                                                                                                                                                        "    mov x8, #172; svc #0\n" /* getpid */
                                                                                                                                                                                                                                                                                                        "way_out_stop:\n"
                                                                                                                                                                                                                                                                                                        "    stp x1, x2, [sp, #-32]!; str x3, [sp, #16]\n"
                                                                                                                                                                                                                                                                                                        "    mov x0, #2; adr x1, way_out_mask; mov x2, #0; mov x3, #8\n"
                                                                                                                                                                                                                                                                                                        "    mov x8, #" NUMBER(SYS_rt_sigprocmask) "; svc #0\n"
                                                                                                                                                                                                                                                                                                                                                   "    ldr x3, [sp, #16]; ldp x1, x2, [sp], #32; ldp x0, x8, [sp], #16\n"
                                                                                                                                                                                                                                                                                                                                                   "    b way_out_end\n"
                                                                                                                                                                                                                                                                                                                                                   "way_out_mask: .quad 0\n"
                                                                                                                                                                                                                                                                                                                                                   "way_out_end:\n"

                                                                                                                                                                                                                                                                                                                                                   "start_thread:\n"
                                                                                                                                                                                                                                                                                                                                                   "    mov x9, x3; mov x8, #220; svc #0\n"
                                                                                                                                                                                                                                                                                                                                                   "    cbz x0, 1f\n"
                                                                                                                                                                                                                                                                                                                                                   "    ret\n"
                                                                                                                                                                                                                                                                                                                                                   "1:  blr x9\n");

/* The call is followed by `movz wzr` and `movk wzr` with the halves of each probe's number. */
ALWAYS_INLINE const uint8_t *read_probe_number(const uint8_t *code, uint32_t *number) {
    const uint32_t *words = (const uint32_t *)code;
    if (words[0] >> 24 != 0x52) return NULL;
    *number = words[0] >> 5 & 0xFFFF; /* The runtime has no more probes than fit in the first half. */
    return code + 8;
}

ALWAYS_INLINE const struct borrowed_stack *borrowed_stack(const struct saved *saved) {
    return (const struct borrowed_stack *)saved->sp - 1;
}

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

ALWAYS_INLINE bool moves_the_gate(uint64_t system_call, const uint64_t *arguments) {
    (void)system_call;
    (void)arguments;
    return false;
}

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
