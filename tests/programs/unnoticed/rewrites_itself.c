/* Changes its own code, as mocking libraries and live patchers do. It answers each line with one.

   "call" calls work() and with_sled() 10,000 times each, and says whether work() was "real" or "mocked".
   "mock" saves work()'s first bytes and writes a jump over them, and "restore" puts the saved ones back.
   "sled" replaces with_sled()'s NOPs by another instruction that does nothing. */
#include "common.h"

#include <stdint.h>

#ifdef __x86_64__
#define JUMP_SIZE 5
#define SLED_NOPS 5
#define OTHER_NOP "\x0f\x1f\x44\x00\x00"
#else
#define JUMP_SIZE 4
#define SLED_NOPS 1
#define OTHER_NOP "\xff\x03\x1f\xaa" /* mov xzr, xzr */
#endif

static volatile long sum;

KEEP long work(long value) {
    sum += value;
    sum ^= 5;
    return value + 1;
}

KEEP long mock(long value) { return -value; }
KEEP __attribute__((patchable_function_entry(SLED_NOPS))) void with_sled(void) { sum++; }

/* As in a library, the addresses come from elsewhere, so nothing shows beforehand which code will change. */
static KEEP void read_code(void *bytes, const void *code) { memcpy(bytes, code, JUMP_SIZE); }

static KEEP void write_code(void *code, const void *bytes) {
    char *page = (char *)((uintptr_t)code & -(uintptr_t)getpagesize());
    size_t size = (char *)code + JUMP_SIZE - page;
    CHECK(mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    memcpy(code, bytes, JUMP_SIZE);
    __builtin___clear_cache(code, (char *)code + JUMP_SIZE);
    CHECK(mprotect(page, size, PROT_READ | PROT_EXEC) == 0);
}

static KEEP void write_jump(void *from, void *to) {
    int32_t distance = (char *)to - (char *)from;
#ifdef __x86_64__
    uint64_t jump = 0xe9 | (uint64_t)(distance - JUMP_SIZE) << 8;
#else
    uint32_t jump = 0x14000000 | (distance / 4 & 0x3ffffff);
#endif
    write_code(from, &jump);
}

static const char *call(void) {
    long results = 0;
    for (int number = 0; number < 10000; number++) {
        results += work(1);
        with_sled();
    }
    CHECK(results == 20000 || results == -10000);
    return results > 0 ? "real" : "mocked";
}

int main(void) {
    char saved[JUMP_SIZE];
    say_ready();
    for (const char *request; (request = next_request());) {
        if (!strcmp(request, "mock")) {
            read_code(saved, work);
            write_jump(work, mock);
        }
        if (!strcmp(request, "restore")) write_code(work, saved);
        if (!strcmp(request, "sled")) write_code(with_sled, OTHER_NOP);
        puts(strcmp(request, "call") ? "done" : call());
    }
    return 0;
}
