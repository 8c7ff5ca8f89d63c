/* Each of CALLS calls of serve() computes, sleeps, polls, reads a pipe, waits for a condition and for a mutex,
   in units of UNIT microseconds. It prints its own timing of each, in ns. With "attach", it waits for a line first. */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "profile/work.h"

pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turn = PTHREAD_COND_INITIALIZER;
static int requests[2], replies[2], silent[2], unit, is_our_turn;
static char byte;

APART void think(void) { BURN(unit / 5e3) }

APART void rest(void) {
    usleep(unit);
    STAY();
}

APART void listen_in(void) {
    poll(&(struct pollfd){silent[0], POLLIN, 0}, 1, 2 * unit / 1000);
    STAY();
}

APART void ask(void) {
    if (write(requests[1], "?", 1) != 1 || read(replies[0], &byte, 1) != 1) abort();
}

APART void await_turn(void) {
    pthread_mutex_lock(&turn_lock);
    while (!is_our_turn) pthread_cond_wait(&turn, &turn_lock);
    is_our_turn = 0;
    pthread_mutex_unlock(&turn_lock);
    STAY();
}

APART void look_up(void) {
    pthread_mutex_lock(&index_lock);
    pthread_mutex_unlock(&index_lock);
    STAY();
}

static double took[5];
#define TIMED(number, step)                        \
    took[number] -= milliseconds(CLOCK_MONOTONIC); \
    step();                                        \
    took[number] += milliseconds(CLOCK_MONOTONIC)

APART void serve(void) {
    think();
    TIMED(0, rest);
    TIMED(1, listen_in);
    TIMED(2, ask);
    TIMED(3, await_turn);
    TIMED(4, look_up);
}

APART void rebuild(void) {
    pthread_mutex_lock(&index_lock);
    usleep(3 * unit);
    if (write(replies[1], "!", 1) != 1) abort();
    usleep(2 * unit);
    pthread_mutex_lock(&turn_lock);
    is_our_turn = 1;
    pthread_mutex_unlock(&turn_lock);
    pthread_cond_signal(&turn);
    usleep(4 * unit);
    pthread_mutex_unlock(&index_lock);
    STAY();
}

static void *keeper(void *unused) {
    for (char request; read(requests[0], &request, 1) == 1;) rebuild();
    return unused;
}

int main(int argc, char **argv) {
    pthread_t thread;
    unit = atoi(argv[2]);
    if (pipe(requests) || pipe(replies) || pipe(silent) || pthread_create(&thread, 0, keeper, 0)) abort();
    if (argc > 3) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    for (int calls = atoi(argv[1]); calls--;) serve();
    close(requests[1]);
    pthread_join(thread, 0);
    printf("{\"sleep\": %.0f, \"poll\": %.0f, \"io\": %.0f, \"condition\": %.0f, \"lock\": %.0f}\n", took[0] * 1e6,
           took[1] * 1e6, took[2] * 1e6, took[3] * 1e6, took[4] * 1e6);
}
