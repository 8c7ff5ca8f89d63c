/* Three threads call each function, for one page fault a call, until the test sends a line, and 100 times
   more. One of them does so in a signal handler. It prints the number of calls in all. */
#include <pthread.h>
#include <signal.h>

#include "check.h"

static volatile int is_told;
static long total;
static __thread char *page;

KEEP void work(volatile char *at) { at[0] = at[1] = 1; }
void (*volatile pointer)(volatile char *) = work;
KEEP void through(char *at) { pointer(at); }

KEEP void recursive(volatile char *at, int depth) {
    if (depth) recursive(at, depth - 1);
    at[depth] = 1;
}

INLINE void copied(volatile char *at) {
    at[0] = 1;
    at[1] = 2;
    at[2] = 3;
}

#ifdef __x86_64__ /* No jump fits between its neighbours. */
void cramped(void);
__asm__(".text; .fill 200, 1, 0xf4; .globl cramped; .type cramped, @function\n"
        "cramped: ret; .size cramped, 1\n"
        ".type neighbour, @function; neighbour: .fill 200, 1, 0xf4; .size neighbour, 200\n");
#else
KEEP void cramped(void) {}
#endif

static KEEP char *dropped(void) { return madvise(page, 1, MADV_DONTNEED), page; }

KEEP long outer(void) {
    long calls = 0;
    for (int more = 100; more; calls++, more -= is_told) {
        work(dropped());
        through(dropped());
        recursive(dropped(), 2);
        copied(dropped());
    }
    return calls;
}

static void run(int unused) {
    (void)unused;
    warm_up();
    dropped();
    cramped();
    __atomic_fetch_add(&total, outer(), __ATOMIC_RELAXED);
}

static void *in_thread(void *in_handler) {
    page = fresh(1);
    in_handler ? (void)raise(SIGUSR1) : run(0);
    return NULL;
}

int main(void) {
    pthread_t threads[3];
    signal(SIGUSR1, run);
    for (long at = 0; at < 3; at++) pthread_create(&threads[at], NULL, in_thread, (void *)(at % 2));
    wait_for_test();
    is_told = 1;
    for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    printf("%ld\n", total);
    return 0;
}
