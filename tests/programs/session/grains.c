/* grains WAY CALLS: functions of very different sizes. The coarse ones run for a fixed time on a CPU. */
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define KEEP __attribute__((noipa, aligned(256)))

static volatile long sink;
static long calls;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;

KEEP static void burn(long milliseconds) {
    struct timespec time;
    long start = 0, now;
    do {
        for (int step = 0; step < 20000; step++) sink++;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        now = time.tv_sec * 1000000000 + time.tv_nsec;
        if (!start) start = now;
    } while (now - start < milliseconds * 1000000);
}

KEEP void tiny(void) { sink++; }

KEEP void coarse(void) {
    burn(40);
    sink++;
}

KEEP void loop(void) {
    for (long call = 0; call < calls; call++) tiny();
}

KEEP void top(void) {
    burn(40);
    coarse();
    loop();
    sink++;
}

KEEP void leaves(void) {
    loop();
    exit(0);
}

static void *run_loop(void *unused) {
    loop();
    return unused;
}

KEEP void joins(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_loop, NULL);
    pthread_join(thread, NULL);
}

/* Reading a fresh page is the cheapest fault, so counting it weighs most. */
KEEP void faults(void) {
    volatile char *pages = mmap(NULL, calls * 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, calls * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < calls; page++) sink += pages[page * 4096];
}

KEEP void loads(void) { sink += !dlopen("libm.so.6", RTLD_NOW); }

static void *hold(void *unused) {
    pthread_mutex_lock(&mutex);
    sem_post(&is_held);
    nanosleep(&(struct timespec){0, 400000000}, NULL);
    pthread_mutex_unlock(&mutex);
    return unused;
}

KEEP void contends(void) {
    pthread_mutex_lock(&mutex);
    burn(2);
    pthread_mutex_unlock(&mutex);
    sink++;
}

int main(int argc, char **argv) {
    calls = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(argv[1], "top")) top();
    if (!strcmp(argv[1], "leaves")) leaves();
    if (!strcmp(argv[1], "joins")) joins();
    if (!strcmp(argv[1], "faults")) faults(), coarse();
    if (!strcmp(argv[1], "loads")) loads();
    if (!strcmp(argv[1], "contends")) {
        pthread_t thread;
        sem_init(&is_held, 0, 0);
        pthread_create(&thread, NULL, hold, NULL);
        sem_wait(&is_held);
        contends();
        pthread_join(thread, NULL);
    }
    return 0;
}
