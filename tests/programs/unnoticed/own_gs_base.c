/* Keeps data behind the GS base, as Wine and some runtimes do. x86-64 only.

   It answers each line with "right". "arch_prctl", "syscall" and "wrgsbase" set the base in that way.
   "call" calls work() 1,000 times in the main thread and as often in a new one, which inherits the base. */
#include "stacks.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

int arch_prctl(int code, void *address);

static unsigned char data[65536];
static unsigned char *const base = data + sizeof data / 2;
static volatile long calls, is_set;

KEEP void work(void) { calls++; }

static void check_base(void) {
    unsigned char *now, first;
    CHECK(arch_prctl(ARCH_GET_GS, &now) == 0 && now == base);
    __asm__ volatile("movb %%gs:0, %0" : "=q"(first));
    CHECK(first == PAINT && overwritten(data, sizeof data) == 0);
}

static void *call(void *unused) {
    for (int number = 0; number < 1000; number++) work();
    if (is_set) check_base();
    return unused;
}

static void set_base(const char *way) {
    if (!strcmp(way, "arch_prctl")) arch_prctl(ARCH_SET_GS, base);
    if (!strcmp(way, "syscall")) syscall(SYS_arch_prctl, ARCH_SET_GS, base);
    if (!strcmp(way, "wrgsbase")) __asm__ volatile("wrgsbase %0" : : "r"(base));
    is_set = 1;
}

int main(void) {
    memset(data, PAINT, sizeof data);
    say_ready();
    for (const char *request; (request = next_request()); puts("right")) {
        pthread_t thread;
        if (strcmp(request, "call")) {
            set_base(request);
            continue;
        }
        call(NULL);
        pthread_create(&thread, NULL, call, NULL);
        pthread_join(thread, NULL);
    }
    return 0;
}
