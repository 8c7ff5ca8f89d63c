/* transfers CALL FILE [OPTION]...: a thread makes one large blocking call, and the main thread is its peer.
   Each line of input is a command. "end" prints the call's result, the whole, and whether the data is right. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum { WHOLE = 1 << 20, PIECES = 64, PIECE = WHOLE / PIECES, SOME = 20 * PIECE, TIMEOUT_SECONDS = 3 };

static pthread_t thread;
static char **options;
static const char *call, *file;
static int near, far, receives, descriptors_received;
static unsigned char pattern[WHOLE], received[WHOLE];
static long result, peer_moved, milliseconds;
static volatile int commands, is_over, is_damaged, sigpipes, handler_saw_caller;

__attribute__((noinline)) void work(void) { commands++; }

static int is(const char *a, const char *b) { return !strcmp(a, b); }

static int has(const char *option) {
    for (char **each = options; *each; each++)
        if (is(*each, option)) return 1;
    return 0;
}

static void open_files(void) {
    int ends[2], small = 65536;
    if (is(file, "pipe")) {
        if (pipe(ends)) abort();
    } else if (is(file, "tty")) {
        struct termios mode;
        ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
        unlockpt(ends[0]);
        ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
        if (tcgetattr(ends[1], &mode)) abort();
        cfmakeraw(&mode);
        tcsetattr(ends[1], TCSANOW, &mode);
    } else if (is(file, "tcp")) {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        socklen_t size = sizeof address;
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        ends[1] = socket(AF_INET, SOCK_STREAM, 0);
        setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
        setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
        if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
            getsockname(listener, (void *)&address, &size) || connect(ends[1], (void *)&address, size))
            abort();
        ends[0] = accept(listener, NULL, NULL);
    } else if (socketpair(AF_UNIX, is(file, "unix") ? SOCK_STREAM : SOCK_DGRAM, 0, ends)) {
        abort();
    }
    far = ends[0];
    near = ends[1];
    struct timeval timeout = {has("patient") ? 3600 : has("timeout") ? TIMEOUT_SECONDS : 0, 0};
    setsockopt(near, SOL_SOCKET, receives ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout, sizeof timeout);
}

/* A writev that also checks what the kernel promises to keep: registers, flags and the red zone. */
static long checked_writev(struct iovec *pieces, long count) {
#ifdef __x86_64__
    register long fourth __asm__("r10") = 44, fifth __asm__("r8") = 55, sixth __asm__("r9") = 66;
    long moved = SYS_writev, first = near, second = (long)pieces, third = count, mark;
    __asm__ volatile("movq $77, -128(%%rsp); stc; syscall; mov -128(%%rsp), %[mark]; adc $0, %[mark]"
                     : "+a"(moved), "+D"(first), "+S"(second), "+d"(third), "+r"(fourth), "+r"(fifth), "+r"(sixth),
                       [mark] "=b"(mark)
                     :
                     : "rcx", "r11", "memory", "cc");
    is_damaged |= first != near;
#else
    register long moved __asm__("x0") = near, second __asm__("x1") = (long)pieces, third __asm__("x2") = count;
    register long fourth __asm__("x3") = 44, fifth __asm__("x4") = 55, sixth __asm__("x5") = 66;
    register long number __asm__("x8") = SYS_writev, mark __asm__("x17") = 77;
    __asm__ volatile("cmp xzr, xzr; svc 0; cinc x17, x17, eq"
                     : "+r"(moved), "+r"(second), "+r"(third), "+r"(fourth), "+r"(fifth), "+r"(sixth), "+r"(number),
                       "+r"(mark)
                     :
                     : "memory", "cc");
    is_damaged |= number != SYS_writev;
#endif
    is_damaged |= second != (long)pieces || third != count || fourth != 44 || fifth != 55 || sixth != 66 || mark != 78;
    return moved;
}

__attribute__((noinline)) long transfer(void) {
    unsigned char *bytes = receives ? received : pattern;
    struct iovec pieces[] = {{bytes, 7}, {bytes, 0}, {bytes + 7, WHOLE - 100007}, {bytes + WHOLE - 100000, 100000}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 4};
    if (is(call, "write")) return write(near, bytes, WHOLE);
    if (is(call, "writev")) return writev(near, pieces, 4);
    if (is(call, "checked")) return checked_writev(pieces, 4);
    if (is(call, "send")) return send(near, bytes, WHOLE, 0);
    if (is(call, "recv")) return recv(near, bytes, WHOLE, MSG_WAITALL);
    if (is(call, "recvmsg")) return recvmsg(near, &message, MSG_WAITALL);
    if (is(call, "sendmsg")) {
        long control[CMSG_SPACE(sizeof(int)) / sizeof(long)] = {0};
        *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        message.msg_control = control;
        message.msg_controllen = has("descriptor") ? sizeof control : 0;
        return sendmsg(near, &message, 0);
    }
    if (is(call, "sendfile")) {
        int source = memfd_create("source", 0);
        off_t offset = 0;
        if (write(source, bytes, WHOLE) != WHOLE) abort();
        long sent = sendfile(near, source, &offset, WHOLE);
        is_damaged |= offset != sent;
        return sent;
    }
    static struct iovec each[PIECES];
    static struct mmsghdr messages[PIECES];
    for (int i = 0; i < PIECES; i++) {
        each[i] = (struct iovec){bytes + i * PIECE, PIECE};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &each[i], .msg_iovlen = 1};
    }
    return PIECE * (receives ? recvmmsg(near, messages, PIECES, 0, NULL) : sendmmsg(near, messages, PIECES, 0));
}

static void forbid_other_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ppoll, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendto, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sendmsg, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) abort();
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void *caller_returns_to;

static void *run_transfer(void *unused) {
    if (has("sandbox")) forbid_other_calls();
    caller_returns_to = __builtin_return_address(0);
    long began = now();
    printf("begun %d\n", gettid());
    result = transfer();
    milliseconds = now() - began;
    is_over = 1;
    return unused;
}

/* The peer's part, until so many bytes have moved or the call has returned. */
static void move_up_to(long limit) {
    while (peer_moved < limit) {
        struct pollfd ready = {far, receives ? POLLOUT : POLLIN, 0};
        int was_over = is_over;
        if (poll(&ready, 1, 10) < 1 || (receives && was_over)) {
            if (was_over && (receives || peer_moved >= result)) return;
            continue;
        }
        long control[8], size = limit - peer_moved < PIECE ? limit - peer_moved : PIECE, moved;
        struct iovec piece = {received + peer_moved, size};
        struct msghdr message = {NULL, 0, &piece, 1, control, sizeof control, 0};
        if (receives) {
            moved = send(far, pattern + peer_moved, size, MSG_DONTWAIT);
        } else if (has("descriptor")) {
            moved = recvmsg(far, &message, 0);
            descriptors_received += message.msg_controllen > 0;
        } else {
            moved = readv(far, &piece, 1);
        }
        if (moved > 0) peer_moved += moved;
        if (has("signals") && peer_moved > PIECE) pthread_kill(thread, SIGWINCH);
    }
}

static void on_sigpipe(int number) { sigpipes++; }

static void on_signal(int number) {
    void *frames[16];
    for (int i = backtrace(frames, 16); i--;) handler_saw_caller |= frames[i] == caller_returns_to;
}

int main(int argc, char **argv) {
    char line[4096];
    call = argv[1];
    file = argv[2];
    options = argv + 3;
    receives = !strncmp(call, "recv", 4);
    for (long i = 0; i < WHOLE; i++) pattern[i] = i % 251;
    setvbuf(stdout, NULL, _IOLBF, 0);
    on_signal(0); /* The first backtrace loads a library. */
    signal(SIGPIPE, on_sigpipe);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = has("restart") ? SA_RESTART : 0}, NULL);
    open_files();
    puts("ready");
    while (scanf("%4095s", line) == 1) {
        work();
        if (is(line, "begin")) {
            peer_moved = is_over = 0;
            memset(received, 0, WHOLE);
            if (receives && !has("empty")) move_up_to(PIECE);
            pthread_create(&thread, NULL, run_transfer, NULL);
            continue;
        }
        if (is(line, "some")) move_up_to(peer_moved + SOME);
        if (is(line, "all")) move_up_to(WHOLE);
        if (is(line, "handled")) pthread_kill(thread, SIGUSR1);
        if (is(line, "ignored")) pthread_kill(thread, SIGWINCH);
        if (is(line, "shutdown")) shutdown(near, SHUT_WR);
        if (is(line, "private")) prctl(PR_SET_DUMPABLE, 0);
        if (is(line, "reset")) setsockopt(far, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
        if (is(line, "reset") || is(line, "close")) close(far);
        if (line[0] == '/') ((void (*)(void))dlsym(dlopen(line, RTLD_NOW), "in_plugin"))();
        if (is(line, "end")) {
            int error = 0;
            pthread_join(thread, NULL);
            getsockopt(near, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
            is_damaged |= memcmp(pattern, received, receives ? result : peer_moved) || descriptors_received != has("descriptor");
            printf("{\"result\": %ld, \"damaged\": %d, \"error\": %d, \"sigpipes\": %d, \"unwound\": %d, \"ms\": %ld}\n",
                   result, is_damaged, error, sigpipes, handler_saw_caller, milliseconds);
        } else {
            printf("did %s\n", line);
        }
    }
    return 0;
}
