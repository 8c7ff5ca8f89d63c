/* The program uses SIGTRAP itself around calls of work(), in the way that the argument names.
   It prints what it sees, which must not depend on hwmon. */
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "pages.h"

static volatile int handled, code, sink;

KEEP void work(void) { sink++; }

static void on_trap(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    handled++;
    code = info->si_code;
    work();
}

static void *blocked_worker(void *unused) {
    sigset_t now;
    work();
    work();
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    printf("blocked %d\n", sigismember(&now, SIGTRAP));
    return unused;
}

static void *work_nonstop(void *unused) {
    for (;;) work();
    return unused;
}

int main(int argc, char **argv) {
    const char *way = argv[1];
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t blocked, before;
    pthread_t thread;
    sigaction(SIGTRAP, &action, NULL);
    sigemptyset(&blocked);
    if (!strcmp(way, "ignores")) signal(SIGTRAP, SIG_IGN);
    if (!strncmp(way, "blocks-all", 10)) sigfillset(&blocked);
    if (!strcmp(way, "blocks-all-but-it")) sigdelset(&blocked, SIGTRAP);
    if (!strcmp(way, "blocks-it")) sigaddset(&blocked, SIGTRAP);
    if (!strcmp(way, "reports")) return wait_for_test(), printf("handled %d code %d\n", handled, code), 0;
    if (argc > 2) wait_for_test();
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    if (!strcmp(way, "blocks-all-meanwhile")) {
        pthread_create(&thread, NULL, work_nonstop, NULL);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        for (int round = 0; round < 100; round++) raise(SIGTRAP);
        return printf("handled %d\n", handled), 0;
    }
    pthread_create(&thread, NULL, blocked_worker, NULL);
    pthread_join(thread, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    raise(SIGTRAP);
    raise(SIGTRAP);
    printf("handled %d code %d calls %d\n", handled, code, sink);
    return 0;
}
