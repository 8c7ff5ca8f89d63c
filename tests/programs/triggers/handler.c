/* handler CALLS EVERY [stay]: each EVERYth call touches 7 fresh pages and sleeps 50 ms.
   With "stay", one more slow call ends the program. */

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SLOW_PAGES 7

static volatile char *fresh;
static long page_size;

__attribute__((noinline)) void handle(int is_slow, int stays) {
    if (is_slow) {
        for (int i = 0; i < SLOW_PAGES; i++, fresh += page_size) *fresh = 1;
        usleep(50000);
    }
    if (stays) _exit(0);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    long calls = atol(argv[1]), every = atol(argv[2]);
    page_size = sysconf(_SC_PAGESIZE);
    long size = (calls / every + 1) * SLOW_PAGES * page_size;
    fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)fresh, size, MADV_NOHUGEPAGE);
    usleep(1);
    for (long call = 1; call <= calls; call++) handle(call % every == 0, 0);
    if (argc > 3) handle(1, 1);
    return 0;
}
