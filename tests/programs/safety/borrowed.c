/* A thread waits or computes, in the way that the argument names, while a test borrows it. Afterwards it
   checks its result, its registers, its signal mask and its alternate stack, and prints "right".
   "sleeps" takes its seconds, and may take a time by which it must be over. A line on stdin ends any
   other wait. The first line of output has the addresses that the test needs. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "pages.h"

#define CHECK(condition) if (!(condition)) dprintf(1, "wrong: %s\n", #condition), _exit(9)

static volatile int handled;
volatile int over, spinning, gate;

KEEP long combine(long a, long b, long c) { return a + 10 * b + 100 * c + (syscall(SYS_getppid) < 0); }

static int wait_at_gate(void *unused) {
    for (gate = 1; gate == 1;) sched_yield();
    return unused != NULL;
}

/* Blocks in clone until the test sets `gate` to 2. */
KEEP long with_helper(long result) {
    static char stack[1 << 16] __attribute__((aligned(16)));
    int flags = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_VFORK | CLONE_UNTRACED;
    syscall(SYS_getppid);
    return clone(wait_at_gate, stack + sizeof stack, flags, NULL) > 0 ? result : -1;
}

/* Until `over`, holds a known value in each register, in the flags and in the red zone.
   Returns 0 if none of them has changed. */
long spin(void);
#ifdef __x86_64__
#define EACH(step) ".set n, 1\n.irp r, rax,rbx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n" step "\n.set n, n+1\n.endr\n"
__asm__(".text\nspin: .irp r, rbx,rbp,r12,r13,r14,r15\npush %\\r\n.endr\n"
        EACH("mov $n * 0x1010101, %\\r\nmovq %\\r, -8 * n - 16(%rsp)")
        "movq %r15, %xmm7\nstc\nstd\nmovl $1, spinning(%rip)\n"
        "1: mov over(%rip), %ecx\njrcxz 1b\n"
        "jnc 2f\npushf\npop %rcx\ncld\nbt $10, %ecx\njnc 2f\nmovq %xmm7, %rcx\ncmp %rcx, %r15\njne 2f\n"
        EACH("cmp $n * 0x1010101, %\\r\njne 2f\ncmp %\\r, -8 * n - 16(%rsp)\njne 2f")
        "xor %eax, %eax\njmp 3f\n2: mov $1, %eax\n"
        "3: cld\n.irp r, r15,r14,r13,r12,rbp,rbx\npop %\\r\n.endr\nret\n");
#else
#define EACH(step) ".irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n" step "\n.endr\n"
__asm__(".text\nspin: sub sp, sp, 256\n" EACH("str x\\n, [sp, 8 * \\n]\nmov x\\n, \\n * 101")
        "dup v7.2d, x30\ncmp x2, x2\nadrp x1, spinning\nmov w0, 1\nstr w0, [x1, :lo12:spinning]\nadrp x1, over\n"
        "1: ldr w0, [x1, :lo12:over]\ncbz w0, 1b\n"
        "b.ne 2f\nmov x0, v7.d[1]\ncmp x0, x30\nb.ne 2f\n" EACH("cmp x\\n, \\n * 101\nb.ne 2f")
        "mov x0, 0\nb 3f\n2: mov x0, 1\n3:\n" EACH("ldr x\\n, [sp, 8 * \\n]") "add sp, sp, 256\nret\n");
#endif

static void on_signal(int number) { handled += number == SIGUSR1; }

static void await_line(void) {
    char line[16];
    CHECK(read(0, line, sizeof line) == 3);
}

static void *end_spin(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (!spinning) sched_yield();
    say_ready();
    await_line();
    over = 1;
    return unused;
}

static void *nothing(void *result) { return result; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static char alternate[1 << 16];
    const char *way = argv[1];
    stack_t stack = {.ss_sp = alternate, .ss_size = sizeof alternate};
    struct epoll_event event = {EPOLLIN, {0}};
    int status, waiter = epoll_create1(0);
    sigset_t mask;
    pthread_t thread;
    void *result;
    sigaltstack(&stack, NULL);
    signal(SIGUSR1, on_signal);
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    printf("ready %p %p %p\n", combine, with_helper, &gate);
    if (!strcmp(way, "computes")) {
        pthread_create(&thread, NULL, end_spin, NULL);
        CHECK(spin() == 0);
    } else if (!strcmp(way, "sleeps")) {
        double seconds = atof(argv[2]), start = (say_ready(), now());
        CHECK(nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL) == 0);
        CHECK(now() - start >= seconds);
        CHECK(argc < 4 || now() - start < atof(argv[3]));
    } else if (!strcmp(way, "polls")) {
        epoll_ctl(waiter, EPOLL_CTL_ADD, 0, &event);
        say_ready();
        CHECK(epoll_wait(waiter, &event, 1, -1) == 1);
    } else {
        say_ready();
        await_line();
    }
    if (!strcmp(way, "execs")) execlp("echo", "echo", "right", (char *)NULL);
    if (!strcmp(way, "forks")) {
        if (!fork()) _exit(7);
        CHECK(wait(&status) > 0 && status == 7 << 8);
    }
    if (!strcmp(way, "spawns")) {
        pthread_create(&thread, NULL, nothing, &status);
        CHECK(pthread_join(thread, &result) == 0 && result == &status);
    }
    sigprocmask(SIG_BLOCK, NULL, &mask);
    CHECK(*(unsigned long *)&mask == 1UL << (SIGUSR2 - 1));
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == alternate && !stack.ss_flags);
    CHECK(handled == !strcmp(argv[argc - 1], "signalled"));
    puts("right");
    return 0;
}
