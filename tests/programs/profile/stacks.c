/* Each way of calling touches its own number of fresh pages in fill(), which has no frame. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profile/work.h"

static volatile char *next;
static long page;

APART void fill(long pages) {
    for (long i = 0; i < pages; i++) next[i * page] = 1;
    next += pages * page;
}
APART void left(void) { fill(10); STAY(); }
APART void right(void) { fill(30); STAY(); }
APART void with_alloca(int size) { *(volatile char *)alloca(size) = 0; fill(11); STAY(); }
APART void realigned(int size) {
    volatile char block[64] __attribute__((aligned(64)));
    block[0] = *(volatile char *)alloca(size);
    fill(12);
    STAY();
}
static inline __attribute__((always_inline)) void inlined(void) { fill(13); STAY(); }
APART void host(void) { inlined(); STAY(); }
APART void handler(int number) { fill(14); STAY(); }
APART void interrupted(void) { raise(SIGUSR1); STAY(); }
APART int compare(const void *one, const void *other) { fill(15); STAY(); return 0; }
APART void *in_thread(void *unused) { fill(16); STAY(); return 0; }

int main(int argc, char **argv) {
    page = sysconf(_SC_PAGESIZE);
    next = mmap(0, 200 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)next, 200 * page, MADV_NOHUGEPAGE);
    left();
    right();
    with_alloca(argc * 40);
    realigned(argc * 40);
    host();
    signal(SIGUSR1, handler);
    interrupted();
    int pair[2] = {0};
    qsort(pair, 2, sizeof(int), compare);
    pthread_t thread;
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
}
