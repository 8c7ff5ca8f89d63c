/* What a probe must ask hwmon. It writes the question into shared memory and spins, since a system call
   could cost a sandboxed program its life. */

#define FUTEX_TID_MASK 0x3FFFFFFF
#define RLIMIT_DATA 2
#define RLIMIT_AS 9
#define SECCOMP_SET_MODE_FILTER 1
#define SECCOMP_MODE_FILTER 2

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

ALWAYS_INLINE void ask_for_stack_bounds(struct thread *thread) {
    if (UNLIKELY(!thread->stack_high)) ask(thread, ASK_STACK, 0);
}

/* The beginnings of link_map and r_debug, as in <link.h>. */
struct loaded_object {
    uint64_t bias, name, dynamic_section;
    const struct loaded_object *next;
};

struct loader_list {
    int32_t version;
    const struct loaded_object *first;
    uint64_t hook;
    int32_t is_busy;
};

/* The loader calls its hook twice for each change, with its lock held, and at one of those calls nothing has
   come or gone. Which one depends on the release. The list is only that of the first namespace, so a call
   for which it neither is nor was busy is dlmopen's. */
static bool is_same_as_last_load_event(uint64_t hook) {
    const struct loader_list *list = (const struct loader_list *)private->loader_list;
    if (hook != private->loader_hook || list->hook != hook || !list->first) return false;
    uint64_t objects = 0;
    for (const struct loaded_object *object = list->first; object; object = object->next)
        objects = objects * 31 + object->dynamic_section;
    uint64_t *last_objects = &private->loaded_objects, *was_busy = &private->was_loader_busy;
    bool is_same = objects == *last_objects && (list->is_busy || *was_busy);
    *last_objects = objects;
    *was_busy = list->is_busy;
    return is_same;
}

static void at_hook(struct thread *thread, uint64_t hook) {
    if (!is_same_as_last_load_event(hook)) ask(thread, ASK_HOOK, hook);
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

/* libseccomp passes no filter when it only asks what the kernel can do. */
static bool installs_a_filter(uint64_t number, int option, uint64_t value, uint64_t filter) {
    if (number == SYS_prctl) return filter && option == PR_SET_SECCOMP && value == SECCOMP_MODE_FILTER;
    return filter && number == SYS_seccomp && option == SECCOMP_SET_MODE_FILTER;
}

/* Only a first sieve. conflicts.py decides. */
static bool may_conflict_with_hwmon(uint64_t number, const uint64_t *arguments) {
    if (number == SYS_mprotect || number == SYS_pkey_mprotect)
        return unprotects_a_jump(arguments[0], arguments[1], arguments[2]);
    if (number == SYS_setrlimit) return limits_memory(arguments[0], arguments[1]);
    if (number == SYS_prlimit64) return limits_memory(arguments[1], arguments[2]);
    if (installs_a_filter(number, arguments[0], arguments[1], arguments[2])) return true;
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
