/* Stripped, with -rdynamic: minor() has a tenth of the CPU time, other() a twentieth, and the rest is in code
   without a name. It prints its wall time in ms. */
#include <stdio.h>

#include "profile/work.h"

APART void minor(void) { BURN(40); }
APART void other(void) { BURN(20); }
static APART void hog(void) { BURN(340); }
__attribute__((visibility("hidden"))) int main(void) {
    double began = milliseconds(CLOCK_MONOTONIC);
    hog();
    minor();
    other();
    printf("%f\n", milliseconds(CLOCK_MONOTONIC) - began);
}
