/* A signal handler is interrupted by another, on an alternate stack, which waits for the test. Then the
   program prints "returned", or "redirected" if the test has pointed the outer frame at that function. */
#include <signal.h>
#include <ucontext.h>

#include "pages.h"

/* 16 KiB of code for a test to write over. */
__asm__(".text\n.balign 16\nfiller: .fill 4096, 4, 0x01020304\n");
extern char filler[];

static void redirected(void) {
    _exit(write(1, "redirected\n", 11) != 11);
}

static void inner(int number) {
    (void)number;
    wait_for_test();
}

static void outer(int number, siginfo_t *info, void *context) {
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    (void)number, (void)info;
#ifdef __x86_64__
    printf("at %#llx %p %p\n", saved->gregs[16], redirected, filler);
#else
    printf("at %#llx %p %p\n", saved->pc, redirected, filler);
#endif
    raise(SIGUSR2);
}

int main(void) {
    static char alternate[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = outer, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    puts("returned");
    return 0;
}
