/* Four calls of job(), of 100 thousand stores each, with the request to Valgrind that argv[1] names. */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>
#include <valgrind/memcheck.h>

#include "pages.h"

#define MODE(name) if (!strcmp(mode, name))

static volatile int sink;
static const char *mode;

KEEP void work(long thousands) {
    for (long n = 0; n < 1000 * thousands; n++) sink = 1;
}

static void *idle(void *unused) { return NULL; }

static void in_thread(void *(*function)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, function, NULL);
    pthread_join(thread, NULL);
}

KEEP void request(int call) {
    MODE("dump") CALLGRIND_DUMP_STATS;
    MODE("dump-at") CALLGRIND_DUMP_STATS_AT("--dump-before=__ctype_init");
    MODE("start") CALLGRIND_START_INSTRUMENTATION;
    if (call == 1) {
        MODE("zero") CALLGRIND_ZERO_STATS;
        MODE("monitor") VALGRIND_MONITOR_COMMAND("zero");
        MODE("toggle") CALLGRIND_TOGGLE_COLLECT;
        MODE("off") CALLGRIND_TOGGLE_COLLECT;
        MODE("stop") CALLGRIND_STOP_INSTRUMENTATION;
        MODE("pause") CALLGRIND_STOP_INSTRUMENTATION;
    }
    if (call == 2) {
        MODE("toggle") CALLGRIND_TOGGLE_COLLECT;
        MODE("pause") CALLGRIND_START_INSTRUMENTATION;
        MODE("killed") {
            CALLGRIND_DUMP_STATS;
            if (!fork()) kill(getppid(), SIGKILL), _exit(0);
            pause();
        }
    }
}

KEEP void job(int call) {
    work(50);
    request(call);
    work(50);
    sink = 0;
}

int main(int argc, char **argv) {
    mode = argv[1];
    for (long n = argc > 2 ? atol(argv[2]) : 0; n; n--) (void)VALGRIND_MAKE_MEM_DEFINED(&sink, sizeof sink);
    for (int call = 0; call < 4; call++) job(call), in_thread(idle);
}
