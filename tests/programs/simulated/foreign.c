/* A library whose functions are called directly (DRIVER), or through libffi. Both must cost the same. */
#include <stdlib.h>

#define KEEP __attribute__((noipa))

#ifndef DRIVER
static volatile long sink;

KEEP void leaf(int turns) {
    sink = 0;
    for (int turn = 0; turn < turns; turn++) sink += turn;
}

KEEP static void inner(int turns) {
    sink = 1;
    for (int turn = 0; turn < turns; turn++) sink ^= turn;
}

KEEP void calls_inner(int turns) {
    inner(turns);
    sink++;
}

KEEP void tail_calls(int turns) { inner(2 * turns); }

KEEP void recurses(int turns) {
    if (turns > 990) recurses(turns - 1);
    sink++;
}

KEEP void parallel(int turns) {
#pragma omp parallel for num_threads(2)
    for (int turn = 0; turn < turns; turn++) sink += turn;
}

KEEP void unused(int turns) { sink = turns; }

KEEP void exits(int turns) {
    if (turns) _Exit(0);
    sink++;
}

#else
#include <dlfcn.h>
#include <ffi.h>
#include <string.h>

/* Arguments: "direct" or "ffi", and then pairs of a library and a function. Each is called three times. */
int main(int argc, char **argv) {
    int turns = 1000;
    ffi_cif interface;
    ffi_prep_cif(&interface, FFI_DEFAULT_ABI, 1, &ffi_type_void, (ffi_type *[]){&ffi_type_sint});
    for (int at = 2; at < argc; at += 2) {
        void (*function)(int) = dlsym(dlopen(argv[at], RTLD_NOW), argv[at + 1]);
        for (int call = 0; call < 3; call++) {
            if (strcmp(argv[1], "ffi"))
                function(turns);
            else
                ffi_call(&interface, (void (*)(void))function, NULL, (void *[]){&turns});
        }
    }
}
#endif
