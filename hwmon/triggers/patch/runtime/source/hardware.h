/* Read a counter of the CPU's, as perf_event_open(2) describes. Its page changes at each context switch. */

#define CAP_USER_RDPMC 4

/* The part of perf_event_mmap_page that is of use here. */
struct event_page {
    uint32_t version, compat_version, lock, index;
    uint64_t offset, time_enabled, time_running, capabilities;
    uint16_t pmc_width;
    uint8_t unused[974];
    uint64_t data_head;
};

ALWAYS_INLINE bool is_on_every_core(uint32_t number) {
    return (number < COUNTERS_OF_ANY_CORE) | (number - FIRST_FIXED_COUNTER < FIXED_COUNTERS_OF_ANY_CORE);
}

ALWAYS_INLINE uint64_t in_register(uint32_t index, uint32_t width) {
    uint32_t unused_bits = (64 - width) & 63;
    return (int64_t)(read_hardware_counter(index - 1) << unused_bits) >> unused_bits;
}

ALWAYS_INLINE uint64_t read_on_one_type(struct thread *thread, const struct event_page *page) {
    uint64_t value;
    uint32_t lock;
    do {
        lock = FRESH(page->lock);
        uint32_t index = FRESH(page->index);
        value = FRESH(page->offset);
        if (index && page->capabilities & CAP_USER_RDPMC)
            value += in_register(index, page->pmc_width);
        else
            thread->trouble |= COUNTER_UNREADABLE;
    } while (lock != FRESH(page->lock) && may_try_again());
    return value;
}

ALWAYS_INLINE uint32_t sum_of_locks(const struct counter *counter) {
    uint32_t sum = 0;
    for (uint32_t type = 0; type < counter->core_types; type++)
        sum += FRESH(((const struct event_page *)counter->pages[type])->lock);
    return sum;
}

/* Only the page of the present core type has an index, and each of the others holds its whole count. The
   steps are the same on every type, as own_steps.h needs.

   The thread may move just before it reads the register, and one that the new core lacks would fault. */
ALWAYS_INLINE uint64_t read_on_any_type(struct thread *thread, const struct counter *counter) {
    uint64_t value;
    uint32_t locks;
    bool is_readable;
    do {
        locks = sum_of_locks(counter);
        uint32_t index = 0, width = 0;
        uint64_t capabilities = CAP_USER_RDPMC;
        value = 0;
        for (uint32_t type = 0; type < counter->core_types; type++) {
            const struct event_page *page = (const void *)counter->pages[type];
            uint32_t own_index = FRESH(page->index);
            index |= own_index;
            width |= FRESH(page->pmc_width) & -(own_index != 0);
            capabilities &= FRESH(page->capabilities);
            value += FRESH(page->offset);
        }
        is_readable = capabilities && is_on_every_core(index - 1);
        if (is_readable) value += in_register(index, width);
    } while (locks != sum_of_locks(counter) && may_try_again());
    if (!is_readable) thread->trouble |= COUNTER_UNREADABLE;
    return value;
}

static uint64_t read_hardware(struct thread *thread, const struct counter *counter) {
    if (counter->core_types > 1) return read_on_any_type(thread, counter);
    return read_on_one_type(thread, (const void *)counter->pages[0]);
}
