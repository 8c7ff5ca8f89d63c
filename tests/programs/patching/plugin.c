#include <unistd.h>

long plugged(long value) { return 3 * value + 1; }

/* A tail call through the PLT. */
int ends_in_library(void) { return getppid(); }
