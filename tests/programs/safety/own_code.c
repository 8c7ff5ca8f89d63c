/* Does to its own code what the argument names. work() is called 10 times in all, wherever it then is. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>

#include "pages.h"

#define ALONE __attribute__((aligned(65536)))
#define SIZE (1 << 20)
typedef int Function(int);
extern char __executable_start[], _init[];

KEEP ALONE int work(int value) { return value * 12345 + 67890; }

static char *map_code(void *where, void *code, int flags) {
    long offset = ((char *)code - __executable_start) & -(long)getpagesize();
    return mmap(where, getpagesize(), PROT_READ | PROT_EXEC, MAP_PRIVATE | flags, open("/proc/self/exe", O_RDONLY), offset);
}

ALONE int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    Function *function = work;
    long page = getpagesize(), sum = 0;
    char *other = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* As V8 does: other code of the same file, with data where work() would follow. */
    if (!strcmp(way, "beside-data")) map_code(other, _init, MAP_FIXED);
    if (!strcmp(way, "twice-early")) function = (Function *)map_code(NULL, work, 0);
    if (argc > 2) wait_for_test();
    sum += work(0);
    if (!strcmp(way, "copy")) {
        function = memcpy(other, work, 64);
        __builtin___clear_cache(other, other + 64);
    }
    if (!strcmp(way, "drop")) madvise(work, page, MADV_DONTNEED);
    if (!strcmp(way, "twice") || !strcmp(way, "briefly")) function = (Function *)map_code(NULL, work, 0);
    if (!strcmp(way, "move")) function = mremap(work, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, other);
    if (!strcmp(way, "huge")) {
        memcpy(other, work, page);
        __builtin___clear_cache(other, other + page);
        mremap(other, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, work);
    }
    for (int call = 1; call < 10; call++) sum += function(call);
    if (!strcmp(way, "briefly")) munmap(function, page);
    for (long at = page; at < SIZE; at++) sum += other[at];
    printf("%ld\n", sum);
    return 0;
}
