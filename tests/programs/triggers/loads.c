/* Loads a library in the way that is named, twice, and calls the function `aaa` for 10 pages each time.
   Before each, it fails to load another. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "pages.h"

int main(int argc, char **argv) {
    if (argc != 4) abort();
    warm_up();
    for (int round = 0; round < 2; round++) {
        if (dlopen(argv[3], RTLD_NOW)) abort();
        void *library = strcmp(argv[1], "dlmopen") ? dlopen(argv[2], RTLD_NOW) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_NOW);
        void (*function)(char *, long, long) = dlsym(library, "aaa");
        (void)*(volatile char *)function;
        function(fresh(10), 10, getpagesize());
        dlclose(library);
    }
    return 0;
}
