"""Which events the runtime can read from memory, and how its readings stand to the kernel's."""

import functools
import os
from collections.abc import Sequence

from hwmon.kernel import libc, perf, procfs
from hwmon.kernel.built.runtime_types import C

AT_HWCAP2 = 26
HWCAP2_FSGSBASE = 2
SYS_close_range = 436
_CLOCKS_IN_THE_VDSO = (b"tsc", b"kvm-clock", b"hyperv_clocksource_tsc_page", b"xen", b"arch_sys_counter")
_STEP_KINDS = {1: C.COUNTS_INSTRUCTIONS, 4: C.COUNTS_BRANCHES}
"""By perf_hw_id."""

SWITCHES = perf.DUMMY._replace(read_format=perf.TIMES).with_flags(perf.ATTR_CONTEXT_SWITCH).timestamped()
"""Its records tell when the thread came onto a CPU."""


def counter_kind(attr: perf.Attr) -> int:
    if attr.is_counted_by_the_kernel:
        return C.COUNTS_IN_A_RING
    if attr.type != perf.PERF_TYPE_HARDWARE or attr.flags & perf.ATTR_EXCLUDE_USER:
        return C.COUNTS_IN_THE_CPU
    return _STEP_KINDS.get(attr.config & 0xFFFFFFFF, C.COUNTS_IN_THE_CPU)


def counts_steps(groups: Sequence[Sequence[perf.Attr]]) -> bool:
    """Whether any event is of instructions or of branches."""
    return any(counter_kind(attr) >= C.COUNTS_INSTRUCTIONS for group in groups for attr in group)


@functools.cache
def machine_objection() -> str | None:
    is_x86 = libc.MACHINE == "x86_64"
    if is_x86 and not procfs.auxiliary_vector(os.getpid()).get(AT_HWCAP2, 0) & HWCAP2_FSGSBASE:
        return "it takes Linux 5.9, and a CPU with FSGSBASE"
    try:
        libc.syscall(SYS_close_range, (1 << 32) - 1, (1 << 32) - 1, 0)
    except OSError:
        return "it takes Linux 5.9"
    source = procfs.read("/sys/devices/system/clocksource/clocksource0/current_clocksource").strip()
    if source and source not in _CLOCKS_IN_THE_VDSO:
        return f"the clock source {source.decode()} cannot be read without a system call"
    return None


class Columns:
    """A group's words, and the runtime's reading: wall time, CPU time, then each member that is no clock."""

    def __init__(self, attrs: Sequence[perf.Attr]) -> None:
        self.attrs = attrs
        self.members = [at for at, attr in enumerate(attrs) if not attr.is_clock]
        """The positions in the group of those that have a column of their own."""
        self.width: int = C.FIRST_COUNTER + len(self.members)
        own = {at: C.FIRST_COUNTER + number for number, at in enumerate(self.members)}
        by_member = [own.get(at, C.ON_CPU) for at in range(len(attrs))]
        self.of_word: list[int] = [C.ON_CPU] * perf.GROUP_HEADER_WORDS + by_member
        """The column of each word. The first word, the size of the group, is of no interest."""

    def from_words(self, time: int, words: Sequence[int]) -> list[int]:
        counts = words[perf.GROUP_HEADER_WORDS :]
        return [time, words[perf.TIME_ENABLED_WORD], *(counts[at] for at in self.members)]

    def to_words(self, columns: Sequence[int]) -> tuple[int, ...]:
        return 0, *[columns[column] for column in self.of_word[1:]]
