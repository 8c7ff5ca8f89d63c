// What unwinders and debuggers see of outer(), middle() and inner().
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include <stdexcept>

#include "check.h"

extern "C" {
static const char *mode;
static long *volatile closed;
static volatile long spins[3];

struct Noisy {
    ~Noisy() { puts("destroyed"); }
};

static void print_frames() {
    void *frames[32];
    int count = backtrace(frames, 32);
    char **names = backtrace_symbols(frames, count);
    for (int at = 0; at < count; at++) printf("%.*s\n", (int)strcspn(names[at], "["), names[at]);
}

KEEP long load(long *from) { return *from * 3 + from[1]; }

KEEP long inner() {
    if (!strcmp(mode, "throw")) throw std::runtime_error("thrown");
    if (!strcmp(mode, "backtrace")) return print_frames(), 1;
    return load(closed) + 1;
}

KEEP long middle() {
    Noisy noisy;
    return inner() + 1;
}

KEEP long outer() {
    try {
        return middle() + 1;
    } catch (const std::exception &error) {
        return puts(error.what()), 0;
    }
}

KEEP long spin(long value) { return value + 1; }

KEEP void *spinner(void *count) {
    for (;;) *(volatile long *)count = spin(*(volatile long *)count);
}

static void on_fault(int, siginfo_t *info, void *) {
    CHECK(info->si_addr == closed);
    print_frames();
    mprotect(closed, 1, PROT_READ);
}
}

int main(int, char **argv) {
    mode = argv[1];
    closed = (long *)fresh(1);
    if (!strcmp(mode, "handled")) {
        struct sigaction action = {};
        action.sa_sigaction = on_fault, action.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &action, nullptr);
    }
    for (volatile long &count : spins) {
        pthread_t thread;
        if (strcmp(mode, "crash")) break;
        pthread_create(&thread, nullptr, spinner, (void *)&count);
        while (count < 1000) usleep(1000);
    }
    for (int round = 0; round < 3; round++) {
        mprotect(closed, 1, PROT_NONE);
        printf("%ld\n", outer());
    }
}
