/* The C functions that hwmon calls. After a change, `make generated` rewrites _ffi.py.
   The kernel's structures travel as bytes. The tests compare layouts with the system's headers. */

long syscall(long number, ...);
long ptrace(int request, int pid, unsigned long address, unsigned long data);
int prctl(int option, const char *name, unsigned long, unsigned long, unsigned long);
int clock_gettime(int clock, void *time);
int signalfd(int fd, const void *mask, int flags);
int execvpe(const char *file, char *const argv[], char *const envp[]);

/* libpfm4. Each `flags` stands for a word of bit fields. */
typedef struct {
    const char *name, *desc;
    size_t size;
    int pmu, type, nevents, first_event, max_encoding, num_cntrs, num_fixed_cntrs;
    unsigned flags;
} pfm_pmu_info_t;

typedef struct {
    const char *name, *desc, *equiv;
    size_t size;
    uint64_t code;
    int pmu, dtype, idx, nattrs, reserved;
    unsigned flags;
} pfm_event_info_t;

typedef struct {
    const char *name, *desc, *equiv;
    size_t size;
    uint64_t code;
    int type, idx, ctrl;
    unsigned flags;
    uint64_t dfl_val64;
} pfm_event_attr_info_t;

typedef struct {
    uint32_t type, size;
    uint64_t config, sample_period, sample_type, read_format, flags;
    uint32_t wakeup_events, bp_type;
    uint64_t config1, config2, later_fields[16];
} perf_event_attr_t;

typedef struct {
    perf_event_attr_t *attr;
    char **fstr;
    size_t size;
    int idx, cpu, flags, pad0;
} pfm_perf_encode_arg_t;

int pfm_initialize(void);
const char *pfm_strerror(int code);
int pfm_get_pmu_info(int pmu, void *info);
int pfm_get_event_next(int index);
int pfm_get_event_info(int index, int os, void *info);
int pfm_get_event_attr_info(int index, int attribute, int os, void *info);
int pfm_get_os_event_encoding(const char *name, int levels, int os, void *encoding);
