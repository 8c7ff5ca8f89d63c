/* The mapper is a brief thread that maps hwmon's memory and events into the process.

   It has descriptors of its own, so the program never sees one of ours. It ends when hwmon closes
   their socket or dies, and the thread that started it waits until then.

   system_calls.py lists the calls that are made here, which a sandbox is asked about first. */

#define SYS_close_range 436
#define CLOSE_RANGE_UNSHARE 2
#define CLONE_VM 0x100
#define CLONE_FS 0x200
#define CLONE_FILES 0x400
#define CLONE_SIGHAND 0x800
#define CLONE_VFORK 0x4000
#define CLONE_THREAD 0x10000
#define CLONE_PARENT_SETTID 0x100000
#define CLONE_UNTRACED 0x800000
#define SIG_SETMASK 2
#define AF_UNIX 1
#define SOCK_SEQPACKET 5
#define SOCK_CLOEXEC 0x80000
#define MSG_NOSIGNAL 0x4000
#define PROT_WRITE 2

HIDDEN long start_thread(long flags, void *stack, uint64_t *id, void (*function)(void));

static long map(const struct map_request *request, int fd) {
    if (!request->flags) return system_call(SYS_munmap, request->address, request->length, 0, 0, 0, 0);
    long address = system_call(SYS_mmap, request->address, request->length, request->protection,
                               request->flags, fd, request->offset);
    system_call(SYS_close, fd, 0, 0, 0, 0, 0);
    if (address < 0) return address;
    for (int i = 0; i < 2; i++)
        if (request->advice[i])
            system_call(SYS_madvise, address, request->length, request->advice[i], 0, 0, 0);
    for (uint64_t at = 0; at < request->touch; at += SMALLEST_PAGE) {
        if (request->protection & PROT_WRITE)
            touch_word(address + at);
        else
            (void)FRESH(*(uint32_t *)(address + at));
    }
    if (request->also_touch) touch_word(address + request->also_touch);
    return address;
}

static bool serve_one(long socket) {
    struct map_request request;
    struct {
        void *base;
        size_t size;
    } part = {&request, sizeof request};
    struct {
        size_t size;
        int level, type, fd;
    } rights = {.fd = -1};
    struct {
        void *name;
        size_t name_size;
        void *parts;
        size_t part_count;
        void *control;
        size_t control_size;
        long flags;
    } message = {0, 0, &part, 1, &rights, sizeof rights, 0};
    if (system_call(SYS_recvmsg, socket, (long)&message, 0, 0, 0, 0) != sizeof request) return false;
    if (request.secret != tables->secret) return false;
    long result = map(&request, rights.fd);
    return system_call(SYS_sendto, socket, (long)&result, sizeof result, MSG_NOSIGNAL, 0, 0) == sizeof result;
}

static long new_socket(void) {
    return system_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, 0, 0, 0);
}

static void serve(void) {
    if (!system_call(SYS_close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARE, 0, 0, 0)) {
        long socket = new_socket();
        if (!system_call(SYS_connect, socket, (long)tables->socket_address, sizeof tables->socket_address, 0,
                         0, 0))
            while (serve_one(socket)) {
            }
    }
    system_call(SYS_exit, 0, 0, 0, 0, 0, 0);
}

/* Returns the mapper's id, or an error. Whoever calls it puts the signal mask back. */
long run_mapper(void) {
    uint64_t all_signals = UINT64_MAX;
    long flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_VFORK |
                 CLONE_PARENT_SETTID | CLONE_UNTRACED;
    system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all_signals, 0, sizeof all_signals, 0, 0);
    return start_thread(flags, private + 1, &private->mapper_id, serve);
}

/* hwmon takes a copy of the socket just before it is closed, to listen in this network namespace. */
void lend_socket(void) {
    long socket = new_socket();
    if (socket >= 0) system_call(SYS_close, socket, 0, 0, 0, 0, 0);
}

/* The point from which all threads learn how fast the ticks go. False if this one may not read them. */
long start_clock(void) {
    if (!may_read_ticks()) return false;
    read_both_clocks(&mailbox->first_wall, &mailbox->first_ticks);
    return true;
}
