// Each of 8 calls of visit() waits for the mutex `door`, which keep_shut() holds for 30 ms.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

enum { CALLS = 8 };
pthread_mutex_t door = PTHREAD_MUTEX_INITIALIZER;
static sem_t shut, visited;

__attribute__((noipa)) void visit(void) {
    pthread_mutex_lock(&door);
    pthread_mutex_unlock(&door);
    sem_post(&visited);
}

__attribute__((noipa)) void keep_shut(void) {
    pthread_mutex_lock(&door);
    sem_post(&shut);
    usleep(30000);
    pthread_mutex_unlock(&door);
}

static void *keeper(void *unused) {
    for (int i = 0; i < CALLS; i++) {
        keep_shut();
        sem_wait(&visited);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    sem_init(&shut, 0, 0);
    sem_init(&visited, 0, 0);
    pthread_create(&thread, 0, keeper, 0);
    for (int i = 0; i < CALLS; i++) {
        sem_wait(&shut);
        visit();
    }
    return pthread_join(thread, 0);
}
