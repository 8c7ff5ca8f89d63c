/* pool IDLE BUSY ROUNDS: so many threads have nothing to do, and so many call hot(). With 0 rounds, for ever. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pages.h"
#include "profile/work.h"

static int rounds;

APART void *idle(void *unused) { pause(); STAY(); return 0; }
APART void hot(void) { BURN(5); }
APART void *busy(void *unused) {
    for (int i = 0; !rounds || i < rounds; i++) hot();
    return 0;
}

int main(int argc, char **argv) {
    pthread_t threads[1000], ignored;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    rounds = atoi(argv[3]);
    for (int i = 0; i < atoi(argv[1]); i++) pthread_create(&ignored, &small, idle, 0);
    for (int i = 0; i < atoi(argv[2]); i++) pthread_create(&threads[i], &small, busy, 0);
    say_ready();
    for (int i = 0; i < atoi(argv[2]); i++) pthread_join(threads[i], 0);
}
