/* 50 times, first() is called inside before(), and second() after it. */
#include "pages.h"

static volatile int sink;

KEEP void first(void) { sink = 1; }
KEEP void second(void) { sink = 2; }
KEEP void before(void) { first(), sink = 3; }

int main(void) {
    for (int round = 0; round < 50; round++) before(), second();
}
