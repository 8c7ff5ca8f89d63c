/* Calls a function of a library, which it loads by its path or, with "memfd", from a copy in memory. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>

#include "pages.h"

KEEP void work(char *memory) { touch(memory, 10); }

int main(int argc, char **argv) {
    char path[4096];
    warm_up();
    work(fresh(10));
    if (argc > 1) snprintf(path, sizeof path, "%s", argv[1]);
    if (argc > 3) {
        int copy = memfd_create("plugin", 0);
        sendfile(copy, open(argv[1], O_RDONLY), NULL, 1 << 24);
        sprintf(path, "/proc/self/fd/%d", copy);
    }
    if (argc > 1) {
        void (*function)(char *, long, long) = dlsym(dlopen(path, RTLD_NOW), argv[2]);
        (void)*(volatile char *)function;
        function(fresh(10), 10, getpagesize());
    }
    work(fresh(10));
    return 0;
}
