/* Things that programs do to themselves between two batches of 10 calls of work(), of a page fault each. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>

#include "check.h"
#include "safety/sandbox.h"

#define MODE(name) (!strcmp(argv[1], name))
#define THREADS 300

static pthread_barrier_t all_started;

KEEP void work(volatile char *page) { page[0] = page[1] = 1; }
KEEP int ends_in_libc(void) { return getpgrp(); }

KEEP long descend(long depth) {
    volatile char frame[200];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

/* The kernel starts the stack at a random place. This starts at a fixed place in its page. */
KEEP void descend_from(long room) {
    SKIP_STACK(32, room);
    CHECK(descend(2000) == 2000);
}

static void *batch(void *pages) {
    for (int call = 0; call < 10; call++) work((char *)pages + call * getpagesize());
    return NULL;
}

static void *batch_among_many(void *unused) {
    pthread_barrier_wait(&all_started);
    batch(fresh(10));
    return unused;
}

static void run_threads(int count) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&all_started, NULL, count);
    for (int at = 0; at < count; at++) CHECK(!pthread_create(&threads[at], NULL, batch_among_many, NULL));
    for (int at = 0; at < count; at++) pthread_join(threads[at], NULL);
}

static void start_children(char *program) {
    char *arguments[] = {program, "child", NULL}, *page = fresh(1);
    int child = vfork();
    if (!child) work(page), execv(program, arguments), _exit(1);
    CHECK(status_of(child) == 0);
    CHECK(!posix_spawn(&child, program, NULL, NULL, arguments, environ) && status_of(child) == 0);
}

static void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_LAZY);
    for (int call = 0; call < 5; call++) {
        CHECK(((long (*)(long))dlsym(plugin, "plugged"))(call) == 3 * call + 1);
        CHECK(((int (*)(void))dlsym(plugin, "ends_in_library"))() == getppid());
    }
    CHECK(!dlclose(plugin) && !dlopen(path, RTLD_LAZY | RTLD_NOLOAD));
}

/* Past the C library, where hwmon has no hook. */
static void raw_prctl(long option, long value) {
#ifdef __x86_64__
    long number = SYS_prctl;
    __asm__ volatile("xor %%edx, %%edx; syscall" : "+a"(number) : "D"(option), "S"(value) : "rcx", "rdx", "r11");
#else
    prctl(option, value, 0);
#endif
}

/* Take all the address space that the limit leaves, but for a megabyte. */
static void fill_address_space(long megabytes_in_use) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    fresh((limit.rlim_cur - ((megabytes_in_use + 1) << 20)) / getpagesize());
}

int main(int argc, char **argv) {
    char *first = fresh(10), *second = fresh(10);
    warm_up();
    batch(first);
    if (MODE("child")) return 0;
    if (!strcmp(argv[argc - 1], "wait")) wait_for_test();
    if (MODE("spawn")) start_children(argv[0]);
    for (int round = 0; MODE("reload") && round < 4; round++) {
        use_plugin(argv[2]);
        if (round == 1) fresh(8); /* The next copy goes elsewhere. */
    }
    for (int call = 0; MODE("lazy") && call < 3; call++) CHECK(ends_in_libc() > -1);
    if (MODE("filter")) {
        enter_sandbox();
        int child = fork();
        if (!child) batch(second), _exit(0);
        CHECK(status_of(child) == 0);
    }
    if (MODE("strict")) prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (MODE("raw-strict")) raw_prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (MODE("no-clock")) prctl(PR_SET_TSC, PR_TSC_SIGSEGV), run_threads(1);
    if (MODE("fill")) fill_address_space(4);
    if (MODE("threads")) run_threads(THREADS);
    if (MODE("deep")) descend_from(atol(argv[2]));
    if (MODE("sandboxed")) enter_sandbox(), wait_for_test();
    batch(second);
    CHECK(write(1, "right\n", 6) == 6);
    syscall(SYS_exit, 0); /* All that strict mode allows. */
}
