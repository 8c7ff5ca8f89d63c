/* With -DRECORD, a program prints "CALLER CALLEE CALLS" for each pair of functions that begin with CALLED.
   Build that one without threads. Without it, CALLED is nothing, and the optimiser has a free hand. */
#ifdef RECORD
#include <stdio.h>
static const char *recorded_now = "-";
static struct { const char *caller, *callee; long calls; } recorded[1000];
static const char *record_entry(const char *callee) {
    const char *caller = recorded_now;
    int at = 0;
    while (recorded[at].calls && (recorded[at].caller != caller || recorded[at].callee != callee)) at++;
    recorded[at].caller = caller;
    recorded[at].callee = recorded_now = callee;
    recorded[at].calls++;
    return caller;
}
static void record_exit(const char **caller) { recorded_now = *caller; }
__attribute__((destructor)) static void print_record(void) {
    for (int at = 0; recorded[at].calls; at++)
        printf("%s %s %ld\n", recorded[at].caller, recorded[at].callee, recorded[at].calls);
}
#define CALLED const char *recorded_caller __attribute__((cleanup(record_exit))) = record_entry(__func__);
#else
#define CALLED
#endif
