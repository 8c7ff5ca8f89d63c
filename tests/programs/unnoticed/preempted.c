/* Green threads: a timer's handler takes the CPU from one fiber, and the scheduler gives it to the next.
   Each line from the test runs 100 time slices. After each line, and after the fibers have ended, it prints
   the calls of work() so far.

   With an argument, it first parks the fibers: on x86-64, each after another instruction of work(). */
#include "signals.h"

#define FIBERS 8
#define STACK_SIZE (128 * 1024)

static struct {
    ucontext_t context;
    volatile long calls;
} fibers[FIBERS];
static ucontext_t scheduler;
static volatile int current, is_stepping, is_over;

KEEP long work(volatile long *value) { return *value * 7 + 3; }

/* Each fiber sets the timer itself, so that a slow switch cannot use up its time. */
static void begin_slice(void) {
    if (!is_over && !is_stepping) tick_soon();
}

static void fiber(void) {
    volatile long *calls = &fibers[current].calls;
    mask_signal(SIG_UNBLOCK, SIGALRM);
    begin_slice();
    if (is_stepping) raise(SIGTRAP);
    for (; !is_over; ++*calls) CHECK(work(calls) == *calls * 7 + 3);
}

static void on_tick(int number, siginfo_t *info, void *context) {
    swapcontext(&fibers[current].context, &scheduler);
    begin_slice();
}

static void run_slice(int number) {
    current = number;
    swapcontext(&scheduler, &fibers[number].context);
}

#ifdef __x86_64__
#define TRAP_FLAG 0x100

/* On some CPUs a timer never lands between a function's first instructions, so the fiber steps there. */
static void on_step(int number, siginfo_t *info, void *context) {
    static int steps_from_entry[FIBERS];
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags |= TRAP_FLAG;
    if (!steps_from_entry[current] && interrupted_pc(context) != (char *)work) return;
    if (steps_from_entry[current]++ <= current) return;
    *flags &= ~TRAP_FLAG;
    on_tick(number, info, context);
}
#endif

static void park(void) {
#ifdef __x86_64__
    handle(SIGTRAP, on_step);
    is_stepping = 1;
#endif
    for (int number = 0; number < FIBERS; number++) run_slice(number);
    is_stepping = 0;
    signal(SIGTRAP, SIG_DFL);
}

static void print_calls(void) {
    long calls = 0;
    for (int number = 0; number < FIBERS; number++) calls += fibers[number].calls;
    printf("%ld\n", calls);
}

int main(int argc, char **argv) {
    mask_signal(SIG_BLOCK, SIGALRM);
    handle(SIGALRM, on_tick);
    for (int number = 0; number < FIBERS; number++) {
        ucontext_t *context = &fibers[number].context;
        getcontext(context);
        context->uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
        context->uc_link = &scheduler;
        makecontext(context, fiber, 0);
    }
    if (argc > 1) park();
    say_ready();
    for (print_calls(); next_request(); print_calls())
        for (int slice = 0; slice < 100; slice++) run_slice(slice % FIBERS);
    is_over = 1;
    for (int number = 0; number < FIBERS; number++) run_slice(number);
    print_calls();
    return 0;
}
