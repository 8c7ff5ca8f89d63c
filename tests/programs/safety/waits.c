/* Waits in the call that the first argument names, for as many milliseconds as the second.
   Prints whether the call timed out as it should, and the milliseconds that it took. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

#include "pages.h"

KEEP void work(void) { __asm__ volatile("nop"); }

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv) {
    long length = atol(argv[argc - 1]);
    struct timespec limit = {length / 1000, length % 1000 * 1000000};
    struct timeval socket_limit = {length / 1000, length % 1000 * 1000};
    struct epoll_event event;
    sigset_t never;
    int pair[2], timed_out = 0;
    sigemptyset(&never);
    sigaddset(&never, SIGUSR2);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &socket_limit, sizeof socket_limit);
    work();
    wait_for_test();
    printf("waiting %d\n", getpid());
    fflush(stdout);
    long start = milliseconds();
    if (!strcmp(argv[1], "epoll")) timed_out = epoll_wait(epoll_create1(0), &event, 1, length) == 0;
    if (!strcmp(argv[1], "signal")) timed_out = sigtimedwait(&never, NULL, &limit) < 0 && errno == EAGAIN;
    if (!strcmp(argv[1], "socket")) timed_out = recv(pair[0], &event, 1, 0) < 0 && errno == EAGAIN;
    printf("%d %ld\n", timed_out, milliseconds() - start);
    return 0;
}
