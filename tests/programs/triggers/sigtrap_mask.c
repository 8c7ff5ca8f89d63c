/* A handler blocks SIGTRAP and its return unblocks it, both unseen by a tracer. The program checks its
   mask and its count of signals around calls of work(), and prints "right".
   The first argument names what it does. With "crowd" after it, a thread that blocks every signal
   calls work() all the while. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "pages.h"

#define CHECK(condition) if (!(condition)) dprintf(1, "wrong: %s\n", #condition), _exit(9)

static volatile int handled, sink;
static const char *way;

KEEP void work(void) { sink++; }

static int is(const char *name) { return !strcmp(way, name); }

/* Not through the C library, where a tracer has a trap. */
static int is_blocked(void) {
    char line[256];
    unsigned long mask = 0;
    FILE *status = fopen("/proc/thread-self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "SigBlk: %lx", &mask);
    fclose(status);
    return mask >> (SIGTRAP - 1) & 1;
}

static void change_mask(int how, int number) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(how, &one, NULL);
}

static void on_signal(int number) {
    if (is("waits-in-handler") && !handled) wait_for_test();
    if (is("masks-in-handler")) change_mask(SIG_BLOCK, SIGUSR2), change_mask(SIG_UNBLOCK, SIGUSR2);
    handled++;
    work();
    if (is("checks-in-handler")) CHECK(is_blocked() == (number == SIGTRAP));
}

static void *work_nonstop(void *unused) {
    for (;;) work();
    return unused;
}

static void start_crowd(void) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_create(&thread, NULL, work_nonstop, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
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

int main(int argc, char **argv) {
    way = argv[1];
    signal(SIGTRAP, on_signal);
    signal(SIGUSR1, on_signal);
    if (argc > 2) start_crowd();
    if (is("nonstop")) {
        say_ready();
        while (!poll(&(struct pollfd){0, POLLIN}, 1, 0))
            for (int round = 0; round < 10; round++) raise(SIGUSR1), raise(SIGTRAP), round_of_signals();
    }
    for (int round = 0; round < 100; round++) round_of_signals();
    puts("right");
    return 0;
}
