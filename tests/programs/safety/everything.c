/* Threads, forks, an exec, signals, a SIGTRAP handler, longjmp, dlopen and timed waits around work().
   It checks each step, and prints "right". With "wait", it goes on until the test sends a line. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "pages.h"

#define CHECK(condition) if (!(condition)) dprintf(1, "wrong: %s\n", #condition), _exit(9)

static volatile int handled, over;

KEEP unsigned long work(unsigned long value) { return value * 6364136223846793005UL + 1; }

static void calculate(int calls) {
    unsigned long called = 1, expected = 1;
    for (int call = 0; call < calls; call++) {
        called = work(called);
        expected = expected * 6364136223846793005UL + 1;
    }
    CHECK(called == expected);
}

static void on_signal(int number) {
    (void)number;
    handled++;
    calculate(1);
}

static void *with_signals_blocked(void *unused) {
    sigset_t all, now;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    calculate(3);
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    CHECK(sigismember(&now, SIGTRAP));
    return unused;
}

static void *steadily(void *unused) {
    while (!over) calculate(2), usleep(20000);
    return unused;
}

static void round_of_everything(char *program, int waiter) {
    jmp_buf place;
    pthread_t thread;
    struct epoll_event event;
    int status, before = handled, child;
    pthread_create(&thread, NULL, with_signals_blocked, NULL);
    pthread_join(thread, NULL);
    raise(SIGUSR1);
    raise(SIGTRAP);
    CHECK(handled == before + 2);
    if (!setjmp(place)) longjmp(place, 1);
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    if (!(child = fork())) {
        signal(SIGUSR2, SIG_IGN);
        calculate(2);
        execl(program, program, "child", (char *)NULL);
    }
    CHECK(epoll_wait(waiter, &event, 1, 3) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 7 << 8);
}

int main(int argc, char **argv) {
    pthread_t thread;
    int waiter = epoll_create1(0), waits = !strcmp(argv[argc - 1], "wait");
    if (!strcmp(argv[argc - 1], "child")) return calculate(2), 7;
    signal(SIGUSR1, on_signal);
    signal(SIGTRAP, on_signal);
    say_ready();
    pthread_create(&thread, NULL, steadily, NULL);
    for (int round = 0; round < 2 || (waits && !poll(&(struct pollfd){0, POLLIN}, 1, 20)); round++)
        round_of_everything(argv[0], waiter);
    over = 1;
    pthread_join(thread, NULL);
    puts("right");
    return 0;
}
