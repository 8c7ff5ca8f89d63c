/* Waits in each way for about 100 ms, and prints how long each function took. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile/work.h"

#define NAP 100000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_t other;
static sem_t semaphore;
static int ends[2];
static char byte;

static struct timespec soon(void) {
    struct timespec when;
    clock_gettime(CLOCK_REALTIME, &when);
    long nanoseconds = when.tv_nsec + NAP * 1000L;
    return (struct timespec){when.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}
static void *holds_locks(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    sem_post(&semaphore);
    usleep(NAP);
    pthread_mutex_unlock(&mutex);
    usleep(NAP);
    pthread_rwlock_unlock(&rwlock);
    usleep(NAP);
    write(ends[1], "", 1);
    usleep(NAP);
    return 0;
}

APART void for_mutex(void) { pthread_mutex_lock(&mutex); STAY(); }
APART void for_rwlock(void) { pthread_rwlock_rdlock(&rwlock); STAY(); }
APART void for_pipe(void) { read(ends[0], &byte, 1); STAY(); }
APART void for_thread(void) { pthread_join(other, 0); STAY(); }
APART void for_semaphore(void) { struct timespec when = soon(); sem_timedwait(&semaphore, &when); STAY(); }
APART void for_signalling(void) { struct timespec when = soon(); pthread_cond_timedwait(&condition, &mutex, &when); STAY(); }
APART void for_event(void) { poll(&(struct pollfd){ends[0], POLLIN}, 1, NAP / 1000); STAY(); }
APART void for_nothing(void) { select(0, 0, 0, 0, &(struct timeval){0, NAP}); STAY(); }
APART void for_child(void) {
    if (!fork()) usleep(NAP), _exit(0);
    wait(0);
    STAY();
}
APART void for_timer(void) { usleep(NAP); STAY(); }
APART void many_naps(void) {
    for (int i = 0; i < 300; i++) usleep(1000);
    STAY();
}

#define TIMED(function)                                                      \
    began = milliseconds(CLOCK_MONOTONIC);                                   \
    function();                                                              \
    printf(#function " %f\n", milliseconds(CLOCK_MONOTONIC) - began)

int main(void) {
    double began;
    pipe(ends);
    sem_init(&semaphore, 0, 0);
    TIMED(for_timer);
    pthread_create(&other, 0, holds_locks, 0);
    sem_wait(&semaphore);
    TIMED(for_mutex);
    TIMED(for_rwlock);
    TIMED(for_pipe);
    TIMED(for_thread);
    TIMED(for_semaphore);
    TIMED(for_signalling);
    TIMED(for_event);
    TIMED(for_nothing);
    TIMED(for_child);
    TIMED(many_naps);
}
