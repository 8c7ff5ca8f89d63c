/* Ways for work() to end. The argument picks one; 500 pages are touched outside it at each chance. */
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "pages.h"

static jmp_buf landing;
static void *builtin_landing[5];
static volatile int sink;

KEEP void callee(char *memory, long pages) { touch(memory, pages); }

KEEP void recurse(int depth) {
    if (depth > 1) recurse(depth - 1);
    fault(10);
    sink++;
}

KEEP void tail(char *memory) {
    touch(memory, 10);
    callee(memory + 10 * getpagesize(), 20);
}

KEEP void jump(int really) {
    fault(10);
    if (really) longjmp(landing, 1);
    sink++;
}

KEEP void jump_within(void) {
    if (!setjmp(landing)) jump(1);
    fault(20);
    sink++;
}

KEEP void recurse_widely(int depth) {
    for (int branch = 0; depth && branch < 2; branch++) recurse_widely(depth - 1), sink++;
    sink++;
}

KEEP void jump_often(void) {
    for (volatile int round = 0; round < 2000; round++)
        if (!_setjmp(landing)) _longjmp(landing, 1);
    sink++;
}

KEEP void jump_itself(int really) {
    if (really) __builtin_longjmp(builtin_landing, 1);
    sink++;
}

KEEP void jump_unseen(int really) {
    fault(10);
    jump_itself(really);
    sink++;
}

KEEP void quit(int really) {
    fault(10);
    if (really) syscall(SYS_exit, 0);
    sink++;
}

KEEP int split(void) {
    int child = fork();
    if (child == 0) fault(300);
    sink++;
    return child;
}

KEEP void replace(char *program) {
    fault(10);
    execl(program, program, "recurse", (char *)NULL);
    sink++;
}

static void *quitter(void *unused) {
    warm_up();
    syscall(SYS_getpid);
    quit(1);
    return unused;
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    pthread_t thread;
    warm_up();
    if (!setjmp(landing)) longjmp(landing, 1);
    if (argc > 2) wait_for_test();
    if (!strcmp(way, "recurse")) recurse(10);
    if (!strcmp(way, "recurse_widely")) recurse_widely(12);
    if (!strcmp(way, "jump_often")) jump_often();
    if (!strcmp(way, "tail")) tail(fresh(30));
    if (!strcmp(way, "jump_within")) jump_within();
    if (!strcmp(way, "replace")) replace(argv[0]);
    for (volatile int round = 0; round < 2; round++) {
        if (!strcmp(way, "jump") && !setjmp(landing)) jump(!round);
        if (!strcmp(way, "jump_unseen") && !__builtin_setjmp(builtin_landing)) jump_unseen(!round);
        if (!strcmp(way, "jump_itself") && !__builtin_setjmp(builtin_landing)) jump_itself(!round);
        fault(500);
    }
    if (!strcmp(way, "quit")) {
        pthread_create(&thread, NULL, quitter, NULL);
        pthread_join(thread, NULL);
    }
    if (!strcmp(way, "split")) {
        int child = split();
        fault(500);
        if (child) wait(NULL);
    }
    return 0;
}
