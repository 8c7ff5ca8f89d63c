/* A timer's handler leaves a loop of work() by siglongjmp, 100 times. Then touching() takes one page fault
   in each of 10 calls. It prints the calls of work() that surely began, and those that may have. */
#include "signals.h"

#include <setjmp.h>

static sigjmp_buf out_of_loop;
static volatile long jumps, attempted, begun;

KEEP void work(void) { begun++; }
KEEP void touching(volatile long *page) { *page = 1000; }

static void on_tick(int number, siginfo_t *info, void *context) { siglongjmp(out_of_loop, 1); }

int main(void) {
    warm_up();
    handle(SIGALRM, on_tick);
    sigsetjmp(out_of_loop, 1);
    if (jumps++ < 100) {
        tick_soon();
        for (;;) {
            attempted++;
            work();
        }
    }
    for (int call = 0; call < 10; call++) touching((long *)fresh(1));
    printf("%ld %ld\n", begun, attempted);
    return 0;
}
