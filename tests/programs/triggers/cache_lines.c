/* Loops at known distances from where breakpoints go. Build with -Os -fno-toplevel-reorder.
   A function that is not aligned follows the one before it, in the same cache line. */
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "../pages.h"

#define STARTS_A_LINE KEEP __attribute__((aligned(64)))
#define A_LINE_OF_NOPS() __asm__ volatile(".rept 64; nop; .endr")
/* A loop that began at a function's entry would hit the breakpoint in each round. */
#define SPIN(rounds)         \
    __asm__ volatile("nop"); \
    for (long left = rounds; left; left--) __asm__ volatile("")

static volatile long ticks;

STARTS_A_LINE void nothing(void) {}
void (*volatile anything)(void) = nothing;

STARTS_A_LINE void leaf(long rounds) { SPIN(rounds); }

STARTS_A_LINE void calls_anything(long rounds) {
    SPIN(rounds);
    anything();
    __asm__ volatile("");
}

STARTS_A_LINE void far_from_both_ends(long rounds) {
    A_LINE_OF_NOPS();
    SPIN(rounds);
    A_LINE_OF_NOPS();
    anything();
    __asm__ volatile("");
}

STARTS_A_LINE void neighbour(long rounds) { SPIN(rounds); }
KEEP void calls_neighbour(long rounds) {
    neighbour(rounds);
    anything();
    __asm__ volatile("");
}

STARTS_A_LINE void unrelated(long rounds) { SPIN(rounds); }
KEEP void ignores_neighbour(long rounds) { __asm__ volatile(""); }

STARTS_A_LINE void step(void) { __asm__ volatile(""); }
KEEP void repeats_neighbour(long rounds) {
    A_LINE_OF_NOPS();
    while (rounds--) step();
    A_LINE_OF_NOPS();
    anything();
    __asm__ volatile("");
}

/* The loop is in the line of the call's return address. */
STARTS_A_LINE void caller(long rounds) {
    A_LINE_OF_NOPS();
    __asm__ volatile(".p2align 6");
    far_from_both_ends(rounds);
    SPIN(rounds);
    A_LINE_OF_NOPS();
}

STARTS_A_LINE void until_a_tick(long seen) {
    __asm__ volatile("nop");
    while (ticks == seen) continue;
}

static void tick(int number) { ticks++; }

STARTS_A_LINE int main(int count, char **arguments) {
    if (count > 1 && !strcmp(arguments[1], "wait")) wait_for_test();
    for (int round = 0; round < 5; round++) {
        leaf(1000);
        calls_anything(1000);
        calls_neighbour(1000);
        unrelated(1000);
        ignores_neighbour(1000);
        repeats_neighbour(1000);
        caller(1000);
    }
    signal(SIGVTALRM, tick);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    for (int round = 0; round < 3; round++) until_a_tick(ticks);
    return 0;
}
