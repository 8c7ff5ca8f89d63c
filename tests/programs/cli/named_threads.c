/* For each argument, a thread takes it for its name, and faults in 10 pages inside work(). */
#include <pthread.h>

#include "pages.h"

KEEP void work(char *memory) { touch(memory, 10); }

static void *worker(void *name) {
    prctl(PR_SET_NAME, name);
    warm_up();
    work(fresh(10));
    return NULL;
}

int main(int argc, char **argv) {
    for (int at = 1; at < argc; at++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, worker, argv[at])) abort();
        pthread_join(thread, NULL);
    }
}
