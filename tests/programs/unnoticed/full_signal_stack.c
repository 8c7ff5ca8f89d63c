/* A handler uses all but 256 bytes of its alternate stack, which lies right above other data, and then
   calls work(). It does so 200 times in each of 100 signals. */
#include "stacks.h"

static struct {
    unsigned char neighbour[8192];
    char stack[32768];
} memory;
static volatile long sum;

KEEP void work(long value) { sum += value; }

static void on_signal(int number) {
    volatile char *buffer = __builtin_alloca((char *)__builtin_frame_address(0) - memory.stack - 256);
    buffer[0] = 1;
    for (int call = 0; call < 200; call++) work(buffer[0]);
}

int main(void) {
    memset(memory.neighbour, PAINT, sizeof memory.neighbour);
    CHECK(sigaltstack(&(stack_t){.ss_sp = memory.stack, .ss_size = sizeof memory.stack}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    for (int round = 0; round < 100; round++) raise(SIGUSR1);
    printf("%ld bytes overwritten\n", overwritten(memory.neighbour, sizeof memory.neighbour));
    return sum != 20000;
}
