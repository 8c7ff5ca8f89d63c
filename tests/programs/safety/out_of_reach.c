/* Puts itself or a child beyond hwmon's reach, by the steps that the arguments name, in their order.
   "work" touches 10 pages in work(), and uses each library function that hwmon may hook. */
#define _GNU_SOURCE
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "safety/sandbox.h"

static volatile int traps;

KEEP void work(char *memory) { touch(memory, 10); }

static void on_trap(int number) { traps += number == SIGTRAP; }

static int use_everything(void *unused) {
    jmp_buf place;
    sigset_t all, before;
    (void)unused;
    warm_up();
    signal(SIGUSR1, SIG_IGN);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (int call = 0; call < 5; call++) work(fresh(10));
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (!setjmp(place)) longjmp(place, 1);
    return 5;
}

static void report(int child) {
    int status = -1;
    if (child == 0) _exit(use_everything(NULL));
    waitpid(child, &status, 0);
    printf("child %#x\n", status);
}

/* As Go and other runtimes do it, past the C library. */
static void raw_prctl(long option) {
#ifdef __x86_64__
    long number = SYS_prctl;
    __asm__ volatile("syscall" : "+a"(number) : "D"(option), "S"(0L) : "rcx", "r11", "memory");
#else
    register long x0 __asm__("x0") = option, x1 __asm__("x1") = 0, x8 __asm__("x8") = SYS_prctl;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x8) : "memory");
#endif
}

int main(int argc, char **argv) {
    static char stack[1 << 18] __attribute__((aligned(16)));
    for (int at = 1; at < argc; at++) {
        const char *step = argv[at];
        if (!strcmp(step, "wait")) wait_for_test();
        if (!strcmp(step, "work")) use_everything(NULL);
        if (!strcmp(step, "sandbox")) enter_sandbox();
        if (!strcmp(step, "handler")) signal(SIGTRAP, on_trap);
        if (!strcmp(step, "trap")) kill(gettid(), SIGTRAP), printf("traps %d\n", traps);
        if (!strcmp(step, "private")) prctl(PR_SET_DUMPABLE, 0);
        if (!strcmp(step, "raw-private")) raw_prctl(PR_SET_DUMPABLE);
        if (!strcmp(step, "fork")) report(fork());
        if (!strcmp(step, "hidden")) report(clone(use_everything, stack + sizeof stack, CLONE_UNTRACED | SIGCHLD, NULL));
        if (!strcmp(step, "raw-hidden")) report(syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0));
    }
    puts("done");
    return 0;
}
