/* Calls work() nonstop, with no signal and no other thread. */
#include "check.h"

KEEP long work(long value) { return value * 3 + 1; }

int main(void) {
    say_ready();
    for (long value = 0;; value++) CHECK(work(value) == value * 3 + 1);
}
