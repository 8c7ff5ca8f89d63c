/* Calls that an optimiser repeats, merges or skips once it has inlined them. */
#include <stdlib.h>

#include "call_graph.h"

#define INLINE static inline __attribute__((always_inline))
#define KEEP __attribute__((noinline))

volatile int sink, zero, five = 5, hundred = 100;
int numbers[128], results[128], grid[128][128], columns[64][32];

KEEP void work(int amount) { CALLED sink += amount; }

INLINE void plain(int amount) { CALLED work(amount); work(2); }
KEEP void in_a_loop(int rounds) { CALLED for (int i = 0; i < rounds; i++) plain(i); sink++; }

INLINE void inner(int rounds) {
    CALLED
    for (int i = 0; i < rounds; i++) work(i);
}
INLINE void outer(int rounds) { CALLED work(0); inner(rounds); work(1); }
KEEP void nested(int rounds) { CALLED outer(rounds); sink++; }

INLINE void unrolled(int amount) { CALLED work(amount); }
KEEP void unrolls(void) { CALLED for (int i = 0; i < 3; i++) unrolled(i); sink++; }

INLINE void unrolled_loop(int rounds) {
    CALLED
    for (int i = 0; i < rounds; i++) sink++;
}
KEEP void unrolls_a_loop(int rounds) {
    CALLED
#pragma GCC unroll 2
    for (int i = 0; i < 2; i++) unrolled_loop(rounds + i);
    sink++;
}

INLINE void partly_unrolled(int amount) { CALLED work(amount); }
KEEP void unrolls_partly(int rounds) {
    CALLED
#pragma GCC unroll 4
    for (int i = 0; i < rounds; i++) partly_unrolled(i);
    sink++;
}

INLINE int vectorised(int i) { CALLED return 3 * numbers[i]; }
KEEP void vectorises(void) { CALLED for (int i = 0; i < 128; i++) results[i] = vectorised(i); }

INLINE void cleared(int i) { CALLED results[i] = 0; }
KEEP void becomes_memset(int size) { CALLED for (int i = 0; i < size; i++) cleared(i); sink++; }

INLINE void guarded(int flag) {
    CALLED
    if (!flag) return;
    work(1);
}
KEEP void unswitches(int flag, int rounds) {
    CALLED
    for (int i = 0; i < rounds; i++) guarded(flag);
    sink++;
}

INLINE void skipped(int rounds) {
    CALLED
    for (int i = 0; i < rounds; i++) work(i);
}
KEEP void jumps_past(int rounds) {
    CALLED
    if (rounds > 0) work(1);
    skipped(rounds);
    sink++;
}

INLINE void row(int length) {
    CALLED
    for (int i = 0; i < length; i++) work(i);
}
KEEP void triangle(int rows) {
    CALLED
    for (int i = 0; i < rows; i++) row(i);
    sink++;
}

INLINE void all_but_first(int i) {
    CALLED
    if (i == 0) return;
    work(i);
}
KEEP void peels(int rounds) {
    CALLED
    for (int i = 0; i < rounds; i++) all_but_first(i);
    sink++;
}

INLINE int advance(int *left) {
    CALLED
    if (*left == 0) return 0;
    work(--*left);
    return 1;
}
KEEP void is_all_of_a_loop(int left) {
    CALLED
    while (advance(&left));
    sink++;
}

INLINE void column(int j) {
    CALLED
    for (int i = 0; i < 100; i++) grid[i][j] = grid[i][j] * 3 + 1;
}
KEEP void interchanges(void) {
    CALLED
    for (int j = 0; j < 120; j++) column(j);
}

INLINE int column_sum(int j) {
    CALLED
    int sum = 0;
    for (int i = 0; i < 64; i++) sum = (sum ^ columns[i][j]) + 1;
    return sum;
}
KEEP void vectorises_outer_loop(void) {
    CALLED
    for (int j = 0; j < 32; j++) results[j] = column_sum(j);
}

INLINE void either(int flag) {
    CALLED
    if (flag) work(1); else sink--;
    work(2);
}
KEEP void duplicates(int flag) {
    CALLED
    if (flag) work(3);
    either(flag);
    if (!flag) work(4);
    sink++;
}

INLINE void before(int *cell) { CALLED work(*cell); cell[1] = cell[2] * 7; cell[3] = cell[4] * 9; }
INLINE void after(int *cell) { CALLED cell[5] = cell[6] / 11; work(cell[7] / 13); }
KEEP void interleaves(int *cell) { CALLED before(cell); after(cell); sink++; }

int main(int count, char **arguments) {
    CALLED
    if (count > 1) return 0;
    in_a_loop(hundred);
    nested(five);
    nested(zero);
    unrolls();
    unrolls_a_loop(five);
    unrolls_partly(hundred + 2);
    vectorises();
    becomes_memset(hundred);
    for (int flag = zero; flag < five; flag++) {
        unswitches(flag, hundred);
        jumps_past(flag);
        duplicates(flag);
    }
    triangle(five);
    peels(hundred);
    is_all_of_a_loop(five);
    interchanges();
    vectorises_outer_loop();
    interleaves(numbers + zero);
    return 0;
}
