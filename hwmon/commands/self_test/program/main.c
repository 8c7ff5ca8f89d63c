/* `loops NAME ROUNDS` prepares the memory of one loop, and calls that loop once.
   It uses no C library, so that it runs on any distribution. ../loops.py says what each loop costs. */

#include <stddef.h>
#include <stdint.h>

enum {
    PROT_READ_WRITE = 3,
    MAP_PRIVATE_ANONYMOUS_NORESERVE = 0x4022,
    MADV_HUGEPAGE = 14,
    MADV_NOHUGEPAGE = 15
};
enum { BAD_ARGUMENTS = 2, NO_MEMORY = 3 };

/* No two links share a cache line, or the pair of lines that a prefetcher fetches together. */
#define LINK_BYTES 256
#define LARGEST_PAGE (64 << 10)
#define FITS_L1 (8 << 10)
#define FITS_L2_ONLY (128 << 10)

/* The architecture's file has these. A system call gives a negative number if it fails. */
typedef void loop(size_t rounds, void *memory);
loop rotate_bits, branch_at_random, read_from_l1, read_from_l2, read_from_memory, write_to_l1;
loop add_doubles, add_singles, touch_pages;
long sys_mmap(void *address, size_t length, long protection, long flags, long fd, long offset);
long sys_madvise(void *address, size_t length, long advice);
_Noreturn void sys_exit(long status);
void flush_line(void *address);

/* Not local, since Valgrind reads a program's symbols only if it has writable data. */
uint64_t random_state = 1;

static char *fresh_memory(size_t bytes, long advice) {
    long address = sys_mmap(NULL, bytes, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS_NORESERVE, -1, 0);
    if (address < 0) sys_exit(NO_MEMORY);
    sys_madvise((void *)address, bytes, advice);
    return (char *)address;
}

/* Links that form one cycle in random order (Sattolo's shuffle), which no prefetcher can guess. */
static char *chain(size_t bytes) {
    char *links = fresh_memory(bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += LINK_BYTES) *(void **)(links + at) = links + at;
    for (size_t last = bytes / LINK_BYTES - 1; last > 0; last--) {
        random_state = random_state * 6364136223846793005u + 1;
        void **one = (void **)(links + last * LINK_BYTES);
        void **other = (void **)(links + (random_state >> 32) % last * LINK_BYTES);
        void *kept = *one;
        *one = *other;
        *other = kept;
    }
    return links;
}

/* Flushing serves for any size of cache. */
static char *uncached_chain(size_t bytes) {
    char *links = chain(bytes);
    for (size_t at = 0; at < bytes; at += LINK_BYTES) flush_line(links + at);
    return links;
}

static int same(const char *one, const char *other) {
    while (*one && *one == *other) one++, other++;
    return *one == *other;
}

_Noreturn void run(long argc, char **argv) {
    if (argc != 3) sys_exit(BAD_ARGUMENTS);
    size_t rounds = 0;
    for (const char *digit = argv[2]; *digit >= '0' && *digit <= '9'; digit++)
        rounds = 10 * rounds + (*digit - '0');
    if (rounds == 0) sys_exit(BAD_ARGUMENTS);

#define LOOP(name, memory)                                                                                   \
    if (same(argv[1], #name)) {                                                                              \
        name(rounds, memory);                                                                                \
        sys_exit(0);                                                                                         \
    }
    LOOP(rotate_bits, NULL)
    LOOP(branch_at_random, NULL)
    LOOP(read_from_l1, chain(FITS_L1))
    LOOP(read_from_l2, chain(FITS_L2_ONLY))
    LOOP(read_from_memory, uncached_chain(rounds * LINK_BYTES))
    LOOP(write_to_l1, chain(FITS_L1))
    LOOP(add_doubles, NULL)
    LOOP(add_singles, NULL)
    LOOP(touch_pages, fresh_memory(rounds * LARGEST_PAGE, MADV_NOHUGEPAGE))
    sys_exit(BAD_ARGUMENTS);
}
