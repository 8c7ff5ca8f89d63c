// One template runs two lambdas: for 300 ms under heavy(), and for 100 ms under light().
#include "profile/work.h"

template <class Step> APART void repeat(double ms, Step step) { step(); BURN(ms); }
APART void heavy() { repeat(300, [] {}); STAY(); }
APART void light() { repeat(100, [] { STAY(); }); STAY(); }
int main() {
    heavy();
    light();
}
