/* Each by_*() has take() touch 1,000 pages in all, through a callee that hands the work out in that way. */
#include <omp.h>

#include "pages.h"

#ifndef __clang__
void GOMP_parallel_start(void (*)(void *), void *, unsigned);
void GOMP_parallel_loop_dynamic_start(void (*)(void *), void *, unsigned, long, long, long, long);
void GOMP_parallel_sections_start(void (*)(void *), void *, unsigned, unsigned);
void GOMP_parallel_end(void);
#endif

static char *memory;
static long next, sink;
static int is_done;

KEEP void take(long pages) { touch(memory + __atomic_fetch_add(&next, pages, __ATOMIC_RELAXED) * getpagesize(), pages); }

KEEP void take_and_tell(void) { take(1000), __atomic_store_n(&is_done, 1, __ATOMIC_RELEASE); }

KEEP void teams(void) {
#pragma omp teams distribute num_teams(2)
    for (int i = 0; i < 4; i++) take(250);
}

KEEP void teams_of_teams(void) {
#pragma omp teams distribute parallel for num_teams(2) num_threads(2)
    for (int i = 0; i < 4; i++) take(250);
}

/* The maker of the task stays away from the runtime until another thread has run it. */
KEEP void target_task(void) {
#pragma omp target nowait
    take_and_tell();
    while (!__atomic_exchange_n(&is_done, 0, __ATOMIC_ACQUIRE)) usleep(1000);
}

#define THROUGH(callee)                                                                                      \
    KEEP void by_##callee(void) { callee(), sink++; }

THROUGH(teams)
THROUGH(teams_of_teams)
THROUGH(target_task)

#ifndef __clang__
KEEP void quarter(void *unused) { take(250); }
KEEP void start_alone(void) { GOMP_parallel_start(quarter, NULL, 4), sink++; }

KEEP void old_team(void) { start_alone(), quarter(NULL), GOMP_parallel_end(); }
KEEP void old_loop(void) { GOMP_parallel_loop_dynamic_start(quarter, NULL, 4, 0, 0, 1, 1), quarter(NULL), GOMP_parallel_end(); }
KEEP void old_sections(void) { GOMP_parallel_sections_start(quarter, NULL, 4, 0), quarter(NULL), GOMP_parallel_end(); }

THROUGH(old_team)
THROUGH(old_loop)
THROUGH(old_sections)
#endif

int main(void) {
    memory = fresh(10000);
#pragma omp parallel num_threads(4)
    warm_up();
#ifndef __clang__
    by_old_team(), by_old_loop(), by_old_sections();
#endif
    by_teams(), by_teams_of_teams();
#pragma omp parallel num_threads(2)
#pragma omp master
    by_target_task();
    return 0;
}
