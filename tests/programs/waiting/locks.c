/* take() waits five times for the kind of lock that the argument names, while hold() has it for 60 ms.
   With a second argument, hold() computes and does not sleep. */
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "profile/work.h"

struct {
    long entries[5];
    pthread_mutex_t guard;
} cache = {.guard = PTHREAD_MUTEX_INITIALIZER};
pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;
pthread_mutex_t urgent, *on_the_heap;
sem_t slots;
static pthread_barrier_t barrier;
static const char *kind;
static int computes;

static int is(const char *name) { return !strcmp(kind, name); }

static pthread_mutex_t *mutex(void) { return is("heap") ? on_the_heap : is("priority") ? &urgent : &cache.guard; }

static inline __attribute__((always_inline)) void lock(int is_holder) {
    if (is("read") && !is_holder)
        pthread_rwlock_rdlock(&catalog);
    else if (is("read") || is("write"))
        pthread_rwlock_wrlock(&catalog);
    else if (is("semaphore"))
        sem_wait(&slots);
    else
        pthread_mutex_lock(mutex());
}

static void unlock(void) {
    if (is("read") || is("write"))
        pthread_rwlock_unlock(&catalog);
    else if (is("semaphore"))
        sem_post(&slots);
    else
        pthread_mutex_unlock(mutex());
}

APART void take(void) {
    lock(0);
    unlock();
    STAY();
}

APART void crunch(void) { BURN(60) }

APART void hold(void) {
    lock(1);
    pthread_barrier_wait(&barrier);
    if (computes)
        crunch();
    else
        usleep(60000);
    unlock();
    STAY();
}

static void *holder(void *unused) {
    for (int round = 0; round < 5; round++) {
        hold();
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_mutexattr_t inherits;
    kind = argv[1];
    computes = argc > 2;
    on_the_heap = calloc(1, sizeof *on_the_heap);
    pthread_mutexattr_init(&inherits);
    pthread_mutexattr_setprotocol(&inherits, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(&urgent, &inherits);
    sem_init(&slots, 0, 1);
    pthread_barrier_init(&barrier, 0, 2);
    if (is("free")) {
        for (int round = 0; round < 100000; round++) take();
        return 0;
    }
    pthread_create(&thread, 0, holder, 0);
    for (int round = 0; round < 5; round++) {
        pthread_barrier_wait(&barrier);
        take();
        pthread_barrier_wait(&barrier);
    }
    pthread_join(thread, 0);
}
