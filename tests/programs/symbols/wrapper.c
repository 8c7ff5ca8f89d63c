/* Code that looks folded and is not: a function that only calls another, and a second name for one. */
#include "pages.h"

KEEP void work(long pages) { fault(pages); }
KEEP void wrapper(long pages) { work(pages); }
void nickname(long pages) __attribute__((alias("work")));

int start(long scale) {
    work(10 * scale);
    wrapper(20 * scale);
    return 0;
}
