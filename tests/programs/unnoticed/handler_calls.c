/* A loop calls work(). Each of 200 ticks calls touching(), which takes one page fault, and then work() too,
   unless it has interrupted work(): that would be recursion, which is no new call. It prints the loop's
   calls and the handler's. Build with -rdynamic. */
#include "signals.h"

#include <dlfcn.h>

#define TICKS 200

static volatile long ticks, by_loop, by_handler;
static char *pages;

KEEP void work(volatile long *calls) { ++*calls; }
KEEP void touching(volatile long *page) { *page = 1000; }

static void on_tick(int number, siginfo_t *info, void *context) {
    Dl_info place;
    touching((long *)(pages + ticks * getpagesize()));
    if (!dladdr(interrupted_pc(context), &place) || place.dli_saddr != work) work(&by_handler);
    if (++ticks < TICKS) tick_soon();
}

int main(void) {
    pages = fresh(TICKS);
    warm_up();
    handle(SIGALRM, on_tick);
    tick_soon();
    while (ticks < TICKS) {
        work(&by_loop);
        for (volatile int pause = 0; pause < 20; pause++) {} /* Some ticks must land outside work(). */
    }
    printf("%ld %ld\n", by_loop, by_handler);
    return 0;
}
