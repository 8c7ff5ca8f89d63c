/* Which regions a thread is in. breakpoints/regions.py has the same rules, and a model test holds both to
 * them. */

#define FOR_EACH_VISIT(thread, record)                                                                       \
    for (struct record *record = record_at(thread, (thread)->top); record;                                   \
         record = record_at(thread, record->below))

ALWAYS_INLINE void mark(struct record *record, enum caveat caveat) {
    if (record->is_counted || record->is_untimed) record->caveats |= caveat;
}

/* Number the call, and hold the number against the limits. */
ALWAYS_INLINE bool is_counted(struct thread *thread, struct record *record, const struct probe *probe) {
    uint8_t leader = probe->flags & FOLLOWS_LEADER ? FRESH(mailbox->leaders[probe->region]) : NO_LEADER;
    struct record *numbering =
        probe->numbering == probe->region ? record : record_of(thread, probe->numbering);
    record->numbering = leader || !numbering ? 0 : OFFSET(thread, numbering);
    if (!record->numbering) return leader == LEADER_COUNTED;
    bool counted = probe->first_call <= numbering->seen && numbering->seen < probe->end_call;
    if (probe->flags & LEADS_WORKERS)
        mailbox->leaders[probe->region] = counted ? LEADER_COUNTED : LEADER_SKIPPED;
    return counted;
}

ALWAYS_INLINE void open_visit(struct thread *thread, struct record *record, const struct hit *hit,
                              bool is_inherited) {
    const struct probe *probe = &tables->probes[hit->probe];
    struct record *below = record_at(thread, thread->top), *parent = record_at(thread, thread->innermost);
    if (is_inherited)
        record->numbering = 0;
    else
        record->is_counted = is_counted(thread, record, probe);
    if (UNLIKELY(hit->origin != FROM_PROBE)) record->is_counted = hit->origin != OPEN_SKIPPED;
    bool is_own_call = hit->origin == FROM_PROBE && !(probe->flags & OPENMP_BODY);
    if (UNLIKELY(record->is_untimed) && is_own_call) {
        record->untimed_calls += record->is_counted;
        record->is_counted = false;
    }
    record->has_limit = probe->flags & HAS_LIMIT;
    record->kind = is_inherited ? PROBE_CALL : probe->kind;
    record->is_inherited = is_inherited;
    record->is_enclosed = false;
    record->is_fragment = is_inherited || probe->flags & OPENMP_BODY || hit->origin == OPEN_FRAGMENT;
    record->returns_to = hit->returns_to;
    /* A span has no frame, and must not hide the return of a call beneath it. */
    record->sp = probe->kind != PROBE_SPAN ? hit->sp : below ? below->sp : UINT64_MAX;
    record->below = thread->top;
    if (record->is_counted) {
        record->hits_before = thread->hits;
        record->depth = parent ? parent->depth + 1 : 0;
        record->node = node_of(thread, parent ? parent->node : ROOT_NODE, probe->region);
        for (uint32_t i = 0; i < thread->width; i++) {
            record->opened[i] = hit->reading[i];
            record->nested_so_far[i] = 0;
            if (parent) parent->nested_so_far[i] -= hit->reading[i];
        }
        thread->innermost = OFFSET(thread, record);
    }
    bool is_plain = hit->origin == FROM_PROBE && record->is_counted && probe->kind != PROBE_SPAN &&
                    !(probe->flags & (LEADS_WORKERS | FOLLOWS_LEADER)) && probe->end_call == UINT64_MAX;
    record->quick_start = is_plain ? hit->probe : 0;
    record->quick_parent = parent ? parent->node : ROOT_NODE;
    record->start = hit->probe;
    thread->top = OFFSET(thread, record);
    if (UNLIKELY(record->is_untimed)) {
        record->quick_start = 0;
        update_slot(thread, record);
    }
}

/* Visits that outlast `ending` go on a level up in the tree, so that no node costs less than its children.
   Each new node is given, in advance, the opposite of what the old one takes now. */
RARE void lift_those_inside(struct thread *thread, struct record *ending, const uint64_t *now) {
    struct record *parent = ending;
    do parent = record_at(thread, parent->below);
    while (parent && !parent->is_counted);
    uint32_t above = parent ? parent->node : ROOT_NODE;
    for (uint32_t done = OFFSET(thread, ending), below = ending->below; done != thread->innermost;
         below = done) {
        struct record *next = NULL;
        FOR_EACH_VISIT(thread, record) {
            if (record->below == below) next = record;
        }
        if (!next) return;
        done = OFFSET(thread, next);
        if (!next->is_counted) continue;
        above = node_of(thread, above, next->region);
        struct node *from = AT(thread, struct node, next->node), *to = AT(thread, struct node, above);
        if (next->node) from->calls++;
        if (above) to->calls--;
        for (uint32_t i = 0; i < thread->width; i++) {
            if (next->node) from->sums[i] += now[i] - next->opened[i];
            if (above) to->sums[i] -= now[i] - next->opened[i];
        }
        next->node = above;
        next->quick_start = 0;
        next->depth = DEEPEST_OUTER; /* Its depth no longer goes with its node. */
    }
}

/* What passes while a visit is not the innermost is nested in it. That also holds for visits that overlap. */
ALWAYS_INLINE void end_nesting(struct thread *thread, struct record *record, const uint64_t *now) {
    struct record *covered = record;
    if (thread->innermost == OFFSET(thread, record)) {
        do covered = record_at(thread, covered->below);
        while (covered && !covered->is_counted);
        thread->innermost = covered ? OFFSET(thread, covered) : 0;
    } else {
        lift_those_inside(thread, record, now);
    }
    for (uint32_t i = 0; covered && i < thread->width; i++) covered->nested_so_far[i] += now[i];
}

/* Without `has_cost`, the call's end was not seen. It still counts as a call. */
ALWAYS_INLINE void count_call(struct thread *thread, struct record *record, const uint64_t *now,
                              bool has_cost, uint32_t width) {
    if (has_cost) {
        struct record *outer = record_at(thread, thread->innermost);
        if (outer && record->last_start_inside < outer->opened[WALL]) join_outer_calls(thread, record, outer);
        add_call(thread, record, now, width, time_call(thread, record, now));
        record->inner_hits += thread->hits - record->hits_before;
    } else if (record->node) {
        AT(thread, struct node, record->node)->calls++;
    }
    record->calls++;
    record->fragments += record->is_fragment;
    judge_if_due(thread, record);
}

ALWAYS_INLINE void close_visit(struct thread *thread, struct record *record, const uint64_t *now,
                               bool has_cost) {
    uint32_t *link = &thread->top;
    while (*link && *link != OFFSET(thread, record)) link = &record_at(thread, *link)->below;
    thread->is_summing = true;
    IN_ORDER();
    *link = record->below;
    if (UNLIKELY(record->inner_sp)) {
        record->inner_sp = 0;
        thread->inner_calls--;
    }
    if (record->numbering) record_at(thread, record->numbering)->seen++;
    if (UNLIKELY(tables->probes[record->start].flags & LEADS_WORKERS) && !record->is_inherited)
        mailbox->leaders[record->region] = NO_LEADER;
    record->start = 0;
    if (UNLIKELY(record->is_untimed)) update_slot(thread, record);
    if (record->is_counted) {
        end_nesting(thread, record, now);
        count_call(thread, record, now, has_cost, thread->width);
    }
    IN_ORDER();
    thread->is_summing = false;
}

RARE void close_with(struct thread *thread, struct record *record, const uint64_t *now, enum caveat caveat) {
    mark(record, caveat);
    record->is_cut_short = caveat == ENDED_INSIDE;
    close_visit(thread, record, now, caveat != EXIT_UNSEEN && caveat != RETURN_UNWATCHED);
    record->is_cut_short = false;
}

/* An entry below an open call is recursion, unless it is on another fiber's stack. That shows when the
   two calls do not end in the reverse order. */
static void note_inner_call(struct thread *thread, struct record *record, uint64_t sp) {
    if (is_own_stack(thread, sp) && is_own_stack(thread, record->sp)) return;
    if (!record->inner_sp) {
        record->inner_sp = sp;
        thread->inner_calls++;
    } else if (sp > record->inner_sp) {
        mark(record, STACK_SWITCHED);
    }
}

/* Whether an entry belongs to the visit in progress, and is no sign that it was left unseen. */
RARE bool continues(struct thread *thread, struct record *record, const struct hit *hit) {
    if (record->kind != PROBE_CALL || tables->probes[hit->probe].kind != PROBE_CALL) return true;
    if (hit->sp < record->sp) {
        note_inner_call(thread, record, hit->sp);
        return true;
    }
    if (hit->sp > record->sp || hit->returns_to != record->returns_to) return false;
    if (record->is_inherited) return true; /* The body is one of the region's own sites too. */
    uint16_t flags = tables->probes[record->start].flags & (LOOPS_TO_ENTRY | JUMPS_AWAY);
    if (flags == JUMPS_AWAY && hit->probe == record->start) mark(record, REENTERED);
    return flags;
}

ALWAYS_INLINE void on_entry(struct thread *thread, const struct hit *hit) {
    uint64_t waited_ns = thread->waited_ns;
    struct record *record = record_of(thread, tables->probes[hit->probe].region);
    if (UNLIKELY(!record)) return;
    if (UNLIKELY(record->start)) {
        if (continues(thread, record, hit)) return;
        close_with(thread, record, hit->reading, EXIT_UNSEEN);
    }
    open_visit(thread, record, hit, false);
    if (UNLIKELY(thread->waited_ns != waited_ns) && record->is_counted) /* since the reading */
        add_waiting(thread, record, &(struct waiting){.own_work_ns = thread->waited_ns - waited_ns});
}

/* Tail calls leave several visits with one stack pointer, and one return ends them all. */
ALWAYS_INLINE void on_return(struct thread *thread, const struct hit *hit) {
    FOR_EACH_VISIT(thread, record) {
        if (record->sp > hit->sp && !thread->inner_calls) break;
        if (record->kind != PROBE_CALL) continue;
        if (record->sp == hit->sp && record->returns_to == hit->returns_to) {
            if (UNLIKELY(record->inner_sp)) mark(record, STACK_SWITCHED);
            close_visit(thread, record, hit->reading, true);
        } else if (record->inner_sp == hit->sp) {
            record->inner_sp = 0;
            thread->inner_calls--;
        } else if (record->sp == hit->sp || (record->sp < hit->sp && is_own_stack(thread, hit->sp) &&
                                             is_own_stack(thread, record->sp))) {
            close_with(thread, record, hit->reading, EXIT_UNSEEN);
        }
    }
}

ALWAYS_INLINE struct record *visit_left_at(struct thread *thread, const struct probe *probe) {
    struct record *record = find_record(thread, probe->region);
    return record && record->start && !record->is_inherited &&
                   (!probe->entry || probe->entry == record->start)
               ? record
               : NULL;
}

/* An exception or a longjmp takes the thread to a frame whose stack pointer is `sp`. */
static void unwind(struct thread *thread, struct record *record, uint64_t sp, const uint64_t *now) {
    if (record->inner_sp && sp >= record->inner_sp + RETURN_POP) {
        record->inner_sp = 0;
        thread->inner_calls--;
    }
    if (sp >= record->sp + (record->kind == PROBE_CALL ? RETURN_POP : 0))
        close_with(thread, record, now, record->kind == PROBE_COPY && sp == record->sp ? UNWOUND_INLINE : 0);
}
