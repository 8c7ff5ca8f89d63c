// Calls work() 10,000 times before XRay patches it, as often while it is patched, and as often afterwards.
// It prints the entries and exits that XRay saw. Build with clang++ -fxray-instrument.
#include <stdio.h>
#include <xray/xray_interface.h>

static volatile long calls, entries, exits;

extern "C" [[clang::xray_always_instrument]] __attribute__((noinline)) void work() { calls = calls + 1; }

[[clang::xray_never_instrument]] static void on_event(int32_t, XRayEntryType type) {
    volatile long &events = type == ENTRY ? entries : exits;
    events = events + 1;
}

[[clang::xray_never_instrument]] static void call() {
    for (int number = 0; number < 10000; number++) work();
}

[[clang::xray_never_instrument]] int main() {
    call();
    __xray_set_handler(on_event);
    __xray_patch();
    call();
    __xray_unpatch();
    call();
    printf("%ld calls, %ld entries, %ld exits\n", calls, entries, exits);
}
