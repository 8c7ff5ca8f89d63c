#include <sys/wait.h>

#include "pages.h"

#define CHECK(condition) ((condition) ? (void)0 : (dprintf(1, "wrong: %s\n", #condition), _exit(9)))

/* Goes down so many pages of the stack, and stops `room` bytes above a fresh one. Yields the lowest byte. */
#define SKIP_STACK(pages, room) ({ \
    long size = (long)__builtin_frame_address(0) % getpagesize() + (pages) * getpagesize() - (room); \
    volatile char *bytes = __builtin_alloca(size); \
    for (long at = size; at > 0; at -= 32) bytes[at - 1] = 0; \
    bytes; \
})

INLINE int status_of(int child) {
    int status = -1;
    while (waitpid(child, &status, 0) != child) {}
    return status;
}
