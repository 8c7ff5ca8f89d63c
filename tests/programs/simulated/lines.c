/* Two threads each read LINES cache lines in walk(). Reading a line for the first time is one miss. */
#include <pthread.h>

#include "pages.h"

static long lines;

KEEP void walk(volatile char *memory, long count) {
    for (long line = 0; line < count; line++) (void)memory[64 * line];
}

static void *worker(void *memory) {
    walk(memory, lines);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    lines = atol(argv[1]);
    for (int n = 0; n < 2; n++) pthread_create(&threads[n], NULL, worker, fresh(64 * lines / getpagesize()));
    for (int n = 0; n < 2; n++) pthread_join(threads[n], NULL);
    return 0;
}
