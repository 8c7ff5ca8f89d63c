/* spin() is one tight loop, whose return has no room for a jump. With an argument, it prints in how many of
   100 ticks a handler found it in the program's own code. Without, a line starts it and SIGUSR1 ends it. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "check.h"

static volatile int is_over, inside, outside;

void spin(volatile int *until);
extern char after_spin[];
__asm__(".text; .p2align 6; .globl spin; .type spin, @function\n"
        "spin: .cfi_startproc; cmpl $0, (%rdi); jnz 2f\n"
        "1: .rept 8; imul %rax, %rax; .endr\n"
        "cmpl $0, (%rdi); jz 1b\n"
        "2: ret; .cfi_endproc; .size spin, . - spin\n"
        ".type after_spin, @function; after_spin: ret; .size after_spin, 1\n");

static void on_timer(int number, siginfo_t *info, void *context) {
    char *pc = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    ++*((char *)spin <= pc && pc < after_spin ? &inside : &outside);
    is_over |= inside + outside == 100;
}

static void on_request(int number) { is_over = 1; }

int main(int argc, char **argv) {
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    signal(SIGUSR1, on_request);
    if (argc > 1) setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    else say_ready(), getchar();
    spin(&is_over);
    printf("%d\n", inside);
    return 0;
}
