/* The slowdown limit. Each thread keeps a credit, which time adds to and probes take from. Once that has run
   out, the regions that are brief and frequent are no longer timed, but only counted.

   Where it can, a stub then counts a call by itself, in the region's slot. stubs/shortcuts.py has that code.
   Any other call gets a visit that takes no reading. */

#define JUDGED_EVERY 1024  /* calls */
#define CAUTION 2          /* probes have been seen to cost this many times what they are charged */
#define MARGIN 4           /* a region is brief if its probes alone add this part of the limit */
#define NEGLIGIBLE 100     /* and frequent if they add this part of it to the whole thread */
#define DEBT_STEP 10000000 /* each such debt, in ns, makes longer calls pass for brief */
#define DEEPEST_DEBT (7 * DEBT_STEP)

ALWAYS_INLINE bool is_own_stack(const struct thread *thread, uint64_t sp) {
    return thread->stack_low <= sp && sp < thread->stack_high;
}

ALWAYS_INLINE struct slot *slot_at(const struct thread *thread, uint32_t number) {
    return (struct slot *)(thread->slots + number / SLOTS_IN_A_ROW * SLOT_ROW_SIZE) + number % SLOTS_IN_A_ROW;
}

ALWAYS_INLINE struct slot *slot_of(const struct thread *thread, const struct record *record) {
    return thread->has_slots && record->region < MOST_SLOTS ? slot_at(thread, FIRST_SLOT + record->region)
                                                            : NULL;
}

ALWAYS_INLINE struct shortcut_totals *shortcut_totals(const struct thread *thread) {
    return (struct shortcut_totals *)thread->slots;
}

/* After an untimed region's visit has begun or ended. The stubs skip the calls inside a call by themselves.
 */
ALWAYS_INLINE void update_slot(struct thread *thread, const struct record *record) {
    struct slot *slot = slot_of(thread, record);
    if (!slot) return;
    if (!record->start)
        slot->sp = SLOT_IDLE;
    else
        slot->sp = record->kind == PROBE_CALL && is_own_stack(thread, record->sp) ? record->sp : SLOT_OFF;
}

#define FOR_EACH_UNTIMED(thread, record)                                                                     \
    for (struct record *record = record_at(thread, (thread)->last_untimed); record;                          \
         record = record_at(thread, record->previous_untimed))

/* Every slot is written, so that no stub takes a page fault there. */
RARE void open_slots(struct thread *thread) {
    struct own_work work;
    begin_own_work(thread, &work);
    for (uint32_t number = 0; number < FIRST_SLOT + MOST_SLOTS; number++) {
        FRESH(slot_at(thread, number)->sp) = SLOT_OFF;
        FRESH(slot_at(thread, number)->calls) = 0;
    }
    shortcut_totals(thread)->stack_low = thread->stack_low;
    end_own_work(thread, &work);
    __atomic_store_n(&thread->has_slots, true, __ATOMIC_RELEASE);
    FOR_EACH_UNTIMED(thread, record) update_slot(thread, record);
}

/* The thread does not wait to be told where its stack is. */
ALWAYS_INLINE void open_slots_if_ready(struct thread *thread) {
    if (UNLIKELY(!thread->has_slots && thread->slots && FRESH(thread->stack_high))) open_slots(thread);
}

/* At the start of a probe: the shortcuts that were taken since the last one are hwmon's cost too. */
ALWAYS_INLINE void charge_shortcuts(struct thread *thread) {
    const struct shortcut_totals *totals = shortcut_totals(thread);
    uint64_t hits = (totals->entries.branches + totals->exits.branches) / BRANCHES_IN_A_HIT;
    thread->hits += hits - thread->shortcut_hits;
    thread->shortcut_hits = hits;
}

/* At the end of a probe, this tells the shortcuts which returns need one, by the rule of may_end_a_call. */
ALWAYS_INLINE void update_gate(struct thread *thread) {
    struct gate *gate = (struct gate *)thread->gate;
    const struct record *top = record_at(thread, thread->top);
    uint64_t lowest = !top ? UINT64_MAX : thread->inner_calls ? 0 : top->sp;
    gate->stack_high = thread->stack_high;
    gate->returns_matter_from = lowest < thread->phase_sp ? lowest : thread->phase_sp;
}

/* An exception or a longjmp ends the calls that only a slot knows of. */
static void unwind_slots(struct thread *thread, uint64_t sp) {
    FOR_EACH_UNTIMED(thread, record) {
        struct slot *slot = slot_of(thread, record);
        if (!slot || record->start || slot->sp <= SLOT_IDLE || !is_own_stack(thread, sp)) continue;
        if (sp >= (slot->sp & SLOT_IN_A_COPY ? slot->sp - SLOT_IN_A_COPY : slot->sp + RETURN_POP))
            slot->sp = SLOT_IDLE;
    }
}

/* Whether an entry belongs to a call that a stub has counted. */
ALWAYS_INLINE bool continues_in_slot(struct thread *thread, struct record *record, const struct probe *probe,
                                     uint64_t sp) {
    const struct slot *slot = slot_of(thread, record);
    if (!slot || slot->sp <= SLOT_IDLE) return false;
    if (probe->kind != PROBE_CALL || sp < slot->sp || !is_own_stack(thread, sp)) return true;
    if (sp == slot->sp && probe->flags & LOOPS_TO_ENTRY) return true;
    record->caveats |= EXIT_UNSEEN;
    return false;
}

/* A thread earns credit by its time on a CPU, since a wait for one grows with the probes too. */
static void update_credit(struct thread *thread, uint64_t now) {
    struct limit *limit = &thread->limit;
    int64_t added = (int64_t)(thread->hits - limit->hits) * (int64_t)limit->call_ns / (2 * FULL_HIT);
    int64_t own = (int64_t)(now - limit->time) - added;
    int64_t earned =
        own <= 0 ? 0 : (own >> 32 ? 1LL << 32 : own) * (int64_t)limit->share / WHOLE_SHARE / CAUTION;
    limit->credit += earned - added;
    if (limit->credit > limit->most_credit) limit->credit = limit->most_credit;
    if (limit->credit < -DEEPEST_DEBT) limit->credit = -DEEPEST_DEBT;
    limit->hits = thread->hits;
    limit->time = now;
    if (limit->credit < 0) FRESH(mailbox->has_passed_limit) = true;
    if (limit->credit < limit->most_credit / 2 || FRESH(mailbox->has_passed_limit)) {
        thread->wants_stack = thread->slots && !FRESH(thread->stack_high);
        if (thread->wants_stack) FRESH(mailbox->asking) = true;
    }
}

/* Decides whether a region is to be only counted from now on. It runs after each JUDGED_EVERY calls of the
   region, or entries inside its calls. A region that has workers or waits is always timed. */
RARE void judge(struct thread *thread, struct record *record) {
    struct limit *limit = &thread->limit;
    if (!record->has_limit) return;
    uint64_t reading[WIDEST_READING];
    take_reading(thread, reading);
    uint64_t now = reading[WALL];
    bool is_open = record->start && record->is_counted && now > record->opened[WALL];
    uint64_t wall = record->sums[WALL] + (is_open ? now - record->opened[WALL] : 0);
    uint64_t inside = wall - record->wall_when_judged, since = reading[ON_CPU] - record->judged_at;
    record->wall_when_judged = wall;
    record->judged_at = reading[ON_CPU];
    update_credit(thread, reading[ON_CPU]);
    open_slots_if_ready(thread);
    if (record->is_untimed || !FRESH(mailbox->has_passed_limit) || record->fragments ||
        record->waiting.wall_ns)
        return;

    uint64_t at_the_limit = JUDGED_EVERY * limit->call_ns * WHOLE_SHARE / (limit->share + 1);
    uint64_t debt_steps = limit->credit < 0 ? -limit->credit / DEBT_STEP : 0;
    if (inside > at_the_limit * MARGIN * (1 + debt_steps) || since > at_the_limit * NEGLIGIBLE) return;
    if (limit->credit < 0) limit->credit = 0;
    record->is_untimed = true;
    record->quick_start = 0;
    record->previous_untimed = thread->last_untimed;
    thread->last_untimed = OFFSET(thread, record);
    update_slot(thread, record);
}

ALWAYS_INLINE void judge_if_due(struct thread *thread, struct record *record) {
    if (UNLIKELY((record->calls + record->inner_entries) % JUDGED_EVERY == 0)) judge(thread, record);
}
