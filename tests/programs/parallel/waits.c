/* In each in_*() one thread is in burn(), and the other waits for it in the way that the name says. */
#include <omp.h>

#include "burn.h"

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#define TWO_THREADS PRAGMA(omp parallel num_threads(2))

static int has_begun, sink;
static omp_lock_t lock;
static omp_nest_lock_t nest_lock;

static void begin(void) { __atomic_store_n(&has_begun, 1, __ATOMIC_RELEASE), burn(); }

static void let_it_begin(void) {
    while (!__atomic_exchange_n(&has_begun, 0, __ATOMIC_ACQUIRE)) usleep(1000);
}

/* Thread 0 holds something while thread 1 asks for it. */
#define HOLDING(name, take, give_back)                                                                       \
    KEEP void name(void) {                                                                                   \
        TWO_THREADS {                                                                                        \
            if (omp_get_thread_num()) let_it_begin();                                                        \
            take {                                                                                           \
                if (!omp_get_thread_num()) begin();                                                          \
            }                                                                                                \
            give_back;                                                                                       \
        }                                                                                                    \
    }

HOLDING(in_critical, PRAGMA(omp critical), )
HOLDING(in_named_critical, PRAGMA(omp critical(name)), )
HOLDING(in_lock, omp_set_lock(&lock);, omp_unset_lock(&lock))
HOLDING(in_nest_lock, omp_set_nest_lock(&nest_lock);, omp_unset_nest_lock(&nest_lock))
HOLDING(in_test_lock, while (!omp_test_lock(&lock)){}, omp_unset_lock(&lock))
#ifdef HINT
HOLDING(in_hinted_critical, PRAGMA(omp critical(hinted) hint(omp_sync_hint_uncontended)), )
#endif

/* The other thread takes a task, and this one then waits for it. */
#define AFTER_A_TASK(name, wait)                                                                             \
    KEEP void name(void) {                                                                                   \
        TWO_THREADS PRAGMA(omp single) {                                                                     \
            PRAGMA(omp task depend(out : sink)) begin();                                                     \
            let_it_begin();                                                                                  \
            wait;                                                                                            \
        }                                                                                                    \
    }

/* libomp 14 still uses the waiter's stack for a moment after such a wait (LLVM issue 85963). So no call may
   follow at once. The other two ways make one, and libomp serves all three with the same function. */
AFTER_A_TASK(in_taskwait_depend, PRAGMA(omp taskwait depend(in : sink)) for (volatile int i = 0; i < 300000; i++))
#ifndef __clang__
AFTER_A_TASK(in_undeferred_task, PRAGMA(omp task if (0) depend(in : sink)) sink++)
AFTER_A_TASK(in_target_depend, PRAGMA(omp target depend(in : sink) map(sink)) sink++)
#endif

KEEP void in_taskloop(void) {
    TWO_THREADS PRAGMA(omp single) {
        int maker = omp_get_thread_num();
#pragma omp taskloop num_tasks(2)
        for (int i = 0; i < 2; i++) {
            if (omp_get_thread_num() == maker)
                let_it_begin();
            else if (!sink++)
                begin();
        }
    }
}

KEEP void in_ordered(void) {
#pragma omp parallel for ordered schedule(static, 1) num_threads(2)
    for (int i = 0; i < 2; i++) {
#pragma omp ordered
        if (!i) burn();
    }
}

/* An iteration that skips its ordered block still waits for its turn. */
KEEP void in_ordered_skipped(void) {
#pragma omp parallel for ordered schedule(static, 1) num_threads(2)
    for (int i = 0; i < 4; i++) {
        if (!i) {
#pragma omp ordered
            burn();
        }
    }
}

KEEP void in_doacross(void) {
#pragma omp parallel for ordered(1) schedule(static, 1) num_threads(2)
    for (int i = 0; i < 2; i++) {
#pragma omp ordered depend(sink : i - 1)
        if (!i) burn();
#pragma omp ordered depend(source)
    }
}

/* No thread ever waits here. */
KEEP void free_locks(void) {
    for (int i = 0; i < 100000; i++) {
#pragma omp critical
        sink++;
        omp_set_lock(&lock);
        omp_unset_lock(&lock);
        if (omp_test_lock(&lock)) omp_unset_lock(&lock);
    }
}

int main(void) {
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest_lock);
    TWO_THREADS warm_up();
    in_taskloop();
    has_begun = 0;
    in_critical(), in_named_critical(), in_lock(), in_nest_lock(), in_test_lock();
#ifdef HINT
    in_hinted_critical();
#endif
    in_taskwait_depend();
#ifndef __clang__
    in_undeferred_task(), in_target_depend();
#endif
    in_ordered(), in_ordered_skipped(), in_doacross();
    free_locks();
    return 0;
}
