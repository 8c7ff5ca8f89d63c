/* A server with two children and a grandchild. Each process has a second thread.
   For each byte that comes from the FIFO argv[1], both threads of every process call work() once, which
   faults in 10 pages, and then the byte goes to the FIFO argv[2]. A line on stdin ends it. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

#include "pages.h"

#define THREADS 8
static int jobs[THREADS][2], done[2];

KEEP void work(char *memory) { touch(memory, 10); }

static void *serve(void *number) {
    char byte;
    warm_up();
    while (write(done[1], "", 1) == 1 && read(jobs[(long)number][0], &byte, 1) == 1 && byte) work(fresh(10));
    return NULL;
}

static void run_process(long number, int (*start_others)(void)) {
    pthread_t second;
    if (fork()) return;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (start_others) start_others();
    pthread_create(&second, NULL, serve, (void *)(number + 1));
    serve((void *)number);
    pthread_join(second, NULL);
    while (wait(NULL) > 0) {}
    _exit(0);
}

static int start_grandchild(void) { return run_process(6, NULL), 0; }

static void tell_all(char byte) {
    for (int n = 0; n < THREADS; n++)
        if (write(jobs[n][1], &byte, 1) != 1) abort();
}

static void wait_for_all(void) {
    char byte;
    for (int n = 0; n < THREADS; n++)
        if (read(done[0], &byte, 1) != 1) abort();
}

static void *dispatch(void *names) {
    int requests = open(((char **)names)[1], O_RDWR), replies = open(((char **)names)[2], O_RDWR);
    char byte;
    while (read(requests, &byte, 1) == 1) {
        tell_all(1);
        wait_for_all();
        if (write(replies, &byte, 1) != 1) abort();
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    for (int n = 0; n < THREADS; n++)
        if (pipe(jobs[n])) abort();
    if (argc < 3 || pipe(done)) abort();
    run_process(2, NULL);
    run_process(4, start_grandchild);
    for (long n = 0; n < 2; n++) pthread_create(&thread, NULL, serve, (void *)n);
    wait_for_all();
    pthread_create(&thread, NULL, dispatch, argv);
    wait_for_test();
    tell_all(0);
    for (int status; wait(&status) > 0;)
        if (status) return 1;
    return 0;
}
