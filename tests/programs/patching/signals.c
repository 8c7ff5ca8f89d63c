/* A timer's handler interrupts calls of work(), mostly in their probes. Each mode prints its calls of
   work() and of touching(), which takes one page fault. */
#define _GNU_SOURCE
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "check.h"

#define SIGNALS 100

static volatile long handled, calls, is_child;
static char *pages;

KEEP long work(long value) { return 3 * value + 1; }
KEEP void touching(volatile char *page) { page[0] = page[1] = 1; }

static void calls_too(void) { touching(pages + handled * getpagesize()); }

static void forks(void) {
    int child = handled % 8 ? -1 : fork();
    if (!child) is_child = 1;
    if (child > 0) CHECK(status_of(child) == 7 << 8);
}

static void (*in_handler)(void);

/* The next signal is asked for only now, so that a slow machine still gets on with its work. */
static void set_timer(void) { setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 500}}, NULL); }

static void on_signal(int number) {
    (void)number;
    in_handler();
    handled++;
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    in_handler = !strcmp(argv[1], "fork") ? forks : calls_too;
    if (!strcmp(argv[1], "alternate")) {
        stack_t stack = {.ss_sp = fresh(16), .ss_size = 16 * getpagesize()};
        touch(stack.ss_sp, 16), sigaltstack(&stack, NULL);
    }
    pages = fresh(SIGNALS);
    sigaction(SIGALRM, &action, NULL);
    warm_up();
    if (argc > 2) wait_for_test();
    while (handled < SIGNALS) {
        long before = handled;
        for (set_timer(); handled == before; calls++) CHECK(work(calls) == 3 * calls + 1);
        if (is_child) _exit(work(2));
    }
    printf("%ld %ld\n", calls, handled);
    return 0;
}
