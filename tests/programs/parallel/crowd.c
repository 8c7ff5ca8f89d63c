/* solve() has each of 300 threads touch 10 pages, through a callee. */
#include "pages.h"

static long sink;

KEEP void take(void) { fault(10); }

KEEP void kernel(void) {
#pragma omp parallel num_threads(300)
    take();
}

KEEP void solve(void) { kernel(), sink++; }

int main(int argc, char **argv) {
    if (argc > 1) kernel(); /* The threads are then there before anything is counted. */
    solve();
    return 0;
}
