/* Calls work() once, for 10 page faults, between a write to `begun` and one to `ended`. */
#include "common.h"

volatile long begun, ended;

KEEP void work(char *pages, long page_size) {
    for (long page = 0; page < 10; page++) ((volatile char *)pages)[page * page_size] = 1;
}

int main(void) {
    char *pages = fresh(10);
    long page_size = getpagesize();
    warm_up();
    begun = 1;
    work(pages, page_size);
    ended = 1;
    return 0;
}
