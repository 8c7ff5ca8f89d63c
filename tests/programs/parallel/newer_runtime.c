/* With -DRUNTIME, a library that passes for an OpenMP runtime and an MPI library of the future. Without it,
   a program in which each calls_*() calls one kind of its functions. */
#include "pages.h"

#ifdef RUNTIME
static volatile int sink;
#define FUNCTION(name)                                                                                       \
    KEEP void name(void) { sink++, sink++; }
FUNCTION(GOMP_parallel)
FUNCTION(GOMP_novelty)
FUNCTION(PMPI_Barrier)
FUNCTION(PMPI_Novelty)
FUNCTION(PMPI_Comm_rank)

/* Its end cannot be watched: it goes on into code that cannot be decoded. */
#ifdef __x86_64__
__asm__(".globl PMPI_Wait; .type PMPI_Wait, @function; PMPI_Wait: .cfi_startproc; nopl 0(%rax,%rax); nopl 0(%rax,%rax);"
        "jmp odd; .cfi_endproc; .size PMPI_Wait, . - PMPI_Wait;"
        ".type odd, @function; odd: .cfi_startproc; ret; .byte 0x06; .cfi_endproc; .size odd, . - odd");
#endif
#else
void GOMP_novelty(void), PMPI_Novelty(void), PMPI_Comm_rank(void), PMPI_Wait(void);

KEEP void calls_new_openmp(void) { GOMP_novelty(), fault(1); }
KEEP void calls_new_mpi(void) { PMPI_Novelty(), fault(1); }
KEEP void calls_known(void) { PMPI_Comm_rank(), fault(1); }
KEEP void calls_unpatchable(void) {
#ifdef __x86_64__
    PMPI_Wait();
#endif
    fault(1);
}

int main(void) {
    calls_new_openmp(), calls_new_mpi(), calls_unpatchable(), calls_known();
    return 0;
}
#endif
