/* moves WHEN: 40 calls of work() fault 10 pages each, and 7 are faulted between any two. The thread changes
   between its first two CPUs "inside" the calls, "between" them or "never". */
#define _GNU_SOURCE
#include <sched.h>
#include <string.h>

#include "pages.h"

static cpu_set_t cpus[2];
static int turn;

static void move(void) {
    if (sched_setaffinity(0, sizeof *cpus, &cpus[turn++ % 2])) abort();
}

/* With two moves, it ends on the CPU that it began on. */
KEEP int work(int moves) {
    for (int part = 0; part < 2; part++) {
        fault(3);
        if (part < moves) move();
        fault(2);
    }
    return turn;
}

int main(int argc, char **argv) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0, found = 0; found < 2 && cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &cpus[found]), found++;
    move();
    warm_up();
    for (int call = 0; call < 40; call++) {
        work(strcmp(argv[1], "inside") ? 0 : call % 3);
        fault(3);
        if (strcmp(argv[1], "never")) move();
        fault(4);
    }
}
