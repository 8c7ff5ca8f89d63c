/* Each function calls both of the next level, so that n levels give 2^(n+1) - 2 paths. */
static volatile long sink;

#define PAIR(level, body)                                                                                    \
    __attribute__((noipa)) void left_##level(void) { body, sink += 1; }                                      \
    __attribute__((noipa)) void right_##level(void) { body, sink += 2; }
#define LEVEL(level, next) PAIR(level, (left_##next(), right_##next()))

PAIR(13, sink++)
LEVEL(12, 13) LEVEL(11, 12) LEVEL(10, 11) LEVEL(9, 10) LEVEL(8, 9) LEVEL(7, 8)
LEVEL(6, 7) LEVEL(5, 6) LEVEL(4, 5) LEVEL(3, 4) LEVEL(2, 3) LEVEL(1, 2)

int main(void) {
    left_1();
    right_1();
    return 0;
}
