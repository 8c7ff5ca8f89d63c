// Every way that compiled code has of getting somewhere. It prints one number that depends on them all.
#include <csetjmp>
#include <cstdio>
#include <cstring>

#define KEEP extern "C" __attribute__((noinline))
static volatile long sink;
static thread_local long own;
static std::jmp_buf back;

KEEP void nothing() { __asm__ volatile(""); }
KEEP long twice(long x) { return 2 * x; }
KEEP long thrice(long x) { return 3 * x + own++; }
KEEP __attribute__((cold)) long rare(long x) { return sink += x; }
static long (*volatile choices[])(long) = {twice, thrice};

KEEP long tail_call(long x) { return x & 1 ? twice(x) : thrice(x + 1); }
KEEP long indirect_tail_call(long x) { return choices[x & 1](x); }
KEEP long tail_call_to_library(const char *text) { return strlen(text); }
KEEP long recurse(long x) { return x < 2 ? x : recurse(x - 1) ^ recurse(x - 2) * 3; }
KEEP double scale(double x) { return x * 1.25 + 0.5; }

KEEP long red_zone(long x) {
    volatile long cells[12];
    for (int i = 0; i < 12; i++) cells[i] = x + i;
    return cells[x % 12] + cells[0] + cells[11];
}

KEEP long switches(long x) {
    switch (x % 11) {
    case 0: x++; [[fallthrough]];
    case 1: x ^= 5; [[fallthrough]];
    case 2: x--; [[fallthrough]];
    case 3: return x;
    case 4: return twice(x);
    case 5: x = rare(x); [[fallthrough]];
    case 6: return rare(x) + 1;
    case 7: sink = x; break;
    case 9: return -x;
    }
    return 7;
}

KEEP long computed_goto(long x) {
    static void *const labels[] = {&&add, &&flip, &&cold, &&done};
    long step = 0;
    goto *labels[x & 1];
add: x++;
flip: x = ~x;
    goto *labels[++step > 5 ? 3 : (x + step) & 3];
cold: x += rare(step);
    goto *labels[x & 1];
done: return x;
}

KEEP long label_differences(long x) {
#ifdef SECTIONS // between which the assembler cannot measure
    return x;
#else
    static const int offsets[] = {0, (int)((char *)&&flip - (char *)&&add), (int)((char *)&&done - (char *)&&add)};
    long step = thrice(x) & 1;
    goto *((char *)&&add + offsets[step]);
add: x++;
flip: x = ~x;
    goto *((char *)&&add + offsets[++step > 4 ? 2 : x & 1]);
done: return twice(x) + step;
#endif
}

KEEP long cold_part(long x) {
    if (__builtin_expect(x % 5 == 0, 0)) x += rare(x) + rare(1);
    if (__builtin_expect(x % 7 == 0, 0)) return rare(x) * 9;
    return twice(x) + 1;
}

struct Guard { ~Guard() { sink += 3; } };
KEEP long throws(long x) { if (x == 4) throw x; return x; }
KEEP long cleans_up(long x) { Guard guard; return throws(x) + 1; }
KEEP long catches(long x) {
    try { return cleans_up(x); } catch (long thrown) { return -thrown; }
}

KEEP void jumps_back(long x) { if (x % 6 == 0) std::longjmp(back, 1); }
KEEP long sets_jump(long x) {
    if (setjmp(back)) return 11;
    jumps_back(x);
    return 12;
}

static void *builtin_back[5];
KEEP void jumps_back_unseen(long x) { if (x % 6 == 1) __builtin_longjmp(builtin_back, 1); }
KEEP long sets_jump_unseen(long x) {
    if (__builtin_setjmp(builtin_back)) return 13;
    jumps_back_unseen(x);
    return 14;
}

int main() {
    long (*const all[])(long) = {tail_call, indirect_tail_call, red_zone, switches, computed_goto,
                                 label_differences, cold_part, catches, sets_jump, sets_jump_unseen};
    unsigned long sum = recurse(6) + tail_call_to_library("seven");
    for (long x = 0; x < 22; x++) {
        for (auto function : all) sum = sum * 31 + function(x);
        sum += scale(x);
        nothing();
    }
    std::printf("%lu\n", sum + sink);
}
