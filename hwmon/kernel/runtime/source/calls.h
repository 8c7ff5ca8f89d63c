/* What is kept of single calls: their wall times, the slowest, and for a trace each one. */

/* It takes the place of the quickest of those that are kept. */
RARE void keep_slow_call(struct thread *thread, struct record *record, struct timings *timings, const uint64_t *now,
                         uint64_t waited_ns) {
    if (!timings->slowest && !(timings->slowest = allocate(thread, SLOWEST_KEPT * sizeof(struct slow_call), true))) {
        timings->is_incomplete = true;
        timings->slow_above = UINT64_MAX;
        return;
    }
    struct slow_call *kept = AT(thread, struct slow_call, timings->slowest), *call = &kept[timings->quickest];
    call->start = record->opened[WALL];
    call->waited_ns = waited_ns - record->waited_before;
    for (uint32_t i = 0; i < thread->width; i++) call->cost[i] = now[i] - record->opened[i];
    for (uint32_t i = 0; i < SLOWEST_KEPT; i++)
        if (kept[i].cost[WALL] < kept[timings->quickest].cost[WALL]) timings->quickest = i;
    timings->slow_above = kept[timings->quickest].cost[WALL];
}

/* The thread never waits for hwmon. A call that finds the ring full is left out, and hwmon says so. */
static __attribute__((noinline)) void stream_call(struct thread *thread, struct record *record, const uint64_t *now) {
    uint64_t written = thread->calls_written;
    if (written - __atomic_load_n(&thread->calls_read, __ATOMIC_ACQUIRE) >= STREAM_SLOTS) return;
    uint32_t size = (STREAMED_COST + thread->width) * sizeof(uint64_t);
    uint32_t offset = thread->stream + written % STREAM_SLOTS * size;
    if (written < STREAM_SLOTS && (offset - 1) / SMALLEST_PAGE != (offset + size - 1) / SMALLEST_PAGE)
        touch(thread, offset, offset + size);
    uint64_t *call = AT(thread, uint64_t, offset);
    call[STREAMED_KIND] = (uint64_t)record->region << 2 | record->is_cut_short << 1 | record->is_fragment;
    call[STREAMED_START] = record->opened[WALL];
    for (uint32_t i = 0; i < thread->width; i++) call[STREAMED_COST + i] = now[i] - record->opened[i];
    __atomic_store_n(&thread->calls_written, written + 1, __ATOMIC_RELEASE);
}

ALWAYS_INLINE void time_call(struct thread *thread, struct record *record, const uint64_t *now) {
    struct timings *timings = &record->timings[record->is_fragment];
    uint64_t wall = now[WALL] - record->opened[WALL];
    if (!UNLIKELY(record->is_cut_short)) {
        if (UNLIKELY(wall > timings->slow_above)) keep_slow_call(thread, record, timings, now, thread->waited_ns);
        if (!add_to_histogram(thread, &timings->histogram, wall)) timings->is_incomplete = true;
    }
    if (UNLIKELY(thread->is_streaming)) stream_call(thread, record, now);
}
