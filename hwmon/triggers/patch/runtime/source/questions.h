/* What a probe must ask hwmon. It writes the question into shared memory and spins, since a system call
   could cost a sandboxed program its life. */

#define FUTEX_TID_MASK 0x3FFFFFFF
#define RLIMIT_DATA 2
#define RLIMIT_AS 9

ALWAYS_INLINE bool is_hwmon_alive(void) { return FRESH(*guardian) & FUTEX_TID_MASK; }

/* hwmon looks into the mailbox every few milliseconds. Returns its answer, or 0 if it has left. */
RARE uint64_t ask(struct thread *thread, enum question question, uint64_t subject) {
    struct own_work work;
    begin_own_work(thread, &work);
    FRESH(thread->subject) = subject;
    __atomic_store_n(&thread->question, question, __ATOMIC_RELEASE);
    while (__atomic_load_n(&thread->question, __ATOMIC_ACQUIRE) && FRESH(private->on) && is_hwmon_alive()) {
        FRESH(mailbox->asking) = true;
        relax();
    }
    end_own_work(thread, &work);
    return thread->question ? 0 : thread->subject;
}

ALWAYS_INLINE void know_stack(struct thread *thread) {
    if (UNLIKELY(!thread->stack_high)) ask(thread, ASK_STACK, 0);
}

/* The target as it stands in the table of hwmon's earlier answers, or 0. */
ALWAYS_INLINE uint64_t find_target(uint64_t target) {
    for (uint32_t slot = (target * 0x9E3779B97F4A7C15 >> 40) % TARGET_SLOTS;;
         slot = (slot + 1) % TARGET_SLOTS) {
        uint64_t found = FRESH(tables->targets[slot]);
        if (!found || (found & ~UNWATCHED_TARGET) == target) return found;
    }
}

static bool unprotects_a_jump(uint64_t start, uint64_t size, uint64_t protection) {
    uint64_t end = (start + size + SMALLEST_PAGE - 1) / SMALLEST_PAGE * SMALLEST_PAGE;
    for (uint32_t i = 0; protection & PROT_WRITE && i < tables->jump_count; i++)
        if (start <= tables->jumps[i].address && tables->jumps[i].address < end) return true;
    return false;
}

static bool limits_memory(int resource, uint64_t new_limit) {
    return new_limit && (resource == RLIMIT_AS || resource == RLIMIT_DATA);
}

/* Only a first sieve. conflicts.py decides. */
static bool may_conflict_with_hwmon(uint64_t number, const uint64_t *arguments) {
    if (number == SYS_mprotect || number == SYS_pkey_mprotect)
        return unprotects_a_jump(arguments[0], arguments[1], arguments[2]);
    if (number == SYS_setrlimit) return limits_memory(arguments[0], arguments[1]);
    if (number == SYS_prlimit64) return limits_memory(arguments[1], arguments[2]);
    return number == SYS_mlockall || breaks_probes(number, arguments[0], arguments[1]);
}

static void before_system_call(struct thread *thread, uint64_t number, const uint64_t *arguments) {
    if (number == ANY_SYSTEM_CALL) {
        number = arguments[0];
        arguments++;
    }
    if (!may_conflict_with_hwmon(number, arguments)) return;
    for (int i = 0; i < 3; i++) thread->arguments[i] = arguments[i];
    ask(thread, ASK_SYSTEM_CALL, number);
}
