/* Spends nearly all its time in work(), and has a page fault only between two calls. */
#include "pages.h"

KEEP void work(void) {
    for (volatile int turn = 0; turn < 1000000; turn++) continue;
}

int main(void) {
    char *page = fresh(1);
    warm_up();
    say_ready();
    for (;;) {
        work();
        touch(page, 1);
        madvise(page, getpagesize(), MADV_DONTNEED);
    }
}
