/* outer() runs 500 times. It faults 1 page itself, and calls inner() twice, which faults 500. */
#include "pages.h"

KEEP void inner(void) {
    char *memory = fresh(500);
    touch(memory, 500);
    munmap(memory, 501 * getpagesize());
}

KEEP void outer(void) {
    inner();
    inner();
    fault(1);
}

int main(void) {
    warm_up();
    munmap(fresh(0), getpagesize());
    for (int call = 0; call < 500; call++) outer();
    return 0;
}
