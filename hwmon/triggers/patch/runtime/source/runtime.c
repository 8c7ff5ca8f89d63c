/* What a probe does. Stubs call `probe_entry`, which saves the registers and calls `on_stub`.

   No signal handler runs in the middle of a probe, since hwmon holds each signal back until the thread is
   out. So nothing here needs to be reentrant. */

#include "common.h"
#include "hardware.h"
#include "readings.h"
#include "sums.h"
#include "calls.h"
#include "limit.h"
#include "own_steps.h"
#include "regions.h"
#include "quick.h"
#include "mapper.h"
#include "questions.h"
#include "parallel.h"

#define USUAL_WIDTH 3 /* task-clock and page faults */
#define LARGEST_STACK (1ULL << 32)

RARE void on_rare_hit(struct thread *thread, const struct hit *hit, enum probe_kind kind) {
    if (kind == PROBE_LONGJMP || kind == PROBE_LANDING)
        end_phases(thread, hit->unwinds_to - RETURN_POP, hit->reading);
    if (kind == PROBE_LONGJMP || kind == PROBE_LANDING) unwind_slots(thread, hit->unwinds_to);
    if (kind == PROBE_JUMP) end_phases(thread, hit->sp, hit->reading);
    FOR_EACH_VISIT(thread, record) {
        if (record->kind == PROBE_SPAN) continue;
        if (kind == PROBE_LONGJMP || kind == PROBE_LANDING)
            unwind(thread, record, hit->unwinds_to, hit->reading);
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

ALWAYS_INLINE void take_hit(struct thread *thread, struct hit *hit) {
    thread->hits += FULL_HIT - 1;
    take_reading(thread, hit->reading);
    keep_in_order(thread, hit->reading);
    on_hit(thread, hit);
}

/* What hwmon has written for a new thread: its calls before an exec, and those that a fork was inside. */
RARE void take_history(struct thread *thread) {
    const struct earlier_calls *earlier = AT(thread, struct earlier_calls, thread->earlier_calls);
    struct hit *open_calls = AT(thread, struct hit, thread->open_calls);
    prefault(thread, thread->earlier_calls, thread->used);
    for (uint32_t i = 0; i < thread->earlier_count; i++) {
        struct record *record = record_of(thread, earlier[i].region);
        if (record) record->seen = earlier[i].calls;
    }
    for (uint32_t i = 0; i < thread->open_count; i++) {
        keep_in_order(thread, open_calls[i].reading);
        on_entry(thread, &open_calls[i]);
    }
    thread->clock.lifetime = 0; /* So that the next reading is kept in order. */
    thread->has_history = false;
}

ALWAYS_INLINE bool may_end_a_call(struct thread *thread, uint64_t sp) {
    const struct record *top = record_at(thread, thread->top);
    return (top && (sp >= top->sp || thread->inner_calls)) || sp >= thread->phase_sp;
}

/* False for an entry that changes nothing, as in plain recursion. */
ALWAYS_INLINE bool entry_matters(struct thread *thread, const struct record *record,
                                 const struct probe *probe, uint64_t sp) {
    if (UNLIKELY(probe->flags & FIRST_TASK_ONLY) && !thread->is_first_task) return false;
    if (!record) return true;
    if (!record->start)
        return record->seen < probe->end_call || probe->flags & (LEADS_WORKERS | FOLLOWS_LEADER);
    if (record->kind != PROBE_CALL || probe->kind != PROBE_CALL) return false;
    if (sp >= record->sp) return true;
    ask_for_stack_bounds(thread);
    return !is_own_stack(thread, sp) || !is_own_stack(thread, record->sp);
}

/* Recursion costs probes too. */
ALWAYS_INLINE void pass_entry(struct thread *thread, struct record *record) {
    if (!record || !record->start || !(record->is_counted || record->is_untimed)) return;
    record->inner_entries++;
    judge_if_due(thread, record);
}

/* True if the jump is a tail call into code whose returns cannot have probes. */
ALWAYS_INLINE bool is_unwatched_tail_call(struct thread *thread, const struct probe *probe, uint64_t sp,
                                          uint64_t target) {
    if (target - probe->function < probe->function_size) return false;
    if (!may_end_a_call(thread, sp)) return false;
    uint64_t known = find_target(target);
    if (!known) known = ask(thread, ASK_TARGET, target);
    return known & UNWATCHED_TARGET;
}

/* glibc scrambles the stack pointer in a jmp_buf, and musl does not. */
static uint64_t longjmp_sp(const struct saved *saved) {
    uint64_t plain = saved_sp((const uint64_t *)saved->arguments[0]), unmangled;
    if (plain - saved->sp < LARGEST_STACK) return plain;
    unmangled = unmangle(plain, tables->pointer_guard);
    return unmangled - saved->sp < LARGEST_STACK ? unmangled : 0;
}

/* False if no visit is concerned. */
RARE bool prepare_library_hit(struct thread *thread, const struct probe *probe, const struct saved *saved,
                              struct hit *hit) {
    if (probe->kind == PROBE_HOOK) at_hook(thread, probe->function);
    if (probe->kind == PROBE_SYSTEM_CALL) before_system_call(thread, probe->system_call, saved->arguments);
    if (probe->kind == PROBE_HOOK || probe->kind == PROBE_SYSTEM_CALL) return false;
    if (!thread->top && !thread->phase_count && !thread->has_slots) return false;
    if (probe->kind == PROBE_STACK_SWITCH) ask_for_stack_bounds(thread);
    if (probe->kind == PROBE_STACK_SWITCH || probe->kind == PROBE_THREAD_END) return true;
    if (probe->kind == PROBE_LONGJMP)
        hit->unwinds_to = longjmp_sp(saved);
    else
        hit->unwinds_to = ((uint64_t (*)(uint64_t))probe->function)(saved->arguments[0]);
    return hit->unwinds_to;
}

static __attribute__((noinline)) void on_any_probe(struct thread *thread, uint32_t number,
                                                   const struct saved *saved) {
    uint64_t sp = saved->sp;
    const struct probe *probe = &tables->probes[number];
    struct hit hit;
    hit.probe = number;
    hit.origin = FROM_PROBE;
    hit.sp = sp;
    hit.returns_to = 0;
    if (probe->kind == PROBE_RETURN) {
        if (!may_end_a_call(thread, sp)) return;
        if (UNLIKELY(thread->top && sp > record_at(thread, thread->top)->sp)) ask_for_stack_bounds(thread);
        hit.returns_to = return_address(saved);
    } else if (probe->kind <= PROBE_SPAN) {
        struct record *record = find_record(thread, probe->region);
        if (!entry_matters(thread, record, probe, sp)) return pass_entry(thread, record);
        if (record && record->is_untimed && !record->start && !(probe->flags & OPENMP_BODY))
            return enter_untimed(thread, record, number, saved);
        if (probe->kind == PROBE_CALL) hit.returns_to = return_address(saved);
    } else if (probe->kind == PROBE_LEAVE) {
        if (!visit_left_at(thread, probe)) return;
    } else if (probe->kind == PROBE_JUMP) {
        if (!is_unwatched_tail_call(thread, probe, sp, jump_target(saved))) return;
    } else if (probe->kind <= PROBE_TASK) {
        if (!prepare_parallel_hit(thread, probe, saved, &hit)) return;
    } else if (!prepare_library_hit(thread, probe, saved, &hit)) {
        return;
    }
    take_hit(thread, &hit);
}

static __attribute__((noinline)) void take_probe(struct thread *thread, uint32_t number,
                                                 const struct saved *saved) {
    bool is_taken = thread->width == USUAL_WIDTH ? take_hit_quickly(thread, number, saved, USUAL_WIDTH)
                                                 : take_hit_quickly(thread, number, saved, thread->width);
    if (!is_taken) on_any_probe(thread, number, saved);
}

/* Runs the probes whose numbers follow the stub's call, and returns how many there were. */
ALWAYS_INLINE uint32_t take_probes(struct thread *thread, const struct saved *saved) {
    look_for_stack_fault(thread, saved);
    if (UNLIKELY(thread->has_history)) take_history(thread);
    if (thread->has_slots) charge_shortcuts(thread);
    uint32_t number, probes = 0;
    for (const uint8_t *code = (const uint8_t *)saved->stub; (code = read_probe_number(code, &number));) {
        number %= MOST_PROBES;
        probes++;
        thread->hits++;
        /* Probe 0 is that of every return instruction, and most of those end no call. */
        if (number || may_end_a_call(thread, saved->sp)) take_probe(thread, number, saved);
    }
    if (thread->has_slots) update_gate(thread);
    return probes;
}

static __attribute__((noinline)) void take_probes_without_own_steps(struct thread *thread,
                                                                    const struct saved *saved) {
    read_step_counters(thread);
    uint32_t number = 0;
    read_probe_number((const uint8_t *)saved->stub, &number);
    leave_out_steps_before(thread, number / MOST_PROBES);
    uint32_t probes = take_probes(thread, saved);
    leave_out_probe(thread, number / MOST_PROBES, probes);
}

/* Returns whether the gate is to be opened again. */
__attribute__((used)) bool on_stub(const struct saved *saved) {
    struct thread *thread = saved->thread;
    if (UNLIKELY(!is_hwmon_alive())) return false;
    if (thread->counts_steps)
        take_probes_without_own_steps(thread, saved);
    else
        take_probes(thread, saved);
    return true;
}

/* hwmon runs these in its own process, to learn what a call costs and to check the readings. */

void call_trial_function(long times) {
    while (times--) ((void (*)(void))(block + TRIAL_AT + 8))();
}

uint64_t own_thread_pointer(void) { return thread_pointer(); }

void read_into_latest(struct thread *thread) {
    read_step_counters(thread);
    take_reading(thread, thread->latest);
}
