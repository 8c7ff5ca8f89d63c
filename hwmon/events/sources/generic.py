"""The kernel's generic hardware, cache and software events, under perf's names."""

from collections.abc import Iterator

from hwmon.events import definition
from hwmon.events.definition import Counter, Definition, Filtering
from hwmon.kernel import perf, sysfs

PERF_PMU_TYPE_SHIFT = 32

DEFAULT_HARDWARE = ("cycles", "instructions")
DEFAULT_SOFTWARE = ("task-clock", "page-faults")

HARDWARE_EVENTS = {
    "cycles": (0, "CPU cycles"),
    "instructions": (1, "Instructions retired"),
    "cache-references": (2, "Cache accesses; the level depends on the CPU"),
    "cache-misses": (3, "Cache misses; the level depends on the CPU"),
    "branches": (4, "Branch instructions retired"),
    "branch-misses": (5, "Mispredicted branches"),
    "bus-cycles": (6, "Bus cycles"),
    "stalled-cycles-frontend": (7, "Cycles in which the front end delivered nothing"),
    "stalled-cycles-backend": (8, "Cycles in which the back end accepted nothing"),
    "ref-cycles": (9, "Cycles at the reference frequency"),
}
SOFTWARE_EVENTS = {
    "cpu-clock": (0, Filtering.CLOCK, "Time on a CPU, by the CPU's timer"),
    "task-clock": (1, Filtering.CLOCK, "Time on a CPU, kernel time included"),
    "page-faults": (2, Filtering.BY_LEVEL, "Page faults"),
    "context-switches": (3, Filtering.IN_KERNEL, "Times that the thread left a CPU"),
    "cpu-migrations": (4, Filtering.IN_KERNEL, "Moves from one CPU to another"),
    "minor-faults": (5, Filtering.BY_LEVEL, "Page faults served from memory"),
    "major-faults": (6, Filtering.BY_LEVEL, "Page faults that waited for storage"),
    "alignment-faults": (7, Filtering.BY_LEVEL, "Unaligned accesses that the kernel fixed up"),
    "emulation-faults": (8, Filtering.BY_LEVEL, "Instructions that the kernel emulated"),
    "cgroup-switches": (11, Filtering.IN_KERNEL, "Context switches to a task of another cgroup"),
}
ALIASES = {
    "cpu-cycles": "cycles",
    "branch-instructions": "branches",
    "idle-cycles-frontend": "stalled-cycles-frontend",
    "idle-cycles-backend": "stalled-cycles-backend",
    "ref-cpu-cycles": "ref-cycles",
    "faults": "page-faults",
    "page-faults-min": "minor-faults",
    "page-faults-maj": "major-faults",
    "cs": "context-switches",
    "migrations": "cpu-migrations",
}
# The names in sysfs of what the kernel maps each to, best first: arm_pmuv3.c, then apple_m1_cpu_pmu.c.
_ARM_NAMES = {
    "cycles": ("cpu_cycles", "cycles"),
    "instructions": ("inst_retired", "instructions"),
    "cache-references": ("l1d_cache",),
    "cache-misses": ("l1d_cache_refill",),
    "branches": ("br_retired", "pc_write_retired"),
    "branch-misses": ("br_mis_pred",),
    "bus-cycles": ("bus_cycles",),
    "stalled-cycles-frontend": ("stall_frontend",),
    "stalled-cycles-backend": ("stall_backend",),
    "L1-dcache-loads": ("l1d_cache",),
    "L1-dcache-load-misses": ("l1d_cache_refill",),
    "L1-icache-loads": ("l1i_cache",),
    "L1-icache-load-misses": ("l1i_cache_refill",),
    "LLC-loads": ("ll_cache_rd",),
    "LLC-load-misses": ("ll_cache_miss_rd",),
    "dTLB-loads": ("l1d_tlb",),
    "dTLB-load-misses": ("l1d_tlb_refill",),
    "iTLB-loads": ("l1i_tlb",),
    "iTLB-load-misses": ("l1i_tlb_refill",),
    "branch-loads": ("br_pred",),
    "branch-load-misses": ("br_mis_pred",),
}

# Each in the order of the kernel's numbers. A cache comes with the operations that it has.
_OPERATIONS = (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))
_CACHES = (
    ("L1-dcache", "Level 1 data cache", (0, 1, 2)),
    ("L1-icache", "Level 1 instruction cache", (0, 2)),
    ("LLC", "Last-level cache (level 2 on AMD)", (0, 1, 2)),
    ("dTLB", "Data TLB", (0, 1, 2)),
    ("iTLB", "Instruction TLB", (0,)),
    ("branch", "Branch predictor", (0,)),
    ("node", "Local memory", (0, 1, 2)),
)


def _cache_events() -> Iterator[tuple[str, int, str]]:
    for number, (cache, description, operations) in enumerate(_CACHES):
        for operation in operations:
            one, many = _OPERATIONS[operation]
            config = number | operation << 8
            yield f"{cache}-{many}", config, f"{description}: {many}"
            yield f"{cache}-{one}-misses", config | 1 << 16, f"{description}: {many} that missed"


def names() -> list[str]:
    return [*HARDWARE_EVENTS, *SOFTWARE_EVENTS, *(name for name, _, _ in _cache_events())]


def _on_core_type(name: str, kind: int, config: int, pmu: sysfs.Pmu) -> perf.Attr:
    """Arm's PMUs in Linux 6.1 take no generic event for one core type, so they get their own codes."""
    own_names = _ARM_NAMES.get(name, ()) if sysfs.cpu_id().startswith("arm") else ()
    for own_name in own_names:
        if terms := pmu.read(f"events/{own_name}"):
            return perf.Attr(pmu.type, int(terms.removeprefix("event="), 16))
    return perf.Attr(kind, config | pmu.type << PERF_PMU_TYPE_SHIFT)


def _on_every_core(name: str, source: str, kind: int, config: int, description: str) -> Definition:
    if definition.is_hybrid():
        counters = [
            definition.core_counter(_on_core_type(name, kind, config, pmu), pmu) for pmu in sysfs.core_pmus()
        ]
    else:
        counters = [definition.core_counter(perf.Attr(kind, config))]
    return Definition(name, source, definition.each_once(counters), description=description)


def hardware(name: str) -> Definition:
    return _on_every_core(name, "hardware", perf.PERF_TYPE_HARDWARE, *HARDWARE_EVENTS[name])


def software(name: str) -> Definition:
    config, filtering, description = SOFTWARE_EVENTS[name]
    terms = definition.each_once([Counter(perf.Attr(perf.PERF_TYPE_SOFTWARE, config))])
    unit = "ns" if filtering == Filtering.CLOCK else None
    return Definition(
        name, "software", terms, definition.SOFTWARE, description, unit=unit, filtering=filtering
    )


def canonical(name: str) -> str:
    """In lower case, and without libpfm4's spelling, as in perf::PERF_COUNT_SW_PAGE_FAULTS."""
    name = name.lower().removeprefix("perf::")
    if name.startswith(("perf_count_hw_", "perf_count_sw_")):
        name = name.split("_", 3)[3].replace("_", "-")
    return ALIASES.get(name, name)


def find(name: str) -> Definition | None:
    name = canonical(name)
    if name in SOFTWARE_EVENTS:
        return software(name)
    if name in HARDWARE_EVENTS:
        return hardware(name)
    for known, config, description in _cache_events():
        if known.lower() == name:
            return _on_every_core(known, "cache", perf.PERF_TYPE_HW_CACHE, config, description)
    return None
