/* Functions whose code the program reads, and others whose address it only takes. It is never run. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION(name) __attribute__((noinline)) int name(int x) { return x * __LINE__ + 1; }
#define USER __attribute__((noinline)) long
typedef int Function(int);

FUNCTION(read_by_load)
FUNCTION(read_by_loop)
FUNCTION(read_by_short_copy)
FUNCTION(read_by_memcpy)
FUNCTION(read_by_memcmp)
FUNCTION(read_by_write)
FUNCTION(read_by_mremap)
FUNCTION(read_by_mask)
FUNCTION(read_after_a_call)
FUNCTION(read_through_a_variable)
FUNCTION(only_called)
FUNCTION(only_passed)
FUNCTION(only_stored)
FUNCTION(only_compared)
FUNCTION(only_in_a_table)

Function *variable = read_through_a_variable, *volatile stored, *table[] = {only_in_a_table, only_called};

USER load(void) { return ((volatile char *)read_by_load)[1]; }
USER loop(long size) {
    long sum = 0;
    for (const char *at = (const char *)read_by_loop; size--; at++) sum = sum * 3 + *at;
    return sum;
}
USER short_copy(char *to) { return (long)memcpy(to, read_by_short_copy, 16); }
USER copy(char *to, long size) { return (long)memcpy(to, read_by_memcpy, size); }
USER compare(char *with, long size) { return memcmp(read_by_memcmp, with, size) + 1; }
USER dump(void) { return write(1, read_by_write, 64); }
USER move(char *to) { return (long)mremap(read_by_mremap, 4096, 4096, MREMAP_MAYMOVE | MREMAP_FIXED, to); }
USER mask(void) { return (long)read_by_mask & -4096; }
USER later(char *to, long size) {
    Function *function = read_after_a_call;
    stored = function;
    if (getpid() > 5) memmove(to, function, size);
    return 0;
}
USER indirectly(char *to, long size) { return (long)memcpy(to, variable, size); }

USER harmless(char *to, long size, Function *other) {
    Function *function = only_stored;
    stored = function;
    memcpy(to, &function, size);
    qsort(to, 1, 1, (void *)only_passed);
    return only_called(*to) + (other == only_compared) + table[size](*to);
}

int main(void) { return 0; }
