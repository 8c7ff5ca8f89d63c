/* Takes the steps that its arguments name, among them the rules of filters.h, and then prints "done".
   Each step that works calls work() 100 times, and each call is one page fault. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <time.h>

#include "filters.h"

#define STEP(name) (!strcmp(step, name))
#define SLEEP_MS 1500

static char *next_page;
static pthread_t helper;
static int helper_may_start[2];

KEEP void work(char *page) { *(volatile char *)page = 1; }

static void *batch(void *unused) {
    for (int i = 0; i < 100; i++) work(next_page += getpagesize());
    return NULL;
}

static void in_a_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, batch, NULL) || pthread_join(thread, NULL)) abort();
}

static void in_a_child(void) {
    int status;
    if (!fork()) {
        warm_up();
        _exit(!!batch(NULL));
    }
    if (wait(&status) < 0 || status) abort();
}

static void *start_a_thread_when_told(void *unused) {
    char byte;
    if (read(helper_may_start[0], &byte, 1) == 1) in_a_thread();
    return NULL;
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Prints the call's result, and how long it took. */
static void sleep_in(const char *step) {
    struct timespec span = {SLEEP_MS / 1000, SLEEP_MS % 1000 * 1000000};
    int word = 0;
    long began = now_ms(), end = began + SLEEP_MS + 1, result = 0;
    struct timespec deadline = {end / 1000, end % 1000 * 1000000};
    puts("ready");
    fflush(stdout);
    if (STEP("poll")) result = poll(NULL, 0, SLEEP_MS);
    if (STEP("nanosleep")) result = nanosleep(&span, NULL);
    if (STEP("nanosleep-with-rest")) result = nanosleep(&span, &span);
    if (STEP("futex")) result = syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &span);
    if (STEP("futex-until")) result = syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, 0, ~0);
    printf("%d %ld\n", result && errno != ETIMEDOUT ? errno : 0, now_ms() - began);
    fflush(stdout);
}

static void wait_quietly(void) {
    char byte;
    if (write(1, "ready\n", 6) != 6) abort();
    while (read(0, &byte, 1) == 1 && byte != '\n') {}
}

static int take(char *step) {
    if (STEP("wait")) wait_quietly();
    else if (STEP("work")) batch(NULL);
    else if (STEP("thread")) in_a_thread();
    else if (STEP("fork")) in_a_child();
    else if (STEP("helper")) return pthread_create(&helper, NULL, start_a_thread_when_told, NULL);
    else if (STEP("helpers-thread")) return write(helper_may_start[1], "!", 1) != 1 || pthread_join(helper, NULL);
    else if (STEP("own-network")) return unshare(CLONE_NEWNET);
    else if (STEP("lock-a-page")) return mlock(&next_page, 1);
    else if (STEP("lock-present")) return mlockall(MCL_CURRENT | MCL_ONFAULT);
    else if (STEP("lock-future")) return mlockall(MCL_FUTURE);
    else if (!strncmp(step, "sleep=", 6)) sleep_in(step + 6);
    else return !follow_rule(step);
    return 0;
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    warm_up();
    next_page = fresh(500);
    if (pipe(helper_may_start)) abort();
    while (*++argv)
        if (take(*argv)) return perror(*argv), 1;
    _exit(write(1, "done\n", 5) != 5);
}
