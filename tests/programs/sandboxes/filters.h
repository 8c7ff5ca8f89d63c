/* Seccomp filters in the manner of Docker's and systemd's. Their lists hold what the tests' programs need of
   the real ones, and nothing that those forbid. */
#pragma once
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "pages.h"

#define LENGTH(array) (sizeof array / sizeof *array)
#define FAIL(error) (SECCOMP_RET_ERRNO | error)
#define KILL SECCOMP_RET_KILL_PROCESS
#define ALLOW SECCOMP_RET_ALLOW
#define NEW_NAMESPACES                                                                                       \
    (CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWCGROUP)

static const int usual_calls[] = {
    SYS_accept, SYS_accept4, SYS_bind, SYS_brk, SYS_capget, SYS_chdir, SYS_clock_getres, SYS_clock_gettime,
    SYS_clock_nanosleep, SYS_clone, SYS_clone3, SYS_close, SYS_close_range, SYS_connect, SYS_dup, SYS_dup3,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_eventfd2, SYS_execve, SYS_exit, SYS_exit_group,
    SYS_faccessat, SYS_fchmodat, SYS_fcntl, SYS_fdatasync, SYS_flock, SYS_fstat, SYS_fstatfs, SYS_fsync,
    SYS_ftruncate, SYS_futex, SYS_getcwd, SYS_getdents64, SYS_getegid, SYS_geteuid, SYS_getgid,
    SYS_getpeername, SYS_getpgid, SYS_getpid, SYS_getppid, SYS_getrandom, SYS_getrusage, SYS_getsockname,
    SYS_getsockopt, SYS_gettid, SYS_getuid, SYS_ioctl, SYS_kill, SYS_listen, SYS_lseek, SYS_madvise,
    SYS_mlock, SYS_mlockall, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_nanosleep, SYS_newfstatat,
    SYS_openat, SYS_pipe2, SYS_ppoll, SYS_prctl, SYS_pread64, SYS_prlimit64, SYS_pselect6, SYS_read,
    SYS_readlinkat, SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_restart_syscall, SYS_rseq, SYS_rt_sigaction,
    SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sched_getaffinity, SYS_sched_setaffinity, SYS_sched_yield,
    SYS_sendmsg, SYS_sendto, SYS_set_robust_list, SYS_set_tid_address, SYS_setitimer, SYS_setsockopt,
    SYS_shutdown, SYS_sigaltstack, SYS_socket, SYS_socketpair, SYS_statfs, SYS_statx, SYS_sysinfo, SYS_tgkill,
    SYS_umask, SYS_uname, SYS_unlinkat, SYS_wait4, SYS_write, SYS_writev,
#ifdef __x86_64__
    SYS_access, SYS_arch_prctl, SYS_chmod, SYS_dup2, SYS_epoll_create, SYS_epoll_wait, SYS_open, SYS_pipe,
    SYS_poll, SYS_readlink, SYS_rename, SYS_stat, SYS_unlink, SYS_vfork,
#endif
};

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static struct sock_filter code[BPF_MAXINSNS];
static unsigned short length;
static enum { BY_PRCTL, FOR_ALL_THREADS, UNSEEN } way;

static void add(int operation, unsigned value, int if_true, int if_false) {
    code[length++] = (struct sock_filter){operation, if_true, if_false, value};
}

static void load(size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0); }
static void verdict(unsigned action) { add(BPF_RET | BPF_K, action, 0, 0); }

static void begin(void) {
    length = 0;
    load(offsetof(struct seccomp_data, arch));
    add(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0);
    verdict(KILL);
}

static void for_call(int number, unsigned action) {
    load(offsetof(struct seccomp_data, nr));
    add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
    verdict(action);
}

/* If the masked argument is `value`, or with `is_equal` 0 if it is not. */
static void for_argument(int number, int position, unsigned mask, int is_equal, unsigned value, unsigned action) {
    load(offsetof(struct seccomp_data, nr));
    add(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4);
    load(offsetof(struct seccomp_data, args) + 8 * position);
    add(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0);
    add(BPF_JMP | BPF_JEQ | BPF_K, value, !is_equal, is_equal);
    verdict(action);
}

static long seccomp_past_the_library(struct sock_fprog *program) {
#ifdef __x86_64__
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(program)
                     : "rcx", "r11", "memory");
#else
    register long number __asm__("x8") = SYS_seccomp, result __asm__("x0") = SECCOMP_SET_MODE_FILTER,
                         flags __asm__("x1") = 0, address __asm__("x2") = (long)program;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(number), "r"(flags), "r"(address) : "memory");
#endif
    return result;
}

static void install(unsigned otherwise) {
    verdict(otherwise);
    struct sock_fprog program = {length, code};
    long result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (way == BY_PRCTL) result |= prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    if (way == FOR_ALL_THREADS) {
        /* As libseccomp does, after two calls that fail and tell it what the kernel can do. */
        syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL);
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL);
        result |= syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
    }
    if (way == UNSEEN) result |= seccomp_past_the_library(&program);
    if (result) abort();
}

static void docker(void) {
    begin();
    for_argument(SYS_clone, 0, NEW_NAMESPACES, 0, 0, FAIL(EPERM));
    for_argument(SYS_socket, 0, ~0, 1, AF_VSOCK, FAIL(EPERM));
    for_call(SYS_clone3, FAIL(ENOSYS));
    for (unsigned i = 0; i < LENGTH(usual_calls); i++) for_call(usual_calls[i], ALLOW);
    install(FAIL(EPERM));
}

/* With RestrictNamespaces and RestrictAddressFamilies, each a filter of its own. */
static void system_service(void) {
    begin();
    for_argument(SYS_clone, 0, NEW_NAMESPACES, 0, 0, FAIL(EPERM));
    for_call(SYS_clone3, FAIL(ENOSYS));
    install(ALLOW);
    begin();
    for_argument(SYS_socket, 0, ~0, 1, AF_UNIX, ALLOW);
    for_argument(SYS_socket, 0, ~0, 1, AF_INET, ALLOW);
    for_argument(SYS_socket, 0, ~0, 1, AF_INET6, ALLOW);
    for_call(SYS_socket, FAIL(EAFNOSUPPORT));
    install(ALLOW);
    begin();
    for (unsigned i = 0; i < LENGTH(usual_calls); i++) for_call(usual_calls[i], ALLOW);
    install(KILL);
}

/* systemd fails these calls. To kill shows that hwmon does not even try one. */
static void deny_write_execute(void) {
    begin();
    for_argument(SYS_mmap, 2, PROT_WRITE | PROT_EXEC, 1, PROT_WRITE | PROT_EXEC, KILL);
    for_argument(SYS_mprotect, 2, PROT_EXEC, 1, PROT_EXEC, KILL);
    for_argument(SYS_pkey_mprotect, 2, PROT_EXEC, 1, PROT_EXEC, KILL);
    install(ALLOW);
}

/* `numbers` has commas between them. */
static void for_these(char *numbers, unsigned action, unsigned otherwise) {
    begin();
    for (char *each = strtok(numbers, ","); each; each = strtok(NULL, ",")) for_call(atoi(each), action);
    install(otherwise);
}

/* False if the word is no rule. */
static int follow_rule(char *word) {
    if (!strcmp(word, "harmless")) begin(), install(ALLOW);
    else if (!strcmp(word, "all-threads")) way = FOR_ALL_THREADS;
    else if (!strcmp(word, "unseen")) way = UNSEEN;
    else if (!strcmp(word, "docker")) docker();
    else if (!strcmp(word, "system-service")) system_service();
    else if (!strcmp(word, "deny-write-execute")) deny_write_execute();
    else if (!strncmp(word, "kill=", 5)) for_these(word + 5, KILL, ALLOW);
    else if (!strncmp(word, "only=", 5)) for_these(word + 5, ALLOW, KILL);
    else return 0;
    return 1;
}
