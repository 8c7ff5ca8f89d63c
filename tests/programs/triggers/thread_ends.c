/* A thread ends inside work(), after 10 pages, by "exit" or "cancel". Its caller's handler touches 500. */
#include <pthread.h>
#include <string.h>

#include "pages.h"

static int cancels;

static void end(void) {
    if (!cancels) pthread_exit(NULL);
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

KEEP void work(char *memory) { touch(memory, 10), end(), touch(memory, 1); }

static void clean_up(void *unused) { (void)unused, fault(500); }

static void *run(void *counted) {
    warm_up();
    pthread_cleanup_push(clean_up, NULL);
    counted ? work(fresh(10)) : end();
    pthread_cleanup_pop(0);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    cancels = !strcmp(argv[argc - 1], "cancel");
    for (long counted = 0; counted < 2; counted++) { /* The first thread loads the unwinder. */
        pthread_create(&thread, NULL, run, (void *)counted);
        pthread_join(thread, NULL);
    }
    return 0;
}
