/* The first argument names a way to spend about 300 ms. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "profile/work.h"

APART void burn(void) { BURN(300); }
APART void descend(int depth) {
    volatile char locals[1000];
    locals[0] = depth;
    if (depth) descend(depth - 1);
    else burn();
    STAY();
}
/* The kernel's copy of the stack ends at the first page that was never touched. */
APART void untouched(void) {
    volatile char locals[1 << 20];
    locals[0] = 0;
    burn();
    STAY();
}
APART void handler(int number) { burn(); STAY(); }
APART void signalled(int flags) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0);
    raise(SIGUSR1);
    STAY();
}
/* It has an unwind entry, but its frame's top is where no rule can say. */
APART void without_rules(void) {
    __asm__ volatile(".cfi_remember_state\n.cfi_escape 0x0f, 1, 0xff" ::: "memory");
    burn();
    __asm__ volatile(".cfi_restore_state" ::: "memory");
}

volatile long sum;
APART void tiny(long value) { sum += value; }
APART void coarse(void) {
    for (long i = 0; i < 100000; i++) tiny(i);
    STAY();
}
APART void many_tiny_calls(void) {
    for (double end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + 300; milliseconds(CLOCK_THREAD_CPUTIME_ID) < end;) coarse();
}

static char buffer[1 << 15];
APART void in_kernel(int zeros) { syscall(SYS_read, zeros, buffer, sizeof buffer); STAY(); }
APART void in_own_code(void) { for (volatile int i = 0; i < 200; i++) {} }
/* It seldom reads its CPU clock: on a busy machine the scheduler would end most of its turns in that call. */
APART void system_calls(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    for (double end = milliseconds(CLOCK_THREAD_CPUTIME_ID) + 2000; milliseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (int i = 0; i < 20000; i++) in_kernel(zeros), in_own_code();
}

APART void brief_turns(void) {
    for (int i = 0; i < 2000; i++) {
        for (volatile int turn = 0; turn < 10000; turn++) {}
        usleep(1);
    }
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "deep")) descend(200);
    if (!strcmp(argv[1], "untouched")) untouched();
    if (!strcmp(argv[1], "another-stack")) signalled(SA_ONSTACK);
    if (!strcmp(argv[1], "signal")) signalled(0);
    if (!strcmp(argv[1], "without-rules")) without_rules();
    if (!strcmp(argv[1], "brief-turns")) brief_turns();
    if (!strcmp(argv[1], "tiny")) many_tiny_calls();
    if (!strcmp(argv[1], "system-calls")) system_calls();
    STAY();
    return 0;
}
