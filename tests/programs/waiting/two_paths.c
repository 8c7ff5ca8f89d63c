/* Two threads run sweep() for 60 and 20 ms below uneven(), and for 30 ms each below even(). In queue(), each
   holds a critical section for 40 ms. */
#include <omp.h>

#include "profile/work.h"

APART void sweep(double first, double second) {
#pragma omp parallel num_threads(2)
    {
        BURN(omp_get_thread_num() ? second : first)
#pragma omp barrier
        STAY();
    }
}

APART void uneven(void) {
    sweep(20, 60);
    STAY();
}

APART void even(void) {
    sweep(30, 30);
    STAY();
}

APART void queue(void) {
    static _Atomic int arrived;
#pragma omp parallel num_threads(2)
    {
        for (arrived++; arrived < 2;) {
        }
#pragma omp critical
        BURN(40)
    }
}

int main(void) {
    even();
    uneven();
    queue();
}
