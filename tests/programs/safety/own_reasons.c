/* own_reasons REASON: a call is short for a reason of its own, and the thread stops just as it returns.
   The call itself causes that stop: with O_ASYNC, the kernel sends a signal that the program ignores.
   For a file's size limit, inotify's descriptor does so. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WHOLE = 1 << 20, PART = 4096 };
static char bytes[WHOLE];

static void signal_on_input(int descriptor) {
    if (fcntl(descriptor, F_SETOWN, getpid()) || fcntl(descriptor, F_SETFL, O_ASYNC)) abort();
}

int main(int argc, char **argv) {
    const char *reason = argv[1];
    int ends[2];
    long moved;
    signal(SIGIO, SIG_IGN);
    if (strstr(reason, "pipe") ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) abort();
    signal_on_input(ends[0]);
    FILE *source = tmpfile();
    if (ftruncate(fileno(source), WHOLE)) abort();
    if (strstr(reason, "nonblocking")) {
        fcntl(ends[1], F_SETFL, O_NONBLOCK);
        moved = write(ends[1], bytes, WHOLE);
    } else if (!strcmp(reason, "dontwait")) {
        moved = send(ends[1], bytes, WHOLE, MSG_DONTWAIT);
    } else if (!strcmp(reason, "sendfile-to-pipe")) {
        moved = sendfile(ends[1], fileno(source), NULL, WHOLE);
    } else if (!strcmp(reason, "end-of-file")) {
        moved = sendfile(ends[1], fileno(source), &(off_t){WHOLE - PART}, WHOLE);
    } else {
        int target = open(argv[2], O_WRONLY | O_CREAT, 0600), watcher = inotify_init();
        inotify_add_watch(watcher, argv[2], IN_MODIFY);
        signal_on_input(watcher);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){PART, PART});
        moved = write(target, bytes, WHOLE);
    }
    printf("%ld\n", moved);
    return 0;
}
