/* The memory of the runtime. cffi reads this file too, so it holds declarations and numbers alone.
   After any change in this folder, run `make generated`. */

/* One block of the process's memory holds these parts, each at its distance from the code. */
#define TRIAL_AT 0xF000      /* an empty function with probes, when hwmon tries the runtime in itself */
#define TABLES_AT 0x10000    /* struct tables, which only hwmon writes */
#define PRIVATE_AT 0x6C0000  /* struct private. A fork wipes this and the next two */
#define KEYS_AT 0x6D0000     /* arm64: for each gate, the thread pointer that leads to it */
#define GATES_AT 0x6E0000    /* a struct gate for each thread */
#define GUARDIAN_AT 0x7E0000 /* one word: the guardian's id, until the kernel clears it */
#define MAILBOX_AT 0x7F0000  /* struct mailbox, which both sides write */
#define BLOCK_SIZE 0x830000
/* x86-64, under a slowdown limit: the block goes on with the slots, which both sides write. A row of them has
   a gate's size for each of the first gates, so a region's slot is equally far from every gate. */
#define SLOTS_AT 0x830000
#define BLOCK_SIZE_WITH_SLOTS 0x1850000
#define GATES_WITH_SLOTS 256
#define SLOT_ROW_SIZE 0x8080 /* one more than those gates, to spread a thread's slots over the cache */
#define SLOTS_IN_A_ROW 8
#define FIRST_SLOT 3 /* after struct shortcut_totals */
#define MOST_SLOTS 4096

#define MOST_REGIONS 32768
#define MOST_PROBES 65536
#define MOST_JUMPS 131072
#define MOST_THREADS 8192
#define MOST_COUNTERS 10
#define MOST_CORE_TYPES 4
#define COUNTERS_OF_ANY_CORE 6 /* general ones, on the smallest cores of hybrid CPUs */
#define MOST_NODES 32768
#define MOST_PHASES 128
#define MOST_INHERITED 32
#define MOST_TEAMS 128
#define MOST_TASK_BODIES 128
#define MOST_WORKERS 1024
#define NO_TEAM 0xFFFF
#define TARGET_SLOTS 16384
#define NODE_BUCKETS 1024
#define RECORDS_PER_CHUNK 256
#define VISIT_SLOTS 1024
#define OCTAVES 58
#define BUCKETS_PER_OCTAVE 128
#define SLOWEST_KEPT 10
#define STREAM_SLOTS 131072
#define INNER_KEPT 16     /* of the regions inside a slow call, */
#define DEEPEST_OUTER 16  /* which is nested in fewer calls than this */
#define STRETCH_SLOTS 128 /* a page of the kernel's holds as many times off the CPU */

/* `hits` grows by 1 at each probe, and by this much in all at one that takes a reading. */
#define FULL_HIT 2
#define BRANCHES_IN_A_HIT 32 /* so many of the shortcuts' branches take about as long as 1 of `hits` */

/* A reading is wall time, time on a CPU, and then each counter. */
#define WALL 0
#define ON_CPU 1
#define FIRST_COUNTER 2
#define WIDEST_READING 12

enum probe_kind {
    PROBE_RETURN,     /* before any return instruction that may end a call */
    PROBE_CALL,       /* a function's entry */
    PROBE_COPY,       /* an inlined copy's entry */
    PROBE_SPAN,       /* a span's start */
    PROBE_LEAVE,      /* an inlined copy's exit, or a span's stop */
    PROBE_JUMP,       /* before an indirect jump that may be a tail call */
    PROBE_BODY,       /* the entry of an OpenMP region's or task's code */
    PROBE_WAIT,       /* the entry of a barrier or a blocking MPI call */
    PROBE_UNLOCK,     /* the entry of a function that gives up an OpenMP lock */
    PROBE_UNFOLLOWED, /* that of an OpenMP or MPI function that hwmon does not know, or cannot see the end of
                       */
    PROBE_TEAM,       /* this and the next: the entry of a function that hands out a body */
    PROBE_TASK,
    PROBE_HOOK, /* waits until hwmon has looked, as after the loader's work */
    PROBE_LONGJMP,
    PROBE_LANDING, /* where the unwinder is told to resume the program */
    PROBE_THREAD_END,
    PROBE_STACK_SWITCH,
    PROBE_SYSTEM_CALL /* the entry of a C library function whose system call may concern hwmon */
};

enum probe_flag {
    LOOPS_TO_ENTRY = 1, /* a branch in the function goes back to its entry */
    JUMPS_AWAY = 2,     /* it may end in a tail call */
    LEADS_WORKERS = 4,  /* OpenMP workers follow this call's number */
    FOLLOWS_LEADER = 8, /* an OpenMP body, which does that */
    FIRST_TASK_ONLY = 16,
    HAS_LIMIT = 32,  /* the slowdown limit applies to it */
    OPENMP_BODY = 64 /* a visit that it opens is a fragment of some call */
};

/* The flags of the probes from PROBE_WAIT to PROBE_TASK. */
enum parallel_flag {
    POLLS = 1,                /* it returns at once, and the program waits by calling it again */
    TRIES_A_LOCK = 2,         /* it polls only if the try before it has failed */
    OPENS_TEAM = 4,           /* the team outlasts this call, */
    CLOSES_TEAM = 8,          /* until this one returns */
    HANDS_OUT_WORK = 16,      /* PROBE_WAIT: it makes tasks first. PROBE_UNFOLLOWED: it may */
    BODY_IS_IN_A_TASK = 32,   /* the argument points to libomp's kmp_task_t */
    WAITS_IF_IT_DEPENDS = 64, /* GOMP_task, which may run the task at once, after those that it depends on */
    TAKES_A_LOCK = 128
};

/* For PROBE_SYSTEM_CALL at syscall(), whose first argument is the number. */
#define ANY_SYSTEM_CALL 0xFFFF

struct probe {
    uint8_t kind, flags;
    uint8_t body_argument, key_argument; /* PROBE_TEAM and PROBE_TASK: their positions */
    uint16_t system_call, region;
    uint16_t numbering;            /* the region whose record numbers these calls */
    uint16_t entry;                /* PROBE_LEAVE: the probe that it pairs with, or 0 for any */
    uint32_t function_size;        /* PROBE_JUMP: a jump within its own function is no tail call */
    uint64_t function;             /* the one that it is in. PROBE_LANDING: _Unwind_GetCFA */
    uint64_t first_call, end_call; /* an entry counts the calls with these numbers, without the last */
};

/* Enough for a later hwmon to undo a jump, if this one is killed. */
struct jump {
    uint64_t address, resumes_at;
    uint8_t size, original[7], written[8];
};

/* x86-64: a thread's GS base is so far above its gate. A program that sets its own base then most likely
   makes the stubs fault, which hwmon sees. The kernel leaves more room than this above the highest mapping.
 */
#define GS_ABOVE_GATE 0x6000000

/* A thread's way into the runtime. A stub closes it atomically, and goes in only if it was open. So two
   threads never share a stack of ours, nor does a signal handler, even when hwmon has been killed. */
struct gate {
    uint64_t is_open;
    uint64_t sp;     /* the program's, while a probe runs */
    uint64_t stack;  /* the top of the probe's own */
    uint64_t thread; /* the address of its struct thread */
    uint64_t entry;  /* x86-64, like the rest: probe_entry */
    uint64_t target; /* of an indirect jump */
    uint64_t resume; /* where the program goes on after a detour */
    uint64_t kept_registers[7];
    uint64_t stack_high, returns_matter_from; /* for shortcuts. The first is 0 until the thread has slots */
};

/* A region that is only counted, in one thread. `sp` is one of these, or that of the call that is open. */
enum slot_state { SLOT_OFF, SLOT_IDLE, SLOT_IN_A_COPY /* a bit of the stack pointer */ };

struct slot {
    uint64_t sp, calls;
};

struct steps {
    uint64_t instructions, branches;
};

/* What shortcuts have added to a thread. Entries and exits are apart, so that neither waits for the other. */
struct shortcut_totals {
    struct steps entries, exits;
    uint64_t stack_low, unused;
};

/* The upper half of a stub's first number: its own steps before the probes and after them. Each part has two
   digits, of which the lower counts branches and the upper other instructions. */
#define STEPS_BASE 8
#define STEPS_AFTER 64
/* Above those: how many more comparisons a shortcut that is not taken makes once the thread has slots. */
#define FURTHER_COMPARISON 4096

/* In `targets`: the returns of that code have no probes. */
#define UNWATCHED_TARGET 0x4000000000000000
/* In `targets`: it is an OpenMP body, whose entry needs a probe too. */
#define BODY_TARGET 0x2000000000000000

struct tables {
    uint64_t layout;        /* tells this layout from other releases' */
    uint64_t clock_gettime; /* in the vDSO */
    uint64_t pointer_guard; /* with which glibc scrambles a jmp_buf */
    uint64_t block_size;
    uint64_t jump_count;
    uint64_t secret; /* in each request to the mapper */
    uint8_t socket_address[32];
    uint64_t targets[TARGET_SLOTS];
    struct probe probes[MOST_PROBES];
    struct jump jumps[MOST_JUMPS];
};

struct private {
    uint64_t on; /* hwmon will answer a question */
    uint64_t mapper_id;
    uint64_t loader_hook, loader_list;        /* _dl_debug_state and the r_debug of the same file, or 0 */
    uint64_t loaded_objects, was_loader_busy; /* as of the loader's last event. The first is a hash */
    uint64_t clock_offset;                    /* of the process's time namespace from hwmon's */
    uint64_t mapper_stack[505];
};

enum leader { NO_LEADER, LEADER_COUNTED, LEADER_SKIPPED };

/* A team that is running, or all the tasks that have one body. */
struct work {
    uint64_t body, key;
    uint32_t finished; /* a team's list of workers that are at the closing barrier */
    int32_t unstarted; /* tasks */
    uint32_t count;
    uint32_t entries[MOST_INHERITED]; /* for each region, twice its probe's number, plus 1 if it is counted */
    uint32_t unused[9];
};

struct worker {
    uint64_t team_ended_at;
    uint32_t next, unused[5];
};

struct mailbox {
    uint64_t asking;         /* some thread has a question */
    uint64_t unknown_thread; /* arm64: some thread pointer has no gate */
    uint64_t first_ticks, first_wall;
    uint32_t team_count, has_passed_limit, unused[6];
    struct work teams[MOST_TEAMS], tasks[MOST_TASK_BODIES];
    struct worker workers[MOST_WORKERS];
    uint8_t leaders[MOST_REGIONS];
    /* Its bodies may have been taken for another region's. Only these pages are not touched beforehand. */
    uint8_t is_confused[MOST_REGIONS];
};

enum caveat {
    EXIT_UNSEEN = 1,
    RETURN_UNWATCHED = 2,
    STACK_SWITCHED = 4,
    REENTERED = 8,
    UNWOUND_INLINE = 16,
    ENDED_INSIDE = 32,
    WORKERS_UNWATCHED = 64,
    WAITS_UNWATCHED = 1024
};

/* What follows is in a thread's own shared memory. Each uint32_t that refers to another part is
   its offset from the struct thread, and 0 is none. */

struct bucket {
    uint64_t calls, latest;
};

struct histogram {
    uint64_t lowest, highest;
    uint32_t octaves[OCTAVES];
};

/* Parts of a wall time. The first is in OpenMP's and MPI's waits, the second is the part of that on a CPU,
   and the third the part of the second that was for locks. The last went on the runtime's own work. */
struct waiting {
    uint64_t wall_ns, spin_ns, lock_spin_ns, own_work_ns;
};

struct inner_region {
    uint64_t region, calls, wall_ns;
};

struct slow_call {
    uint64_t start, inner_count;
    struct waiting waiting;
    uint64_t cost[WIDEST_READING];
};

/* What a region had added up to when it first ended inside a call of another. `next` is the record that had
   done so before it. */
struct earlier_sums {
    uint64_t calls, wall_ns, next;
};

/* What only some calls have. It is of the call that began at `start`, so that no entry has to clear it. */
struct call_details {
    uint64_t start, last_inner;
    struct waiting waiting;
};

/* The wall times of a region's invocations, or of its fragments. */
struct timings {
    uint32_t histogram, slowest;
    uint32_t inner_regions; /* INNER_KEPT for each of the slowest */
    /* The calls that never left the CPU: a histogram of their wall time and CPU time at once. */
    uint32_t unbroken;
    uint16_t quickest, is_incomplete;
    uint64_t slow_above; /* the time of the quickest among the slowest */
};

/* The words of a call in the stream. Its kind is its region times 4, plus 2 if cut short, plus 1 if a
   fragment. */
#define STREAMED_KIND 0
#define STREAMED_START 1
#define STREAMED_COST 2

/* In the stream, a wait has MOST_REGIONS plus one of these for its region, and only a wall time. */
enum wait_kind { WAIT_IN_A_CALL, WAIT_FOR_TEAM, WAIT_AT_THE_END };

#define ROOT_NODE 1

struct node {
    uint32_t parent, region, next_in_bucket, previous;
    uint64_t unlisted_ns;
    struct waiting waiting;
    uint64_t calls, sums[WIDEST_READING];
};

/* One region in one thread: the visit that is open, if any, and the sums of those that are over. */
struct record {
    uint32_t region, previous;
    uint32_t start; /* the probe that opened the visit, or 0 */
    uint32_t below; /* the visit that was opened before it */
    uint32_t node, numbering, caveats;
    uint32_t quick_start, quick_parent; /* an entry at this probe under this node is like the last one */
    uint8_t kind, is_counted, lacks_histograms;
    uint8_t is_inherited; /* from the thread that handed out the body */
    uint8_t is_enclosed;  /* by the visit of a team's starter, which begins sooner and ends later */
    uint8_t is_fragment, is_cut_short;
    uint8_t has_limit, is_untimed;
    uint64_t sp, returns_to;
    uint64_t inner_sp; /* of a call inside this one, on a stack that is not the thread's own */
    uint64_t hits_before;
    uint64_t seen, calls, inner_hits, inner_entries;
    uint64_t fragments;
    uint64_t last_start_inside; /* of its latest call that was the first inside some call of another region */
    struct timings timings[2];  /* by `is_fragment` */
    uint64_t unlisted_ns, first_unlisted, last_unlisted;
    uint64_t opened[WIDEST_READING], nested_so_far[WIDEST_READING];
    uint64_t sums[WIDEST_READING], nested[WIDEST_READING];
    uint32_t histograms[WIDEST_READING];
    uint64_t zeros[WIDEST_READING]; /* the calls that counted nothing, which are in no histogram */
    uint64_t untimed_calls;         /* beside those in its slot */
    uint64_t judged_at, wall_when_judged;
    uint32_t previous_untimed;
    uint32_t depth;        /* the number of counted visits around it */
    uint32_t earlier_sums; /* one for each depth of the outer call */
    struct waiting waiting;
    struct call_details details;
};

struct visit {
    uint32_t region, node;
    uint64_t start, end;
};

/* The thread has left its CPU since the stretch before, and was in this node each time, or in none. */
struct stretch {
    uint64_t node, end;
};

/* A visit is opened by its own probe, or is inherited from a team's starter or a forked parent. */
enum origin { FROM_PROBE, OPEN_SKIPPED, OPEN_COUNTED, OPEN_FRAGMENT };

struct hit {
    uint32_t probe, origin;
    uint64_t sp, returns_to;
    uint64_t unwinds_to;              /* the stack pointer after a longjmp or an exception */
    uint64_t body, keys[2], may_wait; /* OpenMP's */
    uint64_t reading[WIDEST_READING];
};

/* How many calls of a region a thread had made before its exec. */
struct earlier_calls {
    uint64_t region, calls;
};

enum phase_kind { PHASE_WAIT, PHASE_POLL, PHASE_TEAM, PHASE_BODY };

/* It lasts until the function returns that was entered at `sp`. */
struct phase {
    uint64_t sp;
    uint16_t kind, has_run_body, team, is_for_a_lock;
};

struct clock {
    uint64_t head, ticks, wall, off_cpu, rate, lifetime, base_ticks, base_wall;
    uint64_t off_cpu_by_page; /* see anchor_clock */
};

enum question { NO_QUESTION, ASK_HOOK, ASK_TARGET, ASK_STACK, ASK_SYSTEM_CALL };
enum trouble { HITS_LOST = 1, COUNTER_UNREADABLE = 2, STACK_FAULT_TAKEN = 4 };

/* In a ring: a header, the instruction's address, and for a page fault the data's. */
#define EVENT_SIZE 24

/* An event of the kernel's writes to its ring each time. The last two kinds leave the probes' own out. */
enum counter_kind { COUNTS_IN_A_RING, COUNTS_IN_THE_CPU, COUNTS_INSTRUCTIONS, COUNTS_BRANCHES };

struct counter {
    uint32_t kind, core_types;
    uint64_t pages[MOST_CORE_TYPES]; /* the event's perf_event_mmap_page on each core type, or of its ring */
    uint64_t looked_at;              /* arm64: the ring's head when its latest event was last looked at */
    uint64_t at_probe, on_the_way, in_shortcuts; /* see own_steps.h */
};

#define WHOLE_SHARE 10000

/* In ns. `share` is the slowdown limit, and `call_ns` what a timed call may add. */
struct limit {
    int64_t credit, most_credit;
    uint64_t share, call_ns;
    uint64_t hits, time; /* when the credit was brought up to date */
};

struct thread {
    uint64_t hits, waited_ns;
    uint64_t phase_sp;    /* of the top phase, or the highest there is */
    uint32_t has_history; /* hwmon has left `earlier_calls` or `open_calls` for the first probe */
    uint32_t width;
    uint32_t top, innermost; /* the latest open visit, and the latest that is counted */
    uint32_t inner_calls, is_first_task;
    uint32_t is_summing, trouble;
    uint32_t has_slots, counts_steps;
    uint64_t question, subject, arguments[3];
    uint64_t stack_low, stack_high;
    uint64_t switches, page_size; /* the event that records context switches */
    struct clock clock;
    struct counter counters[MOST_COUNTERS];
    uint64_t bias[WIDEST_READING], latest[WIDEST_READING];
    uint32_t used, size;
    uint32_t earlier_calls, earlier_count, open_calls, open_count;
    uint32_t last_record, last_node, node_count, is_tree_cut;
    uint32_t visits;
    uint64_t visits_written, visits_read;
    uint32_t phase_count, worker; /* its number in the mailbox, or 0 */
    uint64_t phase_began[FIRST_COUNTER];
    uint32_t closing_count, closing[MOST_INHERITED]; /* the records that wait at a closing barrier */
    struct phase phases[MOST_PHASES];
    uint32_t has_just_polled, has_tried_a_lock;
    uint64_t quickest_poll_ns;
    uint64_t unfollowed;           /* the function of the latest PROBE_UNFOLLOWED inside a region */
    uint32_t stream, is_streaming; /* a ring of every call, for a trace */
    uint64_t calls_written, calls_read, waits_lost;
    struct limit limit;
    uint64_t gate, slots, shortcut_hits; /* the addresses of its gate and of its first slot, or 0 */
    uint32_t last_untimed, wants_stack;
    uint32_t record_chunks[128];
    uint32_t node_buckets[NODE_BUCKETS];
    uint64_t own_work_depth, stretches_written;
    struct stretch stretches[STRETCH_SLOTS];
};

/* To the mapper. With `length` alone, it unmaps. A descriptor travels beside it. */
struct map_request {
    uint64_t secret, address, length, protection, flags, offset;
    uint64_t advice[2];  /* for madvise, unless 0 */
    uint64_t touch;      /* so many bytes get their page faults now, */
    uint64_t also_touch; /* and so does the page at this offset, unless it is 0 */
};
