/* Spins in a restartable sequence, on x86-64. A test stops it there and sets `interrupted`. The sequence
   must then be aborted, as after any stop: the program prints "aborted", or else "went on". */
#include <sys/rseq.h>

#include "pages.h"

volatile int interrupted;

extern char sequence[], sequence_end[];

int main(void) {
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    int went_on;
    printf("ready %u %p %p %p\n", __rseq_size, &interrupted, sequence, sequence_end);
    say_ready();
    do {
        __asm__ volatile(".pushsection .data\n.balign 32\n"
                         "1: .quad 0, sequence, sequence_end - sequence, 2f\n.popsection\n"
                         "lea 1b(%%rip), %%rax\nmov %%rax, %0\n"
                         "sequence: cmpl $0, interrupted(%%rip)\nje sequence\n"
                         "sequence_end: mov $1, %1\njmp 3f\n.long %c2\n"
                         "2: mov $0, %1\n3:"
                         : "=m"(area->rseq_cs), "=r"(went_on)
                         : "i"(RSEQ_SIG)
                         : "rax", "cc", "memory");
    } while (!interrupted);
    puts(went_on ? "went on" : "aborted");
    return 0;
}
