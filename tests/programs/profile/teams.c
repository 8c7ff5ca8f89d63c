/* Two threads share one loop body: 200 ms each under first(), and 100 ms each under second().
   In uneven(), one waits 200 ms for the other. Then the program runs alone for 300 ms. */
#include <omp.h>

#include "profile/work.h"

APART void burn(double ms) { BURN(ms); }
APART void kernel(double ms) {
#pragma omp parallel num_threads(2)
    { burn(ms); STAY(); }
    STAY();
}
APART void first(void) { for (int i = 0; i < 4; i++) kernel(50); STAY(); }
APART void second(void) { for (int i = 0; i < 4; i++) kernel(25); STAY(); }
APART void uneven(int late) {
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == late) burn(200);
        STAY();
    }
    STAY();
}
APART void worker_is_late(void) { uneven(1); STAY(); }
APART void alone(void) { burn(300); STAY(); }

int main(void) {
    first();
    second();
    worker_is_late();
    alone();
}
