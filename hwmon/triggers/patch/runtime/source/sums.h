/* A thread's sums: for each region, for each path of regions, and over the costs of single calls. */

#define VISITS_ALWAYS_LISTED 4096
#define LONG_VISIT_NS 100000

/* The page faults of fresh memory are ours, not the program's. */
RARE void prefault(struct thread *thread, uint32_t from, uint32_t to) {
    struct own_work work;
    if (!to || (from - 1) / SMALLEST_PAGE == (to - 1) / SMALLEST_PAGE) return;
    begin_own_work(thread, &work);
    for (uint32_t page = (from - 1) / SMALLEST_PAGE + 1; page * SMALLEST_PAGE < to; page++)
        touch_word((uint64_t)thread + page * SMALLEST_PAGE);
    end_own_work(thread, &work);
}

/* Zeroed memory, or 0. What is optional leaves a quarter for the rest. */
RARE uint32_t allocate(struct thread *thread, uint32_t size, bool is_optional) {
    uint32_t offset = thread->used;
    if (offset + size > thread->size - (is_optional ? thread->size / 4 : 0)) return 0;
    thread->used += size;
    prefault(thread, offset, offset + size);
    return offset;
}

ALWAYS_INLINE struct record *record_at(struct thread *thread, uint32_t offset) {
    if (!offset) return NULL;
    IN_ORDER(); /* A branch is predicted, while a conditional move would wait for the offset's load. */
    return AT(thread, struct record, offset);
}

ALWAYS_INLINE struct record *find_record(struct thread *thread, uint32_t region) {
    uint32_t chunk = thread->record_chunks[region / RECORDS_PER_CHUNK];
    return chunk ? record_at(thread, AT(thread, uint32_t, chunk)[region % RECORDS_PER_CHUNK]) : NULL;
}

RARE struct record *add_record(struct thread *thread, uint32_t region) {
    uint32_t *chunk = &thread->record_chunks[region / RECORDS_PER_CHUNK];
    if (!*chunk) *chunk = allocate(thread, RECORDS_PER_CHUNK * sizeof(uint32_t), false);
    struct record *record = *chunk ? record_at(thread, allocate(thread, sizeof *record, false)) : NULL;
    if (!record) {
        thread->trouble |= HITS_LOST;
        return NULL;
    }
    record->region = region;
    record->previous = thread->last_record;
    __atomic_store_n(&thread->last_record, OFFSET(thread, record), __ATOMIC_RELEASE);
    AT(thread, uint32_t, *chunk)[region % RECORDS_PER_CHUNK] = OFFSET(thread, record);
    return record;
}

ALWAYS_INLINE struct record *record_of(struct thread *thread, uint32_t region) {
    struct record *record = find_record(thread, region);
    return record ? record : add_record(thread, region);
}

RARE uint32_t add_node(struct thread *thread, uint32_t parent, uint32_t region, uint32_t *bucket) {
    uint32_t offset =
        parent && thread->node_count < MOST_NODES ? allocate(thread, sizeof(struct node), true) : 0;
    if (!offset) {
        thread->is_tree_cut = true;
        return 0;
    }
    struct node *node = AT(thread, struct node, offset);
    node->parent = parent;
    node->region = region;
    node->next_in_bucket = *bucket;
    node->previous = thread->last_node;
    thread->node_count++;
    __atomic_store_n(&thread->last_node, offset, __ATOMIC_RELEASE);
    return *bucket = offset;
}

ALWAYS_INLINE uint32_t node_of(struct thread *thread, uint32_t parent, uint32_t region) {
    uint32_t *bucket = &thread->node_buckets[(parent / 8 * 31 + region) % NODE_BUCKETS];
    for (uint32_t offset = *bucket; offset;) {
        const struct node *node = AT(thread, struct node, offset);
        if (node->parent == parent && node->region == region) return offset;
        offset = node->next_in_bucket;
    }
    return add_node(thread, parent, region, bucket);
}

/* Values below 256 have a bucket each. Above, a bucket is less than 1% wide, and keeps its latest value. */
ALWAYS_INLINE bool add_to_histogram(struct thread *thread, uint32_t *place, uint64_t value) {
    if (UNLIKELY(!*place)) {
        if (!(*place = allocate(thread, sizeof(struct histogram), true))) return false;
        AT(thread, struct histogram, *place)->lowest = value;
    }
    struct histogram *histogram = AT(thread, struct histogram, *place);
    uint32_t dropped_bits = 56 - __builtin_clzll(value | BUCKETS_PER_OCTAVE);
    uint32_t *octave = &histogram->octaves[dropped_bits + (value >= BUCKETS_PER_OCTAVE)];
    if (UNLIKELY(!*octave) && !(*octave = allocate(thread, BUCKETS_PER_OCTAVE * sizeof(struct bucket), true)))
        return false;
    struct bucket *bucket = AT(thread, struct bucket, *octave) + (value >> dropped_bits) % BUCKETS_PER_OCTAVE;
    bucket->calls++;
    bucket->latest = value;
    if (UNLIKELY(value < histogram->lowest)) histogram->lowest = value;
    if (UNLIKELY(value > histogram->highest)) histogram->highest = value;
    return true;
}

RARE bool list_visit(struct thread *thread, const struct record *record, uint64_t start, uint64_t end) {
    if (!thread->visits) thread->visits = allocate(thread, VISIT_SLOTS * sizeof(struct visit), true);
    if (!thread->visits || thread->visits_written - FRESH(thread->visits_read) >= VISIT_SLOTS) return false;
    struct visit *visit = AT(thread, struct visit, thread->visits) + thread->visits_written % VISIT_SLOTS;
    visit->region = record->region;
    visit->node = record->node;
    visit->start = start;
    visit->end = end;
    __atomic_store_n(&thread->visits_written, thread->visits_written + 1, __ATOMIC_RELEASE);
    return true;
}

/* hwmon works out from the visits how long any thread was inside. It cannot take millions of brief ones. */
ALWAYS_INLINE void add_visit(struct thread *thread, struct record *record, struct node *node, uint64_t end) {
    if (UNLIKELY(record->is_enclosed)) return;
    uint64_t start = record->opened[WALL];
    bool is_wanted = record->calls < VISITS_ALWAYS_LISTED || end - start > LONG_VISIT_NS;
    if (UNLIKELY(is_wanted) && list_visit(thread, record, start, end)) return;
    if (UNLIKELY(!record->first_unlisted)) record->first_unlisted = start;
    record->last_unlisted = end;
    record->unlisted_ns += end - start;
    if (node) node->unlisted_ns += end - start;
}

ALWAYS_INLINE void add_call(struct thread *thread, struct record *record, const uint64_t *now, uint32_t width,
                            bool has_cpu_time_already) {
    struct node *node = record->node ? AT(thread, struct node, record->node) : NULL;
#pragma clang loop unroll_count(3)
    for (uint32_t i = 0; i < width; i++) {
        uint64_t cost = now[i] - record->opened[i];
        record->sums[i] += cost;
        record->nested[i] += record->nested_so_far[i];
        if (node) node->sums[i] += cost;
        if (i == WALL || (i == ON_CPU && has_cpu_time_already)) continue;
        if (!cost)
            record->zeros[i]++;
        else if (!add_to_histogram(thread, &record->histograms[i], cost))
            record->lacks_histograms = true;
    }
    if (node) node->calls++;
    add_visit(thread, record, node, now[WALL]);
}
