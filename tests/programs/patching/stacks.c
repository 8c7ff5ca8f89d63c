/* Each thread calls the function named in argv[1] three times, from another height above a fresh page of its stack. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "check.h"

#define STACK_PAGES 128

static volatile long calls;
static void (*function)(void);

KEEP void writes_nothing(void) { calls++; }

KEEP void writes_a_little(void) {
    volatile char frame[640];
    for (int at = sizeof frame; at > 0; at -= 32) frame[at - 1] = 1;
}

KEEP void writes_pages(void) {
    volatile char frame[20000];
    for (int at = sizeof frame; at > 0; at -= 32) frame[at - 1] = 1;
}

KEEP void formats(void) {
    char text[64];
    CHECK(snprintf(text, sizeof text, "%f", calls + 0.5) > 0);
}

KEEP void calls_another(void) { writes_nothing(), calls++; }

/* The inner call's probes are by a fresh page too. */
KEEP void writes_and_calls(void) {
    volatile char frame[8000];
    for (int at = sizeof frame; at > 0; at -= 32) frame[at - 1] = 1;
    writes_a_little(), calls++;
}

KEEP void *call_from(void *room) {
    volatile char *skipped = SKIP_STACK(2, (long)room);
    for (int call = 0; call < 3; call++) function();
    skipped[0] = 1;
    return NULL;
}

static void on_a_fiber(void) { call_from((void *)1000); }

static void drop_a_fiber(void) {
    ucontext_t own, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fresh(STACK_PAGES), .ss_size = STACK_PAGES * getpagesize()};
    fiber.uc_link = &own;
    makecontext(&fiber, on_a_fiber, 0);
    swapcontext(&own, &fiber);
    CHECK(!mprotect(fiber.uc_stack.ss_sp, fiber.uc_stack.ss_size, PROT_NONE));
    function();
}

int main(int argc, char **argv) {
#define NAMED(name) if (!strcmp(argv[1], #name)) function = name
    NAMED(writes_nothing); NAMED(writes_a_little); NAMED(writes_pages);
    NAMED(formats); NAMED(calls_another); NAMED(writes_and_calls);
    if (!strcmp(argv[2], "fiber")) return drop_a_fiber(), 0;
    function(); /* The faults of its code and data are this thread's. */
    for (long room = 128; room < 4096; room += atol(argv[2])) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        CHECK(!pthread_attr_setstack(&attributes, fresh(STACK_PAGES), STACK_PAGES * getpagesize()));
        CHECK(!pthread_create(&thread, &attributes, call_from, (void *)room) && !pthread_join(thread, NULL));
    }
}
