/* The runtime is freestanding: no C library, no vector registers, and no address that needs relocating. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "layout.h"

_Static_assert(TABLES_AT + sizeof(struct tables) <= PRIVATE_AT, "the tables must fit");
_Static_assert(sizeof(struct gate) * MOST_THREADS == GUARDIAN_AT - GATES_AT, "the gates must fit");
_Static_assert(offsetof(struct mailbox, unknown_thread) == 8 && MOST_THREADS == 1 << 13, "as in aarch64.s");
_Static_assert(SLOTS_AT + ((FIRST_SLOT + MOST_SLOTS) / SLOTS_IN_A_ROW + 1) * SLOT_ROW_SIZE <=
                   BLOCK_SIZE_WITH_SLOTS,
               "the slots must fit");
_Static_assert(sizeof(struct slot) * SLOTS_IN_A_ROW == sizeof(struct gate),
               "a slot must lie as its gate does");
_Static_assert(sizeof((struct thread *)0)->record_chunks / sizeof(uint32_t) * RECORDS_PER_CHUNK ==
                   MOST_REGIONS,
               "each region must have a place for its record");
_Static_assert(MAILBOX_AT + sizeof(struct mailbox) <= BLOCK_SIZE, "the mailbox must fit");

#define HIDDEN __attribute__((visibility("hidden")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline, cold))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For a value that the kernel, hwmon or another thread may change. */
#define FRESH(place) (*(volatile __typeof__(place) *)&(place))
#define IN_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

extern HIDDEN char block[]; /* The first byte of the code. */

#define tables ((const struct tables *)(block + TABLES_AT))
#define private ((struct private *)(block + PRIVATE_AT))
#define guardian ((const uint32_t *)(block + GUARDIAN_AT))
#define mailbox ((struct mailbox *)(block + MAILBOX_AT))

#define AT(thread, type, offset) ((type *)((char *)(thread) + (offset)))
#define OFFSET(thread, pointer) ((uint32_t)((char *)(pointer) - (char *)(thread)))

#define SMALLEST_PAGE 4096
#define PR_SET_SECCOMP 22

/* The places of a gate's fields, for the assembler. */
#define GATE_SP 8
#define GATE_STACK 16
#define GATE_THREAD 24
#define GATE_TARGET 40
#define GATE_KEPT 56
_Static_assert(offsetof(struct gate, sp) == GATE_SP && offsetof(struct gate, stack) == GATE_STACK &&
                   offsetof(struct gate, thread) == GATE_THREAD &&
                   offsetof(struct gate, target) == GATE_TARGET &&
                   offsetof(struct gate, kept_registers) == GATE_KEPT,
               "the assembler must find a gate's fields");

/* Whether a reading that a switch has spoilt may be repeated. Once hwmon is leaving it may stop the thread
   to skip each reading of the ticks, and each such stop is a switch, so the loop would never end. */
ALWAYS_INLINE bool may_try_again(void) { return FRESH(private->on); }

/* Takes a page's write fault, and changes nothing. The compiler must not know that it adds 0. */
ALWAYS_INLINE void touch_word(uint64_t address) {
    uint32_t zero = 0;
    __asm__("" : "+r"(zero));
    __atomic_fetch_add((volatile uint32_t *)address, zero, __ATOMIC_RELAXED);
}

#ifdef __x86_64__
#include "x86_64.h"
#else
#include "aarch64.h"
#endif

#define TEXT(value) #value
#define SET(name) ".set " #name ", " TEXT(name) "\n"
__asm__(SET(PRIVATE_AT) SET(KEYS_AT) SET(GATES_AT) SET(GUARDIAN_AT) SET(MAILBOX_AT) SET(GS_ABOVE_GATE));
__asm__(SET(GATE_SP) SET(GATE_STACK) SET(GATE_THREAD) SET(GATE_TARGET) SET(GATE_KEPT)
            SET(SYS_rt_sigprocmask));
__asm__(".include \"" ASSEMBLY "\"");
