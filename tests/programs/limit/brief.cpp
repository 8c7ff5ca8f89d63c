// brief MODE CALLS: two threads each call a brief function CALLS times from caller(). Prints a checksum.
// The mode "serving" does so again and again, and checks each sum, until a line comes.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/time.h>
#include <thread>
#include <unistd.h>

#define OPAQUE extern "C" __attribute__((noipa))
enum { PAGES = 200, RARELY = 4096 };
static const char *mode;
static long calls;
static std::atomic<bool> is_serving;
static thread_local jmp_buf back;
static thread_local char *fresh;

OPAQUE long brief_leaf(long n) { return n * 3 + (n >> 2) + (n >> 5); }
OPAQUE long brief_tail(long n) { return brief_leaf(n * 5 + (n >> 3)); }
OPAQUE long brief_recursive(long n, int depth) {
    if (!depth) return n;
    long sum = brief_recursive(n, depth - 1);
    asm volatile("" : "+r"(sum));
    return sum + brief_recursive(n + 1, 0) * 3;
}
// These two recurse through another function, and through a pointer.
OPAQUE long brief_mutual(long n, int depth);
OPAQUE long between(long n, int depth) { return brief_mutual(n, depth) + 1; }
long brief_mutual(long n, int depth) { return depth ? between(n, depth - 1) + 1 : n; }
OPAQUE long brief_pointed(long n, int depth) {
    static long (*volatile again)(long, int) = brief_pointed;
    return depth ? again(n, depth - 1) + 1 : n;
}
OPAQUE long brief_outer(long n) { return brief_leaf(n) + 1; }
OPAQUE long brief_throwing(long n) {
    if (n % RARELY == 7) throw n;
    if (n % RARELY == 9) _longjmp(back, 1);
    return n + 1;
}
OPAQUE long deeper(long n) {
    volatile long room[64] = {n};
    return brief_throwing(room[0]) + room[1];
}
OPAQUE long brief_faulting(long n) {
    if (n % (calls / PAGES) == 0) fresh[n / (calls / PAGES) * getpagesize()] = 1;
    return n;
}
static inline __attribute__((always_inline)) long brief_inlined(long n) { return brief_leaf(n) ^ brief_leaf(n + 1); }

#ifdef __x86_64__
// It leaves the flags alone, and its caller relies on that.
asm(".text\n.globl brief_flags\n.type brief_flags,@function\nbrief_flags: .fill 8,1,0x90\nret\n.size brief_flags,.-brief_flags\n"
    ".p2align 4\n.type is_odd,@function\nis_odd: xor %eax,%eax\ntest $1,%dil\ncall brief_flags\nsetne %al\nret\n.size is_odd,.-is_odd\n");
extern "C" long is_odd(long);
#else
OPAQUE long brief_flags(long n) { return n & 1; }
#define is_odd brief_flags
#endif

OPAQUE long leaving(long n) {
    try {
        if (!_setjmp(back)) return n % 2 ? brief_throwing(n) : deeper(n);
    } catch (long) {
    }
    return 0;
}

#define LOOP(name, call)                                 \
    if (!strcmp(mode, name))                             \
        for (long n = 0; n < calls; n++) sum += call;

OPAQUE long caller() {
    long sum = 0;
    LOOP("leaf", brief_leaf(n))
    LOOP("signals", brief_leaf(n))
    LOOP("serving", brief_leaf(n) + brief_recursive(n, 2))
    LOOP("exec", brief_leaf(n))
    LOOP("tail", brief_tail(n))
    LOOP("recursive", brief_recursive(n, 3))
    LOOP("others", brief_mutual(n, 2) + brief_pointed(n, 2) + brief_outer(n))
    LOOP("throwing", leaving(n))
    LOOP("faulting", brief_faulting(n))
    LOOP("inlined", brief_inlined(n))
    LOOP("flags", is_odd(n))
    return sum;
}

static void run(long *sum) {
    size_t size = PAGES * getpagesize();
    fresh = (char *)mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, size, MADV_NOHUGEPAGE);
    *sum = caller();
    while (is_serving)
        if (caller() != *sum) abort();
}

int main(int, char **argv) {
    mode = argv[1];
    calls = atol(argv[2]);
    is_serving = !strcmp(mode, "serving");
    if (is_serving || !strcmp(mode, "signals")) {
        signal(SIGALRM, [](int) {});
        itimerval often = {{0, 3000}, {0, 3000}};
        setitimer(ITIMER_REAL, &often, nullptr);
    }
    long sums[2];
    std::thread other(run, &sums[0]);
    if (is_serving) {
        puts("ready");
        fflush(stdout);
        getchar();
        is_serving = false;
    }
    run(&sums[1]);
    other.join();
    printf("%ld %ld\n", sums[0], sums[1]);
    fflush(stdout);
    if (!strcmp(mode, "exec")) execlp("true", "true", nullptr);
}
