/* What is kept of single calls: their wall times, the slowest, and for a trace each one. */

ALWAYS_INLINE struct earlier_sums *sums_before(struct thread *thread, const struct record *inner,
                                               const struct record *outer) {
    return AT(thread, struct earlier_sums, inner->earlier_sums) + outer->depth;
}

/* A call ends that is its region's first inside some open calls, from `outer` down. Each of those lists the
   region, with its sums so far. What the sums have grown by when one of them ends has been inside it. */
ALWAYS_INLINE void join_outer_calls(struct thread *thread, struct record *inner, struct record *outer) {
    if (UNLIKELY(!inner->earlier_sums) &&
        !(inner->earlier_sums = allocate(thread, DEEPEST_OUTER * sizeof(struct earlier_sums), true)))
        return;
    for (; outer; outer = record_at(thread, outer->below)) {
        if (UNLIKELY(!outer->is_counted)) continue;
        if (outer->opened[WALL] <= inner->last_start_inside) break;
        if (UNLIKELY(outer->depth >= DEEPEST_OUTER || outer->opened[WALL] > inner->opened[WALL])) continue;
        struct earlier_sums *before = sums_before(thread, inner, outer);
        struct call_details *details = details_of(outer);
        before->calls = inner->calls;
        before->wall_ns = inner->sums[WALL];
        before->next = details->last_inner;
        details->last_inner = OFFSET(thread, inner);
    }
    inner->last_start_inside = inner->opened[WALL];
}

/* Keeps the regions that took longest inside a slow call, in no order. Returns their number. */
static uint32_t keep_inner_regions(struct thread *thread, struct record *outer, struct timings *timings) {
    struct record *inner = record_at(thread, details_of(outer)->last_inner);
    if (!inner || outer->depth >= DEEPEST_OUTER) return 0;
    if (!timings->inner_regions)
        timings->inner_regions =
            allocate(thread, SLOWEST_KEPT * INNER_KEPT * sizeof(struct inner_region), true);
    if (!timings->inner_regions) return 0;
    struct inner_region *kept = AT(thread, struct inner_region, timings->inner_regions);
    kept += timings->quickest * INNER_KEPT;
    uint32_t count = 0;
    for (uint32_t left = MOST_REGIONS; inner && left; left--) {
        const struct earlier_sums *before = sums_before(thread, inner, outer);
        uint64_t wall_ns = inner->sums[WALL] - before->wall_ns;
        struct inner_region *place = count < INNER_KEPT ? &kept[count] : kept;
        for (uint32_t i = 1; count == INNER_KEPT && i < INNER_KEPT; i++)
            if (kept[i].wall_ns < place->wall_ns) place = &kept[i];
        if (count < INNER_KEPT || wall_ns > place->wall_ns)
            *place = (struct inner_region){inner->region, inner->calls - before->calls, wall_ns};
        count += count < INNER_KEPT;
        inner = record_at(thread, before->next);
    }
    return count;
}

/* The call takes the place of the quickest of those that are kept. */
RARE void keep_slow_call(struct thread *thread, struct record *record, struct timings *timings,
                         const uint64_t *now) {
    if (!timings->slowest &&
        !(timings->slowest = allocate(thread, SLOWEST_KEPT * sizeof(struct slow_call), true))) {
        timings->is_incomplete = true;
        timings->slow_above = UINT64_MAX;
        return;
    }
    struct slow_call *kept = AT(thread, struct slow_call, timings->slowest), *call = &kept[timings->quickest];
    call->start = record->opened[WALL];
    call->waiting = details_of(record)->waiting;
    call->inner_count = keep_inner_regions(thread, record, timings);
    for (uint32_t i = 0; i < thread->width; i++) call->cost[i] = now[i] - record->opened[i];
    for (uint32_t i = 0; i < SLOWEST_KEPT; i++)
        if (kept[i].cost[WALL] < kept[timings->quickest].cost[WALL]) timings->quickest = i;
    timings->slow_above = kept[timings->quickest].cost[WALL];
}

/* The thread never waits for hwmon. What finds the ring full is left out, and hwmon says so. */
static __attribute__((noinline)) void stream(struct thread *thread, uint64_t kind, const uint64_t *from,
                                             const uint64_t *to, uint32_t width) {
    uint64_t written = thread->calls_written;
    if (written - __atomic_load_n(&thread->calls_read, __ATOMIC_ACQUIRE) >= STREAM_SLOTS) {
        thread->waits_lost += kind >> 2 >= MOST_REGIONS;
        return;
    }
    uint32_t size = (STREAMED_COST + thread->width) * sizeof(uint64_t);
    uint32_t offset = thread->stream + written % STREAM_SLOTS * size;
    if (written < STREAM_SLOTS && (offset - 1) / SMALLEST_PAGE != (offset + size - 1) / SMALLEST_PAGE)
        prefault(thread, offset, offset + size);
    uint64_t *call = AT(thread, uint64_t, offset);
    call[STREAMED_KIND] = kind;
    call[STREAMED_START] = from[WALL];
    for (uint32_t i = 0; i < width; i++) call[STREAMED_COST + i] = to[i] - from[i];
    __atomic_store_n(&thread->calls_written, written + 1, __ATOMIC_RELEASE);
}

/* Adds a wait to the trace, from the start of the thread's present phase. */
ALWAYS_INLINE void stream_wait(struct thread *thread, enum wait_kind kind, uint64_t end) {
    if (UNLIKELY(thread->is_streaming) && end > thread->phase_began[WALL])
        stream(thread, (uint64_t)(MOST_REGIONS + kind) << 2, thread->phase_began, &end, 1);
}

/* Returns whether the call's time on a CPU is in a histogram too. */
ALWAYS_INLINE bool time_call(struct thread *thread, struct record *record, const uint64_t *now) {
    struct timings *timings = &record->timings[record->is_fragment];
    uint64_t wall = now[WALL] - record->opened[WALL];
    bool is_unbroken = !record->is_cut_short && wall == now[ON_CPU] - record->opened[ON_CPU];
    if (!UNLIKELY(record->is_cut_short)) {
        if (UNLIKELY(wall > timings->slow_above)) keep_slow_call(thread, record, timings, now);
        if (UNLIKELY(!is_unbroken || !add_to_histogram(thread, &timings->unbroken, wall))) {
            is_unbroken = false;
            if (!add_to_histogram(thread, &timings->histogram, wall)) timings->is_incomplete = true;
        }
    }
    if (UNLIKELY(thread->is_streaming))
        stream(thread, (uint64_t)record->region << 2 | record->is_cut_short << 1 | record->is_fragment,
               record->opened, now, thread->width);
    return is_unbroken;
}
