/* A child sends 300 signals in turn, while one of two threads is mostly inside work() and its probes.
   Prints how many of them named another sender or user than the true one. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "pages.h"

#define SIGNALS 300

static volatile long sum, received, wrong, child;
static int answers[2];

KEEP void work(long step) { sum += step; }

static void on_signal(int number, siginfo_t *info, void *context) {
    wrong += info->si_pid != child || info->si_uid != getuid() || info->si_code != (received % 2 ? SI_QUEUE : SI_USER);
    received++;
    if (write(answers[1], "!", 1) != 1) abort();
}

static void *rest(void *unused) {
    for (;;) pause();
}

int main(void) {
    pthread_t thread;
    char byte;
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    if (pipe(answers)) abort();
    if (!(child = fork())) {
        for (int i = 0; i < SIGNALS && read(answers[0], &byte, 1) == 1; i++)
            i % 2 ? sigqueue(getppid(), SIGUSR1, (union sigval){0}) : kill(getppid(), SIGUSR1);
        _exit(0);
    }
    pthread_create(&thread, NULL, rest, NULL);
    if (write(answers[1], "!", 1) != 1) abort();
    while (received < SIGNALS) work(1);
    wait(NULL);
    printf("%ld\n", wrong);
}
