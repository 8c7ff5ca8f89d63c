/* Read a thread's clocks and counters from memory. A sandbox may kill for any system call, so there is none.
 */

#define CLOCK_MONOTONIC 1
#define RATE_BITS 24
#define ANCHOR_LIFETIME_NS 1000000
#define SWITCH_RECORD_SIZE 16
#define IS_SWITCH_OUT (1ULL << 45) /* in a record's header */
#define LONGEST_SWITCH_NS 10000
#define LONGEST_WAY_IN 16 /* from a stub's first store to the end of its call of the runtime */

/* A word of the ring that follows an event's page. The position wraps round. */
ALWAYS_INLINE uint64_t ring_word(const struct thread *thread, const struct event_page *page,
                                 uint64_t position) {
    return FRESH(*AT(page, uint64_t, thread->page_size + (position & (thread->page_size - 1))));
}

/* The wall clock and the CPU's ticks at one instant. Of two tries, the one that took less is better. */
static void read_both_clocks(uint64_t *wall, uint64_t *ticks) {
    uint64_t best = UINT64_MAX;
    for (int try = 0; try < 2; try++) {
        uint64_t time[2], before = read_ticks();
        ((int (*)(int, uint64_t *))tables->clock_gettime)(CLOCK_MONOTONIC, time);
        uint64_t took = read_ticks() - before;
        if (took <= best) {
            best = took;
            *wall = time[0] * 1000000000 + time[1] - private->clock_offset;
            *ticks = before + took / 2;
        }
    }
}

/* Nanoseconds for each tick, learnt from the last few seconds. */
static void learn_rate(struct clock *clock) {
    uint64_t ns = clock->wall - clock->base_wall, ticks = clock->ticks - clock->base_ticks;
    if (clock->rate && ns < ANCHOR_LIFETIME_NS) return;
    if (ns >> 32) {
        clock->base_wall = clock->wall;
        clock->base_ticks = clock->ticks;
    }
    while (ns >> (62 - RATE_BITS)) {
        ns >>= 1;
        ticks >>= 1;
    }
    clock->rate = (ns << RATE_BITS) / (ticks | 1) | 1;
}

/* A little less than the time off CPUs, by the switches since the last anchor. 0 if some are lost. */
static int64_t off_cpu_by_records(const struct thread *thread, const struct event_page *page, uint64_t head) {
    if (head - thread->clock.head > thread->page_size) return 0;
    uint64_t off_cpu = thread->clock.off_cpu_by_page;
    for (uint64_t at = thread->clock.head; at < head; at += SWITCH_RECORD_SIZE) {
        uint64_t time = ring_word(thread, page, at + 8);
        off_cpu += ring_word(thread, page, at) & IS_SWITCH_OUT ? -time : time - LONGEST_SWITCH_NS;
    }
    return off_cpu;
}

/* Every reading that follows a switch comes here first. So hwmon, which reads the kernel's records of the
   switches, learns which regions each of them fell in, and the usual probe has nothing to do for that. */
static void end_stretch_with_switches(struct thread *thread) {
    struct stretch *stretch = &thread->stretches[thread->stretches_written % STRETCH_SLOTS];
    bool is_inside = thread->innermost && !thread->own_work_depth;
    stretch->node = is_inside ? AT(thread, struct record, thread->innermost)->node : 0;
    stretch->end = thread->clock.wall;
    __atomic_store_n(&thread->stretches_written, thread->stretches_written + 1, __ATOMIC_RELEASE);
}

/* When the kernel puts the thread on a CPU, it writes down the time, and the thread's time on CPUs so far.
   Their difference is its time off them, and that holds until the next switch. But the page is written
   again when anyone adds an event to the thread or its CPU (ctx_resched), and then gives too little. */
RARE void anchor_clock(struct thread *thread) {
    struct clock *clock = &thread->clock;
    const struct event_page *page = (const void *)thread->switches;
    uint64_t head;
    int64_t by_page, by_records;
    do {
        head = FRESH(page->data_head);
        by_page = ring_word(thread, page, head - 8) - FRESH(page->time_enabled);
        by_records = off_cpu_by_records(thread, page, head);
        read_both_clocks(&clock->wall, &clock->ticks);
    } while (head != FRESH(page->data_head) && may_try_again());
    if (head != clock->head) {
        clock->head = head;
        clock->off_cpu_by_page = by_page;
        clock->off_cpu = by_page > by_records ? by_page : by_records;
        end_stretch_with_switches(thread);
    }
    learn_rate(clock);
    clock->lifetime = ((uint64_t)ANCHOR_LIFETIME_NS << RATE_BITS) / clock->rate;
}

ALWAYS_INLINE uint64_t read_counter(struct thread *thread, const struct counter *counter) {
    const struct event_page *page = (const void *)counter->pages[0];
    if (counter->kind == COUNTS_IN_A_RING) return FRESH(page->data_head) / EVENT_SIZE;
    return counter->kind == COUNTS_IN_THE_CPU ? read_hardware(thread, counter) : counter->at_probe;
}

ALWAYS_INLINE void read_since_anchor(struct thread *thread, uint64_t elapsed, uint64_t *reading,
                                     uint32_t width) {
    const struct clock *clock = &thread->clock;
    uint64_t wall = clock->wall + (elapsed * clock->rate >> RATE_BITS);
    reading[ON_CPU] = wall - clock->off_cpu - thread->bias[ON_CPU];
    reading[WALL] = wall;
    for (uint32_t i = FIRST_COUNTER; i < width; i++)
        reading[i] = read_counter(thread, &thread->counters[i - FIRST_COUNTER]) - thread->bias[i];
}

ALWAYS_INLINE bool read_if_anchored(struct thread *thread, uint64_t *reading, uint32_t width) {
    const struct clock *clock = &thread->clock;
    const struct event_page *page = (const void *)thread->switches;
    uint64_t elapsed = read_ticks() - clock->ticks;
    IN_ORDER();
    if (UNLIKELY(elapsed >= clock->lifetime || FRESH(page->data_head) != clock->head)) return false;
    read_since_anchor(thread, elapsed, reading, width);
    return true;
}

ALWAYS_INLINE void take_reading(struct thread *thread, uint64_t *reading) {
    if (read_if_anchored(thread, reading, thread->width)) return;
    anchor_clock(thread);
    read_since_anchor(thread, 0, reading, thread->width);
}

/* A new anchor may set a clock back a little. Until it has caught up, no hit is quick. */
ALWAYS_INLINE void keep_in_order(struct thread *thread, uint64_t *reading) {
    for (uint32_t i = 0; i < thread->width; i++) {
        if (UNLIKELY((int64_t)(thread->latest[i] - reading[i]) > 0)) {
            reading[i] = thread->latest[i];
            thread->clock.lifetime = 0;
        }
        thread->latest[i] = reading[i];
    }
}

ALWAYS_INLINE struct call_details *details_of(struct record *record) {
    struct call_details *details = &record->details;
    if (details->start != record->opened[WALL]) {
        details->start = record->opened[WALL];
        details->last_inner = 0;
        details->waiting = (struct waiting){0};
    }
    return details;
}

ALWAYS_INLINE void add_up(struct waiting *sums, const struct waiting *more) {
    sums->wall_ns += more->wall_ns;
    sums->spin_ns += more->spin_ns;
    sums->lock_spin_ns += more->lock_spin_ns;
    sums->own_work_ns += more->own_work_ns;
}

/* For a visit that is counted. */
static void add_waiting(struct thread *thread, struct record *record, const struct waiting *more) {
    add_up(&record->waiting, more);
    add_up(&details_of(record)->waiting, more);
    if (record->node) add_up(&AT(thread, struct node, record->node)->waiting, more);
}

/* What the runtime does between `begin_own_work` and `end_own_work` is left out of every count. */
struct own_work {
    uint64_t reading[WIDEST_READING];
};

static void begin_own_work(struct thread *thread, struct own_work *work) {
    take_reading(thread, work->reading);
    thread->own_work_depth++;
}

static void end_own_work(struct thread *thread, const struct own_work *work) {
    uint64_t now[WIDEST_READING];
    take_reading(thread, now);
    thread->own_work_depth--;
    uint64_t waited = now[WALL] > work->reading[WALL] ? now[WALL] - work->reading[WALL] : 0;
    thread->waited_ns += waited;
    for (uint32_t open = thread->top; open; open = AT(thread, struct record, open)->below) {
        struct record *record = AT(thread, struct record, open);
        if (record->is_counted) add_waiting(thread, record, &(struct waiting){.own_work_ns = waited});
    }
    thread->clock.lifetime = 0; /* So that the next reading is kept in order. */
    for (uint32_t i = ON_CPU; i < thread->width; i++)
        if ((int64_t)(now[i] - work->reading[i]) > 0) thread->bias[i] += now[i] - work->reading[i];
}

/* Where a stub needs a few words of the program's stack, it may be the first to reach a page. Whether the
   program would have taken that fault, and in which region, is then unknown. */
ALWAYS_INLINE void look_for_stack_fault(struct thread *thread, const struct saved *saved) {
    for (uint32_t i = 0; STACK_BORROWED && i < thread->width - FIRST_COUNTER; i++) {
        struct counter *counter = &thread->counters[i];
        const struct event_page *ring = (const void *)counter->pages[0];
        uint64_t head = FRESH(ring->data_head);
        if (counter->kind != COUNTS_IN_A_RING || head == counter->looked_at) continue;
        counter->looked_at = head;
        uint64_t pc = ring_word(thread, ring, head - 16);
        uint64_t address = ring_word(thread, ring, head - 8);
        bool is_our_code = saved->stub - pc <= LONGEST_WAY_IN || pc - (uint64_t)block < TABLES_AT;
        if (is_our_code && saved->sp - address <= STACK_BORROWED) thread->trouble |= STACK_FAULT_TAKEN;
    }
}
