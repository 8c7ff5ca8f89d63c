/* Functions for globs to take or leave out. part_hot has most of the time if there is an argument. */
#include "pages.h"

volatile long sink;

KEEP void part_one(void) { fault(1); }
KEEP void part_two(void) { fault(2); }
INLINE void part_inlined(void) { part_one(); sink++; }

KEEP void barrier(void) { fault(4); }
void barrier_(void) __attribute__((alias("barrier")));
void barrier__(void) __attribute__((alias("barrier")));

static inline void tiny(void) { sink += 3; }
void (*volatile pointer)(void) = tiny;

KEEP void walk(int depth);
INLINE void visit(int depth) { walk(depth - 1); sink++; }
KEEP void walk(int depth) { if (depth) visit(depth); sink++; }

KEEP void part_hot(long rounds) { for (long i = 0; i < 2 * rounds; i++) sink++; }
KEEP void warm(long rounds) { for (long i = 0; i < rounds; i++) sink--; }

int main(int count, char **arguments) {
    warm_up();
    part_one();
    part_two();
    part_inlined();
    barrier();
    barrier_();
    barrier__();
    tiny();
    pointer();
    walk(3 * count);
    part_hot(count > 1 ? 30000000 : 1);
    warm(count > 1 ? 30000000 : 1);
    return arguments == NULL;
}
