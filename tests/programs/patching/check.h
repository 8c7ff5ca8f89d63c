#include <sys/wait.h>

#include "pages.h"

#define CHECK(condition) ((condition) ? (void)0 : (dprintf(1, "wrong: %s\n", #condition), _exit(9)))

INLINE int status_of(int child) {
    int status = -1;
    while (waitpid(child, &status, 0) != child) {}
    return status;
}
