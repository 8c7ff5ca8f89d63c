/* Runs the runtime's reading of a hybrid CPU's counter on a simulated one. The thread moves at each pair of
   the reading's accesses in turn. Prints the readings that were tried, wrong, and marked as unreadable. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "layout.h"

#define ALWAYS_INLINE static inline
#define FRESH(place) (tick(), place)
#define may_try_again() true
#define FIRST_FIXED_COUNTER (1 << 30)
#define FIXED_COUNTERS_OF_ANY_CORE 3
#define TYPES 3

static void tick(void);
static uint64_t read_hardware_counter(uint32_t number);

#include "hardware.h"

static struct event_page pages[TYPES];
static const int widths[TYPES] = {48, 40, 32};
static uint32_t counter_of[TYPES];
static uint64_t counts[TYPES], in_hardware;
static int present, accesses, moves_at[2];

/* As perf_event_update_userpage leaves it. A running counter starts from a negative value. */
static void write_page(int type, bool runs) {
    in_hardware = -1000 * (type + 1);
    pages[type].lock += 2;
    pages[type].index = runs ? counter_of[type] + 1 : 0;
    pages[type].offset = counts[type] - (runs ? in_hardware : 0);
    pages[type].pmc_width = widths[type];
    pages[type].capabilities = CAP_USER_RDPMC;
}

static void tick(void) {
    counts[present]++;
    in_hardware++;
    accesses++;
    if (accesses != moves_at[0] && accesses != moves_at[1]) return;
    write_page(present, false);
    present = (present + (accesses == moves_at[0] ? 1 : TYPES - 1)) % TYPES;
    write_page(present, true);
}

static uint64_t read_hardware_counter(uint32_t number) {
    tick();
    bool exists = number < (present ? 6 : 8) || number - FIRST_FIXED_COUNTER < (present ? 3 : 4);
    if (!exists) abort();
    return number == counter_of[present] ? in_hardware & ((1ULL << widths[present]) - 1) : 0x12345678;
}

static uint64_t truth(void) { return counts[0] + counts[1] + counts[2]; }

int main(int argc, char **argv) {
    static struct thread thread;
    struct counter counter = {.core_types = TYPES};
    int tried = 0, wrong = 0, unreadable = 0;
    for (int type = 0; type < TYPES; type++) {
        counter_of[type] = atoi(argv[1 + type]);
        counter.pages[type] = (uint64_t)&pages[type];
        counts[type] = 1000000 * (type + 1);
        write_page(type, false);
    }
    write_page(present, true);
    for (moves_at[0] = 1; moves_at[0] < 50; moves_at[0]++) {
        for (moves_at[1] = moves_at[0] + 1; moves_at[1] < 60; moves_at[1]++) {
            accesses = thread.trouble = 0;
            uint64_t before = truth(), reading = read_hardware(&thread, &counter);
            tried++;
            unreadable += thread.trouble == COUNTER_UNREADABLE;
            wrong += !thread.trouble && (reading < before || reading > truth());
        }
    }
    printf("%d %d %d\n", tried, wrong, unreadable);
}
