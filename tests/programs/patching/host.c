/* Preloaded or linked in. Before main, it makes room for stubs near one file and waits for the test.
   Then it counts, in a shared file: either the probes that call `entry`, or every instruction. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROOM (16L << 20)
#define LOW_BITS 0xfff /* of an address, which are the same in every run */

/* By the probe's number, which is the instruction's address in the file. */
struct record { unsigned runs, destinations, returns_to, unused; };
__attribute__((visibility("hidden"))) struct record *records;
__attribute__((visibility("hidden"))) void entry(void);
static unsigned long bias, base, record_count;

#ifdef __x86_64__
/* As the runtime's struct gate, which the stubs find 96 MiB below the GS base. All threads share this one. */
static unsigned long probe_stack[64];
__attribute__((visibility("hidden"))) struct { unsigned long is_open, sp, stack, thread, entry, target, rest[10]; } gate;

__asm__(".text; entry: pushfq; push %rax; push %rcx\n"
        "mov 24(%rsp), %rax; mov 3(%rax), %eax; shl $4, %rax; add records(%rip), %rax; incl (%rax)\n"
        "mov gate+40(%rip), %ecx; and $0xfff, %ecx; add %ecx, 4(%rax)\n"
        "mov gate+8(%rip), %rcx; mov (%rcx), %ecx; and $0xfff, %ecx; add %ecx, 8(%rax)\n"
        "pop %rcx; pop %rax; popfq; ret");

static void open_gate(void) {
    gate.is_open = 1;
    gate.stack = (unsigned long)(probe_stack + 64);
    gate.entry = (unsigned long)entry;
    syscall(SYS_arch_prctl, 0x1001 /* ARCH_SET_GS */, (char *)&gate + (96 << 20));
}

static void on_step(int number, siginfo_t *info, void *context) {
    static struct record *last;
    unsigned long pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    struct record *next = pc - bias < record_count ? &records[pc - bias] : NULL;
    if (next == last) return; /* A string instruction traps at each repeat. */
    if (last) last->destinations += pc & LOW_BITS;
    if (next) next->runs++;
    if (next && !memcmp((void *)pc, "\x0f\x05", 2)) (next += 2)->runs++; /* No trap follows a system call. */
    last = next;
}

static void count_every_instruction(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("sub $128, %rsp; pushfq; orq $0x100, (%rsp); popfq; add $128, %rsp");
}
#else
__asm__(".text; .balign 4; entry: hint 34; stp x0, x1, [sp, #-32]!; str x2, [sp, #16]\n"
        "ldp w1, w2, [x30]; ubfx w16, w1, #5, #16; ubfx w2, w2, #5, #16; orr w16, w16, w2, lsl #16\n"
        "adrp x0, records; ldr x0, [x0, :lo12:records]; add x0, x0, w16, uxtw #4\n"
        "ldr w1, [x0]; add w1, w1, #1; str w1, [x0]\n"
        "ldr w1, [x0, #4]; ldr w2, [sp, #48]; and w2, w2, #0xfff; add w1, w1, w2; str w1, [x0, #4]\n"
        "ldr w1, [x0, #8]; ldr w2, [sp, #40]; and w2, w2, #0xfff; add w1, w1, w2; str w1, [x0, #8]\n"
        "ldr x2, [sp, #16]; ldp x0, x1, [sp], #32; ret");

static void open_gate(void) {}
static void count_every_instruction(void) { abort(); }
#endif

static int find_file(struct dl_phdr_info *file, size_t size, void *name) {
    bias = file->dlpi_addr;
    base = (unsigned long)file->dlpi_phdr & -65536L;
    return strstr(file->dlpi_name, name) != NULL;
}

__attribute__((constructor(101))) static void wait_for_stubs(void) {
    int counts = open(getenv("HOST_COUNTS"), O_RDWR | O_CLOEXEC);
    char order, *room = MAP_FAILED;
    record_count = lseek(counts, 0, SEEK_END) / sizeof *records;
    records = mmap(NULL, record_count * sizeof *records, PROT_READ | PROT_WRITE, MAP_SHARED, counts, 0);
    close(counts);
    dl_iterate_phdr(find_file, getenv("HOST_FILE"));
    for (long step = 1; room == MAP_FAILED; step++) {
        char *place = (char *)base + (bias ? -step : step) * ROOM;
        room = mmap(place, ROOM, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    }
    open_gate();
    unsetenv("LD_PRELOAD");
    dprintf(1, "ready %lu %lu %lu\n", bias, (unsigned long)room, (unsigned long)entry);
    if (read(0, &order, 1) == 1 && order == 's') count_every_instruction();
}
