/* Calls the named function on stacks whose lower pages are untouched, once at each of 255 heights above the
   first of them. zeroes() and reads() leave no sign of having been on a page. */
#include "stacks.h"

#define BUFFER 6000

static volatile long sum;

KEEP void zeroes(void) {
    volatile char buffer[BUFFER];
    for (int at = BUFFER - 1; at >= 0; at -= 8) buffer[at] = 0;
    (void)buffer;
}

KEEP void reads(void) {
    char buffer[BUFFER];
    volatile char *bytes = buffer;
    __asm__("" : "+r"(bytes));
    for (int at = BUFFER - 1; at >= 0; at -= 8) sum += bytes[at];
}

KEEP void uses_no_stack(void) { sum++; }

int main(int argc, char **argv) {
    void (*function)(void) = uses_no_stack;
    if (!strcmp(argv[1], "zeroes")) function = zeroes;
    if (!strcmp(argv[1], "reads")) function = reads;
    sum = 0;
    warm_up();
    for (long height = 16; height < 4096; height += 16) {
        char *top_page = fresh(4) + 4 * getpagesize();
        touch(top_page, 1);
        call_on_stack(top_page + height, function);
    }
    return 0;
}
