/* The main thread, and then a new one, each call work() 10,000 times with 32 bytes of stack left above a
   guard page. */
#include "stacks.h"

static volatile long calls;

KEEP void work(void) { calls++; }

static void *run(void *unused) {
    char *guard = fresh(1);
    CHECK(mprotect(guard, getpagesize(), PROT_NONE) == 0);
    for (int call = 0; call < 10000; call++) call_on_stack(guard + getpagesize() + 32, work);
    return unused;
}

int main(void) {
    pthread_t thread;
    run(NULL);
    pthread_create(&thread, NULL, run, NULL);
    pthread_join(thread, NULL);
    printf("%ld calls\n", calls);
    return 0;
}
