/* Each call of work() touches 10 pages. The argument says how stacks and calls are mixed:
   "down" and "up": two fibers yield inside it, the second on a lower or a higher stack;
   "one": one fiber yields inside it; "between": two fibers yield only between calls, which recurse;
   "recurse": no fibers, and it recurses through another function. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <ucontext.h>

#include "pages.h"

static ucontext_t scheduler, fibers[2];
static char stacks[2][1 << 17], *memory;
static int (*yield)(ucontext_t *, const ucontext_t *);
static int yields_inside, sink;

KEEP void work(long fiber, int depth);

KEEP void again(long fiber, int depth) { work(fiber, depth - 1), sink++; }

KEEP void work(long fiber, int depth) {
    if (depth) again(fiber, depth);
    else touch(memory, 10), memory += 10 * getpagesize();
    if (yields_inside) yield(&fibers[fiber], &scheduler);
    sink++;
}

static void run(int fiber) {
    work(fiber, yields_inside ? 0 : 3);
    if (!yields_inside) yield(&fibers[fiber], &scheduler);
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    int count = strcmp(way, "one") ? 2 : 1;
#ifdef HIDDEN /* As with a runtime that has a switch of its own, there is no import to give it away. */
    char name[] = "_wapcontext";
    yield = dlsym(RTLD_DEFAULT, (name[0] = 's', name));
#else
    yield = swapcontext;
#endif
    warm_up();
    memset(stacks, 1, sizeof stacks);
    memory = fresh(20);
    yields_inside = strcmp(way, "between") && strcmp(way, "recurse");
    if (!strcmp(way, "recurse")) return work(0, 3), work(0, 3), 0;
    for (int fiber = 0; fiber < count; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack = (stack_t){.ss_sp = stacks[strcmp(way, "up") ? 1 - fiber : fiber], .ss_size = sizeof *stacks};
        fibers[fiber].uc_link = &scheduler;
        makecontext(&fibers[fiber], (void (*)(void))run, 1, fiber);
    }
    for (int turn = 0; turn < 2 * count; turn++) yield(&scheduler, &fibers[turn % count]);
    return 0;
}
