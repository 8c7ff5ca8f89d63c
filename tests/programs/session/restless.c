/* Calls exec every millisecond, from the "leader" or a "thread", until the test sends a line.
   Meanwhile four other threads call work(), and the first of them has made its 10 calls by then. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "pages.h"

static char **arguments;
static sem_t has_worked;

KEEP void work(void) { fault(1); }

static void *keep_working(void *unused) {
    for (int call = 0; call < 10; call++) work();
    sem_post(&has_worked);
    pause();
    return unused;
}

static void *start_again(void *unused) {
    if (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 1) > 0) exit(0);
    sem_wait(&has_worked);
    execl(arguments[0], arguments[0], arguments[1], "again", (char *)NULL);
    abort();
}

int main(int argc, char **argv) {
    pthread_t thread;
    arguments = argv;
    sem_init(&has_worked, 0, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (argc == 2) say_ready();
    for (int n = 0; n < 4; n++) pthread_create(&thread, NULL, keep_working, NULL);
    if (!strcmp(argv[1], "leader")) start_again(NULL);
    pthread_create(&thread, NULL, start_again, NULL);
    pause();
}
