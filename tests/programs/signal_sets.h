/* This thread's signal sets, read from /proc: a tracer has traps in the C library's functions for them. */
#include <stdio.h>
#include <string.h>

/* `field` is one such as "SigBlk:". Signal N is bit N - 1. */
static inline unsigned long signal_set(const char *field) {
    char line[256];
    unsigned long signals = 0;
    FILE *status = fopen("/proc/thread-self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field))) sscanf(line + strlen(field), "%lx", &signals);
    fclose(status);
    return signals;
}
