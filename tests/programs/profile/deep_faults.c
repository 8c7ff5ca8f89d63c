/* fill() touches 20 fresh pages, under 41 frames that take far more than a sample's copy. */
#include "pages.h"

KEEP void fill(char *memory) { touch(memory, 20); }
KEEP void descend(int depth, char *memory) {
    volatile char locals[2000];
    locals[0] = depth;
    if (depth) descend(depth - 1, memory);
    else fill(memory);
    locals[1] = 0;
}

int main(void) {
    descend(40, fresh(20));
    _exit(0);
}
