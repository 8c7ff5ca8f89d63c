/* Whose work an OpenMP body is, and when a thread waits for others.

   A thread that starts a team or a task writes down the regions that it is in. Whoever then runs that body
   enters them too. Beside its regions, a thread has a stack of phases, and waits unless the top one is a
   body: a team's starter waits for its workers before its own share, as well as after. */

#define LARGEST_FRAME (1 << 20)
#define NO_FRAME UINT64_MAX /* the stack pointer of a phase that no return ends */
#define POLLING_LOOP_NS 200 /* what a loop may take between two polls, beyond the time of a poll */
#define GOMP_TASK_FLAG_DEPEND 8

static void mark_visits(struct thread *thread, enum caveat caveat) {
    FOR_EACH_VISIT(thread, record) mark(record, caveat);
}

ALWAYS_INLINE struct phase *top_phase(struct thread *thread) {
    return thread->phase_count ? &thread->phases[thread->phase_count - 1] : NULL;
}

ALWAYS_INLINE struct worker *own_worker(const struct thread *thread) {
    return &mailbox->workers[thread->worker % MOST_WORKERS];
}

/* A worker is at the closing barrier from the end of its body until the team's starter goes on. */
static void settle_closing_barrier(struct thread *thread, uint64_t now, bool is_waiting) {
    uint64_t ended_at = __atomic_load_n(&own_worker(thread)->team_ended_at, __ATOMIC_ACQUIRE);
    if (ended_at && ended_at < now) now = ended_at;
    for (uint32_t i = 0; is_waiting && now > thread->phase_began[WALL] && i < thread->closing_count; i++)
        add_waiting(thread, record_at(thread, thread->closing[i]),
                    &(struct waiting){.wall_ns = now - thread->phase_began[WALL]});
    if (is_waiting) stream_wait(thread, WAIT_AT_THE_END, now);
    if (ended_at) thread->closing_count = 0;
}

/* The time since the last change of phase was waiting. */
static void add_wait(struct thread *thread, const uint64_t *now, bool is_for_a_lock) {
    FOR_EACH_VISIT(thread, record) {
        const uint64_t *since =
            record->opened[WALL] > thread->phase_began[WALL] ? record->opened : thread->phase_began;
        if (!record->is_counted) continue;
        struct waiting waited = {.wall_ns = now[WALL] - since[WALL], .spin_ns = now[ON_CPU] - since[ON_CPU]};
        if (is_for_a_lock) waited.lock_spin_ns = waited.spin_ns;
        add_waiting(thread, record, &waited);
    }
}

/* Adds up the time since the last change of phase. Polls are left out of a trace, since they come by the
   million and would crowd the calls out. */
static void before_phase_change(struct thread *thread, const uint64_t *now) {
    const struct phase *phase = top_phase(thread);
    thread->has_just_polled = phase && phase->kind == PHASE_POLL;
    if (thread->closing_count) settle_closing_barrier(thread, now[WALL], !phase);
    if (phase && phase->kind != PHASE_BODY) {
        uint64_t took = now[ON_CPU] - thread->phase_began[ON_CPU];
        if (thread->has_just_polled && took && (took < thread->quickest_poll_ns || !thread->quickest_poll_ns))
            thread->quickest_poll_ns = took;
        if (thread->innermost && !thread->has_just_polled)
            stream_wait(thread, phase->kind == PHASE_TEAM ? WAIT_FOR_TEAM : WAIT_IN_A_CALL, now[WALL]);
        add_wait(thread, now, phase->is_for_a_lock);
    }
    thread->phase_began[WALL] = now[WALL];
    thread->phase_began[ON_CPU] = now[ON_CPU];
}

/* In deep recursion the last room goes to work, so that a task never passes for waiting. */
static struct phase *begin_phase(struct thread *thread, const struct hit *hit, enum phase_kind kind) {
    if (thread->phase_count >= MOST_PHASES - (kind != PHASE_BODY)) {
        mark_visits(thread, WAITS_UNWATCHED);
        return NULL;
    }
    before_phase_change(thread, hit->reading);
    struct phase *phase = &thread->phases[thread->phase_count++];
    phase->sp = thread->phase_sp = hit->sp;
    phase->kind = kind;
    phase->team = NO_TEAM;
    phase->has_run_body = false;
    phase->is_for_a_lock = tables->probes[hit->probe].flags & TAKES_A_LOCK;
    return phase;
}

static void end_team(struct work *team, uint64_t now) {
    uint32_t worker = __atomic_exchange_n(&team->finished, 0, __ATOMIC_ACQUIRE);
    for (uint32_t left = MOST_WORKERS; worker && left; left--) {
        struct worker *finished = &mailbox->workers[worker % MOST_WORKERS];
        worker = finished->next;
        __atomic_store_n(&finished->team_ended_at, now, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&team->body, 0, __ATOMIC_RELEASE);
}

/* The visits that the body's return is about to close go on to wait at the barrier. */
static void reach_closing_barrier(struct thread *thread, struct work *team, uint64_t sp) {
    if (!thread->worker) return mark_visits(thread, WAITS_UNWATCHED);
    if (thread->closing_count) return;
    FOR_EACH_VISIT(thread, record) {
        if (record->sp == sp && record->is_counted && thread->closing_count < MOST_INHERITED)
            thread->closing[thread->closing_count++] = OFFSET(thread, record);
    }
    if (!thread->closing_count) return;
    struct worker *own = own_worker(thread);
    own->team_ended_at = 0;
    own->next = FRESH(team->finished);
    while (!__atomic_compare_exchange_n(&team->finished, &own->next, thread->worker, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
}

/* The frames from `sp` down are gone. Call it before the visits are closed. */
RARE void end_phases(struct thread *thread, uint64_t sp, const uint64_t *now) {
    for (struct phase *phase; (phase = top_phase(thread)) && sp - phase->sp < LARGEST_FRAME;) {
        before_phase_change(thread, now);
        thread->phase_count--;
        struct phase *below = top_phase(thread);
        thread->phase_sp = below ? below->sp : UINT64_MAX;
        if (phase->team == NO_TEAM) continue;
        struct work *team = &mailbox->teams[phase->team % MOST_TEAMS];
        if (phase->kind == PHASE_TEAM)
            end_team(team, now[WALL]);
        else if (below && below->kind == PHASE_TEAM && below->team == phase->team)
            below->has_run_body = true;
        else
            reach_closing_barrier(thread, team, phase->sp);
    }
}

static void mark_calls(struct thread *thread, enum caveat caveat) {
    FOR_EACH_VISIT(thread, record) {
        if (record->kind != PROBE_SPAN) mark(record, caveat);
    }
}

/* Lists the regions that the thread is in for whoever runs the work, innermost first. */
static void write_down_regions(struct thread *thread, struct work *work) {
    uint32_t count = 0;
    FOR_EACH_VISIT(thread, record) {
        if (record->kind == PROBE_SPAN || tables->probes[record->start].flags & FIRST_TASK_ONLY) continue;
        if (count == MOST_INHERITED)
            mark(record, WORKERS_UNWATCHED);
        else
            work->entries[count++] = record->start << 1 | record->is_counted;
    }
    work->count = count;
}

ALWAYS_INLINE uint32_t region_of(uint32_t entry) { return tables->probes[(entry >> 1) % MOST_PROBES].region; }

ALWAYS_INLINE bool has_entry(const struct work *work, uint32_t entry) {
    for (uint32_t i = 0; i < work->count && i < MOST_INHERITED; i++)
        if (region_of(work->entries[i]) == region_of(entry) && !((work->entries[i] ^ entry) & 1)) return true;
    return false;
}

RARE void mark_confused(struct thread *thread, uint32_t region) {
    struct own_work work; /* It may take a page fault. */
    begin_own_work(thread, &work);
    FRESH(mailbox->is_confused[region % MOST_REGIONS]) = true;
    end_own_work(thread, &work);
}

/* Whether `one` has regions that `other` lacks. If `is_harmful`, their counts can no longer be trusted. */
static bool has_more(struct thread *thread, const struct work *one, const struct work *other,
                     bool is_harmful) {
    bool found = false;
    for (uint32_t i = 0; i < one->count && i < MOST_INHERITED; i++) {
        if (has_entry(other, one->entries[i])) continue;
        found = true;
        if (is_harmful) mark_confused(thread, region_of(one->entries[i]));
    }
    return found;
}

static bool differ(struct thread *thread, const struct work *one, const struct work *other, bool is_harmful) {
    bool has_extra = has_more(thread, one, other, is_harmful);
    return has_more(thread, other, one, is_harmful) || has_extra;
}

/* `key` comes to each worker as an argument of the body, and tells teams with one body apart. */
static struct phase *start_team(struct thread *thread, const struct hit *hit) {
    struct phase *phase = begin_phase(thread, hit, PHASE_TEAM);
    for (uint32_t number = 0; phase && number < MOST_TEAMS; number++) {
        struct work *team = &mailbox->teams[number];
        uint64_t none = 0;
        if (FRESH(team->body) ||
            !__atomic_compare_exchange_n(&team->body, &none, 1, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            continue;
        for (uint32_t used; (used = FRESH(mailbox->team_count)) <= number;)
            __atomic_compare_exchange_n(&mailbox->team_count, &used, number + 1, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED);
        write_down_regions(thread, team);
        team->key = hit->keys[0];
        phase->team = number;
        __atomic_store_n(&team->body, hit->body, __ATOMIC_RELEASE);
        return phase;
    }
    mark_calls(thread, WORKERS_UNWATCHED);
    return phase;
}

/* The starter waits until this call returns, and then works until it closes the team. */
static void open_team(struct thread *thread, const struct hit *hit) {
    if (thread->phase_count + 3 >= MOST_PHASES) return mark_calls(thread, WORKERS_UNWATCHED);
    start_team(thread, hit)->sp = NO_FRAME;
    begin_phase(thread, hit, PHASE_BODY)->sp = NO_FRAME;
    begin_phase(thread, hit, PHASE_WAIT);
}

/* The newer calls, which start a team and run its body too, may end it through the same function. */
static void close_team(struct thread *thread, const struct hit *hit) {
    const struct phase *body = top_phase(thread);
    if (!body || body->sp != NO_FRAME) return;
    before_phase_change(thread, hit->reading);
    thread->phase_count--;
    top_phase(thread)->sp = thread->phase_sp = hit->sp;
}

/* A loop that does nothing but poll is waiting between its calls too. Much of that time is the probes',
   which the quickest poll takes as well, so the bound holds on a slow machine and with many counters. */
static void begin_poll(struct thread *thread, const struct hit *hit) {
    const struct phase *phase = top_phase(thread);
    uint64_t since_last = hit->reading[ON_CPU] - thread->phase_began[ON_CPU];
    if (thread->has_just_polled && (!phase || phase->kind == PHASE_BODY) &&
        since_last < thread->quickest_poll_ns + POLLING_LOOP_NS) {
        add_wait(thread, hit->reading, tables->probes[hit->probe].flags & TAKES_A_LOCK);
        thread->hits -= 2 * FULL_HIT; /* Its probes make the loop turn less often, and last no longer. */
    }
    begin_phase(thread, hit, PHASE_POLL);
}

static struct work *find_task(uint64_t body, bool may_add) {
    for (uint32_t number = 0; number < MOST_TASK_BODIES; number++) {
        struct work *task = &mailbox->tasks[number];
        uint64_t found = FRESH(task->body);
        if (!found && may_add)
            __atomic_compare_exchange_n(&task->body, &found, body, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        if (found == body || (!found && may_add)) return task;
        if (!found) break;
    }
    return NULL;
}

/* The runtime copies a task's data, so only its body is known. It goes to whoever last made one like it. */
static void start_task(struct thread *thread, const struct hit *hit) {
    struct work *task = find_task(hit->body, true);
    if (!task) return mark_calls(thread, WORKERS_UNWATCHED);
    struct work own;
    write_down_regions(thread, &own);
    if (differ(thread, &own, task, FRESH(task->unstarted) > 0)) write_down_regions(thread, task);
    __atomic_fetch_add(&task->unstarted, 1, __ATOMIC_RELEASE);
}

ALWAYS_INLINE bool runs(const struct work *team, uint64_t body) {
    return __atomic_load_n(&team->body, __ATOMIC_ACQUIRE) == body;
}

/* Returns the number of the team that runs the body.
   A body that takes no argument has no key, and then any team that runs it will do. */
static uint32_t find_team(struct thread *thread, uint64_t body, const uint64_t *keys) {
    uint32_t found = NO_TEAM, count = FRESH(mailbox->team_count) % (MOST_TEAMS + 1);
    for (int needs_key = true; needs_key >= 0 && found == NO_TEAM; needs_key--) {
        for (uint32_t number = 0; number < count; number++) {
            const struct work *team = &mailbox->teams[number];
            if (!runs(team, body) || (needs_key && team->key != keys[0] && team->key != keys[1])) continue;
            if (found == NO_TEAM)
                found = number;
            else
                differ(thread, team, &mailbox->teams[found], true);
        }
    }
    return found;
}

/* A team does not end before the tasks that its workers take at the closing barrier. */
static bool is_still_in_its_team(const struct thread *thread, const struct record *record) {
    for (uint32_t i = 0; i < thread->closing_count; i++)
        if (thread->closing[i] == OFFSET(thread, record)) return record->is_enclosed;
    return false;
}

static void inherit_regions(struct thread *thread, const struct work *work, const struct hit *hit,
                            bool is_team) {
    struct hit entry;
    entry.sp = hit->sp;
    entry.returns_to = hit->returns_to;
    for (uint32_t i = 0; i < thread->width; i++) entry.reading[i] = hit->reading[i];
    for (uint32_t i = FRESH(work->count) % (MOST_INHERITED + 1); i--;) {
        uint32_t inherited = FRESH(work->entries[i]);
        entry.probe = (inherited >> 1) % MOST_PROBES;
        entry.origin = inherited & 1 ? OPEN_COUNTED : OPEN_SKIPPED;
        struct record *record = record_of(thread, tables->probes[entry.probe].region);
        if (!record || record->start) continue;
        bool is_enclosed = is_team || is_still_in_its_team(thread, record);
        open_visit(thread, record, &entry, true);
        record->is_enclosed = is_enclosed;
    }
}

static void enter_body(struct thread *thread, const struct hit *hit) {
    uint64_t body = tables->probes[hit->probe].function;
    const struct phase *below = top_phase(thread);
    if (below && below->kind == PHASE_BODY && below->sp == hit->sp) return; /* It loops to its entry. */
    bool is_own = below && below->kind == PHASE_TEAM && !below->has_run_body && below->team != NO_TEAM &&
                  mailbox->teams[below->team % MOST_TEAMS].body == body;
    uint32_t team = is_own ? below->team : find_team(thread, body, hit->keys);
    struct phase *phase = begin_phase(thread, hit, PHASE_BODY);
    struct work *task;
    if (phase) phase->team = team;
    if (team != NO_TEAM) {
        if (!is_own) inherit_regions(thread, &mailbox->teams[team], hit, true);
    } else if ((task = find_task(body, false))) {
        inherit_regions(thread, task, hit, false);
        for (int32_t left = FRESH(task->unstarted); left > 0;) /* One call may make a whole loop of tasks. */
            if (__atomic_compare_exchange_n(&task->unstarted, &left, left - 1, false, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED))
                break;
    }
}

/* What the libraries call for themselves in the middle of a wait is part of it. */
static void pass_unfollowed(struct thread *thread, const struct probe *probe) {
    const struct phase *phase = top_phase(thread);
    if (!thread->innermost || (phase && phase->kind != PHASE_BODY)) return;
    thread->unfollowed = probe->function;
    mark_visits(thread, WAITS_UNWATCHED);
    if (probe->flags & HANDS_OUT_WORK) mark_calls(thread, WORKERS_UNWATCHED);
}

static bool wait_matters(struct thread *thread, const struct probe *probe) {
    const struct phase *phase = top_phase(thread);
    if (probe->flags & CLOSES_TEAM) return phase && phase->sp == NO_FRAME;
    if (probe->flags & TRIES_A_LOCK && !thread->has_tried_a_lock) {
        thread->has_tried_a_lock = true;
        return false;
    }
    return thread->top || phase;
}

/* False if no reading is needed. Code that is handed out from inside a region gets its probes now. */
static bool prepare_parallel_hit(struct thread *thread, const struct probe *probe, const struct saved *saved,
                                 struct hit *hit) {
    const uint64_t *argument = saved->arguments;
    if (probe->kind == PROBE_UNLOCK) {
        thread->has_just_polled = false;
        thread->has_tried_a_lock = false;
    }
    if (probe->kind == PROBE_UNFOLLOWED) pass_unfollowed(thread, probe);
    if (probe->kind == PROBE_UNLOCK || probe->kind == PROBE_UNFOLLOWED) return false;
    if (probe->kind == PROBE_WAIT && !(probe->flags & HANDS_OUT_WORK)) return wait_matters(thread, probe);
    if (probe->kind == PROBE_BODY) {
        hit->returns_to = return_address(saved);
        hit->keys[0] = argument[0]; /* As libgomp passes it, */
        hit->keys[1] = argument[2]; /* and as libomp does. */
        return true;
    }
    uint64_t body = argument[probe->body_argument % 4];
    if (probe->flags & BODY_IS_IN_A_TASK) body = ((const uint64_t *)body)[1];
    uint64_t known = find_target(body | BODY_TARGET);
    if (!known && thread->top) known = ask(thread, ASK_TARGET, body | BODY_TARGET);
    hit->body = known & ~(uint64_t)BODY_TARGET;
    hit->keys[0] = argument[probe->key_argument % 4];
    hit->may_wait = probe->kind == PROBE_WAIT;
    if (probe->flags & WAITS_IF_IT_DEPENDS) hit->may_wait = seventh_argument(saved) & GOMP_TASK_FLAG_DEPEND;
    return known;
}

static void hand_out(struct thread *thread, const struct hit *hit, const struct probe *probe) {
    if (hit->body & UNWATCHED_TARGET) {
        mark_calls(thread, WORKERS_UNWATCHED);
    } else if (probe->flags & OPENS_TEAM) {
        open_team(thread, hit);
    } else if (probe->kind == PROBE_TEAM) {
        start_team(thread, hit);
    } else {
        start_task(thread, hit);
        if (hit->may_wait) begin_phase(thread, hit, PHASE_WAIT);
    }
}

RARE void on_parallel_hit(struct thread *thread, const struct hit *hit, enum probe_kind kind) {
    const struct probe *probe = &tables->probes[hit->probe];
    if (kind == PROBE_BODY)
        enter_body(thread, hit);
    else if (kind != PROBE_WAIT || probe->flags & HANDS_OUT_WORK)
        hand_out(thread, hit, probe);
    else if (probe->flags & CLOSES_TEAM)
        close_team(thread, hit);
    else if (probe->flags & POLLS)
        begin_poll(thread, hit);
    else
        begin_phase(thread, hit, PHASE_WAIT);
}
