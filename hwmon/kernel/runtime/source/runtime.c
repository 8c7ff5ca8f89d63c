/* What a probe does. Stubs call `probe_entry`, which saves the registers and calls `on_probe`. */

#include "common.h"
#include "readings.h"
#include "sums.h"
#include "calls.h"
#include "regions.h"
#include "parallel.h"
#include "quick.h"
#include "stack.h"
#include "mapper.h"

#define FUTEX_TID_MASK 0x3FFFFFFF
#define PR_SET_SECCOMP 22
#define PR_SET_TSC 26
#define SECCOMP_MODE_STRICT 1
#define SECCOMP_SET_MODE_STRICT 0
#define USUAL_WIDTH 3 /* task-clock and page faults */
#define LARGEST_STACK (1ULL << 32)

RARE void on_rare_hit(struct thread *thread, const struct hit *hit, enum probe_kind kind) {
    if (kind == PROBE_LONGJMP || kind == PROBE_LANDING)
        end_phases(thread, hit->value - RETURN_POP, hit->reading);
    if (kind == PROBE_JUMP) end_phases(thread, hit->sp, hit->reading);
    FOR_EACH_VISIT(thread, record) {
        if (record->kind == PROBE_SPAN) continue;
        if (kind == PROBE_LONGJMP || kind == PROBE_LANDING) unwind(thread, record, hit->value, hit->reading);
        if (kind == PROBE_THREAD_END) close_with(thread, record, hit->reading, ENDED_INSIDE);
        /* To a call on the thread's own stack, the fibers that it runs are callees. */
        if (kind == PROBE_STACK_SWITCH && !is_own_stack(thread, record->sp)) mark(record, STACK_SWITCHED);
        if (kind == PROBE_JUMP && record->kind == PROBE_CALL && record->sp == hit->sp)
            close_with(thread, record, hit->reading, RETURN_UNWATCHED);
    }
}

ALWAYS_INLINE void on_hit(struct thread *thread, struct hit *hit) {
    const struct probe *probe = &tables->probes[hit->probe];
    struct record *record;
    if (probe->kind == PROBE_RETURN) {
        if (UNLIKELY(hit->sp >= thread->phase_sp)) end_phases(thread, hit->sp, hit->reading);
        on_return(thread, hit);
    } else if (probe->kind <= PROBE_SPAN) {
        on_entry(thread, hit);
    } else if (probe->kind == PROBE_LEAVE) {
        if ((record = visit_left_at(thread, probe))) close_visit(thread, record, hit->reading, true);
    } else if (PROBE_BODY <= probe->kind && probe->kind <= PROBE_TASK) {
        on_parallel_hit(thread, hit, probe->kind);
    } else {
        on_rare_hit(thread, hit, probe->kind);
    }
}

/* `on` comes first: a child that hwmon has not prepared lacks the rest. */
ALWAYS_INLINE bool is_attended(void) { return FRESH(private->on) && FRESH(*guardian) & FUTEX_TID_MASK; }

ALWAYS_INLINE uint32_t first_slot(uint64_t key, uint32_t slots) {
    return (key * 0x9E3779B97F4A7C15 >> 40) % slots;
}

ALWAYS_INLINE const struct thread_slot *find_thread(uint64_t key) {
    for (uint32_t slot = first_slot(key, THREAD_SLOTS);; slot = (slot + 1) % THREAD_SLOTS) {
        uint64_t found = FRESH(tables->threads[slot].key);
        if (found == key) return &tables->threads[slot];
        if (!found) return NULL;
    }
}

/* The target as it stands in the table, or 0. */
ALWAYS_INLINE uint64_t find_target(uint64_t target) {
    for (uint32_t slot = first_slot(target, TARGET_SLOTS);; slot = (slot + 1) % TARGET_SLOTS) {
        uint64_t found = FRESH(tables->targets[slot]);
        if (!found || (found & ~UNWATCHED_TARGET) == target) return found;
    }
}

/* hwmon knows each thread from its birth, but a thread may set its pointer later. */
RARE const struct thread_slot *introduce(uint64_t key) {
    const struct thread_slot *slot;
    while (!(slot = find_thread(key)) && is_attended()) {
        FRESH(mailbox->stranger) = key;
        relax();
    }
    return slot;
}

/* hwmon looks into the mailbox every few milliseconds. Returns its answer, or 0 if it has left. */
RARE uint64_t ask(struct thread *thread, enum question question, uint64_t subject) {
    struct own_work work;
    uint64_t outer_question = thread->question, outer_subject = thread->subject; /* This may be a handler. */
    begin_own_work(thread, &work);
    FRESH(thread->question) = NO_QUESTION;
    FRESH(thread->subject) = subject;
    __atomic_store_n(&thread->question, question, __ATOMIC_RELEASE);
    while (__atomic_load_n(&thread->question, __ATOMIC_ACQUIRE) && is_attended()) {
        FRESH(mailbox->asking) = true;
        relax();
    }
    uint64_t answer = thread->question ? 0 : thread->subject;
    FRESH(thread->subject) = outer_subject;
    FRESH(thread->question) = outer_question;
    end_own_work(thread, &work);
    return answer;
}

ALWAYS_INLINE void know_stack(struct thread *thread) {
    if (UNLIKELY(!thread->stack_high)) ask(thread, ASK_STACK, 0);
}

ALWAYS_INLINE void touch_postponed(struct thread *thread, uint32_t count) {
    uint32_t from = thread->postponed_touched, to = OFFSET(thread, &thread->postponed[count]);
    if (to > from) {
        thread->postponed_touched = to;
        touch(thread, from, to);
    }
}

/* A signal handler has interrupted a probe, which will take this hit when it goes on. */
RARE void postpone(struct thread *thread, const struct hit *without_reading) {
    uint32_t position = __atomic_fetch_add(&thread->postponed_count, 1, __ATOMIC_RELAXED);
    if (position >= MOST_POSTPONED) {
        thread->postponed_count = MOST_POSTPONED;
        thread->trouble |= HITS_LOST;
        return;
    }
    touch_postponed(thread, position + 1);
    struct hit *hit = &thread->postponed[position];
    hit->probe = without_reading->probe;
    hit->origin = FROM_PROBE;
    hit->expects_entry = false;
    hit->sp = without_reading->sp;
    hit->value = without_reading->value;
    hit->keys[0] = without_reading->keys[0];
    hit->keys[1] = without_reading->keys[1];
    take_reading_aside(thread, hit->reading);
}

RARE void take_postponed(struct thread *thread) {
    uint32_t taken = 0, count = FRESH(thread->postponed_count);
    do {
        for (; taken < count && taken < MOST_POSTPONED; taken++) {
            touch_postponed(thread, taken + 1);
            struct hit *hit = &thread->postponed[taken];
            struct record *record;
            if (hit->origin != CALLS_SEEN) {
                keep_in_order(thread, hit->reading, false);
                on_hit(thread, hit);
            } else if ((record = record_of(thread, hit->probe)))
                record->seen = hit->value;
        }
    } while (!__atomic_compare_exchange_n(&thread->postponed_count, &count, 0, false, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
}

ALWAYS_INLINE void end_hit(struct thread *thread, uint64_t sp) {
    for (;;) {
        IN_ORDER();
        FRESH(thread->busy_at) = 0;
        if (!FRESH(thread->postponed_count)) return;
        FRESH(thread->busy_at) = sp;
        take_postponed(thread);
    }
}

/* Hits are taken in the order of their readings, whichever instruction a signal handler interrupts. */
ALWAYS_INLINE void take_hit(struct thread *thread, struct hit *hit) {
    uint64_t sp = hit->sp;
    thread->hits += FULL_HIT - 1;
    if (UNLIKELY(thread->busy_at)) return postpone(thread, hit);
    FRESH(thread->busy_at) = sp;
    IN_ORDER();
    for (;;) {
        take_reading(thread, &thread->clock, hit->reading);
        IN_ORDER();
        if (!FRESH(thread->postponed_count)) break;
        take_postponed(thread);
    }
    keep_in_order(thread, hit->reading, true);
    on_hit(thread, hit);
    end_hit(thread, sp);
}

ALWAYS_INLINE bool may_end_a_call(struct thread *thread, uint64_t sp) {
    const struct record *top = record_at(thread, thread->top);
    return (top && (sp >= top->sp || thread->inner_calls)) || sp >= thread->phase_sp ||
           UNLIKELY(is_behind(thread));
}

/* False for an entry that changes nothing, as in plain recursion. */
ALWAYS_INLINE bool entry_matters(struct thread *thread, const struct probe *probe, uint64_t sp) {
    const struct record *record = find_record(thread, probe->region);
    if (UNLIKELY(probe->flags & FIRST_TASK_ONLY) && !thread->is_first_task) return false;
    if (!record || UNLIKELY(is_behind(thread))) return true;
    if (!record->start) return record->seen < probe->high || probe->flags & (LEADS_WORKERS | FOLLOWS_LEADER);
    if (record->kind != PROBE_CALL || probe->kind != PROBE_CALL) return false;
    if (sp >= record->sp) return true;
    know_stack(thread);
    return !is_own_stack(thread, sp) || !is_own_stack(thread, record->sp);
}

/* True if the jump is a tail call into code whose returns cannot have probes. */
ALWAYS_INLINE bool leaves_sight(struct thread *thread, const struct probe *probe, uint64_t sp,
                                uint64_t target) {
    if (probe->low <= target && target < probe->high) return false;
    if (!may_end_a_call(thread, sp)) return false;
    uint64_t known = find_target(target);
    if (!known) known = ask(thread, ASK_TARGET, target);
    return known & UNWATCHED_TARGET;
}

/* glibc scrambles the stack pointer in a jmp_buf, and musl does not. */
static uint64_t longjmp_sp(const struct saved *saved) {
    uint64_t plain = saved_sp((const uint64_t *)saved->arguments[0]), unmangled;
    if (plain - program_sp(saved) < LARGEST_STACK) return plain;
    unmangled = unmangle(plain, tables->pointer_guard);
    return unmangled - program_sp(saved) < LARGEST_STACK ? unmangled : 0;
}

static uint64_t landing_sp(struct thread *thread, const struct probe *probe, const struct saved *saved) {
    thread->is_muted = true; /* The function may have probes too. */
    uint64_t sp = ((uint64_t (*)(uint64_t))probe->low)(saved->arguments[0]);
    thread->is_muted = false;
    return sp;
}

/* After either of these, reading the CPU's ticks on x86-64 is fatal. */
static bool takes_the_clock(int option, uint64_t value) {
    return (option == PR_SET_SECCOMP && value == SECCOMP_MODE_STRICT) ||
           (option == PR_SET_TSC && value == PR_TSC_SIGSEGV);
}

/* Returns what `struct hit` calls the value, or 0 if no visit is concerned. */
RARE uint64_t on_library_call(struct thread *thread, const struct probe *probe, const struct saved *saved) {
    const uint64_t *argument = saved->arguments;
    uint64_t value = 1;
    if (probe->kind == PROBE_HOOK) {
        ask(thread, ASK_HOOK, probe->low);
        return 0;
    }
    if (probe->kind == PROBE_PRCTL || probe->kind == PROBE_SYSCALL) {
        bool is_taken = probe->kind == PROBE_PRCTL ? takes_the_clock(argument[0], argument[1])
                        : argument[0] == SYS_prctl
                            ? takes_the_clock(argument[1], argument[2])
                            : argument[0] == SYS_seccomp && (int)argument[1] == SECCOMP_SET_MODE_STRICT;
        if (is_taken) {
            thread->trouble |= CLOCK_TAKEN;
            thread->is_muted = true;
        }
        return 0;
    }
    if (!thread->top && !thread->phase_count && !is_behind(thread)) return 0;
    if (probe->kind == PROBE_STACK_SWITCH) know_stack(thread);
    if (probe->kind == PROBE_LANDING) value = landing_sp(thread, probe, saved);
    if (probe->kind == PROBE_LONGJMP) value = longjmp_sp(saved);
    if (thread->busy_at && value >= thread->busy_at) { /* A handler leaves the probe that it interrupted. */
        thread->trouble |= HITS_LOST;
        thread->is_muted = true;
        return 0;
    }
    return value;
}

/* False if nothing is to be counted. Code that is handed out from inside a region gets its probes now. */
RARE bool describe_parallel_hit(struct thread *thread, const struct probe *probe, const struct saved *saved,
                                struct hit *hit) {
    const uint64_t *argument = saved->arguments;
    bool is_inside = thread->top || is_behind(thread);
    if (probe->kind == PROBE_WAIT) return is_inside || thread->phase_count;
    if (probe->kind == PROBE_BODY) {
        hit->value = return_address(saved);
        hit->keys[0] = argument[0]; /* As libgomp passes it, */
        hit->keys[1] = argument[2]; /* and as libomp does. */
        return true;
    }
    uint64_t body = argument[probe->low % 4];
    if (probe->flags & BODY_IS_IN_A_TASK) body = ((const uint64_t *)body)[1];
    uint64_t known = find_target(body | BODY_TARGET);
    if (!known && is_inside) known = ask(thread, ASK_TARGET, body | BODY_TARGET);
    hit->value = known & ~(uint64_t)BODY_TARGET;
    hit->keys[0] = argument[probe->high % 4];
    return known;
}

static __attribute__((noinline)) void on_any_probe(struct thread *thread, const struct saved *saved) {
    uint32_t number = saved->number;
    uint64_t sp = program_sp(saved);
    const struct probe *probe = &tables->probes[number];
    struct hit hit;
    hit.probe = number;
    hit.origin = FROM_PROBE;
    hit.expects_entry = false;
    hit.sp = sp;
    hit.value = 0;
    if (probe->kind == PROBE_RETURN) {
        if (!may_end_a_call(thread, sp)) return;
        if (UNLIKELY(thread->top && sp > record_at(thread, thread->top)->sp)) know_stack(thread);
        hit.value = return_address(saved);
    } else if (probe->kind <= PROBE_SPAN) {
        if (!entry_matters(thread, probe, sp)) return;
        if (probe->kind == PROBE_CALL) hit.value = return_address(saved);
    } else if (probe->kind == PROBE_LEAVE) {
        if (!visit_left_at(thread, probe) && !is_behind(thread)) return;
    } else if (probe->kind == PROBE_JUMP) {
        if (!leaves_sight(thread, probe, sp, saved->target)) return;
    } else if (probe->kind <= PROBE_TASK) {
        if (!describe_parallel_hit(thread, probe, saved, &hit)) return;
    } else if (!(hit.value = on_library_call(thread, probe, saved))) {
        return;
    }
    take_hit(thread, &hit);
}

static __attribute__((noinline)) void take_probe(struct thread *thread, const struct saved *saved) {
    uint64_t sp = program_sp(saved);
    uint32_t number = saved->number;
    if (!number && !may_end_a_call(thread, sp)) return; /* The commonest hit of all. */
    if (!is_behind(thread)) {
        FRESH(thread->busy_at) = sp;
        IN_ORDER();
        bool is_taken = thread->width == USUAL_WIDTH ? take_hit_quickly(thread, number, saved, USUAL_WIDTH)
                                                     : take_hit_quickly(thread, number, saved, thread->width);
        end_hit(thread, sp);
        if (is_taken) return;
    }
    on_any_probe(thread, saved);
}

/* For a probe that may reach into the next page of the stack, or that stands on one whose fault is owed. */
static __attribute__((noinline)) void take_probe_by_a_page(struct thread *thread, const struct saved *saved) {
    uint64_t lowest = program_sp(saved) - MOST_STACK_USED, page = page_of(lowest);
    struct owed_page *owed = find_owed(thread, page);
    if (owed && owed->looks_left && was_written(thread, owed, page, saved))
        settle(thread, owed, open_calls_saw_the_write(thread, owed));
    if ((owed = find_owed(thread, page_of(program_sp(saved))))) settle(thread, owed, true);
    if (page != page_of(program_sp(saved))) touch_stack(thread, saved, lowest);
    take_probe(thread, saved);
    thread->stack_page_known = page;
    if ((owed = find_owed(thread, page)) && owed->looks_left && --owed->looks_left) {
        thread->stack_page_known = 0;
        copy_page(thread, owed, page, saved);
    }
}

HIDDEN __attribute__((used)) void on_probe(const struct saved *saved) {
    if (!is_attended()) return;
    uint64_t key = thread_pointer() | 1;
    const struct thread_slot *slot = &tables->threads[first_slot(key, THREAD_SLOTS)];
    if (UNLIKELY(FRESH(slot->key) != key)) {
        slot = find_thread(key);
        if (!slot) slot = introduce(key);
        if (!slot) return;
    }
    struct thread *thread = (struct thread *)FRESH(slot->thread);
    if (UNLIKELY(!thread || thread->is_muted)) return;
    thread->hits++;
    uint64_t page = page_of(program_sp(saved)), lowest_page = page_of(program_sp(saved) - MOST_STACK_USED);
    if (UNLIKELY(page == thread->stack_page_owed ||
                 (lowest_page != page && lowest_page != thread->stack_page_known)))
        take_probe_by_a_page(thread, saved);
    else
        take_probe(thread, saved);
}

/* hwmon runs these in its own process, to learn what a call costs and to check the readings. */

HIDDEN void empty_function(void);

void call_empty_function(long times) {
    while (times--) empty_function();
}

uint64_t own_thread_pointer(void) { return thread_pointer(); }

void read_into_latest(struct thread *thread) { take_reading(thread, &thread->clock, thread->latest); }
