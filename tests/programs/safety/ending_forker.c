/* A thread blocks SIGCHLD, forks, and ends once the signal has been sent to it in particular. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "signal_sets.h"

static volatile int status;

static void on_child(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    status = info->si_code == CLD_EXITED ? info->si_status : -1;
}

static void *fork_and_end(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    /* On a busy machine, the fork's stop may be too long ago for the signal to be sent on. */
    do {
        status = 0;
        if (!fork()) _exit(7);
        while (!status && !signal_set("SigPnd:")) sched_yield();
    } while (status);
    return unused;
}

int main(void) {
    pthread_t thread;
    sigaction(SIGCHLD, &(struct sigaction){.sa_sigaction = on_child, .sa_flags = SA_SIGINFO}, NULL);
    pthread_create(&thread, NULL, fork_and_end, NULL);
    pthread_join(thread, NULL);
    for (time_t end = time(NULL) + 10; !status && time(NULL) < end;) sched_yield();
    printf(status ? "handled, with status %d\n" : "lost\n", status);
    return 0;
}
