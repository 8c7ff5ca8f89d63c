/* A handler blocks SIGTRAP and its return unblocks it, both unseen by a tracer. The program checks its
   mask and its count of signals around calls of work(), and prints "right".
   The first argument names what it does. With "crowd" after it, a thread that blocks every signal
   calls work() all the while. With "crowd-first", that is the main thread. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "pages.h"
#include "signal_sets.h"

#define CHECK(condition) if (!(condition)) dprintf(1, "wrong: %s\n", #condition), _exit(9)

static volatile int handled, sink;
static const char *way;

KEEP void work(void) { sink++; }

static int is(const char *name) { return !strcmp(way, name); }

static int is_blocked(void) { return signal_set("SigBlk:") >> (SIGTRAP - 1) & 1; }

static void change_mask(int how, int number) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(how, &one, NULL);
}

static void on_signal(int number) {
    if (is("waits-in-handler") && !handled) wait_for_test();
    if (is("masks-in-handler")) change_mask(SIG_BLOCK, SIGUSR2), change_mask(SIG_UNBLOCK, SIGUSR2);
    if (is("raises-in-handler") && number == SIGTRAP && handled < 20) {
        int before = ++handled;
        raise(SIGTRAP);
        work();
        CHECK(handled == before);
        return;
    }
    handled++;
    work();
    if (is("checks-in-handler")) CHECK(is_blocked() == (number == SIGTRAP));
}

static void *work_nonstop(void *unused) {
    for (;;) work();
    return unused;
}

static void round_of_signals(void) {
    int before = handled;
    raise(SIGTRAP);
    work();
    CHECK(!is_blocked());
    raise(SIGUSR1);
    work();
    CHECK(handled == before + 2);
}

static void *use_signals(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    if (is("nonstop")) {
        say_ready();
        while (!poll(&(struct pollfd){0, POLLIN}, 1, 0))
            for (int round = 0; round < 10; round++) raise(SIGUSR1), raise(SIGTRAP), round_of_signals();
    }
    if (is("keeps-one-pending")) {
        change_mask(SIG_BLOCK, SIGTRAP);
        raise(SIGTRAP);
        for (int call = 0; call < 5; call++) work();
        CHECK(handled == 0 && is_blocked());
        change_mask(SIG_UNBLOCK, SIGTRAP);
        CHECK(handled == 1);
    }
    if (is("raises-in-handler")) {
        raise(SIGTRAP);
        CHECK(handled == 21);
    }
    if (is("waits-for-raised") || is("waits-for-sent") || is("ignores-raised")) {
        sigset_t trap;
        sigemptyset(&trap);
        sigaddset(&trap, SIGTRAP);
        signal(SIGTRAP, is("ignores-raised") ? SIG_IGN : SIG_DFL);
        change_mask(SIG_BLOCK, SIGTRAP);
        is("waits-for-sent") ? kill(getpid(), SIGTRAP) : raise(SIGTRAP);
        for (int call = 0; call < 5; call++) work();
        CHECK(is_blocked());
        if (!is("ignores-raised")) CHECK(sigtimedwait(&trap, NULL, &(struct timespec){0}) == SIGTRAP);
        change_mask(SIG_UNBLOCK, SIGTRAP);
        signal(SIGTRAP, on_signal);
    }
    for (int round = 0; is("forks") && round < 15; round++) {
        int status, child = fork();
        if (!child) raise(SIGTRAP), _exit(handled);
        CHECK(waitpid(child, &status, 0) == child && status == 1 << 8);
    }
    if (is("dies")) {
        signal(SIGTRAP, SIG_DFL);
        change_mask(SIG_BLOCK, SIGTRAP);
        raise(SIGTRAP);
        work();
        dprintf(1, "alive\n");
        change_mask(SIG_UNBLOCK, SIGTRAP);
    }
    int rounds = is("forks") ? 0 : is("waits-in-handler") ? 10 : 100;
    for (int round = 0; round < rounds; round++) round_of_signals();
    puts("right");
    exit(0);
    return unused;
}

int main(int argc, char **argv) {
    int is_first = !strcmp(argv[argc - 1], "crowd-first");
    sigset_t all;
    pthread_t thread;
    way = argv[1];
    signal(SIGTRAP, on_signal);
    signal(SIGUSR1, on_signal);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (argc > 2) pthread_create(&thread, NULL, is_first ? use_signals : work_nonstop, NULL);
    (is_first ? work_nonstop : use_signals)(NULL);
}
