/* Calls work() without a rest under a fast timer, until its input ends. */
#include "signals.h"

#include <poll.h>

static volatile long calls;

KEEP void work(void) { calls++; }

static void on_tick(int number, siginfo_t *info, void *context) { tick_soon(); }

int main(void) {
    handle(SIGALRM, on_tick);
    tick_soon();
    say_ready();
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) <= 0)
        for (int call = 0; call < 10000; call++) work();
    puts("right");
    return 0;
}
