/* Signals that land at any instruction of a busy thread. */
#pragma once
#include "common.h"

#include <sys/time.h>
#include <ucontext.h>

INLINE void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    CHECK(sigaction(number, &action, NULL) == 0);
}

/* `how` is SIG_BLOCK or SIG_UNBLOCK. */
INLINE void mask_signal(int how, int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(how, &set, NULL);
}

/* One SIGALRM. A periodic timer would starve the program wherever a tracer takes longer than the period. */
INLINE void tick_soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200}}, NULL); }

INLINE char *interrupted_pc(void *context) {
#ifdef __x86_64__
    return (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#else
    return (char *)((ucontext_t *)context)->uc_mcontext.pc;
#endif
}

/* Returns once another thread is back in its loop. Had that thread woken this one instead, then on one CPU
   every signal would find it in the same system call. */
INLINE void wait_for_calls(volatile long *calls) {
    for (long enough = *calls + 2; *calls < enough;) usleep(50);
}
