/* step() runs 6,000 brief parallel regions of two threads, and main() works as long between the calls.
   With "tasks", the team's work is in tasks, which a worker runs at the closing barrier. */
#include <string.h>

#include "pages.h"

/* libomp waits for tasks with this. On a busy machine the real one gives away a whole time slice each time. */
int sched_yield(void) { return usleep(1); }

KEEP void work(void) {
    for (volatile int i = 0; i < 5000; i++) {}
}

KEEP void step(int has_tasks) {
#pragma omp parallel num_threads(2)
    if (!has_tasks) {
        work();
    } else {
#pragma omp master
        for (int i = 0; i < 4; i++) {
#pragma omp task
            work();
        }
    }
}

int main(int argc, char **argv) {
    for (int call = 0; call < 6000; call++) step(!strcmp(argv[argc - 1], "tasks")), work();
    return 0;
}
