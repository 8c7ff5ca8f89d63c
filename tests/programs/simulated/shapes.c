/* Each mode reaches work() in another way. work(N) makes N thousand stores, and other code makes few. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "pages.h"

static volatile int sink;

INLINE void store(long thousands) {
    for (long n = 0; n < 1000 * thousands; n++) sink = 1;
}

KEEP void work(long thousands) { store(thousands); }

KEEP void ping(int depth);
KEEP void pong(int depth) { ping(depth), sink = 0; }
KEEP void ping(int depth) {
    work(1);
    if (depth) pong(depth - 1);
}

KEEP void parallel(void) {
#pragma omp parallel num_threads(2)
    work(100);
}

KEEP void elsewhere(void) {
#pragma omp parallel num_threads(2)
    work(500);
}

KEEP void handler(int number) { work(1); }
KEEP void unused(void) { sink = 2; }

static ucontext_t first, second;
static void fiber(void) { work(5), swapcontext(&second, &first); }
KEEP void switches(void) { swapcontext(&first, &second), sink = 0; }

static void *worker(void *thousands) {
    char name[16];
    snprintf(name, sizeof name, "w%ld", (long)thousands);
    pthread_setname_np(pthread_self(), name);
    work((long)thousands);
    return NULL;
}

static void in_thread(long thousands) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, (void *)thousands);
    pthread_join(thread, NULL);
}

#define MODE(name) if (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    MODE("threads") in_thread(10), in_thread(20), in_thread(30);
    MODE("family") {
        work(100), in_thread(200);
        if (!fork()) {
            work(3), in_thread(4);
            execl(argv[0], argv[0], "threads", NULL);
        }
        wait(NULL);
    }
    MODE("raw-fork") {
        work(100);
        if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) work(1), _exit(0);
        wait(NULL);
    }
    MODE("orphan") {
        int ends[2];
        if (!pipe(ends) && !fork()) close(ends[1]), work(2 + read(ends[0], ends, 1));
    }
    MODE("nested") ping(4), elsewhere(), parallel(), elsewhere(), parallel();
    MODE("hidden") {
        static char stack[65536];
        work(1), store(7), signal(SIGUSR1, handler), raise(SIGUSR1);
        getcontext(&second);
        second.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&second, fiber, 0), switches();
        return strlen(argv[0]) == 0;
    }
#ifdef __x86_64__
    MODE("avx512") work(1), ({ __asm__ volatile("vpxorq %zmm0, %zmm0, %zmm0"); });
#endif
    MODE("wait") {
        wait_for_test();
        if (!fork()) _exit(0);
        struct epoll_event event; /* The child's end sends a signal, which must not end this wait. */
        if (epoll_wait(epoll_create1(0), &event, 1, 500)) return errno;
        work(1), puts("done");
        return 7;
    }
    return 0;
}
