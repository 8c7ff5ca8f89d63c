/* Five calls of a function with two parallel loops, each run by three threads. */

static volatile int sink;

HOW void solve(void) {
#pragma omp parallel num_threads(3)
    sink = 1;
#pragma omp parallel num_threads(3)
    sink = 2;
}

int main(void) {
    for (volatile int call = 0; call < 5; call++) solve();
    return 0;
}
