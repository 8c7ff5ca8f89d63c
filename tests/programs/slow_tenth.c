// Every tenth call of serve() sleeps for 30 ms on a lock that rebuild() holds. The others only compute.
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static int asks[2], answers[2];
static volatile long sink;

__attribute__((noipa)) void look_up(void) {
    pthread_mutex_lock(&index_lock);
    for (int i = 0; i < 20000; i++) sink += i;
    pthread_mutex_unlock(&index_lock);
    sink++;
}

__attribute__((noipa)) void serve(void) {
    look_up();
    sink++;
}

__attribute__((noipa)) int rebuild(void) {
    pthread_mutex_lock(&index_lock);
    int is_told = write(answers[1], "!", 1) == 1;
    usleep(30000);
    pthread_mutex_unlock(&index_lock);
    return is_told;
}

static void *keeper(void *unused) {
    char byte;
    while (read(asks[0], &byte, 1) == 1 && rebuild()) continue;
    return unused;
}

int main(void) {
    pthread_t thread;
    if (pipe(asks) || pipe(answers) || pthread_create(&thread, 0, keeper, 0)) return 1;
    for (int call = 0; call < 200; call++) {
        char byte;
        if (call % 10 == 0 && (write(asks[1], "?", 1) != 1 || read(answers[0], &byte, 1) != 1)) return 1;
        serve();
    }
    close(asks[1]);
    return pthread_join(thread, 0);
}
