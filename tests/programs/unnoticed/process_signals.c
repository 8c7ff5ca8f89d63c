/* Three threads do nothing but call work(), and any of them may take the process's signals. Each of 50
   rounds sends one plain signal and one queued one, and waits for both. It prints the calls. */
#include "signals.h"

#include <stdatomic.h>

#define THREADS 3
#define ROUNDS 50

static atomic_int plain, queued[ROUNDS], is_over;
static volatile long calls[THREADS];

KEEP void work(volatile long *own_calls) { ++*own_calls; }

static void on_plain(int number, siginfo_t *info, void *context) {
    CHECK(info->si_code == SI_USER && info->si_pid == getpid());
    plain++;
}

static void on_queued(int number, siginfo_t *info, void *context) {
    CHECK(info->si_code == SI_QUEUE && (unsigned)info->si_value.sival_int < ROUNDS);
    queued[info->si_value.sival_int]++;
}

static void *run(void *own_calls) {
    while (!is_over) work(own_calls);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    handle(SIGUSR1, on_plain);
    handle(SIGRTMIN, on_queued);
    for (int number = 0; number < THREADS; number++)
        pthread_create(&threads[number], NULL, run, (void *)&calls[number]);
    mask_signal(SIG_BLOCK, SIGUSR1);
    mask_signal(SIG_BLOCK, SIGRTMIN);
    for (int round = 0; round < ROUNDS; round++) {
        wait_for_calls(&calls[round % THREADS]);
        kill(getpid(), SIGUSR1);
        sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = round});
        while (plain <= round || !queued[round]) usleep(50);
    }
    is_over = 1;
    for (int number = 0; number < THREADS; number++) pthread_join(threads[number], NULL);
    /* A second copy that no thread was left to take is still pending. */
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    mask_signal(SIG_UNBLOCK, SIGRTMIN);
    CHECK(plain == ROUNDS);
    for (int round = 0; round < ROUNDS; round++) CHECK(queued[round] == 1);
    printf("%ld\n", calls[0] + calls[1] + calls[2]);
    return 0;
}
