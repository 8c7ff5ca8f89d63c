/* Optimised, this keeps so much in its stack frame that it looks unoptimised. */
#include <unistd.h>

#define EIGHT(x) x x x x x x x x

int main(void) {
    volatile long in_frame = 1;
    getppid(); /* START */
    EIGHT(EIGHT(in_frame += 3;))
    getppid(); /* STOP */
    return 0;
}
