/* busy_transfers CALL: a signal that the program ignores comes in the middle of a call that never sleeps.
   Prints how many bytes are missing. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WHOLE = 16 << 20 };

int main(int argc, char **argv) {
    const char *call = argv[1];
    char *bytes = malloc(WHOLE);
    int zero = open("/dev/zero", O_RDONLY), urandom = open("/dev/urandom", O_RDONLY);
    int source = memfd_create("source", 0), copy = memfd_create("copy", 0);
    struct iovec halves[] = {{bytes, WHOLE / 2}, {bytes + WHOLE / 2, WHOLE / 2}};
    if (ftruncate(source, WHOLE)) abort();
    signal(SIGALRM, SIG_IGN);
    for (int round = 0; round < 3; round++) {
        long moved = 0;
        madvise((void *)((long)bytes + 65536 & -65536), WHOLE - 65536, MADV_DONTNEED); /* Faults make it slow. */
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
        if (!strcmp(call, "read")) moved = read(zero, bytes, WHOLE);
        if (!strcmp(call, "pread")) moved = pread(urandom, bytes, WHOLE, 0);
        if (!strcmp(call, "readv")) moved = readv(urandom, halves, 2);
        if (!strcmp(call, "getrandom")) moved = syscall(SYS_getrandom, bytes, WHOLE, 0);
        if (!strcmp(call, "sendfile")) moved = sendfile(copy, source, &(off_t){0}, WHOLE);
        printf("%ld\n", WHOLE - moved);
    }
    return 0;
}
