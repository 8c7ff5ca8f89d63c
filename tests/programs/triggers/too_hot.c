/* too_hot MODE [wait]: calls brief() far more often than breakpoints can afford, and checks its results.
   coarse() is called 4 times, for 10 page faults each. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "../pages.h"

enum { MANY = 1000000, FEW = 200, SHORT_LIVES = 1500 };

KEEP long brief(long n) { return n + 1; }

KEEP long recursive(int depth) {
    long sum = depth ? recursive(depth - 1) + recursive(depth - 1) : 1;
    __asm__ volatile("" : "+r"(sum));
    return sum;
}

static void *call_brief(void *calls) {
    long sum = 0;
    for (long call = 0; call < (long)calls; call++) sum = brief(sum);
    if (sum != (long)calls) abort();
    return NULL;
}

KEEP void coarse(long calls) {
    fault(10);
    call_brief((void *)calls);
    __asm__ volatile("");
}

static void in_threads(int count, long calls) {
    pthread_t threads[count];
    for (int n = 0; n < count; n++) pthread_create(&threads[n], NULL, call_brief, (void *)calls);
    for (int n = 0; n < count; n++) pthread_join(threads[n], NULL);
}

static void in_a_child(long calls) {
    int status;
    if (!fork()) _exit(call_brief((void *)calls) != NULL);
    if (wait(&status) < 0 || status) abort();
}

static void keep_to_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one)) abort();
}

/* With SIGTRAP blocked, which a hit undoes. */
static void change_masks(void) {
    sigset_t trap, before;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    for (long round = 0; round < MANY / 4; round++) {
        sigprocmask(SIG_BLOCK, &trap, &before);
        if (sigismember(&before, SIGTRAP)) abort();
        brief(round);
        sigprocmask(SIG_UNBLOCK, &trap, &before);
        if (!sigismember(&before, SIGTRAP)) abort();
    }
}

int main(int count, char **arguments) {
    const char *mode = arguments[1];
    warm_up();
    call_brief(0);
    if (count > 2) wait_for_test();
    for (int round = 0; round < 4; round++) coarse(!strcmp(mode, "nested") ? MANY / 4 : 0);
    if (!strcmp(mode, "few")) call_brief((void *)FEW);
    if (!strcmp(mode, "recursive") && recursive(22) != 1 << 22) abort();
    if (!strcmp(mode, "masks")) change_masks();
    if (!strcmp(mode, "crowd")) {
        keep_to_one_cpu();
        in_threads(16, MANY / 16);
    }
    if (!strcmp(mode, "family")) {
        in_threads(3, MANY);
        in_threads(1, FEW);
        in_a_child(FEW);
    }
    for (int n = 0; n < SHORT_LIVES && !strcmp(mode, "short-threads"); n++) in_threads(1, FEW);
    for (int n = 0; n < SHORT_LIVES / 5 && !strcmp(mode, "short-children"); n++) in_a_child(FEW);
    puts("right");
    fflush(stdout);
    if (count > 2) wait_for_test();
    return 0;
}
