/* outer() and other() reach the same OpenMP code through callees. The argument says which:
   "loop": each of 4 threads touches 250 pages under outer(), and 70 under other();
   "nested": 2 threads each start a team of 2, whose threads do the same;
   "tasks": 8 tasks touch 125 pages each under outer(), and 35 under other();
   "mixed": such tasks from both functions wait at one time.
   Each is run once beforehand, so that the runtime's own pages are there. With "wait" first, it then waits. */
#include <omp.h>
#include <string.h>

#include "pages.h"

static char *memory;
static long next, sink;

KEEP void take(long pages) { touch(memory + __atomic_fetch_add(&next, pages, __ATOMIC_RELAXED) * getpagesize(), pages); }

KEEP void loop(long pages) {
#pragma omp parallel for num_threads(4) schedule(static)
    for (int i = 0; i < 4; i++) take(pages);
}

KEEP void nested(long pages) {
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2)
    take(pages);
}

KEEP void tasks(long pages) {
    for (int i = 0; i < 8; i++) {
#pragma omp task
        take(pages / 2);
    }
}

KEEP void middle(void (*way)(long), long pages) { way(pages), sink++; }
KEEP void outer(void (*way)(long)) { middle(way, 250), sink++; }
KEEP void other(void (*way)(long)) { middle(way, 70), sink++; }

static void both(const char *name, void (*first)(void (*)(long))) {
    void (*way)(long) = name[0] == 'l' ? loop : name[0] == 'n' ? nested : tasks;
    if (way != tasks) return other(way), first(way), other(way);
#pragma omp parallel num_threads(4)
    {
#pragma omp master
        {
            other(way);
            if (name[0] == 't') {
#pragma omp taskwait
            }
            first(way);
        }
        /* The others take no task until all are made. */
        static int are_made;
        if (omp_get_thread_num() == 0) __atomic_add_fetch(&are_made, 1, __ATOMIC_RELEASE);
        while (name[0] == 'm' && __atomic_load_n(&are_made, __ATOMIC_ACQUIRE) < (first == outer ? 2 : 1)) {}
    }
}

int main(int argc, char **argv) {
    memory = fresh(10000);
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(4)
    warm_up();
    both(argv[argc - 1], other);
    if (argc > 2) wait_for_test();
    both(argv[argc - 1], outer);
    return 0;
}
