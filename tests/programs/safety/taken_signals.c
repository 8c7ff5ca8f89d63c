/* One thread waits, while another keeps stopping for its tracer and so can take the first one's signals.
   taken_signals calls|threads child|ignored|handled|handled-child epoll|endless|socket|sigtimedwait ROUNDS
   It prints how many rounds differed from what happens without a tracer, and in how many the handler ran in
   another thread. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "pages.h"

#define WAIT_MS 15
#define FIRST_ROUNDS 10 /* Nothing announces the first ignored signals from outside. */

static volatile int over;
static volatile int handled_in, handled_code, handled_from;
static int waiter, sockets[2], rounds, wrong, in_another_thread;
static const char *cause, *wait_kind;

KEEP unsigned long work(unsigned long value) { return value * 6364136223846793005UL + 1; }

static void *nothing(void *unused) { return unused; }

static void *keep_stopping(void *how) {
    pthread_t thread;
    for (unsigned long value = 1; !over;)
        if (strcmp(how, "threads"))
            value = work(value);
        else if (!pthread_create(&thread, NULL, nothing, NULL))
            pthread_join(thread, NULL);
    return NULL;
}

static void on_signal(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    handled_code = info->si_errno ? -1000 : info->si_code, handled_from = info->si_pid, handled_in = gettid();
}

static int is_asleep(int pid, int tid) {
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%*d %*s %c", &state) != 1) _exit(1);
    fclose(file);
    return state == 'S';
}

/* Whether it ran its course. One without a timeout ends at the byte that the child sends. */
static int wait_once(void) {
    struct epoll_event event;
    char byte;
    sigset_t never;
    sigemptyset(&never), sigaddset(&never, SIGUSR2);
    if (!strcmp(wait_kind, "epoll")) return epoll_wait(waiter, &event, 1, WAIT_MS) == 0;
    if (!strcmp(wait_kind, "socket")) return read(sockets[0], &byte, 1) < 0 && errno == EAGAIN;
    if (!strcmp(wait_kind, "sigtimedwait"))
        return sigtimedwait(&never, NULL, &(struct timespec){0, WAIT_MS * 1000000}) < 0 && errno == EAGAIN;
    int is_whole = epoll_wait(waiter, &event, 1, -1) == 1;
    while (read(sockets[0], &byte, 1) != 1) continue;
    return is_whole;
}

static void *wait_in_rounds(void *unused) {
    int pid = getpid(), tid = gettid(), sends = !strstr(cause, "child"), is_handled = !!strstr(cause, "handled");
    for (int round = strcmp(cause, "ignored") ? 0 : -FIRST_ROUNDS; round < rounds; round++) {
        handled_in = 0;
        int child = fork();
        if (!child) {
            while (!is_asleep(pid, tid)) sched_yield();
            if (sends) kill(pid, is_handled ? SIGUSR1 : SIGWINCH);
            if (!strcmp(wait_kind, "endless")) {
                while (!is_asleep(pid, tid)) sched_yield();
                if (write(sockets[1], "", 1) != 1) _exit(1);
            }
            _exit(0);
        }
        if (is_handled) {
            while (!handled_in) wait_once();
            in_another_thread += handled_in != tid;
            wrong += handled_from != child || handled_code != (sends ? SI_USER : CLD_EXITED);
        } else {
            wrong += !wait_once() && round >= 0;
        }
        while (waitpid(child, NULL, 0) != child) continue;
    }
    return unused;
}

int main(int argc, char **argv) {
    pthread_t busy, parent;
    if (argc != 5) return 2;
    cause = argv[2], wait_kind = argv[3], rounds = atoi(argv[4]), waiter = epoll_create1(0);
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, WAIT_MS * 1000}, sizeof(struct timeval));
    epoll_ctl(waiter, EPOLL_CTL_ADD, sockets[0], &(struct epoll_event){EPOLLIN});
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    if (strstr(cause, "handled")) sigaction(strstr(cause, "child") ? SIGCHLD : SIGUSR1, &action, NULL);
    pthread_create(&busy, NULL, keep_stopping, argv[1]);
    if (strstr(cause, "child")) { /* SIGCHLD is for the thread that forked, whichever that is. */
        pthread_create(&parent, NULL, wait_in_rounds, NULL);
        pthread_join(parent, NULL);
    } else {
        wait_in_rounds(NULL);
    }
    over = 1;
    pthread_join(busy, NULL);
    printf("%d wrong, %d in another thread\n", wrong, in_another_thread);
    return 0;
}
