/* Stripped, with -rdynamic: minor() has a tenth of the time, and the rest is in code without a name. */
#include "profile/work.h"

APART void minor(void) { BURN(40); }
APART void other(void) { BURN(20); }
static APART void hog(void) { BURN(340); }
__attribute__((visibility("hidden"))) int main(void) {
    hog();
    minor();
    other();
}
