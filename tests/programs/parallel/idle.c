/* It only waits, with whatever libraries it was linked with. */
#include "pages.h"

int main(void) {
    wait_for_test();
    return 0;
}
