/* A probe may be the first to reach a page of the stack. That fault is left out of the counts, and is owed
   to the program until it comes to the page too. A page is only ever read, and only within a probe's reach:
   a fiber's stack may be gone at any other time. */

#define MOST_STACK_USED 1536
#define MOST_LOOKS 256    /* A look takes longer than the rest of a probe. */
#define LONGEST_WAY_IN 64 /* from a stub's first push to its call of the runtime */
#define FRAME_OF_A_READING 32
#define WORDS_PER_PAGE (SMALLEST_PAGE / 8)

ALWAYS_INLINE uint64_t page_of(uint64_t address) { return address / SMALLEST_PAGE; }

/* Like `struct own_work`, but small: our frames hide what the program wrote there. */
struct stack_work {
    uint32_t hits, switches, ticks, counts[MOST_COUNTERS];
};

ALWAYS_INLINE void begin_counting(struct thread *thread, struct stack_work *work) {
    work->hits = FRESH(thread->hits);
    for (uint32_t i = 0; i < thread->width - FIRST_COUNTER; i++)
        work->counts[i] = read_counter(thread, &thread->counters[i]);
    IN_ORDER();
}

/* Leaves out what the work counted, and puts that in `work->counts`. Not if a signal handler's calls are in
   it. */
ALWAYS_INLINE void end_counting(struct thread *thread, struct stack_work *work) {
    IN_ORDER();
    for (uint32_t i = 0; i < thread->width - FIRST_COUNTER; i++) {
        uint32_t counted = (uint32_t)read_counter(thread, &thread->counters[i]) - work->counts[i];
        work->counts[i] = work->hits == (uint32_t)FRESH(thread->hits) ? counted : 0;
        thread->bias[FIRST_COUNTER + i] += work->counts[i];
    }
}

ALWAYS_INLINE uint32_t switches_so_far(const struct thread *thread) {
    return FRESH(((const struct event_page *)thread->switches)->data_head);
}

ALWAYS_INLINE void begin_look(struct thread *thread, struct stack_work *work) {
    begin_counting(thread, work);
    work->switches = switches_so_far(thread);
    work->ticks = read_ticks();
}

ALWAYS_INLINE void end_look(struct thread *thread, struct stack_work *work) {
    uint64_t ns = ((uint32_t)read_ticks() - work->ticks) * thread->clock.rate >> RATE_BITS;
    if (work->hits == (uint32_t)FRESH(thread->hits) && work->switches == switches_so_far(thread) &&
        !is_behind(thread))
        thread->bias[ON_CPU] += ns;
    thread->waited_ns += ns;
    end_counting(thread, work);
}

ALWAYS_INLINE struct owed_page *find_owed(struct thread *thread, uint64_t page) {
    for (uint32_t i = 0; i < MOST_OWED_PAGES; i++)
        if (thread->owed_pages[i].page == page) return &thread->owed_pages[i];
    return NULL;
}

RARE void settle(struct thread *thread, struct owed_page *owed, bool is_repaid) {
    if (thread->stack_page_owed == owed->page) thread->stack_page_owed = 0;
    owed->page = 0;
    for (uint32_t i = 0; i < thread->width - FIRST_COUNTER; i++) {
        uint32_t faults = __atomic_exchange_n(&owed->faults[i], 0, __ATOMIC_RELAXED);
        if (is_repaid) thread->bias[FIRST_COUNTER + i] -= faults;
    }
}

/* Whether the counter's latest event is a fault on `page` that this probe took as it saved the registers. */
static bool claim_fault(struct thread *thread, uint32_t number, const struct saved *saved, uint64_t page) {
    struct counter *counter = &thread->counters[number];
    const struct event_page *ring = (const void *)counter->page;
    uint64_t head = FRESH(ring->data_head);
    int64_t unread =
        head / EVENT_SIZE - thread->bias[FIRST_COUNTER + number] - thread->latest[FIRST_COUNTER + number];
    if (head == counter->claimed || unread <= 0 || is_behind(thread)) return false;
    counter->claimed = head;
    uint64_t pc = ring_word(thread, ring, head - 16), address = ring_word(thread, ring, head - 8);
    bool is_our_code = saved->stub - pc <= LONGEST_WAY_IN || pc - (uint64_t)block < TABLES_AT;
    return is_our_code && page_of(address) == page && address < program_sp(saved) - RED_ZONE;
}

/* If there is no room, an older debt makes way. */
static struct owed_page *new_owed(struct thread *thread, uint64_t page) {
    struct owed_page *owed = find_owed(thread, 0);
    if (!owed) owed = &thread->owed_pages[thread->owed_pages[0].page == thread->stack_page_owed];
    settle(thread, owed, false);
    owed->looks_left = MOST_LOOKS;
    owed->page = thread->stack_page_owed = page;
    return owed;
}

/* Takes the page's fault now, if it has one to give. */
RARE void touch_stack(struct thread *thread, const struct saved *saved, uint64_t lowest) {
    struct stack_work work;
    uint64_t page = page_of(lowest);
    begin_counting(thread, &work);
    touch_word(lowest & ~3);
    end_counting(thread, &work);
    for (uint32_t i = 0; i < thread->width - FIRST_COUNTER; i++) {
        if (thread->counters[i].is_hardware) continue;
        if (claim_fault(thread, i, saved, page) && !work.counts[i]) {
            work.counts[i] = 1;
            thread->bias[FIRST_COUNTER + i]++;
        }
        /* On arm64 the touch may fault twice, as it reads before it writes. The program's write would fault
           once. */
        if (!work.counts[i]) continue;
        struct owed_page *owed = find_owed(thread, page);
        if (!owed) owed = new_owed(thread, page);
        owed->faults[i] = 1;
    }
}

/* The part of the stack that is ours just now. */
ALWAYS_INLINE struct frames own_frames(const struct saved *saved) {
    return (struct frames){stack_pointer() - FRAME_OF_A_READING, program_sp(saved) - RED_ZONE};
}

ALWAYS_INLINE bool is_among(struct frames frames, const uint64_t *word) {
    return frames.low <= (uint64_t)word && (uint64_t)word < frames.high;
}

/* Last thing in a probe. */
ALWAYS_INLINE void copy_page(struct thread *thread, struct owed_page *owed, uint64_t page,
                             const struct saved *saved) {
    struct stack_work work;
    const uint64_t *words = (const uint64_t *)(page * SMALLEST_PAGE);
    begin_look(thread, &work);
    for (uint32_t at = 0; at < WORDS_PER_PAGE; at++) owed->copy[at] = FRESH(words[at]);
    owed->frames = own_frames(saved);
    owed->hits = thread->hits;
    end_look(thread, &work);
}

/* First thing in a probe: whether the page differs from its copy where no probe has been since. */
ALWAYS_INLINE bool was_written(struct thread *thread, const struct owed_page *owed, uint64_t page,
                               const struct saved *saved) {
    struct stack_work work;
    const uint64_t *words = (const uint64_t *)(page * SMALLEST_PAGE);
    uint32_t at = 0;
    begin_look(thread, &work);
    for (; at < WORDS_PER_PAGE; at++)
        if (UNLIKELY(FRESH(words[at]) != owed->copy[at]) && !is_among(own_frames(saved), &words[at]) &&
            !is_among(owed->frames, &words[at]))
            break;
    end_look(thread, &work);
    return at < WORDS_PER_PAGE;
}

/* A call that began since the copy, out of the page's reach, may have begun after the write too. */
static bool open_calls_saw_the_write(struct thread *thread, const struct owed_page *owed) {
    const struct record *innermost = record_at(thread, thread->innermost);
    return !innermost || innermost->hits_before <= owed->hits;
}
