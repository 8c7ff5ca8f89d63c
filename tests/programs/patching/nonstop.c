/* Eight threads and a timer's handler call three functions nonstop, and check each result.
   A line with a number makes that many calls of on_request(), starts two children, and prints "right". */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "check.h"

#define THREADS 8
#define STEP(value) ((value) * 6364136223846793005UL + 1)

static volatile unsigned long progress[THREADS];
static __thread volatile int raised;

KEEP unsigned long work(unsigned long value) { return STEP(value); }
KEEP unsigned long pointed_at(unsigned long value) { return STEP(value); }
unsigned long (*volatile pointer)(unsigned long) = pointed_at;
KEEP unsigned long through(unsigned long value) { return pointer(value + 1); }
KEEP void on_request(volatile char *page) { page[0] = page[1] = 1; }

#ifdef __x86_64__ /* Its loop begins two bytes in, which leaves room for a short jump only. */
unsigned long cramped(unsigned long value, int times);
__asm__(".text; .p2align 5; .globl cramped; .type cramped, @function\n"
        "cramped: .cfi_startproc; xor %eax, %eax\n"
        "1: add %rdi, %rax; dec %esi; jnz 1b\n"
        "ret; .cfi_endproc; .size cramped, . - cramped; .p2align 5\n");
#else
KEEP unsigned long cramped(unsigned long value, int times) { return value * times; }
#endif

static unsigned long calculate(unsigned long value) {
    CHECK(work(value) == STEP(value));
    CHECK(through(value) == STEP(value + 1));
    CHECK(cramped(value, 3) == 3 * value);
    return STEP(value);
}

static void on_signal(int number) {
    raised += number == SIGUSR1;
    calculate(number);
}

static void *nonstop(void *count) {
    setpriority(PRIO_PROCESS, gettid(), 4); /* hwmon needs a CPU too. */
    for (unsigned long value = 1;; value = calculate(value)) {
        if (++*(volatile unsigned long *)count % 20000) continue;
        raised = 0;
        raise(SIGUSR1);
        CHECK(raised == 1);
    }
}

static void check_children(char *program) {
    for (int execs = 0; execs < 2; execs++) {
        int child = fork();
        if (!child) {
            calculate(5);
            if (execs) execl(program, program, "child", (char *)NULL);
            _exit(execs ? 1 : 7);
        }
        CHECK(status_of(child) == 7 << 8);
    }
}

int main(int argc, char **argv) {
    pthread_t thread;
    char line[16];
    if (argc > 1) return calculate(3), 7;
    signal(SIGALRM, on_signal);
    signal(SIGUSR1, on_signal);
    for (int at = 0; at < THREADS; at++) pthread_create(&thread, NULL, nonstop, (void *)&progress[at]);
    sigset_t timer;
    sigemptyset(&timer), sigaddset(&timer, SIGALRM), pthread_sigmask(SIG_BLOCK, &timer, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    warm_up();
    say_ready();
    while (fgets(line, sizeof line, stdin)) {
        long calls = atol(line), size = getpagesize();
        char *pages = fresh(calls);
        for (long call = 0; call < calls; call++) on_request(pages + call * size);
        munmap(pages, (calls + 1) * size);
        check_children(argv[0]);
        for (int at = 0; at < THREADS; at++)
            for (unsigned long before = progress[at]; progress[at] == before;) usleep(200);
        puts("right");
        fflush(stdout);
    }
    return 0;
}
