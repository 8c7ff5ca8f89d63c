/* Leave the probes' own instructions and branches out of those counts.

   Such a counter is read as a probe begins and as it ends, and what lies between is added to its bias. The
   way into the runtime and out again never varies, and hwmon has measured it beforehand. What does vary from
   stub to stub stands beside the first probe's number. */

ALWAYS_INLINE uint64_t steps_for(const struct counter *counter, uint64_t instructions, uint64_t branches) {
    return counter->kind == COUNTS_BRANCHES ? branches : instructions;
}

ALWAYS_INLINE uint64_t steps_in_stub(const struct counter *counter, uint32_t steps) {
    uint32_t branches = steps % STEPS_BASE, others = steps / STEPS_BASE % STEPS_BASE;
    return steps_for(counter, branches + others, branches);
}

#define FOR_EACH_STEP_COUNTER(thread, i)                                                                     \
    for (uint32_t i = 0; i < (thread)->width - FIRST_COUNTER; i++)                                           \
        if ((thread)->counters[i].kind >= COUNTS_INSTRUCTIONS)

/* Until the probe ends, these are its readings. */
ALWAYS_INLINE void read_step_counters(struct thread *thread) {
    finish_earlier_work();
    FOR_EACH_STEP_COUNTER(thread, i) {
        thread->counters[i].at_probe = read_hardware(thread, &thread->counters[i]);
    }
}

static __attribute__((noinline)) void leave_out_steps_before(struct thread *thread, uint32_t steps) {
    FOR_EACH_STEP_COUNTER(thread, i) {
        struct counter *counter = &thread->counters[i];
        uint64_t *bias = &thread->bias[FIRST_COUNTER + i], latest = thread->latest[FIRST_COUNTER + i];
        *bias += steps_in_stub(counter, steps);
        if (thread->has_slots) {
            const struct shortcut_totals *totals = shortcut_totals(thread);
            uint64_t all = steps_for(counter, totals->entries.instructions + totals->exits.instructions,
                                     totals->entries.branches + totals->exits.branches);
            *bias += all - counter->in_shortcuts;
            counter->in_shortcuts = all;
            *bias += steps_for(counter, 2, 1) * (steps / FURTHER_COMPARISON);
        }
        if ((int64_t)(counter->at_probe - *bias - latest) < 0) *bias = counter->at_probe - latest;
    }
}

ALWAYS_INLINE void leave_out_probe(struct thread *thread, uint32_t steps, uint32_t probes) {
    FOR_EACH_STEP_COUNTER(thread, i) {
        const struct counter *counter = &thread->counters[i];
        thread->bias[FIRST_COUNTER + i] += counter->on_the_way + steps_in_stub(counter, steps / STEPS_AFTER) +
                                           steps_for(counter, (probes - 1) * INSTRUCTIONS_IN_A_NUMBER, 0);
    }
    finish_earlier_work();
    FOR_EACH_STEP_COUNTER(thread, i) {
        const struct counter *counter = &thread->counters[i];
        thread->bias[FIRST_COUNTER + i] += read_hardware(thread, counter) - counter->at_probe;
    }
}
