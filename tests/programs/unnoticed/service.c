/* For each line, calls work() 10 times, and prints its pid. It also does all that a tracer has reason to
   watch: it loads a library, starts a thread and a child, handles a signal, and jumps. */
#include "common.h"

#include <dlfcn.h>
#include <setjmp.h>

static volatile long calls;
static sigjmp_buf after_signal;

KEEP void work(void) { calls++; }

static void *call(void *unused) {
    for (int number = 0; number < 5; number++) work();
    return unused;
}

static void on_signal(int number) { siglongjmp(after_signal, 1); }

static void serve(void) {
    pthread_t thread;
    void *library = dlopen("libm.so.6", RTLD_NOW);
    CHECK(library && dlclose(library) == 0);
    call(NULL);
    pthread_create(&thread, NULL, call, NULL);
    pthread_join(thread, NULL);
    int child = fork();
    if (!child) _exit(0);
    CHECK(status_of(child) == 0);
    signal(SIGUSR1, on_signal);
    if (!sigsetjmp(after_signal, 1)) raise(SIGUSR1);
}

int main(void) {
    say_ready();
    for (long requests = 1; next_request(); requests++) {
        serve();
        CHECK(calls == 10 * requests);
        printf("%d\n", getpid());
    }
    puts("right");
    return 0;
}
