/* "many N": N children are alive at once, and each calls work().
   "vfork": the parent calls work() before and after a vfork whose child waits for the test. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "pages.h"

KEEP void work(void) { __asm__ volatile("nop; nop; nop; nop"); }

int main(int argc, char **argv) {
    int together[2], status, failed = 0;
    char byte;
    if (pipe(together)) abort();
    for (int child = 0; argc > 2 && child < atoi(argv[2]); child++) {
        if (fork()) continue;
        close(together[1]);
        signal(SIGUSR1, SIG_IGN);
        work();
        _exit(read(together[0], &byte, 1));
    }
    if (!strcmp(argv[1], "vfork")) {
        wait_for_test();
        work();
        if (!vfork()) _exit(write(1, "stuck\n", 6) != 6 || read(0, &byte, 1) != 1);
        work();
    }
    close(together[1]);
    while (wait(&status) > 0) failed += status != 0;
    printf("%d failed\n", failed);
    return 0;
}
