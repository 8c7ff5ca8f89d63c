/* The usual entry and the usual exit, in half the instructions. If anything is unusual, each returns false
   having changed nothing, and the general code takes the hit. `width` is a constant where that helps. */

ALWAYS_INLINE bool read_quickly(struct thread *thread, uint64_t *reading, uint32_t width) {
    if (UNLIKELY(!read_if_anchored(thread, reading, width))) return false;
    thread->hits += FULL_HIT - 1;
    for (uint32_t i = 0; i < width; i++) thread->latest[i] = reading[i];
    return true;
}

/* For a region that has no limits, under the same parent as last time. */
ALWAYS_INLINE bool enter_quickly(struct thread *thread, uint32_t number, const struct saved *saved,
                                 uint32_t width) {
    struct record *record = find_record(thread, tables->probes[number].region);
    struct record *parent = record_at(thread, thread->top);
    uint32_t parent_node = parent ? parent->node : ROOT_NODE;
    if (UNLIKELY(!record || record->start || record->quick_start != number ||
                 record->quick_parent != parent_node || thread->top != thread->innermost ||
                 !read_quickly(thread, record->opened, width)))
        return false;
    for (uint32_t i = 0; i < width; i++) record->nested_so_far[i] = 0;
    if (parent)
        for (uint32_t i = 0; i < width; i++) parent->nested_so_far[i] -= record->opened[i];
    record->sp = saved->sp;
    record->returns_to = return_address(saved);
    record->hits_before = thread->hits;
    record->below = thread->top;
    record->start = number;
    thread->top = thread->innermost = OFFSET(thread, record);
    return true;
}

/* For the top visit, if it was opened as `enter_quickly` would have. */
ALWAYS_INLINE bool leave_quickly(struct thread *thread, struct record *record, uint32_t width) {
    struct record *parent = record_at(thread, record->below);
    uint64_t now[WIDEST_READING];
    if (UNLIKELY(record->start != record->quick_start || record->inner_sp ||
                 (parent && !parent->is_counted) || !read_quickly(thread, now, width)))
        return false;
    thread->is_summing = true;
    IN_ORDER();
    thread->top = thread->innermost = record->below;
    record->start = 0;
    record->seen++;
    if (parent)
        for (uint32_t i = 0; i < width; i++) parent->nested_so_far[i] += now[i];
    count_call(thread, record, now, true, width);
    IN_ORDER();
    thread->is_summing = false;
    return true;
}

/* These two take no reading, since nothing that is timed begins or ends. */
static __attribute__((noinline)) void enter_untimed(struct thread *thread, struct record *record,
                                                    uint32_t number, const struct saved *saved) {
    const struct probe *probe = &tables->probes[number];
    open_slots_if_ready(thread);
    if (continues_in_slot(thread, record, probe, saved->sp)) return;
    struct hit hit;
    hit.probe = number;
    hit.origin = FROM_PROBE;
    hit.sp = saved->sp;
    hit.returns_to = probe->kind == PROBE_CALL ? return_address(saved) : 0;
    open_visit(thread, record, &hit, false);
}

static __attribute__((noinline)) bool leave_untimed(struct thread *thread, struct record *record) {
    if (!record->is_untimed || record->is_counted || record->inner_sp) return false;
    close_visit(thread, record, thread->latest, false);
    return true;
}

ALWAYS_INLINE bool leave_top(struct thread *thread, struct record *top, uint32_t width) {
    return leave_quickly(thread, top, width) || leave_untimed(thread, top);
}

ALWAYS_INLINE bool take_hit_quickly(struct thread *thread, uint32_t number, const struct saved *saved,
                                    uint32_t width) {
    const struct probe *probe = &tables->probes[number];
    if (probe->kind == PROBE_CALL || probe->kind == PROBE_COPY)
        return enter_quickly(thread, number, saved, width);
    struct record *top = record_at(thread, thread->top);
    if (!top) return false;
    if (probe->kind == PROBE_LEAVE) return probe->entry == top->start && leave_top(thread, top, width);
    uint64_t sp = saved->sp;
    const struct record *below = record_at(thread, top->below);
    bool ends_only_the_top =
        top->sp == sp && (!below || below->sp > sp) && sp < thread->phase_sp && !thread->inner_calls;
    return probe->kind == PROBE_RETURN && ends_only_the_top && top->kind == PROBE_CALL &&
           top->returns_to == return_address(saved) && leave_top(thread, top, width);
}
