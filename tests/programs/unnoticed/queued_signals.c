/* Queues 50 bursts of numbered real-time signals for a thread that does nothing but call work(). They are
   addressed to the "thread" or to the "process". The handler checks each. It prints the calls.
   With a second argument, the thread blocks every other signal. */
#include "signals.h"

#define BURSTS 50
#define BURST 4

static volatile long calls, received, is_over;

KEEP void work(void) { calls++; }

static void on_signal(int number, siginfo_t *info, void *context) {
    CHECK(info->si_signo == SIGRTMIN && info->si_code == SI_QUEUE);
    CHECK(info->si_pid == getpid() && info->si_uid == getuid());
    CHECK(info->si_value.sival_int == 1000 + received);
    received++;
}

static void *run(void *blocks_others) {
    sigset_t mask;
    sigfillset(&mask), sigdelset(&mask, SIGRTMIN);
    if (blocks_others) pthread_sigmask(SIG_SETMASK, &mask, NULL);
    while (!is_over) work();
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = SIGTERM; number < SIGSYS; number++)
        CHECK(number == SIGSTOP || sigismember(&mask, number) == !!blocks_others);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    int to_thread = !strcmp(argv[1], "thread");
    handle(SIGRTMIN, on_signal);
    pthread_create(&thread, NULL, run, argv[2]);
    mask_signal(SIG_BLOCK, SIGRTMIN);
    for (int sent = 0; sent < BURSTS * BURST; sent++) {
        union sigval value = {.sival_int = 1000 + sent};
        if (sent % BURST == 0) wait_for_calls(&calls);
        if (to_thread) CHECK(pthread_sigqueue(thread, SIGRTMIN, value) == 0);
        else CHECK(sigqueue(getpid(), SIGRTMIN, value) == 0);
    }
    while (received < BURSTS * BURST) wait_for_calls(&calls);
    is_over = 1;
    pthread_join(thread, NULL);
    CHECK(received == BURSTS * BURST);
    printf("%ld\n", calls);
    return 0;
}
