/* What the programs of this folder share. Include it first. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "patching/check.h"

/* A launched program outlives hwmon, so one that a failed test leaves spinning has to end by itself. */
static __attribute__((constructor)) void limit_cpu_time(void) {
    struct rlimit seconds = {120, 120};
    setrlimit(RLIMIT_CPU, &seconds);
}

/* The test's next line without its newline, or NULL at the end. It first sends the answer to the last. */
INLINE const char *next_request(void) {
    static char line[32];
    fflush(stdout);
    return fgets(line, sizeof line, stdin) ? strtok(line, "\n") : NULL;
}
