/* Names to misspell, in C and C++. With LARGE, thousands of others begin and end as the long one does. */
#include "pages.h"

static volatile int counter;

static inline __attribute__((always_inline)) void mix(void) { counter += 3; }
static inline __attribute__((always_inline)) void mixTwice(void) { counter *= 5; }

KEEP void job(void) { mix(); }
KEEP void Step(void) { mixTwice(); }
KEEP void padding_of_the_row(void) { counter = getpid(); }

#ifdef LARGE
__asm__(".macro filler\n"
        ".type padding_\\@_the_row, %function\n"
        "padding_\\@_the_row: ret\n"
        ".endm\n"
        ".pushsection .text\n"
        ".rept 7000\n"
        "filler\n"
        ".endr\n"
        ".popsection");
#endif

#ifdef __cplusplus
#define CLASS(name, number)                                                                                  \
    struct name {                                                                                            \
        KEEP __attribute__((used)) static void run() { counter = number; }                                   \
    }
CLASS(Atom, 1);
CLASS(Bond, 2);
CLASS(Cell, 3);
CLASS(Grid, 4);
CLASS(Mesh, 5);
#endif

int main(void) {
    wait_for_test();
    job();
}
